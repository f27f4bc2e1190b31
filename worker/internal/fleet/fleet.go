// Package fleet is a machine's life in a cluster. It keeps the machine known to be
// alive, chooses hosts for tasks, takes over those that have lost theirs, and carries
// word between the servers and the workers.
package fleet

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"go.temporal.io/api/serviceerror"
	"go.temporal.io/sdk/client"

	"github.com/sluice-run/sluice/internal/cluster"
	"github.com/sluice-run/sluice/internal/external"
	"github.com/sluice-run/sluice/internal/runner"
	"github.com/sluice-run/sluice/internal/store"
)

const (
	// beatTime bounds one beat.
	beatTime = 10 * time.Second
	// cutOffTime is how long a machine that cannot reach Temporal keeps its tasks.
	cutOffTime = 2 * time.Minute
)

var errCutOff = errors.New("for minutes Temporal has not answered, so this machine leaves its tasks to others")

// Courier is told of tasks that may have changed.
type Courier interface {
	Poke(id string)
	CatchUp(ctx context.Context) error
}

// Options is what a Fleet works with. Home has joined a cluster.
type Options struct {
	external.Role
	Home     *store.Home
	Runner   *runner.Runner
	Temporal client.Client
	Courier  Courier
	Logger   *slog.Logger
}

// Fleet is one machine's.
type Fleet struct {
	Options
	member   *cluster.Member
	draining atomic.Bool
	// connected is when Temporal last answered.
	connected atomic.Pointer[time.Time]
	stop      context.CancelFunc
	running   sync.WaitGroup

	mu sync.Mutex
	// chosen has the times at which this machine has lately chosen each host.
	chosen map[string][]time.Time
	// news holds the tasks that the servers have yet to be told of.
	news map[string]bool
}

// New returns a fleet that has not started.
func New(options Options) *Fleet {
	f := &Fleet{Options: options, member: options.Home.Member(), chosen: map[string][]time.Time{}, news: map[string]bool{}}
	f.connected.Store(new(time.Now()))
	return f
}

// Start makes the machine known, and takes back the tasks that it had.
func (f *Fleet) Start() error {
	ctx, stop := context.WithCancel(context.Background())
	if err := f.beat(ctx); err != nil {
		stop()
		return err
	}
	f.stop = stop
	interval := f.member.Interval()
	f.every(ctx, interval, "this machine cannot tell the cluster that it lives", f.beat)
	f.every(ctx, interval, "the other machines cannot be watched", f.look)
	f.every(ctx, 5*interval, "Temporal does not answer", f.ping)
	if f.Server {
		f.every(ctx, newsPause, "news of tasks cannot be read", f.newsReader())
	}
	if f.Worker {
		if err := f.Runner.Reconcile(ctx); err != nil {
			f.Logger.Warn("not every task could be taken back", "error", err)
		}
		f.every(ctx, interval, "this machine's tasks are not in order", f.keeper())
		f.every(ctx, 3*interval, "the tasks of lost machines cannot be seen to", f.sweep)
		f.every(ctx, newsPause, "votes cannot be recorded", f.takeMail)
		f.every(ctx, newsPause/2, "the servers cannot be told of tasks", f.sendNews)
	}
	return nil
}

// every repeats work until ctx ends, and logs when it begins to fail.
func (f *Fleet) every(ctx context.Context, pause time.Duration, trouble string, work func(context.Context) error) {
	f.running.Go(func() {
		for failing := false; ; {
			select {
			case <-time.After(pause):
			case <-ctx.Done():
				return
			}
			err := work(ctx)
			if err != nil && !failing && ctx.Err() == nil {
				f.Logger.Error(trouble, "error", err)
			}
			failing = err != nil
		}
	})
}

// beat vouches that this machine knows of any halt, so it follows that first.
func (f *Fleet) beat(ctx context.Context) error {
	if time.Since(*f.connected.Load()) > cutOffTime {
		return errCutOff
	}
	ctx, cancel := context.WithTimeout(ctx, beatTime)
	defer cancel()
	if err := f.Home.Follow(ctx); err != nil {
		return err
	}
	status := cluster.Status{State: cluster.Up, Tasks: f.Runner.Load(), Halted: f.Home.Halted() != nil}
	if f.draining.Load() {
		status.State = cluster.Draining
	}
	return f.member.Beat(ctx, status)
}

func (f *Fleet) ping(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, beatTime)
	defer cancel()
	// A health check names no namespace, so it passes without the right to use this one.
	_, err := f.Temporal.DescribeWorkflowExecution(ctx, "sluice-ping", "")
	if err != nil && !errors.As(err, new(*serviceerror.NotFound)) && !errors.As(err, new(*serviceerror.ResourceExhausted)) {
		return err
	}
	f.connected.Store(new(time.Now()))
	return nil
}

func (f *Fleet) look(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, beatTime)
	defer cancel()
	gone, err := f.member.Look(ctx)
	for _, machine := range gone {
		f.Logger.Warn("a machine is gone", "name", machine.Name, "host", machine.Host)
	}
	return err
}

// keeper returns the work that suspends this machine's tasks when it loses touch, and
// finds out which it still has when it is back.
func (f *Fleet) keeper() func(context.Context) error {
	suspended := false
	return func(ctx context.Context) error {
		_, lapsed := f.member.Self()
		if lapsed == nil {
			suspended = false
			return f.Runner.Reconcile(ctx)
		}
		if !suspended {
			suspended = true
			_ = f.Runner.Suspend(ctx) // it freezes and revokes, though no record of that can be sent
		}
		return lapsed
	}
}

// Drain takes no more tasks, and returns once those that run here have been handed
// over, have parked or have ended, or after patience.
func (f *Fleet) Drain(patience time.Duration) {
	f.draining.Store(true)
	f.Runner.Drain()
	_ = f.beat(context.Background()) // the next one makes up for it
	// A task is idle for a moment between two stages.
	const quiet = time.Second
	if f.Runner.Busy() {
		f.Logger.Info("draining", "for_at_most", patience.String())
	}
	for began, busy := time.Now(), time.Now(); time.Since(busy) < quiet && time.Since(began) < patience; time.Sleep(quiet / 10) {
		if f.Runner.Busy() {
			busy = time.Now()
		}
	}
}

// Leave lets the others take at once whatever this machine holds. Nothing may run for a
// task any more.
func (f *Fleet) Leave() {
	f.stop()
	f.running.Wait()
	ctx, cancel := context.WithTimeout(context.Background(), beatTime)
	defer cancel()
	_ = f.sendNews(ctx) // a server catches up when a machine leaves
	if err := f.member.Beat(ctx, cluster.Status{State: cluster.Left}); err != nil {
		f.Logger.Warn("the cluster was not told that this machine has left, and will wait for cluster.timeout", "error", err)
	}
}
