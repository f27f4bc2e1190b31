package control

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"time"

	commonpb "go.temporal.io/api/common/v1"
	enumspb "go.temporal.io/api/enums/v1"
	failurepb "go.temporal.io/api/failure/v1"
	historypb "go.temporal.io/api/history/v1"
	"go.temporal.io/sdk/converter"

	"github.com/sluice-run/sluice/internal/evidence"
	"github.com/sluice-run/sluice/internal/journal"
	"github.com/sluice-run/sluice/internal/task"
)

// Entry is one line of a task's story.
type Entry struct {
	Time time.Time `json:"time"`
	// Kind is activity, timer, decision, sub-task or cancel.
	Kind    string  `json:"kind"`
	Summary string  `json:"summary"`
	Seconds float64 `json:"seconds"`
	// Outcome is pending, done, asked, failed, refused, timed out, cancelled,
	// unfinished, fired, approved or denied.
	Outcome string `json:"outcome"`
	Error   string `json:"error,omitempty"`
	// Attempts is set when an activity needed more than one.
	Attempts int `json:"attempts,omitempty"`
}

// Story is a task's state, with how it came about.
type Story struct {
	task.State
	History    []Entry `json:"history"`
	JournalDir string  `json:"journal_dir"`
}

// Verification is the outcome of checking a journal.
type Verification struct {
	Task string `json:"task"`
	OK   bool   `json:"ok"`
	// Error says what was changed.
	Error string `json:"error,omitempty"`
	// Head is the last record that was read.
	Head task.Head `json:"head"`
	// Heads counts the heads in the workflow history. They vouch for the records
	// up to number Vouched. Any later ones are only chained.
	Heads      int    `json:"heads"`
	Vouched    int64  `json:"vouched"`
	JournalDir string `json:"journal_dir"`
	// Key signed the bundle, which is in the ledger's Entry. A task that is running has neither.
	Key   string `json:"key,omitempty"`
	Entry int64  `json:"entry,omitempty"`
	// Fault is the kind of Error in a bundle's record, and Record the first that is wrong.
	Fault  evidence.FaultKind `json:"fault,omitempty"`
	Record int64              `json:"record,omitempty"`
	// Torn is what crashes have left, which is no fault.
	Torn []journal.Tear `json:"torn,omitempty"`
}

// History returns a task's story, as Temporal recorded it.
func (c *Control) History(ctx context.Context, id string) (Story, error) {
	dir, state, past, err := c.recall(ctx, id)
	if err != nil {
		return Story{}, err
	}
	return Story{State: state, History: past.entries, JournalDir: dir}, nil
}

// Verify checks a task's journal against its bundle or, until it has one, against every
// head in its workflow history. A journal that fails the check is an outcome, not an error.
func (c *Control) Verify(ctx context.Context, id string) (Verification, error) {
	if v, err := VerifyBundle(ctx, c.home, id); !errors.Is(err, evidence.ErrNoBundle) {
		return v, err
	}
	dir, _, past, err := c.recall(ctx, id)
	if err != nil {
		return Verification{}, err
	}
	v := Verification{Task: id, Heads: len(past.heads), JournalDir: dir}
	var heads []task.Head
	for head := range past.heads {
		heads, v.Vouched = append(heads, head), max(v.Vouched, head.Seq)
	}
	switch v.Head, err = journal.Verify(dir, heads); {
	case errors.Is(err, journal.ErrChanged):
		v.Error = err.Error()
	case errors.Is(err, fs.ErrNotExist):
		v.Error = "the journal is missing"
	case err != nil:
		return Verification{}, err
	default:
		v.OK = true
		v.Torn, err = journal.Lines(dir, func([]byte) bool { return true })
		return v, err
	}
	return v, nil
}

func (c *Control) recall(ctx context.Context, id string) (journalDir string, state task.State, past *history, err error) {
	record, err := c.record(id)
	if err == nil {
		state, err = c.Get(ctx, id)
	}
	if err == nil {
		past, err = c.readHistory(ctx, id)
	}
	if err != nil {
		return "", state, nil, err
	}
	return record.JournalDir(), state, past, nil
}

// history is what control reads from a workflow's events.
type history struct {
	entries   []Entry
	heads     map[task.Head]bool
	asks      map[string]task.Ask
	decisions map[string]task.Decision
	// begun maps the ID of the event that began an entry to the entry's index.
	begun map[int64]int
	// deciding maps the ID of an update's acceptance to the ask that it answers.
	deciding map[int64]string
}

