package control

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/temporal"

	"github.com/sluice-run/sluice/internal/journal"
	"github.com/sluice-run/sluice/internal/task"
)

const (
	maxReason  = 2000
	decideWait = time.Minute
	// rivalWait is how long a rival decision gets to be recorded.
	rivalWait = 2 * time.Second
)

// Answer is what the operator says to an ask.
type Answer struct {
	Approve bool `json:"approve"`
	// ForTask approves the ask's rule too, until the task ends.
	ForTask bool   `json:"for_task,omitempty"`
	Reason  string `json:"reason,omitempty"`
	// Text answers a question.
	Text string `json:"text,omitempty"`
	// Digest, if set, is that of the ask that the person was shown.
	Digest string `json:"digest,omitempty"`
}

// Decided is a recorded decision, with the ask that it closed.
type Decided struct {
	ID       string `json:"id"`
	Task     string `json:"task"`
	Action   string `json:"action"`
	Approved bool   `json:"approved"`
	// Pending says that it is only a vote, and that the ask waits for more.
	Pending bool `json:"pending,omitempty"`
	// Rule is what was approved until the task ends, if anything.
	Rule   string    `json:"rule,omitempty"`
	By     string    `json:"by"`
	Reason string    `json:"reason,omitempty"`
	At     time.Time `json:"at"`
	// Answer is the one that a question was given.
	Answer string `json:"answer,omitempty"`
}

// Approvals returns the asks that wait for a decision, oldest first.
func (c *Control) Approvals(ctx context.Context) ([]task.Ask, error) {
	states, err := c.List(ctx, Filter{Status: []task.Status{task.Queued, task.Running, task.Waiting}})
	if err != nil {
		return nil, err
	}
	asks := []task.Ask{}
	for _, state := range states {
		// A sub-task is listed too, with its own.
		asks = append(asks, slices.DeleteFunc(state.Approvals, func(ask task.Ask) bool { return ask.Task != state.ID })...)
	}
	slices.SortStableFunc(asks, func(a, b task.Ask) int { return a.Asked.Compare(b.Asked) })
	return asks, nil
}

// Approval returns an ask that is waiting. For any other ID, the error says what
// became of it.
func (c *Control) Approval(ctx context.Context, askID string) (task.Ask, error) {
	if err := CheckApprovalID(askID); err != nil {
		return task.Ask{}, err
	}
	id, isAsk := task.TaskOfAsk(askID)
	state, err := c.Get(ctx, id)
	if err != nil {
		return task.Ask{}, err
	}
	if !isAsk {
		return task.Ask{}, Errorf(Invalid, "%s is a task, not an approval; %s", id, waitingIn(state))
	}
	for _, ask := range state.Approvals {
		if ask.ID == askID {
			return ask, nil
		}
	}
	return task.Ask{}, c.whyNotWaiting(ctx, state, askID)
}

func waitingIn(state task.State) string {
	if len(state.Approvals) == 0 {
		return "nothing in it waits for a decision"
	}
	var b strings.Builder
	b.WriteString("name one of these:")
	for _, ask := range state.Approvals {
		fmt.Fprintf(&b, "\n  %s  %s", ask.ID, strings.ReplaceAll(ask.Action, "\n", `\n`))
	}
	return b.String()
}

func (c *Control) whyNotWaiting(ctx context.Context, state task.State, askID string) error {
	past, err := c.readHistory(ctx, state.ID)
	if err != nil {
		return err
	}
	if d, ok := past.decisions[askID]; ok {
		return alreadyDecided(d)
	}
	ask, asked := past.asks[askID]
	if !asked {
		ask, asked = c.askInJournal(state.ID, askID)
	}
	switch {
	case !asked:
		return Errorf(NotFound, "task %s has no approval %s; %s", state.ID, askID, waitingIn(state))
	case ask.Expires.Before(time.Now()) && (state.Ended.IsZero() || ask.Expires.Before(state.Ended)):
		return expired(ask)
	case state.Status.Final():
		return Errorf(Conflict, "approval %s no longer waits: its task has ended (%s)", askID, state.Status)
	}
	return Errorf(Conflict, "approval %s is not waiting now; `sluice show %s` says where the task stands", askID, state.ID)
}

func (c *Control) askInJournal(id, askID string) (ask task.Ask, found bool) {
	if record, err := c.record(id); err == nil {
		// This only words a refusal, so a journal that cannot be read is no error.
		_, _ = journal.Read(record.JournalDir(), func(r journal.Record, _ task.Head) error {
			if r.Ask != nil && r.Ask.ID == askID {
				ask, found = *r.Ask, true
			}
			return nil
		})
	}
	return ask, found
}

func expired(ask task.Ask) error {
	return Errorf(Conflict, "approval %s expired at %s, which counts as a no", ask.ID, ask.Expires.UTC().Format(time.RFC3339))
}

func decisionWord(d task.Decision) string {
	if d.Answered {
		return "answered"
	}
	if d.Approve {
		return "approved"
	}
	return "denied"
}

