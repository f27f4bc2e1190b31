package store

import (
	"context"
	"errors"
	"io/fs"
	"os"

	"github.com/sluice-run/sluice/internal/bucket"
	"github.com/sluice-run/sluice/internal/task"
)

// OutboxPath returns a path in the task's outbox, which says what Slack and GitHub
// have been told. It outlives the live folder until they know how the task ended.
func (t *Task) OutboxPath(name string) string { return t.home.Path("outbox", t.id, name) }

// OutboxKey is OutboxPath among the Objects.
func (t *Task) OutboxKey(name string) string { return t.key("outbox", name) }

// outboxOpen stands for the origin in a cluster, where each machine has its own.
const outboxOpen = "open"

// OpenOutbox makes the outbox if need be, and keeps the sealed origin in it.
func (t *Task) OpenOutbox() error {
	if t.home.shared != nil {
		return Save(context.Background(), t.home, t.OutboxKey(outboxOpen), true)
	}
	kept := t.OutboxPath("origin.age")
	if _, err := os.Stat(kept); err == nil {
		return nil
	}
	sealed, err := os.ReadFile(t.LivePath("origin.age"))
	if err != nil {
		return err
	}
	if err := os.MkdirAll(t.OutboxPath(""), 0o700); err != nil {
		return err
	}
	return errors.Join(WriteFile(kept, sealed), SyncDir(t.home.Path("outbox")), SyncDir(t.home.Path()))
}

// OutboxOrigin returns the origin that OpenOutbox kept.
func (t *Task) OutboxOrigin() (task.Origin, error) {
	if t.home.shared != nil {
		return t.sharedOrigin(t.OutboxKey(outboxOpen))
	}
	return t.origin(t.OutboxPath("origin.age"))
}

// CloseOutbox removes the outbox. The origin goes first, so that what a crash leaves
// cannot be taken for a task of which nobody has been told.
func (t *Task) CloseOutbox() error {
	if s := t.home.shared; s != nil {
		return briefly(func(ctx context.Context) error {
			if err := s.objects.Delete(ctx, t.OutboxKey(outboxOpen)); err != nil {
				return err
			}
			return bucket.Clear(ctx, s.objects, t.OutboxKey(""))
		})
	}
	if err := os.Remove(t.OutboxPath("origin.age")); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return os.RemoveAll(t.OutboxPath(""))
}

// Outboxes lists the tasks that have an outbox.
func (h *Home) Outboxes() ([]*Task, error) {
	if h.shared != nil {
		return h.TasksUnder(context.Background(), "outbox")
	}
	return h.tasksIn("outbox")
}
