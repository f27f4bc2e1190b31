package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/sluice-run/sluice/internal/config"
	"github.com/sluice-run/sluice/internal/control"
	"github.com/sluice-run/sluice/internal/host"
)

func (a *app) setupCommand() *cobra.Command {
	var (
		yes, noPackages bool
		file            string
		wish            host.Wish
	)
	cmd := &cobra.Command{
		Use:   "setup",
		Short: "Get the VMM or runtime, the guest kernel and the default image",
		Long: `Get what sandboxes need, and then check it as doctor does.

Programs come from the distribution's packages, through sudo unless you are root.
The kernel and the default image are built from Debian's signed packages, into a
cache that every state folder shares. Where KVM works, Firecracker comes from its
makers' release. Setup lists all that first, and asks.

It then adds to the operator's file the package registries that this host's own
tools use, and asks for the others. It changes nothing that is written there.`,
		Example: `  sluice setup
  sluice setup --yes                        # without asking
  sluice setup --driver gvisor              # for a host without KVM
  sluice setup --firecracker ./firecracker  # your own build, with its jailer beside it
  sluice setup --update --yes               # take Debian's latest kernel and packages`,
		Args: takes(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM)
			defer stop()
			if err := a.completeWish(&wish, file); err != nil {
				return control.Errorf(control.Invalid, "%v", err)
			}
			setup, err := host.PlanSetup(a.env, wish)
			if err == nil && !setup.Empty() {
				if err = a.confirmSetup(ctx, setup, yes); err == nil {
					err = setup.Run(ctx, a.env, os.Stderr)
				}
			}
			if err == nil && !noPackages {
				err = a.setupPackages(ctx, file, yes)
			}
			if err != nil {
				return err
			}
			if len(wish.Drivers) > 0 {
				wish.Config.Driver = wish.Drivers[0]
			}
			return a.diagnose(ctx, wish.Config, false)
		},
	}
	flags := cmd.Flags()
	flags.BoolVarP(&yes, "yes", "y", false, "install without asking")
	flags.BoolVar(&noPackages, "no-packages", false, "leave the operator's file alone, and look for no registry")
	flags.StringVar(&file, "config", "", "the operator's `FILE`")
	flags.StringSliceVar(&wish.Drivers, "driver", nil, "set up these `DRIVERS`, and check the first, in place of sandbox.driver")
	flags.BoolVar(&wish.Update, "update", false, "build the kernel and the default image anew")
	flags.StringVar(&wish.Mirror, "mirror", "", "the `URL` of a Debian mirror to build them from")
	flags.StringVar(&wish.Firecracker, "firecracker", "", "install the Firecracker at `PATH`, and the jailer beside it")
	flags.StringVar(&wish.Releases, "firecracker-releases", host.FirecrackerReleases, "the `URL` to download Firecracker's releases from")
	return cmd
}

func (a *app) completeWish(wish *host.Wish, file string) (err error) {
	if wish.Mirror != "" && !strings.Contains(wish.Mirror, "://") || strings.HasPrefix(wish.Mirror, "-") {
		return errors.New("--mirror takes the URL of a Debian mirror")
	}
	for _, driver := range wish.Drivers {
		if !slices.Contains(config.Drivers(), driver) {
			return fmt.Errorf("there is no driver %.40q; use %s", driver, strings.Join(config.Drivers(), ", "))
		}
	}
	if wish.Firecracker != "" {
		if wish.Firecracker, err = filepath.Abs(wish.Firecracker); err != nil {
			return err
		}
		if _, err := os.Stat(wish.Firecracker); err != nil {
			return fmt.Errorf("--firecracker: %w", err)
		}
	}
	wish.Config, _, err = a.loadConfig(file)
	return err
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
			"  python3), about 100 MB, and keep about 600 MB in %s\n", a.stderr.Paint("", setup.Cache))
	}
	if setup.Firecracker != "" {
		a.stderr.Printf("  copy %s and its jailer into %s\n", a.stderr.Paint("", setup.Firecracker), a.stderr.Paint("", setup.Cache))
	}
	if setup.Download {
		condition := ""
		if setup.IfKVM {
			condition = ", if a VM boots on this host's KVM"
		}
		a.stderr.Printf("  download Firecracker %s from %s\n  and check it against its published checksum%s\n",
			host.FirecrackerRelease, a.stderr.Paint("", setup.Releases), condition)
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
