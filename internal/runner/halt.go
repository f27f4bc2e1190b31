package runner

import (
	"context"
	"errors"
	"time"

	"github.com/sluice-run/sluice/internal/task"
	"github.com/sluice-run/sluice/sandbox"
)

// During a halt no request is let through, every task is parked with its leases
// revoked, and each stage that would do more returns a store.Halt.

// suspend parks the sandbox and revokes the leases. The next stage brings back what it needs.
func (s *session) suspend(ctx context.Context) (err error) {
	defer s.resting.Store(true)
	if s.box().Phase() == sandbox.Live {
		err = s.park(ctx)
	}
	leases, unrevoked := s.revoke(ctx)
	if leases.Pending != "" {
		s.runner.retryLater(s.store.ID())
	}
	if s.runner.draining.Load() {
		_ = s.shareChain(ctx) // without it, the next host goes back further
	}
	return errors.Join(err, unrevoked)
}

// AwaitLift returns once there is no halt, or the worker is stopping.
func (r *Runner) AwaitLift(ctx context.Context, stop <-chan struct{}) (task.Recorded, error) {
	for r.home.Halted() != nil {
		select {
		case <-time.After(time.Second):
		case <-stop:
			return task.Recorded{}, nil
		case <-ctx.Done():
			return task.Recorded{}, context.Cause(ctx)
		}
	}
	return task.Recorded{}, nil
}
