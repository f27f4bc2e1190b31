package workflows

import (
	"cmp"
	"errors"
	"fmt"

	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/sluice-run/sluice/internal/task"
)

// atOnce is how many of a task's sub-tasks run together. From ten on, Temporal would
// leave closing them with their parent to a system worker, which a server may lack.
const atOnce = 4

// delegate parks the task while its sub-tasks run, and while any asks wait.
func (t *run) delegate(ctx workflow.Context, outcome task.StepOutcome) error {
	if len(outcome.Asks) > 0 {
		t.ask(ctx, outcome.Asks)
	}
	return t.parkedDuring(ctx, func(ctx workflow.Context) error {
		if err := t.revoke(ctx); err != nil {
			return err
		}
		children, dismiss := workflow.WithCancel(ctx)
		defer dismiss()
		running, slots, refs := workflow.NewWaitGroup(ctx), workflow.NewSemaphore(ctx, atOnce), task.SubTaskRefs{Ref: t.ref}
		for _, sub := range outcome.SubTasks {
			start, err := sub.Start.Unverified() // its own plan checks the signature
			if err != nil {
				return err
			}
			i := len(t.state.Children)
			t.state.Children, refs.SubTasks = append(t.state.Children, task.Child{ID: sub.ID, Name: start.Name, Status: task.Queued}), append(refs.SubTasks, sub.ID)
			running.Go(children, func(ctx workflow.Context) {
				status := runSubTask(ctx, slots, start, *sub.Start)
				t.state.Children[i].Status = status
				t.show(ctx)
			})
		}
		err := t.rest(ctx)
		if err != nil {
			dismiss()
		}
		// Even when cancelled, so that none has a sandbox or a lease once its parent has ended (P6).
		running.Wait(ctx)
		if err := cmp.Or(err, ctx.Err()); err != nil {
			return err
		}
		return t.collect(ctx, refs)
	})
}

// runSubTask returns how its workflow closed. The host reads the result for itself.
func runSubTask(ctx workflow.Context, slots workflow.Semaphore, start task.Start, signed task.Signed[task.Start]) task.Status {
	if slots.Acquire(ctx, 1) != nil {
		return task.Cancelled
	}
	defer slots.Release(1)
	ctx = workflow.WithChildOptions(ctx, workflow.ChildWorkflowOptions{
		WorkflowID:            start.ID,
		TaskQueue:             task.Queue,
		WorkflowIDReusePolicy: enumspb.WORKFLOW_ID_REUSE_POLICY_REJECT_DUPLICATE,
		ParentClosePolicy:     enumspb.PARENT_CLOSE_POLICY_REQUEST_CANCEL,
		WaitForCancellation:   true,
		StaticSummary:         fmt.Sprintf("Sub-task %s, %s", start.ID, code(start.Name)),
		Memo:                  map[string]any{task.MemoState: start.State()},
	})
	err := workflow.ExecuteChildWorkflow(ctx, task.Workflow, signed).Get(ctx, nil)
	switch failure, _ := errors.AsType[*temporal.ApplicationError](err); {
	case err == nil:
		return task.Succeeded
	case temporal.IsCanceledError(err), temporal.IsTerminatedError(err):
		return task.Cancelled
	case failure != nil && failure.Type() == string(task.Denied):
		return task.Denied
	}
	return task.Failed
}

func (t *run) collect(ctx workflow.Context, refs task.SubTaskRefs) error {
	s := stage{activity: task.ActivityCollect, summary: "Collect the results of the sub-tasks", doing: "collect the results of the sub-tasks"}
	collected, err := execute[task.Collected](ctx, t, s, refs)
	t.state.Usage = cmp.Or(collected.Usage, t.state.Usage)
	t.vouch(collected.Journal)
	return err
}

// handOver ends a sub-task, which publishes nothing. Its parent collects the change.
func handOver(checked task.Checked) error {
	if checked.Refusal != "" {
		return denied("the change may not be handed back: " + checked.Refusal)
	}
	return nil
}
