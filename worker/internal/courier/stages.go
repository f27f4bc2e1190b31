package courier

import (
	"context"
	"slices"

	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/interceptor"

	"github.com/sluice-run/sluice/internal/approval"
	"github.com/sluice-run/sluice/internal/task"
)

// Interceptor pokes the courier around each stage, since a task's state changes
// only between two of them.
func (c *Courier) Interceptor() interceptor.WorkerInterceptor { return &stages{courier: c} }

type stages struct {
	interceptor.WorkerInterceptorBase
	courier *Courier
}

func (s *stages) InterceptActivity(_ context.Context, next interceptor.ActivityInboundInterceptor) interceptor.ActivityInboundInterceptor {
	return &stage{ActivityInboundInterceptorBase: interceptor.ActivityInboundInterceptorBase{Next: next}, courier: s.courier}
}

type stage struct {
	interceptor.ActivityInboundInterceptorBase
	courier *Courier
}

func (s *stage) ExecuteActivity(ctx context.Context, in *interceptor.ExecuteActivityInput) (any, error) {
	info := activity.GetInfo(ctx)
	id := info.WorkflowExecution.ID
	if !task.ValidID(id) {
		return s.Next.ExecuteActivity(ctx, in)
	}
	if info.ActivityType.Name == task.ActivityEnd {
		s.courier.keepOrigin(ctx, id)
	}
	poke := s.courier.Poke
	if s.courier.Relay != nil {
		poke = s.courier.Relay
	}
	poke(id)
	defer poke(id)
	return s.Next.ExecuteActivity(ctx, in)
}

// keepOrigin runs before a task's origin is erased. A task may end before its first
// round, and a place that follows every task must hear of it all the same.
func (c *Courier) keepOrigin(ctx context.Context, id string) {
	setting, err := c.control.Setting(ctx, id)
	// In a cluster, only a server knows the places.
	if err != nil || setting.Start.Delegated() || c.home.Member() == nil && !slices.ContainsFunc(c.places(setting), follows) {
		return
	}
	record, err := c.home.Task(id)
	if err == nil {
		err = record.OpenOutbox()
	}
	if err != nil {
		c.logger.Error("a task's end may go untold", "task", id, "error", err)
	}
}

func (c *Courier) places(setting approval.Setting) []approval.Place {
	c.mu.Lock()
	services := c.services
	c.mu.Unlock()
	var places []approval.Place
	for _, service := range services {
		if place := service.Place(setting); place != nil {
			places = append(places, place)
		}
	}
	return places
}

func follows(place approval.Place) bool {
	_, ok := place.(approval.Follower)
	return ok
}
