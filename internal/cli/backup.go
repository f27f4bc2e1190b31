package cli

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	"filippo.io/age"
	"github.com/spf13/cobra"

	"github.com/sluice-run/sluice/internal/backup"
	"github.com/sluice-run/sluice/internal/cli/internal/daemon"
	"github.com/sluice-run/sluice/internal/cli/internal/view"
	"github.com/sluice-run/sluice/internal/control"
	"github.com/sluice-run/sluice/internal/store"
)

func (a *app) backupCommand() *cobra.Command {
	var recipients []string
	cmd := &cobra.Command{
		Use:   "backup FILE",
		Short: "Write the state folder to one file",
		Long: `Write the keys, histories, journals, evidence and unfinished tasks to FILE, or to
standard output for "-". No server may run meanwhile: one in the background is
stopped, which parks its tasks, and started again.

Whoever reads the backup can sign approvals and open sealed secrets. Encrypt it
with --recipient, or keep it as you keep the state folder.`,
		Example: `  sluice backup --recipient "$(age-keygen -y backup.key)" sluice.backup`,
		Args:    takes("FILE"),
		RunE:    func(cmd *cobra.Command, args []string) error { return a.backup(cmd.Context(), args[0], recipients) },
	}
	cmd.Flags().StringArrayVarP(&recipients, "recipient", "r", nil, "encrypt it for this age public `KEY`; may be repeated")
	return cmd
}

func (a *app) backup(ctx context.Context, file string, keys []string) (err error) {
	var recipients []age.Recipient
	if len(keys) > 0 {
		if recipients, err = age.ParseRecipients(strings.NewReader(strings.Join(keys, "\n"))); err != nil {
			return control.Errorf(control.Invalid, "--recipient is not an age public key, which begins with age1; `age-keygen` makes one")
		}
	}
	if file == "-" && a.json {
		return control.Errorf(control.Invalid, "standard output cannot hold both the backup and JSON; name a file")
	}
	if a.homeLacks("identity.json") {
		return control.Errorf(control.Invalid, "there is no state folder to back up; name it in SLUICE_HOME")
	}
	home, err := a.openHome()
	if err != nil {
		return err
	}
	if path, _ := filepath.Abs(file); file != "-" && strings.HasPrefix(path, home.Path()+"/") {
		return control.Errorf(control.Invalid, "%s is inside the state folder; name a file outside it", file)
	}
	var summary backup.Summary
	write := func(w io.Writer) (err error) {
		summary, err = backup.Write(w, home, recipients)
		return err
	}
	err = daemon.Without(ctx, home, func() error {
		if file == "-" {
			return write(os.Stdout)
		}
		return store.WriteStream(file, write)
	})
	if err != nil {
		return err
	}
	if len(recipients) == 0 {
		a.stderr.Printf("The backup holds this installation's keys, and is not encrypted; --recipient encrypts it.\n")
	}
	return emit(a, summary, func() {
		a.stderr.Printf("Backed up %s (%s), with %s.\n", view.Count(summary.Files, "file"), mebibytes(summary.Bytes), view.Count(summary.Unfinished, "unfinished task"))
	})
}

func (a *app) restoreCommand() *cobra.Command {
	var keyFile string
	cmd := &cobra.Command{
		Use:   "restore FILE",
		Short: "Make the state folder from a backup",
		Long: `Make the state folder, which must be empty, from a backup in FILE, or on standard
input for "-". If the backup has unfinished tasks, Sluice starts out halted: they
may have done more since, which they would now do again.`,
		Example: `  sluice restore --identity backup.key sluice.backup`,
		Args:    takes("FILE"),
		RunE:    func(_ *cobra.Command, args []string) error { return a.restore(args[0], keyFile) },
	}
	cmd.Flags().StringVarP(&keyFile, "identity", "i", "", "the `FILE` with the age key of an encrypted backup")
	return cmd
}

func (a *app) restore(file, keyFile string) error {
	if err := a.onlyLocal(); err != nil {
		return err
	}
	identities, err := readIdentities(keyFile)
	if err != nil {
		return control.Errorf(control.Invalid, "--identity: %v", err)
	}
	dir, err := store.DefaultDir(a.env.Get)
	if err != nil {
		return err
	}
	source := os.Stdin
	if file != "-" {
		if source, err = os.Open(file); err != nil {
			return control.Errorf(control.Invalid, "%v", err)
		}
		defer source.Close()
	}
	summary, err := backup.Restore(dir, source, identities)
	if errors.Is(err, backup.ErrRefused) {
		return control.Errorf(control.Invalid, "%v", err)
	} else if err != nil {
		return err
	}
	return emit(a, summary, func() {
		a.stdout.Printf("Restored %s as it was at %s, without people's tokens. If keys were rotated since, rotate them again.\n", dir, summary.Made.Format(time.RFC3339))
		if summary.Unfinished > 0 {
			a.stdout.Printf("Sluice is halted, with %s. Cancel any that went on after the backup, then run `sluice halt --lift`.\n",
				view.Count(summary.Unfinished, "unfinished task"))
		}
	})
}

func readIdentities(path string) ([]age.Identity, error) {
	if path == "" {
		return nil, nil
	}
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return age.ParseIdentities(f)
}
