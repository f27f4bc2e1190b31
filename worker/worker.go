// Package worker turns a state folder and a Temporal client into a process that
// runs tasks. It alone wires the parts together.
package worker

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/interceptor"
	temporalworker "go.temporal.io/sdk/worker"

	"github.com/sluice-run/sluice/activities"
	"github.com/sluice-run/sluice/internal/config"
	"github.com/sluice-run/sluice/internal/external"
	"github.com/sluice-run/sluice/internal/host"
	"github.com/sluice-run/sluice/internal/runner"
	"github.com/sluice-run/sluice/internal/store"
	"github.com/sluice-run/sluice/internal/task"
	"github.com/sluice-run/sluice/worker/internal/courier"
	"github.com/sluice-run/sluice/worker/internal/fleet"
	"github.com/sluice-run/sluice/worker/internal/janitor"
	"github.com/sluice-run/sluice/worker/internal/listener"
	"github.com/sluice-run/sluice/worker/internal/monitor"
	"github.com/sluice-run/sluice/workflows"
)

const (
	// stageGrace is how long a stage other than a step gets to finish at a stop.
	stageGrace = 10 * time.Second
	// suspendTime bounds parking and revoking at a stop.
	suspendTime = time.Minute
)

// Options is what a worker needs.
type Options struct {
	// Home is the state folder. No other worker may use it at the same time.
	Home     string
	Temporal client.Client
	// Namespace is the client's. With it, what a crash cut short goes on at once, and not
	// only when its heartbeat has been missed.
	Namespace string
	// Config is the operator's file that says where to listen and which triggers to
	// watch, and Env the environment of the tasks that those start. Both may be empty.
	Config string
	Env    []string
	// Logger defaults to slog's.
	Logger *slog.Logger
	// In a cluster, OnlyTasks leaves triggers, cards and the API to other machines, and
	// NoTasks leaves the tasks to them.
	OnlyTasks, NoTasks bool
	// OnDemand says that the process ends once it has no task, so it keeps no spare sandbox.
	OnDemand bool
}

// Worker runs tasks on this host.
type Worker struct {
	logger   *slog.Logger
	home     *store.Home
	temporal client.Client
	// namespace may be empty.
	namespace string
	runner    *runner.Runner
	janitor   *janitor.Janitor
	courier   *courier.Courier
	monitor   *monitor.Monitor
	// fleet is nil unless the machine is in a cluster.
	fleet *fleet.Fleet
	role  external.Role
	// onDemand is the option.
	onDemand bool
	onRest   func()

	// changing is held to start, reload or stop the next two.
	changing   sync.Mutex
	services   services
	monitoring *listener.Listener
	// shared serves the queue that all hosts poll, own this host's, and lobby
	// the one on which tasks wait for room here.
	shared, own, lobby temporalworker.Worker

	stopJanitor context.CancelFunc
	sweeping    sync.WaitGroup
}

