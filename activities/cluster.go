package activities

import (
	"context"
	"fmt"

	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/worker"

	"github.com/sluice-run/sluice/internal/runner"
	"github.com/sluice-run/sluice/internal/store"
	"github.com/sluice-run/sluice/internal/task"
)

// registry takes the stages of one runner.
type registry struct {
	worker.ActivityRegistry
	runner *runner.Runner
}

// holding runs a stage only on the machine of a cluster that holds its task.
func holding[Out any](ctx context.Context, r *runner.Runner, id string, run func() (Out, error)) (out Out, err error) {
	if err := r.Arrive(ctx, id); err != nil {
		return out, outwait(ctx, err)
	}
	out, err = run()
	return out, outwait(ctx, r.Depart(ctx, id, err))
}

// outwait makes an outage of the bucket something that a task waits for, as it does once
// its machine's term has lapsed, and not one of a stage's few failures.
func outwait(ctx context.Context, err error) error {
	if ctx.Err() == nil && store.Outage(err) {
		return fmt.Errorf("%w: %w", task.ErrMoved, err)
	}
	return err
}

// RegisterFindHost adds the activity that leads a cluster's task to its host. It is
// tried until it succeeds.
func RegisterFindHost(w worker.ActivityRegistry, find func(ctx context.Context, id, parent string) (task.Host, error)) {
	w.RegisterActivityWithOptions(func(ctx context.Context, ref task.Ref) (task.Host, error) {
		info := activity.GetInfo(ctx)
		return supervise(ctx, info.Deadline, func(ctx context.Context) (task.Host, error) {
			return find(ctx, info.WorkflowExecution.ID, ref.Parent)
		}, func() { activity.RecordHeartbeat(ctx) })
	}, activity.RegisterOptions{Name: task.ActivityFindHost})
}
