package cli

import (
	"cmp"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/sluice-run/sluice/internal/control"
	"github.com/sluice-run/sluice/internal/evidence"
	"github.com/sluice-run/sluice/internal/store"
)

func (a *app) keysCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "keys",
		Short:   "List, print and rotate this installation's keys",
		Long:    `List the signing keys, oldest first. The last one is in use.`,
		Example: `  sluice keys`,
		Args:    takes(),
		RunE:    a.onHome(a.listKeys),
	}
	cmd.AddCommand(&cobra.Command{
		Use:   "public",
		Short: "Print the public keys that check bundles and the ledger",
		Long: `Print every signing key that this installation has had, as PEM, oldest first.
The file also checks what later keys sign, since each key vouches for the next.`,
		Example: `  sluice keys public >sluice.pem`,
		Args:    takes(),
		RunE: a.onHome(func(home *store.Home) error {
			keys := evidence.KeysOf(home)
			return emit(a, keys, func() {
				for _, key := range keys {
					a.stdout.Printf("%s", key.PEM)
				}
			})
		}),
	}, a.rotateCommand())
	return cmd
}

// onHome runs a command that needs the state folder and no server.
func (a *app) onHome(run func(*store.Home) error) func(*cobra.Command, []string) error {
	return func(*cobra.Command, []string) error {
		home, err := a.openShared()
		if err != nil {
			return err
		}
		return run(home)
	}
}

func (a *app) listKeys(home *store.Home) error {
	keys := evidence.KeysOf(home)
	return emit(a, keys, func() { a.stdout.Keys(keys) })
}

func (a *app) rotateCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "rotate [signing|sealing|token]...",
		Short: "Replace the signing key, the sealing key and the API's token",
		Long: `Replace those that are named, or all three. A running server takes them up at
once. Waiting tasks, sealed secrets and bundles go on working.`,
		Example: `  sluice keys rotate
  sluice keys rotate token`,
		ValidArgs: []string{"signing", "sealing", "token"},
		RunE: func(cmd *cobra.Command, args []string) error {
			var what store.Rotation
			for _, arg := range args {
				chosen := map[string]*bool{"signing": &what.Signing, "sealing": &what.Sealing, "token": &what.Token}[arg]
				if chosen == nil {
					return control.Errorf(control.Invalid, "%.40q is not a key; name signing, sealing or token, or none for all three", arg)
				}
				*chosen = true
			}
			what = cmp.Or(what, store.Rotation{Signing: true, Sealing: true, Token: true})
			return a.onHome(func(home *store.Home) error {
				if err := home.Rotate(what); err != nil {
					return err
				}
				if err := home.ShareKeys(cmd.Context()); err != nil {
					return fmt.Errorf("the keys are rotated here, and this machine's server will tell the cluster: %w", err)
				}
				if what.Signing {
					if err := evidence.NoteKey(cmd.Context(), home); err != nil {
						return fmt.Errorf("the keys are rotated, and the ledger will show that from the next task's end: %w", err)
					}
				}
				a.stderr.Printf("Rotated. Back up %s again: an earlier copy cannot open what is sealed from now on.\n", a.stderr.Paint("", home.Path("identity.json")))
				return a.listKeys(home)
			})(cmd, args)
		},
	}
}