// New returns a worker that has not started.
func New(options Options) (*Worker, error) {
	if options.Home == "" || options.Temporal == nil {
		return nil, errors.New("a worker needs a state folder and a Temporal client")
	}
	home, err := options.open()
	if err != nil {
		return nil, err
	}
	w := &Worker{logger: options.Logger, runner: runner.New(home, host.New()), onDemand: options.OnDemand, stopJanitor: func() {}}
	w.home, w.temporal, w.namespace, w.role = home, options.Temporal, options.Namespace, options.role()
	w.services.path, w.services.env = options.Config, options.Env
	if w.logger == nil {
		w.logger = slog.Default()
	}
	self := janitor.Worker{Namespace: options.Namespace, Identity: janitor.NewIdentity(home)}
	w.janitor = janitor.New(home, w.runner, options.Temporal, self, w.logger)
	w.courier = courier.New(home, options.Temporal, w.logger)
	w.monitor = monitor.New(home, options.Temporal, w.logger)
	w.runner.Observe = w.monitor.Observe
	w.runner.Witness = w.witness
	settings := temporalworker.Options{
		Interceptors:      []interceptor.WorkerInterceptor{w.courier.Interceptor(), w.monitor.Interceptor()},
		Identity:          self.Identity,
		WorkerStopTimeout: stageGrace,
		// The SDK also cancels a stage whose heartbeat takes this long to record, so
		// a shorter one would fail tasks on a busy host.
		MaxHeartbeatThrottleInterval: 8 * time.Second,
		// How long a workflow waits for a worker that has crashed.
		StickyScheduleToStartTimeout: time.Second,
	}
	settings.LocalActivityWorkerOnly = !w.role.Worker
	w.shared = temporalworker.New(options.Temporal, task.Queue, settings)
	workflows.Register(w.shared)
	activities.Register(w.shared, w.runner)
	if home.Member() != nil {
		w.fleet = fleet.New(fleet.Options{Role: w.role, Home: home, Runner: w.runner, Temporal: options.Temporal, Courier: w.courier, Logger: w.logger})
		w.courier.Relay = w.fleet.Poke
		activities.RegisterFindHost(w.shared, w.fleet.FindHost)
	}
	settings.DisableWorkflowWorker, settings.LocalActivityWorkerOnly = true, false
	w.own = temporalworker.New(options.Temporal, w.runner.Queue(), settings)
	activities.Register(w.own, w.runner)
	// Those further back wait inside Temporal, where they cost nothing.
	settings.MaxConcurrentActivityExecutionSize = 64
	w.lobby = temporalworker.New(options.Temporal, task.Lobby(w.runner.Queue()), settings)
	activities.Register(w.lobby, w.runner)
	return w, nil
}

// Start begins to take work, and to clean up after tasks that ended unseen.
func (w *Worker) Start() (err error) {
	w.changing.Lock()
	defer w.changing.Unlock()
	cfg, err := config.Load(w.services.path)
	if err != nil {
		return err
	}
	defer func() {
		if w.monitor.SetWorking(err == nil); err != nil {
			w.stopMonitoring()
		}
	}()
	if err := w.startMonitoring(cfg); err != nil {
		return err
	}
	if w.fleet != nil {
		if err := w.fleet.Start(); err != nil {
			return err
		}
		defer func() {
			if err != nil {
				w.fleet.Leave()
			}
		}()
	}
	if err := w.startServices(cfg); err != nil {
		return err
	}
	all := []temporalworker.Worker{w.own, w.lobby, w.shared}
	if !w.role.Worker {
		all = all[2:]
	}
	for i, next := range all {
		if err := next.Start(); err != nil {
			for _, started := range all[:i] {
				started.Stop()
			}
			w.services.stop()
			return err
		}
	}
	ctx, cancel := context.WithCancel(context.Background())
	w.stopJanitor = cancel
	w.sweeping.Go(func() { w.janitor.Run(ctx) })
	w.sweeping.Go(func() { w.keepEvidence(ctx) })
	w.sweeping.Go(func() { w.watchRest(ctx) })
	return nil
}

// Stop parks every sandbox and revokes every lease. The tasks go on under the
// next worker on the same state folder. In a cluster it first drains, and they go on
// under any.
func (w *Worker) Stop() {
	w.changing.Lock()
	defer w.changing.Unlock()
	w.monitor.SetWorking(false)
	defer w.stopMonitoring()
	w.services.stop()
	w.services.cancel = nil
	if w.fleet != nil {
		defer w.fleet.Leave()
		w.drain()
	}
	w.stopJanitor()
	w.sweeping.Wait()
	// Workflows first, so that they schedule nothing for a host that is leaving.
	w.shared.Stop()
	w.lobby.Stop()
	w.own.Stop()
	ctx, cancel := context.WithTimeout(context.Background(), suspendTime)
	defer cancel()
	if err := w.runner.Suspend(ctx); err != nil {
		w.logger.Error("not every task could be parked", "error", err)
	}
}
