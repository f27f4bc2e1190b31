package cli

import (
	"context"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/sluice-run/sluice/internal/control"
	"github.com/sluice-run/sluice/internal/host"
)

func (a *app) setupCommand() *cobra.Command {
	var (
		yes, update bool
		mirror      string
	)
	cmd := &cobra.Command{
		Use:   "setup",
		Short: "Get QEMU, the guest kernel and the default image",
		Long: `Get what sandboxes need, and then check it as doctor does.

Programs come from the distribution's packages, through sudo unless you are root.
The kernel and the default image are built from Debian's signed packages, into a
cache that every state folder shares. Setup lists all that first, and asks.`,
		Example: `  sluice setup
  sluice setup --yes             # without asking
  sluice setup --update --yes    # take Debian's latest kernel and packages`,
		Args: takes(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM)
			defer stop()
			if mirror != "" && !strings.Contains(mirror, "://") || strings.HasPrefix(mirror, "-") {
				return control.Errorf(control.Invalid, "--mirror takes the URL of a Debian mirror")
			}
			setup, err := host.PlanSetup(a.env, update)
			if err == nil && !setup.Empty() {
				if err = a.confirmSetup(ctx, setup, yes); err == nil {
					err = setup.Run(ctx, a.env, mirror, os.Stderr)
				}
			}
			if err != nil {
				return err
			}
			return a.diagnose(ctx, false)
		},
	}
	cmd.Flags().BoolVarP(&yes, "yes", "y", false, "install without asking")
	cmd.Flags().BoolVar(&update, "update", false, "build the kernel and the default image anew")
	cmd.Flags().StringVar(&mirror, "mirror", "", "the `URL` of a Debian mirror to build them from")
	return cmd
}

func (a *app) confirmSetup(ctx context.Context, setup host.Setup, yes bool) error {
	a.stderr.Printf("Sluice will:\n")
	if len(setup.Packages) > 0 {
		a.stderr.Printf("  install %s, with\n", strings.Join(setup.Packages, ", "))
		for _, argv := range setup.Commands() {
			a.stderr.Printf("      %s\n", strings.Join(argv, " "))
		}
	}
	if setup.Kit {
		a.stderr.Printf("  download Debian 12's cloud kernel and the packages of the default image (sh, git, curl,\n"+
			"  python3), about 100 MB, and keep about 400 MB in %s\n", a.stderr.Paint("", setup.Cache))
	}
	if yes {
		return nil
	}
	keys := keyboard(os.Stdin.Fd())
	if !term.IsTerminal(int(keys)) || !keys.available() {
		return control.Errorf(control.Invalid, "there is no terminal to ask at, so nothing was installed; run `sluice setup --yes`")
	}
	a.stderr.Printf("Go ahead? [y/N] ")
	answer, _ := keys.readLine(ctx) // no answer is no
	if answer = strings.ToLower(strings.TrimSpace(answer)); answer != "y" && answer != "yes" {
		return control.Errorf(control.Failed, "nothing was installed")
	}
	return nil
}