func (c *Control) readHistory(ctx context.Context, id string) (*history, error) {
	h := &history{entries: []Entry{}, heads: map[task.Head]bool{}, asks: map[string]task.Ask{},
		decisions: map[string]task.Decision{}, begun: map[int64]int{}, deciding: map[int64]string{}}
	events := c.temporal.GetWorkflowHistory(ctx, id, "", false, enumspb.HISTORY_EVENT_FILTER_TYPE_ALL_EVENT)
	for events.HasNext() {
		event, err := events.Next()
		if err != nil {
			return nil, fmt.Errorf("read the history of task %s: %w", id, err)
		}
		h.add(event)
	}
	return h, nil
}

func (h *history) add(e *historypb.HistoryEvent) {
	switch e.GetEventType() {
	case enumspb.EVENT_TYPE_ACTIVITY_TASK_SCHEDULED:
		h.begin(e, "activity", e.GetActivityTaskScheduledEventAttributes().GetActivityType().GetName())
	case enumspb.EVENT_TYPE_ACTIVITY_TASK_STARTED:
		a := e.GetActivityTaskStartedEventAttributes()
		if i, ok := h.begun[a.GetScheduledEventId()]; ok && a.GetAttempt() > 1 {
			h.entries[i].Attempts = int(a.GetAttempt())
		}
	case enumspb.EVENT_TYPE_ACTIVITY_TASK_COMPLETED:
		a := e.GetActivityTaskCompletedEventAttributes()
		outcome, detail := h.note(first(a.GetResult())).outcome()
		h.finish(e, a.GetScheduledEventId(), outcome, detail)
	case enumspb.EVENT_TYPE_ACTIVITY_TASK_FAILED:
		a := e.GetActivityTaskFailedEventAttributes()
		h.finish(e, a.GetScheduledEventId(), "failed", a.GetFailure().GetMessage())
	case enumspb.EVENT_TYPE_ACTIVITY_TASK_TIMED_OUT:
		a := e.GetActivityTaskTimedOutEventAttributes()
		h.finish(e, a.GetScheduledEventId(), "timed out", a.GetFailure().GetCause().GetMessage())
	case enumspb.EVENT_TYPE_ACTIVITY_TASK_CANCELED:
		h.finish(e, e.GetActivityTaskCanceledEventAttributes().GetScheduledEventId(), "cancelled", "")
	case enumspb.EVENT_TYPE_START_CHILD_WORKFLOW_EXECUTION_INITIATED:
		h.begin(e, "sub-task", task.SubTaskStep(e.GetStartChildWorkflowExecutionInitiatedEventAttributes().GetWorkflowId()))
	case enumspb.EVENT_TYPE_CHILD_WORKFLOW_EXECUTION_COMPLETED:
		h.finish(e, e.GetChildWorkflowExecutionCompletedEventAttributes().GetInitiatedEventId(), "done", "")
	case enumspb.EVENT_TYPE_CHILD_WORKFLOW_EXECUTION_FAILED:
		a := e.GetChildWorkflowExecutionFailedEventAttributes()
		h.finish(e, a.GetInitiatedEventId(), "failed", a.GetFailure().GetMessage())
	case enumspb.EVENT_TYPE_CHILD_WORKFLOW_EXECUTION_CANCELED:
		h.finish(e, e.GetChildWorkflowExecutionCanceledEventAttributes().GetInitiatedEventId(), "cancelled", "")
	case enumspb.EVENT_TYPE_CHILD_WORKFLOW_EXECUTION_TERMINATED:
		h.finish(e, e.GetChildWorkflowExecutionTerminatedEventAttributes().GetInitiatedEventId(), "cancelled", "")
	case enumspb.EVENT_TYPE_TIMER_STARTED:
		h.begin(e, "timer", "Wait "+e.GetTimerStartedEventAttributes().GetStartToFireTimeout().AsDuration().String())
	case enumspb.EVENT_TYPE_TIMER_FIRED:
		h.finish(e, e.GetTimerFiredEventAttributes().GetStartedEventId(), "fired", "")
	case enumspb.EVENT_TYPE_TIMER_CANCELED:
		h.finish(e, e.GetTimerCanceledEventAttributes().GetStartedEventId(), "cancelled", "")
	case enumspb.EVENT_TYPE_WORKFLOW_EXECUTION_UPDATE_ACCEPTED:
		h.accept(e)
	case enumspb.EVENT_TYPE_WORKFLOW_EXECUTION_UPDATE_COMPLETED:
		a := e.GetWorkflowExecutionUpdateCompletedEventAttributes()
		h.complete(e, a.GetAcceptedEventId(), a.GetOutcome().GetFailure())
	case enumspb.EVENT_TYPE_WORKFLOW_PROPERTIES_MODIFIED:
		h.note(e.GetWorkflowPropertiesModifiedEventAttributes().GetUpsertedMemo().GetFields()[task.MemoState])
	case enumspb.EVENT_TYPE_WORKFLOW_EXECUTION_CANCEL_REQUESTED:
		h.entries = append(h.entries, Entry{Time: e.GetEventTime().AsTime(), Kind: "cancel", Summary: "Ask the task to stop", Outcome: "done"})
	case enumspb.EVENT_TYPE_WORKFLOW_EXECUTION_COMPLETED, enumspb.EVENT_TYPE_WORKFLOW_EXECUTION_FAILED,
		enumspb.EVENT_TYPE_WORKFLOW_EXECUTION_CANCELED, enumspb.EVENT_TYPE_WORKFLOW_EXECUTION_TERMINATED,
		enumspb.EVENT_TYPE_WORKFLOW_EXECUTION_TIMED_OUT:
		h.note(first(e.GetWorkflowExecutionCompletedEventAttributes().GetResult()))
		for begun := range h.begun {
			h.finish(e, begun, "unfinished", "")
		}
	default:
	}
}

