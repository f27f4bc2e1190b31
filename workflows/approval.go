package workflows

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/sluice-run/sluice/internal/task"
)

// hold waits for decisions on held requests, and for sub-tasks. Whatever comes of them, the step goes on.
func (t *run) hold(ctx workflow.Context, outcome task.StepOutcome) error {
	if len(outcome.SubTasks) > 0 {
		return t.delegate(ctx, outcome)
	}
	asks := outcome.Asks
	if len(asks) == 0 {
		return nil
	}
	t.ask(ctx, asks)
	if quick, err := t.waitFor(ctx, t.grace, "Wait a moment for an answer before parking: "+task.Code(asks[0].Headline(), 300)); quick || err != nil {
		return err
	}
	return t.parkedDuring(ctx, t.rest)
}

// parkedDuring parks the sandbox, and brings it back after a wait.
func (t *run) parkedDuring(ctx workflow.Context, wait func(workflow.Context) error) error {
	parking, err := t.park(ctx)
	if err != nil {
		return err
	}
	if parking.Reset > 0 {
		for i := range t.state.Approvals {
			note := fmt.Sprintf("other requests that could not finish before the pause, and will fail: %d", parking.Reset)
			t.state.Approvals[i].Notes = append(t.state.Approvals[i].Notes, note)
		}
	}
	if err := wait(ctx); err != nil {
		return err
	}
	for _, stage := range []func(workflow.Context) error{t.admit, t.mint, t.restore} {
		if err := stage(ctx); err != nil {
			return err
		}
	}
	t.state.Parked = false
	t.show(ctx)
	return nil
}

// pass waits at a gate, where there is no sandbox. Without approval, the task ends.
func (t *run) pass(ctx workflow.Context, asks []task.Ask) error {
	if len(asks) == 0 {
		return nil
	}
	t.ask(ctx, asks)
	if err := t.rest(ctx); err != nil {
		return err
	}
	t.state.Parked = false
	if t.refusal != "" {
		return denied(t.refusal)
	}
	t.show(ctx)
	return nil
}

func (t *run) ask(ctx workflow.Context, asks []task.Ask) {
	t.state.Status, t.state.Approvals, t.refusal = task.Waiting, slices.Clone(asks), ""
	t.show(ctx)
}

// rest gives up the credentials, and waits until every ask is decided or has expired.
func (t *run) rest(ctx workflow.Context) error {
	if err := t.revoke(ctx); err != nil {
		return err
	}
	t.state.Parked = true
	t.show(ctx)
	for len(t.state.Approvals) > 0 {
		next := slices.MinFunc(t.state.Approvals, func(a, b task.Ask) int { return a.Expires.Compare(b.Expires) })
		summary := fmt.Sprintf("Wait for a person to decide approval %s: %s", next.ID, task.Code(next.Headline(), 300))
		if _, err := t.waitFor(ctx, next.Expires.Sub(workflow.Now(ctx)), summary); err != nil {
			return err
		}
		if err := t.expire(ctx, next.ID); err != nil {
			return err
		}
	}
	return nil
}

// waitFor reports whether every ask was decided within a time.
func (t *run) waitFor(ctx workflow.Context, patience time.Duration, summary string) (bool, error) {
	decided := func() bool { return len(t.state.Approvals) == 0 }
	if patience <= 0 {
		return decided(), nil
	}
	timing, stop := workflow.WithCancel(ctx)
	defer stop()
	timer := workflow.NewTimerWithOptions(timing, patience, workflow.TimerOptions{Summary: summary})
	err := workflow.Await(ctx, func() bool { return decided() || timer.IsReady() })
	return decided(), errors.Join(err, ctx.Err())
}

// expire closes an ask that is still open. Silence means no (P5).
func (t *run) expire(ctx workflow.Context, id string) error {
	if err := workflow.Await(ctx, func() bool { return !t.deciding[id] }); err != nil {
		return err
	}
	if _, open := t.waiting(id); !open {
		return nil
	}
	return t.close(ctx, task.Resolution{Ask: id}, false, "nobody approved it in time")
}

// close has the host record an answer. If that fails, the ask stays open.
func (t *run) close(ctx workflow.Context, resolution task.Resolution, approved bool, outcome string) error {
	ask, _ := t.waiting(resolution.Ask)
	t.deciding[ask.ID] = true
	defer delete(t.deciding, ask.ID)
	covered, err := t.resolve(ctx, resolution, outcome)
	if err != nil {
		return err
	}
	if !approved {
		t.refusal = fmt.Sprintf("%s: %s", ask.Action, outcome)
	}
	t.state.Approvals = slices.DeleteFunc(t.state.Approvals, func(a task.Ask) bool { return a.ID == ask.ID || slices.Contains(covered, a.ID) })
	if len(t.state.Approvals) == 0 {
		t.state.Status = task.Running
	}
	t.show(ctx)
	return nil
}

func (t *run) waiting(id string) (task.Ask, bool) {
	i := slices.IndexFunc(t.state.Approvals, func(a task.Ask) bool { return a.ID == id })
	if i < 0 {
		return task.Ask{}, false
	}
	return t.state.Approvals[i], true
}

// listen takes decisions. A bad one is turned away, and the wait goes on.
func (t *run) listen(ctx workflow.Context) error {
	decide := func(ctx workflow.Context, signed task.Signed[task.Decision]) error {
		// Checked again: another decision may have come in the same workflow task.
		decision, err := t.validate(ctx, signed)
		if err != nil {
			return err
		}
		return t.close(ctx, task.Resolution{Ask: decision.Ask, Decision: &signed}, decision.Approve, decision.Text())
	}
	return workflow.SetUpdateHandlerWithOptions(ctx, task.UpdateDecide, decide, workflow.UpdateHandlerOptions{
		Description: "A person's signed decision on an approval",
		Validator: func(ctx workflow.Context, signed task.Signed[task.Decision]) error {
			_, err := t.validate(ctx, signed)
			return err
		},
	})
}

func (t *run) validate(ctx workflow.Context, signed task.Signed[task.Decision]) (task.Decision, error) {
	decision, err := signed.Verify(task.Lineage(t.plan.Key, signed.Successions)...)
	if err != nil {
		return decision, fmt.Errorf("the decision is %w", err)
	}
	ask, open := t.waiting(decision.Ask)
	switch {
	case !open || t.deciding[ask.ID]:
		return decision, fmt.Errorf("approval %s is no longer waiting", decision.Ask)
	case !workflow.Now(ctx).Before(ask.Expires):
		return decision, fmt.Errorf("approval %s has expired", ask.ID)
	}
	return decision, decision.Answers(ask)
}
