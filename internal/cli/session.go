package cli

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/sluice-run/sluice/internal/api"
	"github.com/sluice-run/sluice/internal/cli/internal/daemon"
	"github.com/sluice-run/sluice/internal/control"
	"github.com/sluice-run/sluice/internal/store"
	"github.com/sluice-run/sluice/internal/task"
)

// session is a command's way to the server.
type session struct {
	*api.Client
	// home is nil for a team's server.
	home *store.Home
}

// resume returns once it is worth calling again after the server was lost.
func (s *session) resume(ctx context.Context) error {
	if s.home != nil {
		return daemon.Resume(ctx, s.home)
	}
	select {
	case <-time.After(time.Second):
	case <-ctx.Done():
	}
	return ctx.Err()
}

func (a *app) openHome() (*store.Home, error) {
	if err := a.onlyLocal(); err != nil {
		return nil, err
	}
	dir, err := store.DefaultDir(a.env.Get)
	if err != nil {
		return nil, err
	}
	return store.Open(dir)
}

// homeLacks reports whether the state folder is sure not to hold name. It makes
// nothing.
func (a *app) homeLacks(name string) bool {
	dir, err := store.DefaultDir(a.env.Get)
	if err != nil || a.remote() {
		return false
	}
	_, err = os.Stat(filepath.Join(dir, name))
	return errors.Is(err, fs.ErrNotExist)
}

func (a *app) neverHadTask() bool { return a.homeLacks("tasks") && a.homeLacks(store.ExternalFile) }

// connect starts a server if none is up.
func (a *app) connect(ctx context.Context) (*session, error) {
	if a.remote() {
		return a.connectRemote()
	}
	home, err := a.openHome()
	if err != nil {
		return nil, err
	}
	if err := daemon.Ensure(ctx, home); err != nil {
		return nil, err
	}
	return &session{Client: api.NewClient(home), home: home}, nil
}

// connectFor is connect for a command about one task. It starts nothing for an ID
// that cannot be a task's.
func (a *app) connectFor(ctx context.Context, id string) (*session, error) {
	if err := control.CheckTaskID(id); err != nil {
		return nil, err
	}
	if a.neverHadTask() {
		return nil, control.NoSuchTask(id)
	}
	return a.connect(ctx)
}

func (a *app) connectForAsk(ctx context.Context, askID string) (*session, error) {
	if err := control.CheckApprovalID(askID); err != nil {
		return nil, err
	}
	id, _ := task.TaskOfAsk(askID)
	return a.connectFor(ctx, id)
}

// again makes a request, and makes it once more if no server took it up, as when
// one is being replaced.
func again[T any](ctx context.Context, s *session, request func() (T, error)) (T, error) {
	value, err := request()
	if control.KindOf(err) != control.Unavailable {
		return value, err
	}
	if err := s.resume(ctx); err != nil {
		return value, err
	}
	return request()
}

// lostServer reports whether err is the server's going away, not its answer.
func lostServer(err error) bool {
	return errors.Is(err, api.ErrBroken) || control.KindOf(err) == control.Unavailable
}

// cancel may be sent twice, so it also outlasts a crash.
func (s *session) cancel(ctx context.Context, id string) error {
	err := s.Cancel(ctx, id)
	if !lostServer(err) {
		return err
	}
	if err := s.resume(ctx); err != nil {
		return err
	}
	return s.Cancel(ctx, id)
}
