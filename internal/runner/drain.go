package runner

import (
	"context"
	"errors"
	"slices"

	"github.com/sluice-run/sluice/internal/journal"
	"github.com/sluice-run/sluice/internal/store"
	"github.com/sluice-run/sluice/internal/task"
	"github.com/sluice-run/sluice/sandbox"
)

// errDraining is the outcome of a stage that another host can run with nothing lost.
var errDraining = errors.New("this host is stopping")

// Drain has each task handed over at its next checkpoint, or before it gets a sandbox.
func (r *Runner) Drain() { r.draining.Store(true) }

// Busy reports whether any task has a stage or a sandbox running on this host.
func (r *Runner) Busy() bool {
	r.mu.Lock()
	for _, s := range r.sessions {
		if s.users > 0 {
			r.mu.Unlock()
			return true
		}
	}
	r.mu.Unlock()
	live, _ := r.home.Live() // what cannot be listed cannot be waited for
	return slices.ContainsFunc(live, func(t *store.Task) bool { return r.sandboxes.At(t.LivePath("sandbox")).Phase() == sandbox.Live })
}

// Load counts the tasks that have room on this host, or wait for some.
func (r *Runner) Load() int {
	r.lobby.mu.Lock()
	defer r.lobby.mu.Unlock()
	return len(r.lobby.admitted) + len(r.lobby.queue)
}

// stayOrGo returns errDraining if this host is stopping, and the task is between two
// turns with all its work in the bucket. A sub-task stays with its parent.
func (s *session) stayOrGo(ctx context.Context) error {
	p := s.book.progress()
	saved := len(p.exits) == 0 || p.exits[len(p.exits)-1].Archive != nil
	if s.runner.draining.Load() && !s.start.Delegated() && (!p.ready || saved && p.begun == len(p.exits)) && s.shareChain(ctx) == nil {
		return errDraining
	}
	return nil
}

// handOver lets another host take the task, and returns task.ErrMoved.
func (r *Runner) handOver(ctx context.Context, t *store.Task) error {
	done, err := r.arrivals.Take(ctx, t.ID())
	if err != nil {
		return err
	}
	defer done()
	_, err = exclusively(ctx, r, t.ID(), func(ctx context.Context, s *session) (task.Leases, error) {
		s.disconnect()
		leases, err := s.revoke(ctx) // the next host goes on with what is pending
		if err == nil {
			err = s.book.record(journal.Record{Kind: journal.KindHandOver})
		}
		if err == nil {
			err = t.Release(ctx)
		}
		return leases, err
	})
	if err == nil {
		err = r.drop(ctx, t)
	}
	if err != nil {
		return err
	}
	return task.ErrMoved
}
