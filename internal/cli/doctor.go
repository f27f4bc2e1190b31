package cli

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/sluice-run/sluice/internal/cli/internal/view"
	"github.com/sluice-run/sluice/internal/config"
	"github.com/sluice-run/sluice/internal/host"
)

// diagnosis is what doctor and setup print with --json.
type diagnosis struct {
	OK        bool         `json:"ok"`
	Isolation string       `json:"isolation"`
	Checks    []host.Check `json:"checks"`
}

func (a *app) doctorCommand() *cobra.Command {
	var file string
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Boot a VM, and report what works here",
		Long: `Boot a VM, park it, restore it and run a command in it. Report what works, and
the fix for what does not. The exit code is 1 if tasks cannot run.`,
		Example: "  sluice doctor",
		Args:    takes(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM)
			defer stop()
			return a.diagnose(ctx, true, a.checkConfig(file))
		},
	}
	cmd.Flags().StringVar(&file, "config", "", "the operator's `FILE`")
	return cmd
}

func (a *app) checkConfig(flag string) host.Check {
	path, err := config.Find(flag, a.env)
	if err == nil {
		_, err = config.Load(path)
	}
	switch {
	case err != nil:
		return host.Check{Name: "config", Status: host.Failed, Detail: err.Error()}
	case path == "":
		path = "none, so the defaults apply"
	}
	return host.Check{Name: "config", Status: host.OK, Detail: path}
}

func (a *app) diagnose(ctx context.Context, afresh bool, earlier ...host.Check) error {
	styles := map[host.Health]view.Style{host.OK: view.Green, host.Warning: view.Yellow, host.Failed: view.Red}
	d := diagnosis{OK: true}
	report := func(check host.Check) {
		d.Checks, d.OK = append(d.Checks, check), d.OK && check.Status != host.Failed
		if !a.json {
			a.stdout.Say(styles[check.Status], string(check.Status)+"       "[len(check.Status):], check.Name+": "+check.Detail)
		}
	}
	for _, check := range earlier {
		report(check)
	}
	d.Isolation = host.New().Diagnose(ctx, a.env, afresh, report)
	if err := emit(a, d, func() {}); err != nil || d.OK {
		return err
	}
	return exitFailed
}
