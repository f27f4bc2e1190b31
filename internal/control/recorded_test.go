package control

import (
	"context"
	"strings"
	"testing"

	commonpb "go.temporal.io/api/common/v1"
	enumspb "go.temporal.io/api/enums/v1"
	workflowpb "go.temporal.io/api/workflow/v1"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"

	"github.com/sluice-run/sluice/internal/journal"
	"github.com/sluice-run/sluice/internal/store"
	"github.com/sluice-run/sluice/internal/task"
)

// liar is a Temporal service whose workflows have whatever state a test gives them.
type liar struct {
	client.Client
	t      *testing.T
	home   *store.Home
	states map[string]task.State
}

func newLiar(t *testing.T, external *store.External) (*liar, *Control) {
	l := &liar{t: t, states: map[string]task.State{}}
	var err error
	l.home, err = store.Open(t.TempDir())
	l.must(err)
	l.must(l.home.Settle(external))
	return l, New(l.home, l)
}

func (l *liar) must(err error) {
	l.t.Helper()
	if err != nil {
		l.t.Fatal(err)
	}
}

func (l *liar) DescribeWorkflowExecution(_ context.Context, id, _ string) (*workflowservice.DescribeWorkflowExecutionResponse, error) {
	memo, err := l.states[id].Memo()
	fields := map[string]*commonpb.Payload{}
	for name, data := range memo {
		fields[name] = &commonpb.Payload{Data: data}
	}
	return &workflowservice.DescribeWorkflowExecutionResponse{WorkflowExecutionInfo: &workflowpb.WorkflowExecutionInfo{
		Execution: &commonpb.WorkflowExecution{WorkflowId: id}, Status: enumspb.WORKFLOW_EXECUTION_STATUS_RUNNING, Memo: &commonpb.Memo{Fields: fields},
	}}, err
}

// planned returns a task that alice has asked for, and a way to add to its journal.
func (l *liar) planned() (*store.Task, func(...journal.Record)) {
	record, err := l.home.Task(task.NewID())
	l.must(err)
	l.must(record.Create(task.Origin{}))
	start, err := task.Sign(l.home.SigningKey(), task.Start{Format: task.Format, ID: record.ID(), Requester: "alice"})
	l.must(err)
	j, err := journal.Open(record.JournalDir(), func(journal.Record) {})
	l.must(err)
	l.t.Cleanup(func() { l.must(j.Close()) })
	write := func(records ...journal.Record) {
		for _, r := range records {
			l.must(j.Append(r))
		}
	}
	write(journal.Record{Kind: journal.KindStart, Start: &start})
	return record, write
}

func (l *liar) put(record *store.Task, text string) task.Blob {
	blob, err := record.Put(strings.NewReader(text))
	l.must(err)
	return blob
}

func TestP5AForgedStateClearsNoAnswerAndNamesNoOtherBlob(t *testing.T) {
	for _, external := range []*store.External{nil, {}} {
		l, c := newLiar(t, external)
		record, write := l.planned()
		id, answer := record.ID(), l.put(record, "the answer")
		l.states[id] = task.State{Status: task.Succeeded, Requester: "bob", Cleared: true, Answer: "words", AnswerBlob: l.put(record, "a held body"),
			PullRequest: "https://forged.example"}
		want := func(when, text string, sensitive, cleared bool) {
			t.Helper()
			got, _, err := c.Glance(t.Context(), id)
			if l.must(err); got.Answer != text || got.Sensitive != sensitive || got.Cleared != cleared || got.PullRequest != "" || got.Requester != "alice" {
				t.Errorf("%s: got %+v", when, got)
			}
		}
		write(journal.Record{Kind: journal.KindExit, Answer: answer})
		want("before the check", "", false, false)

		write(journal.Record{Kind: journal.KindChange, Change: &task.Change{}})
		if external != nil {
			want("during the check", "", true, false)
		}
		l.must(record.KeepAnswer(store.Answer{Blob: answer}))
		want("with a change that is not published", "", false, false)
		l.must(record.KeepAnswer(store.Answer{Blob: answer, Complete: true}))
		want("with nothing private", "the answer", false, false)
		l.must(record.KeepAnswer(store.Answer{Blob: answer, Complete: true, Sensitive: true}))
		write(journal.Record{Kind: journal.KindAsk, Ask: &task.Ask{ID: id + "-2", Kind: task.AskReport, Body: answer}},
			journal.Record{Kind: journal.KindDecision, Approval: id + "-1", Verdict: "allow"})
		want("while it waits", "the answer", true, false)
		write(journal.Record{Kind: journal.KindDecision, Approval: id + "-2", Verdict: "allow"})
		want("once it is approved", "the answer", true, true)

		l.must(record.KeepAnswer(store.Answer{Blob: answer, Complete: true}))
		write(journal.Record{Kind: journal.KindLease, Lease: &task.Lease{Credential: task.GitHubAccess}})
		want("with a lease left out", "the answer", true, true)

		write(journal.Record{Kind: journal.KindPublish, Published: &task.Published{PullRequest: "https://true.example"}},
			journal.Record{Kind: journal.KindEnd, Ending: &task.Ending{Status: task.Succeeded}})
		if got, err := c.Get(t.Context(), id); err != nil || got.PullRequest != "https://true.example" {
			t.Errorf("at its end: %+v, %v", got, err)
		}
	}
}

func TestP5AnAskIsShownOnlyWithItsOwnFamily(t *testing.T) {
	l, c := newLiar(t, &store.External{})
	public, writePublic := l.planned()
	private, writePrivate := l.planned()
	ask := task.Ask{ID: private.ID() + "-1", Task: private.ID(), Kind: task.AskRequest}
	writePrivate(journal.Record{Kind: journal.KindAsk, Ask: &ask})
	l.states[private.ID()] = task.State{Status: task.Waiting, Approvals: []task.Ask{ask}}
	l.states[public.ID()] = task.State{Status: task.Waiting, Approvals: []task.Ask{ask}, Children: []task.Child{{ID: private.ID(), Status: task.Running}}}
	for want := range 2 {
		if got, err := c.Get(t.Context(), public.ID()); err != nil || len(got.Approvals) != want {
			t.Errorf("want %d asks, got %+v, %v", want, got.Approvals, err)
		}
		writePublic(journal.Record{Kind: journal.KindDelegate, SubTask: &task.SubTask{ID: private.ID()}})
	}
}

func TestP5AFalseTaskIsNotPlanned(t *testing.T) {
	_, c := newLiar(t, &store.External{})
	got, err := c.Recorded(t.Context(), task.State{ID: task.NewID(), PullRequest: "https://forged.example", Journal: task.Head{Seq: 9}})
	if err != nil || got.Journal.Seq != 0 || got.PullRequest != "" {
		t.Errorf("got %+v, %v", got, err)
	}
}
