package activities

import (
	"context"

	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/worker"

	"github.com/sluice-run/sluice/internal/runner"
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
		return out, err
	}
	out, err = run()
	return out, r.Depart(ctx, id, err)
}

// RegisterFindHost adds the activity that leads a cluster's task to its host. It is
// tried until it succeeds.
func RegisterFindHost(w worker.ActivityRegistry, find func(ctx context.Context, id string) (task.Host, error)) {
	w.RegisterActivityWithOptions(func(ctx context.Context, _ task.Ref) (task.Host, error) {
		info := activity.GetInfo(ctx)
		return supervise(ctx, info.Deadline, func(ctx context.Context) (task.Host, error) {
			return find(ctx, info.WorkflowExecution.ID)
		}, func() { activity.RecordHeartbeat(ctx) })
	}, activity.RegisterOptions{Name: task.ActivityFindHost})
}
