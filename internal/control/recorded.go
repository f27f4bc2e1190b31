package control

import (
	"context"
	"errors"
	"io/fs"
	"slices"
	"sync"
	"time"

	"github.com/sluice-run/sluice/internal/journal"
	"github.com/sluice-run/sluice/internal/store"
	"github.com/sluice-run/sluice/internal/task"
	"github.com/sluice-run/sluice/policy"
)

// Whoever can write to Temporal can make a task's state say anything. So what Sluice
// posts or acts on is taken from the task's record, which only its host writes (P5).

// facts is what a journal says, as far as it has been read.
type facts struct {
	read  journal.Cursor
	start *task.Start
	// answered says that a step left an answer, and readOthers that the task has had a
	// token for another repository.
	answered, readOthers bool
	change               *task.Change
	// report is the ask about posting the answer, and cleared the answer that was approved.
	report    task.Ask
	cleared   task.Blob
	published *task.Published
	ended     bool
	children  []string
}

func (f *facts) apply(r journal.Record, _ journal.Cursor) error {
	switch {
	case r.Kind == journal.KindStart && r.Start != nil:
		start, err := r.Start.Unverified() // it was verified before it was written
		f.start = &start
		return err
	case r.Kind == journal.KindExit:
		f.answered = f.answered || r.Answer.Size > 0 || r.Outputs["answer"] != ""
	case r.Kind == journal.KindLease && r.Lease != nil:
		f.readOthers = f.readOthers || r.Lease.Credential == task.GitHubAccess
	case r.Kind == journal.KindDelegate && r.SubTask != nil:
		f.children = append(slices.Clip(f.children), r.SubTask.ID)
	case r.Kind == journal.KindChange:
		f.change = r.Change
	case r.Kind == journal.KindAsk && r.Ask != nil && r.Ask.Kind == task.AskReport:
		f.report = *r.Ask
	case r.Kind == journal.KindDecision && r.Approval == f.report.ID && r.Verdict == policy.Allow.String():
		f.cleared = f.report.Body
	case r.Kind == journal.KindPublish && r.Published != nil:
		f.published = r.Published
	case r.Kind == journal.KindEnd:
		f.ended = true
	}
	return nil
}

// knownFacts lets a journal be read once, however often its task is looked at.
type knownFacts struct {
	mu     sync.Mutex
	byTask map[string]facts
	// lapse is nil until the first use.
	lapse *time.Timer
}

// get also puts off the time at which all are forgotten.
func (k *knownFacts) get(id string) facts {
	const unused = time.Minute
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.lapse == nil {
		k.lapse = time.AfterFunc(unused, func() {
			k.mu.Lock()
			defer k.mu.Unlock()
			k.byTask = nil
		})
	}
	k.lapse.Reset(unused)
	return k.byTask[id]
}

func (c *Control) factsOf(ctx context.Context, record *store.Task) (facts, error) {
	const most = 1024
	known := c.known
	f := known.get(record.ID())
	if f.ended {
		return f, nil
	}
	err := record.Refresh(ctx)
	if err != nil {
		return f, err
	}
	// A machine that has lost a task may have read what the bucket never got.
	if f.read, err = journal.ReadFrom(record.JournalDir(), f.read, f.apply); err != nil {
		f = facts{}
		f.read, err = journal.ReadFrom(record.JournalDir(), f.read, f.apply)
	}
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, journal.ErrChanged) {
		return facts{}, nil // it vouches for nothing
	} else if err != nil {
		return f, err
	}
	known.mu.Lock()
	defer known.mu.Unlock()
	if known.byTask == nil || len(known.byTask) >= most {
		known.byTask = map[string]facts{}
	}
	known.byTask[record.ID()] = f
	return f, nil
}

// Recorded returns a task's state with its name, requester, issue, change, answer and
// pull request as its record has them. Its Journal is zero if it has not been planned.
func (c *Control) Recorded(ctx context.Context, state task.State) (task.State, error) {
	record, err := c.stored(state.ID)
	if err != nil {
		return task.State{}, err
	}
	f, err := c.factsOf(ctx, record)
	if err != nil {
		return task.State{}, err
	}
	claimed := state.AnswerBlob
	state.Answer, state.AnswerBlob, state.Sensitive, state.Cleared = "", task.Blob{}, false, false
	state.Branch, state.Commit, state.PullRequest = "", "", ""
	if f.start == nil {
		state.Journal = task.Head{}
		return state, nil
	}
	if state.Journal.Seq == 0 {
		state.Journal = f.read.Head
	}
	own := f.start.State()
	state.Name, state.Repo, state.Requester, state.Issue, state.Trigger = own.Name, own.Repo, own.Requester, own.Issue, own.Trigger
	if p := f.published; p != nil {
		state.Branch, state.Commit, state.PullRequest = p.Branch, p.Commit, p.PullRequest
	}
	if state.Change = (task.Change{}); f.change == nil {
		return state, nil
	}
	if state.Change = *f.change; !f.answered {
		return state, nil
	}
	answer, err := record.Answer(ctx)
	if errors.Is(err, fs.ErrNotExist) { // an older Sluice kept none
		if answer = (store.Answer{Blob: claimed, Sensitive: true, Complete: true}); c.home.External() != nil {
			answer.Blob = f.report.Body
		}
	} else if err != nil {
		return task.State{}, err
	}
	// An answer is posted on a success, which is the workflow's word even in the journal.
	if state.Status != task.Succeeded || answer.Complete || f.published != nil {
		state.AnswerBlob, state.Sensitive = answer.Blob, answer.Sensitive || f.readOthers
		state.Cleared = f.cleared.Size > 0 && f.cleared == answer.Blob
	}
	return state, nil
}

// ownChildren leaves out the sub-tasks that a task has not delegated, whose asks would
// otherwise be shown where its own are.
func (c *Control) ownChildren(ctx context.Context, state task.State) ([]task.Child, error) {
	if len(state.Children) == 0 || c.home.External() == nil {
		return state.Children, nil
	}
	record, err := c.stored(state.ID)
	if err != nil {
		return nil, err
	}
	f, err := c.factsOf(ctx, record)
	return slices.DeleteFunc(state.Children, func(child task.Child) bool { return !slices.Contains(f.children, child.ID) }), err
}
