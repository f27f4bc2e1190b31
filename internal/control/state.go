package control

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"

	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/api/serviceerror"
	workflowpb "go.temporal.io/api/workflow/v1"

	"github.com/sluice-run/sluice/internal/task"
)

// Get returns a task's current state. It needs no worker.
func (c *Control) Get(ctx context.Context, id string) (task.State, error) {
	state, _, err := c.describe(ctx, id)
	return state, err
}

func (c *Control) describe(ctx context.Context, id string) (state task.State, closed bool, err error) {
	record, err := c.stored(id)
	if err != nil {
		return state, false, err
	}
	reply, err := c.temporal.DescribeWorkflowExecution(ctx, id, "")
	if isNotFound(err) {
		if _, err := os.Stat(record.Path()); err == nil {
			return state, false, Errorf(NotFound, "Temporal has no history of task %s; its record is in %s", id, record.Path())
		}
		return state, false, NoSuchTask(id)
	}
	if err != nil {
		return state, false, fmt.Errorf("read task %s: %w", id, err)
	}
	info := reply.GetWorkflowExecutionInfo()
	if state, _, err = c.withSubTasks(ctx, reply, 0); err != nil {
		return state, false, err
	}
	// Until it has one of these, a state only tells of progress.
	if state.Answer = ""; state.Status.Final() || state.AnswerBlob.Size > 0 || state.Change != (task.Change{}) || state.Branch+state.PullRequest != "" {
		if state, err = c.Recorded(ctx, state); err != nil {
			return state, false, fmt.Errorf("read task %s: %w", id, err)
		}
	}
	if state.AnswerBlob.Size > 0 {
		answer, _ := record.Read(state.AnswerBlob) // the rest of the state outlives a lost file
		state.Answer = string(answer)
	}
	return state, isClosed(info), nil
}

// NoSuchTask is the error for an ID that no task has.
func NoSuchTask(id string) error {
	return Errorf(NotFound, "there is no task %s; `sluice ls` lists the tasks", id)
}

func isNotFound(err error) bool { return errors.As(err, new(*serviceerror.NotFound)) }

func isInvalid(err error) bool { return errors.As(err, new(*serviceerror.InvalidArgument)) }

func isClosed(info *workflowpb.WorkflowExecutionInfo) bool {
	return info.GetStatus() != enumspb.WORKFLOW_EXECUTION_STATUS_RUNNING &&
		info.GetStatus() != enumspb.WORKFLOW_EXECUTION_STATUS_PAUSED
}

// stateOf reads the memo, and finishes it for a workflow that was closed before
// it could say how it ended.
func stateOf(info *workflowpb.WorkflowExecutionInfo) task.State {
	memo := map[string]json.RawMessage{}
	for name, payload := range info.GetMemo().GetFields() {
		memo[name] = payload.GetData()
	}
	state, err := task.StateOf(memo)
	if err != nil || state.Status == "" {
		state = task.State{Status: task.Queued, Created: info.GetStartTime().AsTime(),
			Warnings: []string{"the workflow has no state that Sluice can read"}}
	}
	state.ID = info.GetExecution().GetWorkflowId()
	if !isClosed(info) || state.Status.Final() {
		return state
	}
	switch info.GetStatus() {
	case enumspb.WORKFLOW_EXECUTION_STATUS_TERMINATED:
		state.Status, state.Error = task.Cancelled, "the workflow was terminated in Temporal"
	case enumspb.WORKFLOW_EXECUTION_STATUS_CANCELED:
		state.Status, state.Error = task.Cancelled, "the workflow was cancelled before it recorded a result"
	case enumspb.WORKFLOW_EXECUTION_STATUS_TIMED_OUT:
		state.Status, state.Error = task.Failed, "the workflow timed out in Temporal"
	default:
		state.Status, state.Error = task.Failed, "the workflow closed without recording a result"
	}
	state.Approvals, state.Parked, state.Ended = nil, false, info.GetCloseTime().AsTime()
	return state
}

// Cancel asks a task to stop, and returns before it has. Asking twice is no error.
func (c *Control) Cancel(ctx context.Context, id string) error {
	state, closed, err := c.describe(ctx, id)
	switch {
	case err != nil:
		return err
	case closed && state.Status == task.Cancelled:
		return nil
	case closed:
		return Errorf(Conflict, "task %s has already ended (%s), so there is nothing to cancel", id, state.Status)
	}
	if err := c.temporal.CancelWorkflow(ctx, id, ""); err != nil && !isNotFound(err) {
		return fmt.Errorf("cancel task %s: %w", id, err)
	}
	return nil
}

// Diff opens a task's change as a patch, whether or not it was published. It is
// empty for a task that ended with no change.
func (c *Control) Diff(ctx context.Context, id string) (io.ReadCloser, error) {
	state, err := c.Get(ctx, id)
	if err != nil {
		return nil, err
	}
	if state.Change == (task.Change{}) && !state.Status.Final() {
		return nil, Errorf(Conflict, "task %s is still %s, and its change is collected after its last step; `sluice wait %[1]s` waits for it", id, state.Status)
	}
	return c.open(id, state.Change.Diff)
}

func (c *Control) open(id string, blob task.Blob) (io.ReadCloser, error) {
	record, err := c.stored(id)
	if err != nil {
		return nil, err
	}
	return record.Open(blob)
}
