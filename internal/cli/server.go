package cli

import (
	"context"
	"os"
	"os/signal"
	"runtime"
	"runtime/debug"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/sluice-run/sluice/internal/api"
	"github.com/sluice-run/sluice/internal/cli/internal/daemon"
	"github.com/sluice-run/sluice/internal/cli/internal/inert"
	"github.com/sluice-run/sluice/internal/cli/internal/view"
	"github.com/sluice-run/sluice/internal/control"
)

// serveFlags are those of the commands that run a server.
type serveFlags struct {
	file                           string
	log                            logFlags
	background, onlyTasks, noTasks bool
}

func (f *serveFlags) add(cmd *cobra.Command) {
	f.log.add(cmd)
	cmd.Flags().StringVar(&f.file, "config", "", "the operator's `FILE` (default $SLUICE_CONFIG, or ~/.config/sluice/sluice.yml)")
}

func (a *app) serveCommand() *cobra.Command {
	var flags serveFlags
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Run the server in the foreground",
		Long: `Run Temporal, the worker and the control socket until Ctrl-C, SIGTERM or
"sluice stop". Running tasks are parked first, and go on when a server next starts.

Only this server listens for webhooks and starts tasks from triggers, as the
operator's file says. For anything else, a command that finds no server starts one
in the background. This takes over from such a server.`,
		Example: `  sluice serve
  SLUICE_HOME=/srv/sluice sluice serve`,
		Args: takes(),
		RunE: func(cmd *cobra.Command, _ []string) error { return a.serve(cmd.Context(), flags) },
	}
	flags.add(cmd)
	cmd.Flags().BoolVar(&flags.noTasks, "no-tasks", false, "in a cluster, leave running tasks to the workers")
	cmd.Flags().BoolVar(&flags.background, "background", false, "run as the server that a command starts")
	cmd.Flags().Lookup("background").Hidden = true
	return cmd
}

func (a *app) serve(ctx context.Context, flags serveFlags) error {
	file, background := flags.file, flags.background
	logger, err := flags.log.logger()
	if err != nil {
		return err
	}
	var env []string
	if !background {
		if _, file, err = a.loadConfig(file); err != nil {
			return control.Errorf(control.Invalid, "%v", err)
		}
		env = a.env
	}
	home, err := a.openHome()
	if err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	defer stop()
	// A second signal ends the process at once.
	context.AfterFunc(ctx, stop)
	return daemon.Serve(ctx, daemon.Options{Backend: a.backend, Home: home, Config: file, Env: env, Background: background, Logger: logger,
		OnlyTasks: flags.onlyTasks, NoTasks: flags.noTasks,
		Ready: func(info api.Info) {
			logger.Info("serving", "home", info.Home, "pid", info.PID, "version", version().Version)
			// Main reports a failure to write.
			_ = emit(a, info, func() {})
		}})
}

func (a *app) reloadCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "reload",
		Short: "Make the server read its operator's file again",
		Long: `Make the running server set up its listeners, triggers and Slack anew from the
operator's file, as SIGHUP does. No task is disturbed. If the file cannot be used,
the server goes on as it was, and this says why.`,
		Example: `  sluice reload`,
		Args:    takes(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			home, err := a.openHome()
			if err != nil {
				return err
			}
			info, err := api.NewClient(home).Reload(cmd.Context())
			if control.KindOf(err) == control.Unavailable {
				return control.Errorf(control.Conflict, "no server is running in %s, so there is nothing to reload", home.Path())
			} else if err != nil {
				return err
			}
			return emit(a, info, func() { a.stdout.Printf("The server has reloaded.\n") })
		},
	}
}

func (a *app) stopCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "stop",
		Short: "Stop the server",
		Long: `Stop the server, and wait until it is gone. Running tasks are parked, and no task
or approval is lost: the next command that needs a server starts one, and they go on.`,
		Example: `  sluice stop`,
		Args:    takes(),
		RunE:    func(cmd *cobra.Command, _ []string) error { return a.stop(cmd.Context()) },
	}
}

func (a *app) stop(ctx context.Context) error {
	var result struct {
		Stopped bool `json:"stopped"`
		OnHold  int  `json:"tasks_on_hold"`
	}
	if !a.homeLacks("identity.json") {
		home, err := a.openHome()
		if err != nil {
			return err
		}
		if result.Stopped, err = daemon.Stop(ctx, home); err != nil {
			return err
		}
		live, err := home.Live()
		if err != nil {
			return err
		}
		if home.External() == nil {
			result.OnHold = len(live)
		}
	}
	return emit(a, result, func() {
		if result.Stopped {
			a.stdout.Printf("The server has stopped.\n")
		} else {
			a.stdout.Printf("No server is running.\n")
		}
		if result.OnHold > 0 {
			a.stdout.Printf("On hold until a command such as `sluice ls` starts it again: %s.\n", view.Count(result.OnHold, "task"))
		}
	})
}

type versionInfo struct {
	Version  string `json:"version"`
	Go       string `json:"go"`
	Platform string `json:"platform"`
}

func version() versionInfo {
	v := versionInfo{Version: "(devel)", Go: runtime.Version(), Platform: runtime.GOOS + "/" + runtime.GOARCH}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		v.Version = info.Main.Version
	}
	return v
}

func (a *app) versionCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "version",
		Short:   "Print the version",
		Example: `  sluice version --json`,
		Args:    takes(),
		RunE:    func(*cobra.Command, []string) error { return a.version() },
	}
}

func (a *app) version() error {
	v := version()
	return emit(a, v, func() { a.stdout.Printf("sluice %s (%s, %s)\n", inert.Line(v.Version), v.Go, v.Platform) })
}
