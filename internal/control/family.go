package control

import (
	"context"
	"fmt"

	"go.temporal.io/api/workflowservice/v1"

	"github.com/sluice-run/sluice/internal/task"
	"github.com/sluice-run/sluice/internal/taskfile"
)

// withSubTasks returns a described task's state, with its sub-tasks as they are now.
// Their asks count as its own, so they reach whoever follows it. Still is as for Glance.
func (c *Control) withSubTasks(ctx context.Context, reply *workflowservice.DescribeWorkflowExecutionResponse, depth int) (state task.State, still bool, err error) {
	state, still = stateOf(reply.GetWorkflowExecutionInfo()), reply.GetPendingWorkflowTask() == nil && len(reply.GetPendingActivities()) == 0
	if state.Approvals, err = c.vouch(state); err != nil {
		return state, false, err
	}
	if state.Children, err = c.ownChildren(ctx, state); err != nil {
		return state, false, err
	}
	for i, child := range state.Children {
		if child.Status.Final() || depth >= taskfile.MaxDepth {
			continue
		}
		reply, err := c.temporal.DescribeWorkflowExecution(ctx, child.ID, "")
		if isNotFound(err) { // it has not been started
			continue
		} else if err != nil {
			return state, false, fmt.Errorf("read sub-task %s: %w", child.ID, err)
		}
		below, belowStill, err := c.withSubTasks(ctx, reply, depth+1)
		if err != nil {
			return state, false, err
		}
		state.Children[i].Status, still = below.Status, still && belowStill
		if !state.Status.Final() && len(below.Approvals) > 0 {
			state.Status, state.Approvals = task.Waiting, append(state.Approvals, below.Approvals...)
		}
	}
	return state, still, nil
}
