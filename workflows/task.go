// Package workflows holds the story of a task. It is deterministic and does no I/O.
//
// Histories outlive releases. A change to the order or the names of activities
// and timers needs workflow.GetVersion, and the replay test holds it to that.
package workflows

import (
	"errors"
	"fmt"
	"maps"
	"time"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"

	"github.com/sluice-run/sluice/internal/task"
)

// Register adds the workflows to a worker.
func Register(w worker.WorkflowRegistry) {
	w.RegisterWorkflowWithOptions(taskWorkflow, workflow.RegisterOptions{Name: task.Workflow})
}

// run is one task on its way.
type run struct {
	start task.Start
	state task.State
	plan  task.Plan
	// ref and queue lead to the task's host, once it has one.
	ref   task.Ref
	queue string
	// next is the turn to run, or nil.
	next *task.Turn
	// grace is how long a frozen sandbox waits for a quick answer before it parks.
	grace time.Duration
	// booted says that there may be a sandbox, and leased that there may be leases.
	booted, leased bool
	// unadmitted says that the task may have come to a host on which it has no room.
	unadmitted bool
	// deciding holds the asks whose decision is being recorded.
	deciding map[string]bool
	// refusal is why the last ask that was not approved was not.
	refusal string
	// ending says that only the clean-up is left.
	ending  bool
	display display
}

// denied ends a task as denied, not as failed.
type denied string

func (d denied) Error() string { return string(d) }

func unpublishable(refusal string) error {
	return denied("the change may not be published: " + refusal)
}

func taskWorkflow(ctx workflow.Context, signed task.Signed[task.Start]) (task.State, error) {
	// Planning checks the signature, before anything is done on the start's word.
	start, err := signed.Unverified()
	if err != nil {
		return task.State{}, temporal.NewNonRetryableApplicationError("the start cannot be read: "+err.Error(), "Permanent", nil)
	}
	id := workflow.GetInfo(ctx).WorkflowExecution.ID
	t := &run{start: start, state: start.State(), ref: task.Ref{ID: id}, queue: task.Queue, deciding: map[string]bool{}}
	t.state.ID, t.display = id, newDisplay(ctx)
	if err = t.listen(ctx); err == nil {
		err = t.work(ctx, signed)
	}
	return t.finish(ctx, err)
}

func (t *run) work(ctx workflow.Context, signed task.Signed[task.Start]) error {
	if links := t.start.Lineage; len(links) > 0 {
		if t.queue = links[len(links)-1].Queue; t.start.Cluster {
			t.ref.Parent = t.start.Parent()
		}
	} else if err := t.findHost(ctx, "Choose a host"); err != nil {
		return err
	}
	if err := t.makePlan(ctx, signed); err != nil {
		return err
	}
	if err := t.pass(ctx, t.plan.Asks); err != nil {
		return err
	}
	for _, stage := range []func(workflow.Context) error{t.place, t.admit, t.pull, t.install, t.mint, t.fetch, t.findSetup, t.boot} {
		if err := stage(ctx); err != nil {
			return err
		}
	}
	checked, err := t.change(ctx)
	if checked.Despite {
		// The task fails all the same, and says why before anything else.
		if unpublished := t.deliver(ctx, checked); temporal.IsCanceledError(unpublished) {
			return unpublished
		} else if unpublished != nil {
			t.warn(unpublished.Error())
		}
	}
	if err != nil || checked.Despite {
		return err
	}
	return t.deliver(ctx, checked)
}

// deliver publishes the change, once whoever must has approved it.
func (t *run) deliver(ctx workflow.Context, checked task.Checked) error {
	switch {
	case t.start.Delegated():
		return handOver(checked)
	case checked.Refusal != "":
		return unpublishable(checked.Refusal)
	case checked.Change.Commit == "":
		return t.clearAnswer(ctx, checked.Asks)
	case checked.Withheld:
		why := "is read-only"
		if t.start.Fork() {
			why = "works on a fork's code"
		}
		t.warn("the task " + why + ", so the files that it changed were not published; `sluice diff " + t.ref.ID + "` shows them")
		return t.clearAnswer(ctx, checked.Asks)
	}
	if err := t.destroy(ctx); err != nil {
		return err
	}
	if err := t.pass(ctx, checked.Asks); err != nil {
		return err
	}
	return t.publish(ctx)
}

