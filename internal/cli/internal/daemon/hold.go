package daemon

import (
	"context"
	"errors"

	"github.com/sluice-run/sluice/internal/api"
	"github.com/sluice-run/sluice/internal/control"
	"github.com/sluice-run/sluice/internal/store"
)

// Without runs work while no server can use the state folder. A background server
// is stopped for it, and started again. One in the foreground is its owner's to stop.
func Without(ctx context.Context, home *store.Home, work func() error) error {
	var stopped bool
	err := withLaunchLock(ctx, home, func(ctx context.Context) error {
		other, err := settle(ctx, home, func(info api.Info) bool {
			stopped = info.Background
			return !info.Background
		})
		if err != nil {
			return err
		}
		if other != nil {
			return control.Errorf(control.Conflict, "the server (process %d) is using %s; stop it, which parks its tasks, and start it again afterwards", other.PID, home.Path())
		}
		return work()
	})
	if stopped {
		err = errors.Join(err, Ensure(ctx, home))
	}
	return err
}
