package store

import (
	"context"
	"errors"
	"os"

	"github.com/sluice-run/sluice/internal/bucket"
)

// Expire removes the record of a task that has finished, here and in a cluster's bucket.
func (t *Task) Expire(ctx context.Context) error {
	if !t.Finished(ctx) {
		return errors.New("task " + t.id + " has not been cleaned up")
	}
	if t.home.shared != nil {
		if err := bucket.Clear(ctx, t.home.Objects(), t.key("tasks")); err != nil {
			return err
		}
	}
	return os.RemoveAll(t.Path())
}
