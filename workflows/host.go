package workflows

import (
	"errors"
	"time"

	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/sluice-run/sluice/internal/task"
)

// In a cluster, a stage that its host does not take up in time makes the task look for
// its host again. If that only has its hands full, the next wait is twice as long.
const (
	leastPickUp = 5 * time.Second
	mostPickUp  = 10 * time.Minute
)

// pickUp is how long a stage waits to be taken up. Zero means for ever.
func (t *run) pickUp(s stage) time.Duration {
	if !t.start.Cluster || s.activity == task.ActivityFindHost {
		return 0
	}
	return min(leastPickUp<<min(s.misses, 10), mostPickUp)
}

// hostQueue is where the task's stages go. Outside a cluster there is one host, and on
// the workflow's own queue Temporal hands it a stage at once, without a poll.
func (t *run) hostQueue() string {
	if !t.start.Cluster {
		return task.Queue
	}
	return t.queue
}

// findHost leads the task's stages to the machine that holds it or, if none that lives
// does, to one that is to take it.
func (t *run) findHost(ctx workflow.Context, summary string) error {
	if !t.start.Cluster {
		return nil
	}
	host, err := execute[task.Host](ctx, t, stage{activity: task.ActivityFindHost, summary: summary, doing: "find a host", queue: task.Queue}, t.ref)
	if err == nil {
		t.queue, t.state.Host = host.Queue, host.Name
	}
	return err
}

// missedHost reports whether a stage failed for want of the task's host.
func (t *run) missedHost(err error) bool {
	if timeout, ok := errors.AsType[*temporal.TimeoutError](err); ok {
		return t.start.Cluster && timeout.TimeoutType() == enumspb.TIMEOUT_TYPE_SCHEDULE_TO_START
	}
	failure, ok := errors.AsType[*temporal.ApplicationError](err)
	return t.start.Cluster && ok && failure.Type() == task.ErrorMoved
}

// follow returns a stage that missed the task's host, for wherever the task is now.
func (t *run) follow(ctx workflow.Context, s stage, cause error) (stage, error) {
	before := t.queue
	if err := t.findHost(ctx, "Look for the task's host, or another"); err != nil {
		return s, err
	}
	if s.queue != "" {
		s.queue = task.Lobby(t.queue)
	}
	if t.unadmitted = true; t.queue != before {
		s.misses = 0
		t.show(ctx)
		return s, nil
	}
	if s.misses++; temporal.IsTimeoutError(cause) {
		return s, nil
	}
	return s, workflow.Sleep(ctx, t.pickUp(s)/10)
}

// readmit finds room for a sandbox that is to be booted on another host than was asked before.
func (t *run) readmit(ctx workflow.Context, s stage) error {
	for t.unadmitted && s.activity == task.ActivityBoot {
		t.unadmitted = false
		if err := t.admit(ctx); err != nil {
			return err
		}
	}
	return nil
}
