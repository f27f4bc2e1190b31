package runner

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"

	"github.com/sluice-run/sluice/integrations/git"
	"github.com/sluice-run/sluice/internal/journal"
	"github.com/sluice-run/sluice/internal/lease"
	"github.com/sluice-run/sluice/internal/task"
)

// Teardown only takes away, so it asks for no signature or epoch, and goes ahead
// when the journal, the configuration or the task file is out of order.

// Destroy closes the gate and removes the sandbox.
func (r *Runner) Destroy(ctx context.Context, id string) (task.Recorded, error) {
	return unlessEnded(exclusively(ctx, r, id, func(_ context.Context, s *session) (task.Recorded, error) {
		err := s.destroy()
		return s.recorded(), err
	}))
}

func unlessEnded[T any](result T, err error) (T, error) {
	if errors.Is(err, errEnded) {
		err = nil
	}
	return result, err
}

func (s *session) destroy() error {
	s.disconnect()
	defer s.runner.lobby.leave(s.store)
	if _, err := os.Stat(s.sandboxDir()); err != nil {
		return s.box().Destroy()
	}
	s.stage("destroy", "Destroy the sandbox")
	unrecorded := s.book.recordSandbox(journal.SandboxDestroy)
	if err := s.box().Destroy(); err != nil {
		return err
	}
	if unrecorded != nil {
		_ = s.book.recordSandbox(journal.SandboxDestroy) // there may be room now
	}
	return nil
}

// Revoke ends every lease of the task (P6). An issuer that cannot be reached is
// reported in the result, and RetryRevocations goes on with it.
func (r *Runner) Revoke(ctx context.Context, id string) (task.Leases, error) {
	return unlessEnded(exclusively(ctx, r, id, func(ctx context.Context, s *session) (task.Leases, error) {
		defer s.resting.Store(true)
		leases, err := s.revoke(ctx)
		if leases.Pending != "" {
			r.retryLater(id)
		}
		return leases, err
	}))
}

func (r *Runner) retryLater(id string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.unrevoked = append(r.unrevoked, id)
}

// Unrevoked returns the tasks for which Revoke has failed since the last call.
func (r *Runner) Unrevoked() []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	ids := r.unrevoked
	r.unrevoked = nil
	return ids
}

func (s *session) revoke(ctx context.Context) (task.Leases, error) {
	// A gate with a running step would mint again.
	if err := s.drain(); err != nil {
		s.warn("replies on their way were lost: " + err.Error())
	}
	keeper, err := s.leases()
	if err != nil {
		return task.Leases{}, err
	}
	held := lease.Held(s.store)
	if held {
		s.stage("revoke", "Revoke the credentials")
	}
	var result task.Leases
	if err := keeper.RevokeAll(ctx); err != nil {
		result.Pending = err.Error() + "; the gate no longer has it, and Sluice keeps trying"
		s.warn(result.Pending)
	}
	result.Leases, result.Journal = keeper.Summary(), s.book.head()
	if held {
		var states []string
		for _, l := range result.Leases {
			states = append(states, fmt.Sprintf("%s %s", l.Credential, l.State))
		}
		s.note(strings.Join(states, ", "))
	}
	return result, nil
}

// RetryRevocations goes on with a task's revocations that have failed.
func (r *Runner) RetryRevocations(ctx context.Context, id string) error {
	s, err := r.enter(id)
	if err != nil {
		return err
	}
	defer r.leave(s)
	keeper, err := s.leases()
	if err != nil {
		return err
	}
	return keeper.Retry(ctx)
}

// End removes whatever is left of a task and closes its journal. While a
// revocation is pending, the task's live folder stays, and End can be repeated.
func (r *Runner) End(ctx context.Context, id string, ending task.Ending) (task.Leases, error) {
	return unlessEnded(exclusively(ctx, r, id, func(ctx context.Context, s *session) (task.Leases, error) {
		defer s.resting.Store(true)
		// Neither waits for the other to succeed.
		undestroyed := s.destroy()
		leases, err := s.revoke(ctx)
		if err := errors.Join(undestroyed, err); err != nil {
			return leases, err
		}
		if s.book.open() == nil && s.book.progress().ending == nil {
			if ending, err = s.borneOut(ending); err != nil {
				return leases, err
			}
			s.endSubTasks(ctx)
			s.release(ctx)
			if err := s.book.record(journal.Record{Kind: journal.KindEnd, Ending: &ending}); err != nil {
				s.warn("the task's end is not in its journal: " + err.Error())
			}
		}
		leases.Usage = s.book.usage()
		if leases.Journal = s.book.head(); leases.Pending != "" {
			return leases, nil
		}
		// A host that has been replaced must not sign its own copy.
		if err := s.store.Flush(); err != nil {
			return leases, err
		}
		s.witness(ctx)
		return leases, s.store.Finish()
	}))
}

// release lets the mirror drop the task's commits. A task that was never planned may
// have some too, since a local repository is copied at the start. Failing costs only room.
func (s *session) release(ctx context.Context) {
	origin, _ := s.store.Origin() // it only says where git is
	_ = git.Release(ctx, git.Options{Dir: s.runner.home.Path("mirrors"), Env: origin.Env}, s.store.ID())
}

// Suspend parks every sandbox and revokes every lease, for a halt or a worker
// that is stopping. The next stage of each task brings back what it needs.
func (r *Runner) Suspend(ctx context.Context) error {
	live, err := r.home.Live()
	failures := make([]error, len(live))
	var all sync.WaitGroup
	for i, t := range live {
		if !r.Holds(t) {
			continue
		}
		all.Go(func() {
			_, failures[i] = unlessEnded(exclusively(ctx, r, t.ID(), func(ctx context.Context, s *session) (task.Leases, error) {
				return task.Leases{}, s.suspend(ctx)
			}))
		})
	}
	all.Wait()
	return errors.Join(append(failures, err)...)
}
