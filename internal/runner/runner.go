// Package runner owns a task's sandbox, channel, gate and leases on one host,
// across activities and restarts.
//
// It takes nothing on Temporal's word. It checks the signature of every start
// and decision, reads the operator's file itself, and keeps to the order of the
// stages. What it knows of a task is what that task's journal says, so each
// method can be repeated, by this process or the next, and finds its earlier work.
package runner

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluice-run/sluice/internal/budget"
	"github.com/sluice-run/sluice/internal/cluster"
	"github.com/sluice-run/sluice/internal/config"
	"github.com/sluice-run/sluice/internal/journal"
	"github.com/sluice-run/sluice/internal/runner/spare"
	"github.com/sluice-run/sluice/internal/store"
	"github.com/sluice-run/sluice/internal/task"
	"github.com/sluice-run/sluice/sandbox"
)

// idleTime is how long a task with no running sandbox stays in memory.
const idleTime = 5 * time.Second

// Sandboxes is the host's means of isolation.
type Sandboxes interface {
	// Driver returns the driver that a configuration and environment select, for a
	// task that asks for at least some isolation.
	Driver(ctx context.Context, cfg *config.Config, env config.Env, least task.Level) (sandbox.Driver, error)
	// At returns the sandbox in a folder, whichever driver made it.
	At(dir string) sandbox.Sandbox
}

// Runner runs tasks. It is safe for concurrent use.
type Runner struct {
	// Observe, if set before the first use, is told of each new record. It must not block.
	Observe func(id string, r journal.Record)
	// Witness, likewise, is given each task whose journal is complete.
	Witness func(context.Context, *store.Task) error

	home      *store.Home
	sandboxes Sandboxes
	spares    *spare.Pool
	lobby     *lobby
	budgets   *budget.Keeper

	// arrivals is taken for a task while it comes to this host or leaves it.
	arrivals cluster.Turns
	draining atomic.Bool

	mu        sync.Mutex
	sessions  map[string]*session
	unrevoked []string
	// left is when a task was last worked on.
	left time.Time
}

// New returns a runner on a state folder, which no other runner may use.
func New(home *store.Home, sandboxes Sandboxes) *Runner {
	return &Runner{
		home: home, sandboxes: sandboxes, spares: spare.New(home.Path(store.SparesDir), sandboxes),
		lobby: &lobby{home: home}, budgets: budget.New(home.Objects()), sessions: map[string]*session{},
	}
}

// KeepSpares has up to most sandboxes ready for the next tasks, until ctx ends.
func (r *Runner) KeepSpares(ctx context.Context, most int, logger *slog.Logger) {
	r.spares.Run(ctx, most, logger)
}

// Queue is the task queue that reaches this host alone.
func (r *Runner) Queue() string { return task.HostQueue(r.home.Host()) }

var (
	errEnded      = task.Permanent(errors.New("this host has no such task, or it has ended"))
	errSuperseded = errors.New("a later stage of the task took over")
)

// enter returns a task's session, which stays in memory until leave.
func (r *Runner) enter(id string) (*session, error) {
	t, err := r.home.Task(id)
	if err != nil {
		return nil, task.Permanent(err)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	s := r.sessions[id]
	if s == nil {
		if _, err := os.Stat(t.LivePath()); err != nil {
			return nil, errEnded
		}
		s = newSession(r, t)
		s.book.observe = r.Observe
		r.sessions[id] = s
	}
	s.users++
	return s, nil
}

func (r *Runner) leave(s *session) {
	r.mu.Lock()
	defer r.mu.Unlock()
	s.users--
	s.left = time.Now()
	r.left = s.left
	if s.resting.Load() {
		r.forget(s)
	}
}

// forget drops a session from memory, unless it is in use.
func (r *Runner) forget(s *session) {
	if s.users == 0 && s.link == nil && r.sessions[s.store.ID()] == s {
		s.close()
		delete(r.sessions, s.store.ID())
	}
}

// Tidy drops what is in memory of tasks that are only waiting.
func (r *Runner) Tidy() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, s := range r.sessions {
		if time.Since(s.left) > idleTime {
			r.forget(s)
		}
	}
}

// IdleSince returns when a task was last worked on, and whether none is in memory.
func (r *Runner) IdleSince() (since time.Time, idle bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.left, len(r.sessions) == 0
}

// exclusively runs work with the task to itself. The stages of a task follow one
// another, so whatever is still running is out of date, and is cancelled.
func exclusively[T any](ctx context.Context, r *Runner, id string, work func(context.Context, *session) (T, error)) (T, error) {
	var zero T
	s, err := r.enter(id)
	if err != nil {
		return zero, err
	}
	defer r.leave(s)
	if ctx.Err() != nil {
		return zero, context.Cause(ctx)
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	if earlier := s.cancel.Swap(&cancel); earlier != nil {
		(*earlier)(errSuperseded)
	}
	select {
	case s.turn <- struct{}{}:
		defer func() { <-s.turn }()
	case <-ctx.Done():
		return zero, context.Cause(ctx)
	}
	s.resting.Store(false)
	return work(ctx, s)
}

// placed runs a stage of a task that is placed on this host, and cleared to start.
func placed[T any](ctx context.Context, r *Runner, ref task.Ref, work func(context.Context, *session) (T, error)) (T, error) {
	return exclusively(ctx, r, ref.ID, func(ctx context.Context, s *session) (T, error) {
		var zero T
		if err := s.admitted(); err != nil {
			return zero, err
		}
		// In a cluster the bucket has fenced every host but one, whose epoch the workflow need not know.
		if p := s.book.progress().placement; p == nil || p.Epoch != ref.Epoch && r.home.Member() == nil {
			return zero, task.Permanent(fmt.Errorf("the task is not placed on this host in epoch %d", ref.Epoch))
		}
		if s.stranded() {
			return zero, errStranded
		}
		if halt := r.home.Halted(); halt != nil {
			_ = s.suspend(ctx) // the janitor goes on with what fails
			return zero, halt
		}
		result, err := work(ctx, s)
		return result, s.makeRoom(err)
	})
}
