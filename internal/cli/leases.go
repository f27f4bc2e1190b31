package cli

import (
	"context"
	"time"

	"github.com/spf13/cobra"

	"github.com/sluice-run/sluice/internal/control"
)

func (a *app) leasesCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "leases",
		Short: "List the credentials that are live",
		Long: `List each credential that a task holds at this moment, and each whose revocation
has not yet succeeded, with the cause. No secret is opened.`,
		Example: `  sluice leases`,
		Args:    takes(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			home, err := a.openShared()
			if err != nil {
				return err
			}
			leases, err := control.Leases(cmd.Context(), home)
			if err != nil {
				return err
			}
			return emit(a, leases, func() { a.stdout.Leases(leases, time.Now()) })
		},
	}
}

// haltJSON is what --json prints of a halt.
type haltJSON struct {
	Halted bool `json:"halted"`
	// Leases are those that are still live.
	Leases []control.Lease `json:"leases"`
}

func (a *app) haltCommand() *cobra.Command {
	var lift bool
	var reason string
	cmd := &cobra.Command{
		Use:   "halt",
		Short: "Stop everything at once: close every gate and revoke every credential",
		Long: `Close every gate, park every task, revoke every credential and refuse new tasks,
until --lift. Tasks can be cancelled meanwhile, and the rest go on afterwards. The
exit code is 1 if a credential could not be revoked yet.`,
		Example: `  sluice halt --reason 'the billing token may have leaked'
  sluice halt --lift`,
		Args: takes(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			if lift {
				return a.lift(cmd.Context())
			}
			return a.halt(cmd.Context(), reason)
		},
	}
	cmd.Flags().BoolVar(&lift, "lift", false, "let tasks run again")
	cmd.Flags().StringVar(&reason, "reason", "", "say `WHY`, for those whose tasks wait")
	cmd.MarkFlagsMutuallyExclusive("lift", "reason")
	return cmd
}

func (a *app) halt(ctx context.Context, reason string) error {
	const patience = 30 * time.Second
	home, err := a.openShared()
	if err == nil {
		err = control.Halt(ctx, home, reason)
	}
	if err != nil {
		return err
	}
	a.stderr.Printf("Halted: every gate is closed, and no task starts until `sluice halt --lift`.\n")
	leases, err := control.Leases(ctx, home)
	if len(leases) > 0 && home.Member() == nil {
		_, err = a.connect(ctx) // a server does the revoking
	}
	for began := time.Now(); err == nil && control.Revoking(leases) && time.Since(began) < patience; {
		time.Sleep(100 * time.Millisecond)
		leases, err = control.Leases(ctx, home)
	}
	if err == nil {
		err = emit(a, haltJSON{Halted: true, Leases: leases}, func() { a.stdout.Leases(leases, time.Now()) })
	}
	if err == nil && len(leases) > 0 {
		return exitFailed
	}
	return err
}

func (a *app) lift(ctx context.Context) error {
	home, err := a.openShared()
	if err == nil {
		err = home.HaltAll(ctx, nil)
	}
	if err == nil && home.External() == nil && !a.neverHadTask() {
		_, err = a.connect(ctx)
	}
	if err != nil {
		return err
	}
	return emit(a, haltJSON{Leases: []control.Lease{}}, func() { a.stdout.Printf("Tasks may run again.\n") })
}