// clearAnswer waits for any approval that the answer needs before it is posted.
func (t *run) clearAnswer(ctx workflow.Context, asks []task.Ask) error {
	if len(asks) == 0 {
		return nil
	}
	err := t.destroy(ctx)
	if err == nil {
		err = t.pass(ctx, asks)
	}
	t.state.Cleared = err == nil
	return err
}

// change runs the steps and collects what they did, in as many sandboxes as that takes.
func (t *run) change(ctx workflow.Context) (task.Checked, error) {
	var failure stepFailure
	for {
		if err := t.steps(ctx, &failure); err != nil {
			return task.Checked{}, err
		}
		// The change of a task that failed is collected too, for `sluice diff`.
		checked, err := t.check(ctx)
		if checked.Lost == "" && failure.err != nil && !temporal.IsCanceledError(err) {
			return checked, failure.err
		}
		if checked.Lost == "" {
			return checked, err
		}
		if err := t.resume(ctx, checked.Lost); err != nil {
			return checked, err
		}
	}
}

// stepFailure is the first failure of a step that stands. It is zero if there is none.
type stepFailure struct {
	step string
	turn int
	err  error
}

// steps runs each turn that the host names.
func (t *run) steps(ctx workflow.Context, failure *stepFailure) error {
	for t.next != nil && t.next.Step < len(t.plan.Steps) {
		turn := *t.next
		if turn.Number <= failure.turn { // a resume has undone it
			*failure = stepFailure{}
		}
		t.state.Step = t.plan.Steps[turn.Step].Name
		t.show(ctx)
		outcome, err := t.runStep(ctx, turn, false)
		for err == nil && !outcome.Done && outcome.Lost == "" {
			if err = t.hold(ctx, outcome); err == nil {
				outcome, err = t.runStep(ctx, turn, true)
			}
		}
		switch {
		case outcome.Failure == "" || outcome.SentBack || failure.err != nil:
		case outcome.Denied:
			*failure = stepFailure{t.state.Step, turn.Number, denied(fmt.Sprintf("step %q may not run: %s", t.state.Step, outcome.Failure))}
		default:
			*failure = stepFailure{t.state.Step, turn.Number, fmt.Errorf("step %q failed: %s", t.state.Step, outcome.Failure)}
		}
		t.keepOutputs(outcome.Outputs)
		switch t.next = outcome.Next; {
		case outcome.Lost != "":
			err = t.resume(ctx, outcome.Lost)
		case outcome.SetUp:
			err = t.keepSetup(ctx)
		}
		if err != nil {
			return err
		}
	}
	t.state.Step = failure.step
	return nil
}

func (t *run) keepOutputs(outputs map[string]string) {
	if len(outputs) > 0 && t.state.Outputs == nil {
		t.state.Outputs = map[string]string{}
	}
	maps.Copy(t.state.Outputs, outputs)
}

// finish cleans up however the task ended, and closes the workflow to match.
func (t *run) finish(ctx workflow.Context, cause error) (task.State, error) {
	ending := task.Ending{Status: task.Succeeded}
	switch {
	case cause == nil:
	case temporal.IsCanceledError(cause):
		ending.Status = task.Cancelled
	case errors.As(cause, new(denied)):
		ending = task.Ending{Status: task.Denied, Error: cause.Error()}
	default:
		ending = task.Ending{Status: task.Failed, Error: cause.Error()}
	}
	ctx, _ = workflow.NewDisconnectedContext(ctx)
	t.state.Approvals, t.state.Queued, t.ending = nil, "", true
	_ = workflow.Await(ctx, func() bool { return workflow.AllHandlersFinished(ctx) }) // ctx cannot end
	// Ending repeats what these two do, so only its failure is worth a word.
	_ = t.destroy(ctx)
	_ = t.revoke(ctx)
	if err := t.end(ctx, ending); err != nil {
		t.warn(err.Error() + "; the host keeps trying to clean up")
	}
	t.state.Status, t.state.Error, t.state.Parked, t.state.Ended = ending.Status, ending.Error, false, workflow.Now(ctx).UTC()
	t.show(ctx)
	switch ending.Status {
	case task.Succeeded:
		return t.state, nil
	case task.Cancelled:
		return t.state, temporal.NewCanceledError(t.state)
	default:
		return t.state, temporal.NewNonRetryableApplicationError(ending.Error, string(ending.Status), nil, t.state)
	}
}
