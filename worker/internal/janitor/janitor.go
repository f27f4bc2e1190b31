// Package janitor ends the tasks whose workflows cannot: terminating a workflow
// runs none of its cleanup.
package janitor

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"time"

	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/api/serviceerror"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"

	"github.com/sluice-run/sluice/internal/lease"
	"github.com/sluice-run/sluice/internal/runner"
	"github.com/sluice-run/sluice/internal/store"
	"github.com/sluice-run/sluice/internal/task"
)

const (
	interval = 2 * time.Second
	// recheck is how often a task is looked at though Temporal lists no news of
	// it, and retry how often one is that still has a lease or has ended.
	recheck = 10 * time.Minute
	retry   = 10 * time.Second
	// unstarted is how long a task may have a folder and no workflow.
	unstarted = time.Minute
	// lookBack covers the delay with which Temporal lists a closed workflow.
	lookBack = 30 * time.Second
)

// Janitor compares what is live on this host with Temporal.
type Janitor struct {
	home     *store.Home
	runner   *runner.Runner
	temporal client.Client
	worker   Worker
	logger   *slog.Logger
	roll     roll
	// closed holds the tasks that were seen to have closed.
	closed map[string]bool
}

// New returns a janitor that has not started.
func New(home *store.Home, r *runner.Runner, temporal client.Client, worker Worker, logger *slog.Logger) *Janitor {
	return &Janitor{home: home, runner: r, temporal: temporal, worker: worker, logger: logger}
}

// Run sweeps at once and then every few seconds, until ctx ends.
func (j *Janitor) Run(ctx context.Context) {
	for since := time.Now(); ; {
		began := time.Now()
		// This comes first, since it needs nothing of Temporal.
		if j.home.Halted() != nil {
			if err := j.runner.Suspend(ctx); err != nil && ctx.Err() == nil {
				j.logger.Error("not every task could be parked for the halt", "error", err)
			}
		}
		if err := j.sweep(ctx, since); err == nil {
			since = began
		} else if ctx.Err() == nil {
			j.logger.Error("the janitor could not list tasks", "error", err)
		}
		j.runner.Tidy()
		select {
		case <-time.After(interval):
		case <-ctx.Done():
			return
		}
	}
}

func (j *Janitor) sweep(ctx context.Context, since time.Time) error {
	if err := j.roll.update(j.home); err != nil || len(j.roll.tasks) == 0 {
		return err
	}
	closed, err := j.closedSince(ctx, since.Add(-lookBack))
	for id := range closed {
		if !j.closed[id] {
			j.roll.hurry(id)
		}
	}
	j.closed = closed
	for _, id := range j.runner.Unrevoked() {
		j.roll.hurry(id)
	}
	for _, e := range j.roll.tasks {
		if e.tied {
			j.cancelIfAbandoned(ctx, e.Task)
		}
	}
	urgent, others := j.roll.due(time.Now(), j.runner.Holds)
	for _, e := range urgent {
		j.visit(ctx, e)
	}
	// The next sweep must not wait for these, of which a new server may have thousands.
	for end := time.Now().Add(interval); len(others) > 0 && time.Now().Before(end); others = others[1:] {
		j.visit(ctx, others[0])
	}
	return err
}

func (j *Janitor) visit(ctx context.Context, e *entry) {
	next, err := j.inspect(ctx, e.Task)
	if err != nil && ctx.Err() == nil {
		j.logger.Error("the janitor could not clean up", "task", e.ID(), "error", err)
	}
	// A task is tied before it has a workflow, and is visited until it has one.
	e.tied = e.Tied()
	e.visited(time.Now(), next)
}

// closedSince relies on Temporal's order, in which the latest to close comes first.
// With the time in the query, a SQL database would read every task that it has.
func (j *Janitor) closedSince(ctx context.Context, since time.Time) (map[string]bool, error) {
	closed := map[string]bool{}
	request := &workflowservice.ListWorkflowExecutionsRequest{
		PageSize: 4, Query: fmt.Sprintf("WorkflowType = %q AND ExecutionStatus != 'Running'", task.Workflow),
	}
	for {
		page, err := j.temporal.ListWorkflow(ctx, request)
		for _, execution := range page.GetExecutions() {
			switch at := execution.GetCloseTime(); {
			case at == nil: // it is paused
			case at.AsTime().Before(since):
				return closed, nil
			default:
				closed[execution.GetExecution().GetWorkflowId()] = true
			}
		}
		if request.NextPageToken = page.GetNextPageToken(); err != nil || len(request.NextPageToken) == 0 {
			return closed, err
		}
		request.PageSize = min(4*request.PageSize, 256)
	}
}

// inspect ends the task if its workflow has, and says when to look again.
func (j *Janitor) inspect(ctx context.Context, t *store.Task) (time.Duration, error) {
	ending := task.Ending{Status: task.Failed, Error: "its workflow ended without cleaning up"}
	described, err := j.temporal.DescribeWorkflowExecution(ctx, t.ID(), "")
	switch status := described.GetWorkflowExecutionInfo().GetStatus(); {
	case errors.As(err, new(*serviceerror.NotFound)):
		if info, err := os.Stat(t.LivePath()); err == nil && time.Since(info.ModTime()) < unstarted {
			return interval, nil
		}
		ending.Error = "it has no workflow"
	case err != nil:
		return interval, err
	case status == enumspb.WORKFLOW_EXECUTION_STATUS_RUNNING:
		if err := j.releaseOrphans(ctx, described); err != nil {
			return interval, err
		}
		if lease.Held(t) {
			return retry, j.runner.RetryRevocations(ctx, t.ID())
		}
		return recheck, nil
	case status == enumspb.WORKFLOW_EXECUTION_STATUS_TERMINATED:
		ending = task.Ending{Status: task.Cancelled, Error: "its workflow was terminated"}
	}
	_, err = j.runner.End(ctx, t.ID(), ending)
	return retry, err
}
