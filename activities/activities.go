// Package activities puts the runner's stages on Temporal. Each is safe to
// repeat. This is the one place that decides which errors Temporal retries.
package activities

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"syscall"

	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/worker"

	"github.com/sluice-run/sluice/internal/runner"
	"github.com/sluice-run/sluice/internal/store"
	"github.com/sluice-run/sluice/internal/task"
)

// maxError bounds an error's text in the history.
const maxError = 4 << 10

// Register adds every activity to a worker.
func Register(to worker.ActivityRegistry, r *runner.Runner) {
	w := registry{to, r}
	add(w, task.ActivityPlan, r.Plan)
	add(w, task.ActivityResolve, r.Resolve)
	add(w, task.ActivityEnd, r.End)
	add(w, task.ActivityPlace, plain(r.Place))
	add(w, task.ActivityDestroy, plain(r.Destroy))
	add(w, task.ActivityRevoke, plain(r.Revoke))
	add(w, task.ActivityPull, placed(r.Pull))
	add(w, task.ActivityInstall, placed(r.Install))
	add(w, task.ActivityMint, placed(r.Mint))
	add(w, task.ActivityFetch, placed(r.Fetch))
	add(w, task.ActivityFindSetup, placed(r.FindSetup))
	add(w, task.ActivityKeepSetup, placed(r.KeepSetup))
	add(w, task.ActivityBoot, placed(r.Boot))
	add(w, task.ActivityPark, placed(r.Park))
	add(w, task.ActivityRestore, placed(r.Restore))
	add(w, task.ActivityCheck, placed(r.Check))
	add(w, task.ActivityPublish, placed(r.Publish))
	for name, wait := range map[string]bool{task.ActivityAdmit: false, task.ActivityQueue: true} {
		add(w, name, func(ctx context.Context, id string, ref task.Ref) (task.Admission, error) {
			return r.Admit(ctx, task.Ref{ID: id, Epoch: ref.Epoch}, wait, activity.GetWorkerStopChannel(ctx))
		})
	}
	add(w, task.ActivityLift, func(ctx context.Context, _ string, _ task.Ref) (task.Recorded, error) {
		return r.AwaitLift(ctx, activity.GetWorkerStopChannel(ctx))
	})
	add(w, task.ActivityCollect, func(ctx context.Context, id string, refs task.SubTaskRefs) (task.Collected, error) {
		return r.Collect(ctx, task.Ref{ID: id, Epoch: refs.Epoch}, refs.SubTasks)
	})
	add(w, task.ActivityStep, func(ctx context.Context, id string, step task.StepRef) (task.StepOutcome, error) {
		return r.RunStep(ctx, task.Ref{ID: id, Epoch: step.Epoch}, step.Number, activity.GetWorkerStopChannel(ctx))
	})
}

// stage is given the ID of the workflow that scheduled it, whatever its input
// says, so one workflow cannot act on another's task.
type stage[In, Out any] func(ctx context.Context, id string, in In) (Out, error)

func plain[Out any](run func(context.Context, string) (Out, error)) stage[task.Ref, Out] {
	return func(ctx context.Context, id string, _ task.Ref) (Out, error) { return run(ctx, id) }
}

func placed[Out any](run func(context.Context, task.Ref) (Out, error)) stage[task.Ref, Out] {
	return func(ctx context.Context, id string, ref task.Ref) (Out, error) {
		return run(ctx, task.Ref{ID: id, Epoch: ref.Epoch})
	}
}

func add[In, Out any](w registry, name string, run stage[In, Out]) {
	w.RegisterActivityWithOptions(func(ctx context.Context, in In) (Out, error) {
		return attempt(ctx, func(ctx context.Context) (Out, error) {
			id := activity.GetInfo(ctx).WorkflowExecution.ID
			return holding(ctx, w.runner, id, func() (Out, error) { return run(ctx, id, in) })
		})
	}, activity.RegisterOptions{Name: name})
}

func classify(ctx context.Context, err error) error {
	if err == nil {
		return nil
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	text := strings.ReplaceAll(err.Error(), "\n", "; ")
	text = strings.ToValidUTF8(text[:min(len(text), maxError)], "?")
	switch {
	case errors.Is(err, task.ErrMoved):
		return temporal.NewNonRetryableApplicationError(text, task.ErrorMoved, nil)
	case errors.As(err, new(store.Halt)):
		return temporal.NewNonRetryableApplicationError(text, task.ErrorHalted, nil)
	case errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT):
		return temporal.NewNonRetryableApplicationError(fmt.Sprintf("the host's disk is full (%s); free some room and run the task again", text), "DiskFull", nil)
	case task.IsPermanent(err):
		return temporal.NewNonRetryableApplicationError(text, "Permanent", nil)
	default:
		return temporal.NewApplicationError(text, "Transient")
	}
}
