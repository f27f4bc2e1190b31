package workflows

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/sluice-run/sluice/internal/task"
)

const (
	// changeAuditView marks the runs that have search attributes, a memo in parts
	// and a bound on their history.
	changeAuditView = "audit-view"

	// Temporal terminates a workflow at 51,200 events or 50 MiB, with no clean-up.
	// A task ends itself before that.
	maxEvents       = 50_000
	maxHistoryBytes = 46 << 20
)

// display is what Temporal has been told of the state.
type display struct {
	// whole is set for a run from before changeAuditView.
	whole bool
	memo  map[string]json.RawMessage
}

func newDisplay(ctx workflow.Context) display {
	return display{whole: workflow.GetVersion(ctx, changeAuditView, workflow.DefaultVersion, 1) == workflow.DefaultVersion}
}

// show puts the state where `sluice ls`, `sluice show` and the Temporal UI read it.
func (t *run) show(ctx workflow.Context) {
	workflow.SetCurrentDetails(ctx, details(t.state))
	var err error
	if t.display.whole {
		err = workflow.UpsertMemo(ctx, map[string]any{task.MemoState: t.state})
	} else {
		err = errors.Join(t.display.putMemo(ctx, t.state), putAttributes(ctx, t.state))
	}
	if err != nil {
		workflow.GetLogger(ctx).Error("the task's state cannot be shown", "error", err)
	}
}

// putMemo writes the parts that have changed. It always writes one, so that the
// events of a history do not depend on which fields a state has.
func (d *display) putMemo(ctx workflow.Context, state task.State) error {
	memo, err := state.Memo()
	if err != nil {
		return err
	}
	changes := map[string]any{}
	for name := range d.memo {
		if memo[name] == nil {
			changes[name] = nil
		}
	}
	for name, value := range memo {
		if name == task.MemoState || !bytes.Equal(value, d.memo[name]) {
			changes[name] = value
		}
	}
	d.memo = memo
	return workflow.UpsertMemo(ctx, changes)
}

// putAttributes writes all the search attributes whenever the status is a new one.
func putAttributes(ctx workflow.Context, state task.State) error {
	shown, _ := workflow.GetTypedSearchAttributes(ctx).GetKeyword(temporal.NewSearchAttributeKeyKeyword(task.AttributeStatus))
	if shown == string(state.Status) {
		return nil
	}
	var updates []temporal.SearchAttributeUpdate
	for name, value := range state.Attributes() {
		updates = append(updates, temporal.NewSearchAttributeKeyKeyword(name).ValueSet(value))
	}
	return workflow.UpsertTypedSearchAttributes(ctx, updates...)
}

// roomInHistory returns an error once the history can only just hold the task's end.
func (t *run) roomInHistory(ctx workflow.Context) error {
	info := workflow.GetInfo(ctx)
	if t.display.whole || t.ending || info.GetCurrentHistoryLength() < maxEvents && info.GetCurrentHistorySize() < maxHistoryBytes {
		return nil
	}
	return errors.New("the task's history is as long as Temporal allows; allow in its scope what it keeps asking for, or split it")
}

// details says in Markdown what the task is doing now. It adds nothing to the history.
func details(s task.State) string {
	var b strings.Builder
	switch {
	case s.Status.Final():
		fmt.Fprintf(&b, "**Ended:** %s.", s.Status)
		if s.Error != "" {
			b.WriteString(" " + task.Code(s.Error, 1000))
		}
		if s.Branch != "" {
			fmt.Fprintf(&b, "\n\nIt published commit %s on %s.", code(s.Commit), code(s.Branch))
		}
	case len(s.Approvals) > 0:
		b.WriteString("**Waiting for a person.**")
		if s.Parked {
			b.WriteString(" The task is parked, and holds no credential.")
		}
		b.WriteString("\n")
		for _, ask := range s.Approvals {
			fmt.Fprintf(&b, "\n- Approval %s: %s, until %s. Why: %s",
				ask.ID, task.Code(ask.Headline(), 500), ask.Expires.UTC().Format(time.RFC3339), task.Code(ask.Reason, 500))
		}
		b.WriteString("\n\n`sluice approvals ID` shows one in full, with the ways to decide it.")
	case s.Queued != "":
		fmt.Fprintf(&b, "**Queued:** %s", task.Code(s.Queued, 500))
	case s.Parked && len(s.Children) > 0:
		fmt.Fprintf(&b, "**Waiting for the sub-tasks** of step %s. The task is parked, and holds no credential.", code(s.Step))
	case s.Step != "":
		fmt.Fprintf(&b, "**Running** step %s.", code(s.Step))
	default:
		b.WriteString("**Starting.**")
	}
	return b.String()
}
