package cli

import (
	"errors"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/sluice-run/sluice/internal/bucket"
	"github.com/sluice-run/sluice/internal/control"
	"github.com/sluice-run/sluice/internal/evidence"
)

func (a *app) ledgerCommand() *cobra.Command {
	var headFile string
	cmd := &cobra.Command{
		Use:   "ledger [FOLDER]",
		Short: "Check the ledger and every bundle, so that a deleted task shows",
		Long: `Check every entry of the ledger, and the bundle that it names. FOLDER has a copy of
the state folder's evidence folder in it, and then --key takes the place of the rest.
Only a head that was kept elsewhere shows that the newest entries were removed.
The exit code is 1 if anything is wrong.`,
		Example: `  sluice audit ledger --head head.json
  sluice audit ledger /mnt/backup --key sluice.pem --head head.json`,
		Args:              takes("[FOLDER]"),
		ValidArgsFunction: cobra.FixedCompletions(nil, cobra.ShellCompDirectiveFilterDirs),
	}
	keys := a.keyFlag(cmd)
	cmd.Flags().StringVar(&headFile, "head", "", "also check that the ledger has the head in `FILE`, from sluice audit head")
	_ = cmd.MarkFlagFilename("head") // it exists
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		var head []byte
		if cmd.Flags().Changed("head") {
			if head, err = readSmall(headFile); err != nil {
				return err
			}
		}
		var l evidence.Ledger
		if len(args) == 0 {
			home, err := a.openEvidence(cmd.Context())
			if err != nil {
				return err
			}
			l = evidence.Open(home)
		} else if l.Objects, err = copyOfEvidence(args[0]); err != nil {
			return err
		}
		if l.Keys, err = keys(); err != nil {
			return err
		}
		report, err := l.Check(cmd.Context(), head)
		if err != nil {
			return err
		}
		return checked(report.OK, emit(a, report, func() { a.stdout.Ledger(report) }))
	}
	return cmd
}

// copyOfEvidence takes the evidence folder, or the one that it is in.
func copyOfEvidence(dir string) (bucket.Bucket, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	if _, err := os.Stat(filepath.Join(dir, evidence.Dir)); err == nil {
		return bucket.Folder(dir), nil
	}
	if _, err := os.Stat(dir); err == nil && filepath.Base(dir) == evidence.Dir {
		return bucket.Folder(filepath.Dir(dir)), nil
	}
	return nil, control.Errorf(control.Invalid, "%s has no folder named %s; copy that one from the state folder", dir, evidence.Dir)
}

func (a *app) headCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "head",
		Short: "Print the ledger's signed head, to keep elsewhere",
		Long: `Print the newest entry of the ledger, as one line of JSON. Keep it where whoever
owns the state folder cannot change it: it vouches for every task up to now.`,
		Example: `  sluice audit head >head.json`,
		Args:    takes(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			home, err := a.openEvidence(cmd.Context())
			if err != nil {
				return err
			}
			head, err := evidence.Open(home).Head(cmd.Context())
			if errors.Is(err, evidence.ErrEmpty) {
				return control.Errorf(control.Conflict, "%v", err)
			} else if err != nil {
				return err
			}
			a.wroteJSON = true
			_, err = a.stdout.Write(head)
			return err
		},
	}
}
