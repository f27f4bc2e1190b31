package daemon

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net/http"
	"os"
	"os/signal"
	"strconv"
	"syscall"
	"time"

	"go.temporal.io/sdk/client"
	"golang.org/x/sys/unix"

	"github.com/sluice-run/sluice/internal/api"
	"github.com/sluice-run/sluice/internal/control"
	"github.com/sluice-run/sluice/internal/store"
)

const (
	// idleExit is how long a background server outlasts its last task and request.
	idleExit = 20 * time.Second
	maxLog   = 8 << 20
)

// Temporal is a running Temporal server.
type Temporal interface {
	Client() client.Client
	// UI returns the routes of its read-only UI, which check nobody, or nil if it has none here.
	UI() (http.Handler, error)
	Close() error
}

// Worker runs tasks. Stop parks those that are running.
type Worker interface {
	Start() error
	Reload() error
	Stop()
	// Store returns the state folder, which has joined any cluster.
	Store() *store.Home
}

// WorkerOptions is worker.Options, which only the program links.
type WorkerOptions struct {
	Home               string
	Temporal           client.Client
	Namespace          string
	Config             string
	Env                []string
	Logger             *slog.Logger
	OnlyTasks, NoTasks bool
	OnDemand           bool
}

// Backend makes the heavy parts of a server, which only the program links.
type Backend struct {
	// Namespace is that of the tasks in the embedded server.
	Namespace     string
	StartTemporal func(ctx context.Context, dir string, logger *slog.Logger) (Temporal, error)
	NewWorker     func(WorkerOptions) (Worker, error)
}

// Options says how to serve.
type Options struct {
	Backend Backend
	Home    *store.Home
	// Config is the server's own operator's file, and Env its environment. A
	// background server has neither.
	Config string
	Env    []string
	// Background says that a command started this process, and holds the launch
	// lock for it. Its standard streams are the log.
	Background bool
	// OnlyTasks and NoTasks leave the rest to the other machines of a cluster.
	OnlyTasks, NoTasks bool
	Logger             *slog.Logger
	// Ready is called once the server answers.
	Ready func(api.Info)
}

// Serve runs the server until ctx is done, which counts as an explicit stop, until
// a command stops it, or until a background server is idle.
func Serve(ctx context.Context, opts Options) (err error) {
	held, err := claim(ctx, opts)
	if err != nil {
		return err
	}
	defer held.Close()

	// From here on SIGHUP does not end the process.
	hangUps := make(chan os.Signal, 1)
	signal.Notify(hangUps, syscall.SIGHUP)
	defer signal.Stop(hangUps)

	if err := nameUser(); err != nil {
		return err
	}
	temporal, namespace, err := reachTemporal(ctx, opts)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, temporal.Close()) }()

	worker, err := opts.Backend.NewWorker(WorkerOptions{Home: opts.Home.Path(), Temporal: temporal.Client(), Namespace: namespace,
		Config: opts.Config, Env: opts.Env, Logger: opts.Logger, OnlyTasks: opts.OnlyTasks, NoTasks: opts.NoTasks, OnDemand: opts.Background})
	if err != nil {
		return fmt.Errorf("start the worker: %w", err)
	}
	opts.Home = worker.Store()

	// Before the worker starts, so that a server which refuses its pages has run no task.
	pages, err := startPages(ctx, opts, temporal)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, pages.Close()) }()

	if err := worker.Start(); err != nil {
		return fmt.Errorf("start the worker: %w", err)
	}
	defer worker.Stop()

	asked, stop := context.WithCancel(ctx)
	defer stop()
	reload := reloader(asked, withPages{worker, pages, opts}, hangUps, opts.Logger)
	info := api.Info{PID: os.Getpid(), Build: build(), Background: opts.Background, Home: opts.Home.Path()}
	server, err := api.Serve(ctx, api.Options{
		Home: opts.Home, Control: control.New(opts.Home, temporal.Client()), Info: info, Namespace: namespace, Config: opts.Config,
		Stop: stop, Reload: reload, Logger: opts.Logger,
		UI: func(id string) (string, error) { return pages.Link(ctx, id) },
	})
	if err != nil {
		return err
	}
	opts.Ready(info)
	notify("READY=1")

	why := watch(asked, opts, server, held)
	if ctx.Err() != nil {
		why = "a signal"
		if err := markStopped(opts.Home); err != nil {
			opts.Logger.Warn("followers may start the server again", "error", err)
		}
	}
	notify("STOPPING=1")
	opts.Logger.Info("stopping", "cause", why)
	return server.Close()
}

