package control

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"time"

	commonpb "go.temporal.io/api/common/v1"
	namespacepb "go.temporal.io/api/namespace/v1"
	"go.temporal.io/api/workflowservice/v1"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/sluice-run/sluice/integrations/git"
	"github.com/sluice-run/sluice/internal/config"
	"github.com/sluice-run/sluice/internal/evidence"
	"github.com/sluice-run/sluice/internal/store"
)

// expiredFile has the number of the last entry in the ledger whose task this machine has removed.
const expiredFile = "expired.json"

// Expired counts what was removed for its age.
type Expired struct {
	Tasks   int `json:"tasks"`
	Bundles int `json:"bundles"`
	Mirrors int `json:"mirrors"`
}

// Expire removes what is older at the time now than keep allows. It goes by the
// ledger, so no task loses its record before it has a bundle.
func (c *Control) Expire(ctx context.Context, namespace string, keep config.Retention, now time.Time) (expired Expired, err error) {
	var tasks, bundles, mirrors error
	expired.Tasks, tasks = c.expireTasks(ctx, namespace, now.Add(-keep.OfTasks()))
	if keep.Evidence > 0 {
		expired.Bundles, bundles = evidence.Expire(ctx, c.home, now.Add(-keep.Evidence))
	}
	expired.Mirrors, mirrors = git.Expire(ctx, git.Options{Dir: c.home.Path("mirrors"), Env: os.Environ()}, now.Add(-keep.OfMirrors()))
	return expired, errors.Join(tasks, bundles, mirrors)
}

func (c *Control) expireTasks(ctx context.Context, namespace string, before time.Time) (removed int, err error) {
	from, err := store.ReadJSON[int64](c.home.Path(expiredFile))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return 0, err
	}
	done := from
	err = evidence.Open(c.home).Older(ctx, from, before, func(entry evidence.Entry) error {
		if entry.Task != "" {
			if err := c.expireTask(ctx, namespace, entry.Task); err != nil {
				return fmt.Errorf("remove task %s: %w", entry.Task, err)
			}
			removed++
		}
		done = entry.Number
		return nil
	})
	if done != from {
		err = errors.Join(err, store.WriteJSON(c.home.Path(expiredFile), done))
	}
	return removed, err
}

func (c *Control) expireTask(ctx context.Context, namespace, id string) error {
	record, err := c.home.Task(id)
	if err == nil {
		err = record.Expire(ctx)
	}
	if err != nil {
		return err
	}
	// Temporal has removed it by itself, unless the time was longer when it ended.
	_, err = c.temporal.WorkflowService().DeleteWorkflowExecution(ctx, &workflowservice.DeleteWorkflowExecutionRequest{
		Namespace: namespace, WorkflowExecution: &commonpb.WorkflowExecution{WorkflowId: id},
	})
	if isNotFound(err) {
		return nil
	}
	return err
}

// KeepHistories sets how long Temporal keeps the history of a task that ends from now on.
func (c *Control) KeepHistories(ctx context.Context, namespace string, keep time.Duration) error {
	service := c.temporal.WorkflowService()
	described, err := service.DescribeNamespace(ctx, &workflowservice.DescribeNamespaceRequest{Namespace: namespace})
	if err == nil && described.GetConfig().GetWorkflowExecutionRetentionTtl().AsDuration() != keep {
		_, err = service.UpdateNamespace(ctx, &workflowservice.UpdateNamespaceRequest{
			Namespace: namespace, Config: &namespacepb.NamespaceConfig{WorkflowExecutionRetentionTtl: durationpb.New(keep)},
		})
	}
	if err != nil {
		return fmt.Errorf("set the retention of the namespace %q: %w", namespace, err)
	}
	return nil
}
