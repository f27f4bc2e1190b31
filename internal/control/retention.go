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

// Expire removes what is older at the time now than the operator's file allows. It goes
// by the ledger, so no task loses its record unless it has a bundle that holds.
func (c *Control) Expire(ctx context.Context, namespace string, cfg *config.Config, now time.Time) (expired Expired, err error) {
	var tasks, bundles, mirrors error
	keep := cfg.Retention
	if !ownsHistories(cfg) {
		namespace = ""
	}
	expired.Tasks, tasks = c.expireTasks(ctx, namespace, keep, now)
	if keep.Evidence > 0 {
		expired.Bundles, bundles = evidence.Expire(ctx, c.home, now.Add(-keep.Evidence))
	}
	expired.Mirrors, mirrors = git.Expire(ctx, git.Options{Dir: c.home.Path("mirrors"), Env: os.Environ()}, now.Add(-keep.OfMirrors()))
	return expired, errors.Join(tasks, bundles, mirrors)
}

// ownsHistories is false for an external namespace whose own retention stands.
func ownsHistories(cfg *config.Config) bool { return cfg.Temporal == nil || cfg.Retention.Tasks > 0 }

func (c *Control) expireTasks(ctx context.Context, namespace string, keep config.Retention, now time.Time) (removed int, err error) {
	from, err := store.ReadJSON[int64](c.home.Path(expiredFile))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return 0, err
	}
	done, ledger := from, evidence.Open(c.home)
	var spared error
	err = ledger.Older(ctx, from, now.Add(-keep.OfTasks()), func(entry evidence.Entry) (err error) {
		if entry.Task != "" && (keep.Evidence == 0 || entry.Time.After(now.Add(-keep.Evidence))) {
			_, err = ledger.Verify(ctx, entry, evidence.Visitor{})
		}
		switch {
		case errors.As(err, new(*evidence.Fault)):
			spared = errors.Join(spared, fmt.Errorf("the record of task %s is kept for good, as its bundle does not hold: %w", entry.Task, err))
		case err != nil:
			return err
		case entry.Task != "":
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
	return removed, errors.Join(err, spared)
}

// expireTask leaves the history alone if namespace is empty.
func (c *Control) expireTask(ctx context.Context, namespace, id string) error {
	record, err := c.home.Task(id)
	if err == nil {
		err = record.Expire(ctx)
	}
	if err != nil || namespace == "" {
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
func (c *Control) KeepHistories(ctx context.Context, namespace string, cfg *config.Config) error {
	if !ownsHistories(cfg) {
		return nil
	}
	service, keep := c.temporal.WorkflowService(), cfg.Retention.OfTasks()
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