func (h *history) begin(e *historypb.HistoryEvent, kind, fallback string) {
	summary := decode[string](e.GetUserMetadata().GetSummary())
	if summary == "" {
		summary = fallback
	}
	h.begun[e.GetEventId()] = len(h.entries)
	h.entries = append(h.entries, Entry{Time: e.GetEventTime().AsTime(), Kind: kind, Summary: summary, Outcome: "pending"})
}

func (h *history) finish(e *historypb.HistoryEvent, begun int64, outcome, detail string) {
	if i, ok := h.begun[begun]; ok {
		entry := &h.entries[i]
		entry.Outcome, entry.Error = outcome, detail
		entry.Seconds = e.GetEventTime().AsTime().Sub(entry.Time).Round(time.Millisecond).Seconds()
		delete(h.begun, begun)
	}
}

func (h *history) accept(e *historypb.HistoryEvent) {
	input := e.GetWorkflowExecutionUpdateAcceptedEventAttributes().GetAcceptedRequest().GetInput()
	// The workflow checked the signature before it accepted the update.
	d, err := decode[task.Signed[task.Decision]](first(input.GetArgs())).Unverified()
	if input.GetName() != task.UpdateDecide || err != nil {
		return
	}
	summary := fmt.Sprintf("%s decides %s", d.By, d.Ask)
	if d.Reason != "" {
		summary += ": " + d.Reason
	}
	h.begin(e, "decision", summary)
	if _, decided := h.decisions[d.Ask]; !decided {
		h.decisions[d.Ask], h.deciding[e.GetEventId()] = d, d.Ask
	}
}

func (h *history) complete(e *historypb.HistoryEvent, accepted int64, failure *failurepb.Failure) {
	ask, counted := h.deciding[accepted]
	if failure != nil || !counted {
		delete(h.decisions, ask)
		h.finish(e, accepted, "refused", failure.GetMessage())
		return
	}
	h.finish(e, accepted, decisionWord(h.decisions[ask]), "")
}

// result holds the fields of a memo or an activity's result that the story tells.
type result struct {
	Journal   task.Head  `json:"journal"`
	Failure   string     `json:"failure"`
	Refusal   string     `json:"refusal"`
	Asks      []task.Ask `json:"asks"`
	Approvals []task.Ask `json:"approvals"`
}

func (h *history) note(payload *commonpb.Payload) result {
	r := decode[result](payload)
	if r.Journal.Seq > 0 {
		h.heads[r.Journal] = true
	}
	for _, asks := range [][]task.Ask{r.Asks, r.Approvals} {
		for _, ask := range asks {
			h.asks[ask.ID] = ask
		}
	}
	return r
}

func (r result) outcome() (outcome, detail string) {
	switch {
	case r.Failure != "":
		return "failed", r.Failure
	case r.Refusal != "":
		return "refused", r.Refusal
	case len(r.Asks) > 0:
		return "asked", ""
	}
	return "done", ""
}

// decode returns as much of a T as payload holds, which may be nothing: results
// come in many shapes.
func decode[T any](payload *commonpb.Payload) T {
	var value T
	_ = converter.GetDefaultDataConverter().FromPayload(payload, &value)
	return value
}

func first(payloads *commonpb.Payloads) *commonpb.Payload {
	if all := payloads.GetPayloads(); len(all) > 0 {
		return all[0]
	}
	return nil
}