// Headers opens the headers that a waiting ask would send.
func (c *Control) Headers(ctx context.Context, askID string) (io.ReadCloser, error) {
	ask, err := c.Approval(ctx, askID)
	if err != nil {
		return nil, err
	}
	return c.open(ask.Task, ask.Headers)
}

// Body opens the body of a waiting ask.
func (c *Control) Body(ctx context.Context, askID string) (io.ReadCloser, error) {
	ask, err := c.Approval(ctx, askID)
	if err != nil {
		return nil, err
	}
	return c.open(ask.Task, ask.Body)
}

// Decide signs the operator's answer, and returns once the workflow has recorded
// it. An ask is decided once: a second answer is a Conflict, even the same one.
func (c *Control) Decide(ctx context.Context, askID string, answer Answer) (Decided, error) {
	if len(answer.Reason) > maxReason {
		return Decided{}, Errorf(Invalid, "the reason has %d bytes, and the limit is %d", len(answer.Reason), maxReason)
	}
	ask, err := c.Approval(ctx, askID)
	if err != nil {
		return Decided{}, err
	}
	if answer.Digest != "" && answer.Digest != ask.Digest {
		return Decided{}, Errorf(Conflict, "approval %s is not what was shown; read it with `sluice approvals %[1]s`", askID)
	}
	decision := task.Decision{Format: task.Format, Ask: ask.ID, Digest: ask.Digest,
		Approve: answer.Approve, ForTask: answer.ForTask, By: c.operator, Reason: answer.Reason, At: time.Now().UTC()}
	if err := answering(&decision, answer.Text); err != nil {
		return Decided{}, err
	}
	if err := inTime(decision, ask); err != nil {
		return Decided{}, err
	}
	if err := c.sendDecision(ctx, decision); err != nil {
		return Decided{}, err
	}
	return decidedOf(ask, decision), nil
}

func decidedOf(ask task.Ask, decision task.Decision) Decided {
	decided := Decided{ID: ask.ID, Task: ask.Task, Action: ask.Action,
		Approved: decision.Approve, By: decision.By, Reason: decision.Reason, At: decision.At}
	switch {
	case decision.Answered:
		decided.Answer, decided.Reason = decision.Reason, ""
	case decision.Approve && ask.Grant != nil:
		decided.Rule = ask.Grant.Rule
	case decision.ForTask:
		decided.Rule = ask.Rule
	}
	return decided
}

// inTime goes by the clock, so an ask expires even while its timer is late.
func inTime(decision task.Decision, ask task.Ask) error {
	if !decision.At.Before(ask.Expires) {
		return expired(ask)
	}
	if err := decision.Answers(ask); err != nil {
		return Errorf(Conflict, "%v", err)
	}
	return nil
}

// sinceStart leaves out the successions that a task's workflow cannot need, since
// they come before the key that it was planned with. A day covers other hosts' delay.
func (c *Control) sinceStart(ctx context.Context, id string, successions []task.Succession) []task.Succession {
	if len(successions) == 0 {
		return nil
	}
	state, err := c.Get(ctx, id)
	for err == nil && len(successions) > 0 && successions[0].At.Before(state.Created.Add(-24*time.Hour)) {
		successions = successions[1:]
	}
	return successions
}

func (c *Control) sendDecision(ctx context.Context, decision task.Decision) error {
	key, successions := c.home.Signer()
	signed, err := task.Sign(key, decision)
	if err != nil {
		return err
	}
	id, _ := task.TaskOfAsk(decision.Ask)
	signed.Successions = c.sinceStart(ctx, id, successions)
	waiting, cancel := context.WithTimeout(ctx, decideWait)
	defer cancel()
	handle, err := c.temporal.UpdateWorkflow(waiting, client.UpdateWorkflowOptions{
		WorkflowID:   id,
		UpdateName:   task.UpdateDecide,
		Args:         []any{signed},
		WaitForStage: client.WorkflowUpdateStageCompleted,
	})
	if err == nil {
		err = handle.Get(waiting, nil)
	}
	if err == nil {
		return nil
	}
	rejection, rejected := errors.AsType[*temporal.ApplicationError](err)
	if rejected || isNotFound(err) {
		if why := c.whatCameFirst(ctx, decision.Ask); why != nil {
			return why
		}
	}
	if rejected {
		return Errorf(Conflict, "%s", rejection.Message())
	}
	return fmt.Errorf("the decision was not confirmed: %w; `sluice approvals %s` says whether it still waits", err, decision.Ask)
}

// whatCameFirst returns the Conflict that names another decision, the expiry or the
// task's end, or nil if the ask goes on waiting. The workflow turns a decision
// away while it records a rival, and until then the ask is shown as waiting.
func (c *Control) whatCameFirst(ctx context.Context, askID string) error {
	for end := time.Now().Add(rivalWait); ; {
		_, why := c.Approval(ctx, askID)
		if KindOf(why) == Conflict {
			return why
		}
		if why != nil || time.Now().After(end) || sleep(ctx, pollBusy) != nil {
			return nil //nolint:nilerr // there is no better reason to give than the caller has
		}
	}
}