// nameUser lets Temporal start for a user who is not in /etc/passwd, such as one
// from LDAP. It insists on user.Current, which then needs these two variables.
func nameUser() (err error) {
	for name, fallback := range map[string]string{"USER": strconv.Itoa(os.Getuid()), "HOME": "/"} {
		if os.Getenv(name) == "" {
			err = errors.Join(err, os.Setenv(name, fallback))
		}
	}
	return err
}

// claim makes this process the folder's server. One in the foreground takes over
// from one in the background.
func claim(ctx context.Context, opts Options) (held *os.File, err error) {
	home := opts.Home
	take := func(ctx context.Context) (err error) {
		// Another command may be testing the lock at this moment.
		ctx, cancel := context.WithTimeoutCause(ctx, 2*time.Second, alreadyServing(home, serverPID(home)))
		defer cancel()
		if held, err = lock(ctx, home.Path(serverLock)); err != nil {
			return err
		}
		if err = os.Remove(home.Path(stoppedMark)); err == nil || errors.Is(err, fs.ErrNotExist) {
			err = os.WriteFile(held.Name(), []byte(strconv.Itoa(os.Getpid())+"\n"), 0o600)
		}
		if err != nil {
			return errors.Join(err, held.Close())
		}
		return nil
	}
	if opts.Background {
		err = take(ctx)
		return held, err
	}
	err = withLaunchLock(ctx, home, func(ctx context.Context) error {
		other, err := settle(ctx, home, func(info api.Info) bool {
			if info.Background {
				opts.Logger.Info("taking over from the background server", "pid", info.PID)
			}
			return !info.Background
		})
		if err != nil {
			return err
		}
		if other != nil {
			return alreadyServing(home, other.PID)
		}
		return take(ctx)
	})
	return held, err
}

func alreadyServing(home *store.Home, pid int) error {
	return control.Errorf(control.Conflict, "a server is already running for %s (process %d); `sluice stop` stops it", home.Path(), pid)
}

// watch returns when the server should stop, and says why.
func watch(ctx context.Context, opts Options, server *api.Server, held *os.File) string {
	ticker := time.NewTicker(500 * time.Millisecond)
	defer ticker.Stop()
	for busy := time.Now(); ; {
		select {
		case <-ctx.Done():
			return "a command"
		case <-ticker.C:
		}
		// With its lock gone, nothing would keep a second server out.
		if _, err := os.Stat(held.Name()); errors.Is(err, fs.ErrNotExist) {
			return "the state folder was removed"
		}
		if !opts.Background {
			continue
		}
		if err := capLog(opts.Home); err != nil {
			opts.Logger.Warn("the log cannot be rotated", "error", err)
		}
		if opts.Home.Busy() {
			busy = time.Now()
		}
		if since := time.Now().Add(-idleExit); busy.Before(since) && server.RefuseIfIdle(since) {
			return "nothing to do"
		}
	}
}

// openLog opens the background server's log, after setting a full one aside.
func openLog(home *store.Home) (*os.File, error) {
	path := home.Path(control.ServerLog)
	if info, err := os.Stat(path); err == nil && info.Size() > maxLog {
		if err := os.Rename(path, path+".1"); err != nil {
			return nil, err
		}
	}
	return os.OpenFile(path, os.O_RDWR|os.O_APPEND|os.O_CREATE, 0o600)
}

// capLog moves this process's standard streams to a new log when theirs is full.
// Panics are written there too, which is why it is not the logger that moves.
func capLog(home *store.Home) error {
	if info, err := os.Stderr.Stat(); err != nil || info.Size() <= maxLog {
		return err
	}
	log, err := openLog(home)
	if err != nil {
		return err
	}
	return errors.Join(unix.Dup3(int(log.Fd()), 1, 0), unix.Dup3(int(log.Fd()), 2, 0), log.Close())
}
