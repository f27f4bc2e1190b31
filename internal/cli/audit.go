package cli

import (
	"bytes"
	"context"
	"crypto/ed25519"
	"errors"
	"io"
	"os"

	"github.com/spf13/cobra"

	"github.com/sluice-run/sluice/internal/control"
	"github.com/sluice-run/sluice/internal/evidence"
	"github.com/sluice-run/sluice/internal/store"
	"github.com/sluice-run/sluice/internal/task"
)

func (a *app) auditCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "audit",
		Short: "See and prove what tasks did",
		Example: `  sluice audit verify k3vq7xw2ma
  sluice audit commit HEAD
  sluice audit search --credential billing --in 2026-03`,
		Args: takes(),
		RunE: func(*cobra.Command, []string) error {
			return control.Errorf(control.Invalid, "missing a command; try `sluice audit verify ID`, or see `sluice audit --help`")
		},
	}
	cmd.AddCommand(a.auditShowCommand(), a.exportCommand(), a.verifyCommand(), a.commitCommand(), a.searchCommand(),
		a.ledgerCommand(), a.headCommand(), a.eventsCommand())
	return cmd
}

// openEvidence opens the state folder for its bundles. It starts a server only if
// a finished task has none yet.
func (a *app) openEvidence(ctx context.Context) (*store.Home, error) {
	home, err := a.openShared()
	if err != nil || home.External() != nil { // its server is always up, and sees to that
		return home, err
	}
	unsigned, err := control.Unsigned(ctx, home)
	if err != nil || len(unsigned) == 0 {
		return home, err
	}
	s, err := a.connect(ctx)
	if err == nil {
		_, err = again(ctx, s, func() (struct{}, error) { return struct{}{}, s.WitnessAll(ctx) })
	}
	if err != nil {
		a.stderr.Warn("not every finished task is in the ledger: " + err.Error())
	}
	return home, nil
}

// findBundle returns the ledger, and the entry of a task that has ended.
func (a *app) findBundle(ctx context.Context, id string) (l evidence.Ledger, entry evidence.Entry, err error) {
	if err := control.CheckTaskID(id); err != nil {
		return l, entry, err
	}
	if a.homeLacks("identity.json") {
		return l, entry, control.NoSuchTask(id)
	}
	home, err := a.openEvidence(ctx)
	if err != nil {
		return l, entry, err
	}
	if entry, err = control.FindBundle(ctx, home, id); errors.Is(err, evidence.ErrNoBundle) {
		err = control.NoSuchTask(id)
		if record, unnamed := home.Task(id); unnamed == nil && !record.Finished(ctx) {
			err = control.Errorf(control.Conflict, "task %s gets its bundle once it has ended and its credentials are revoked; `sluice wait %[1]s` waits for its end", id)
		}
	}
	return evidence.Open(home), entry, err
}

func (a *app) exportCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "export ID",
		Short: "Write a finished task's signed bundle to standard output",
		Long: `Write the bundle as JSON lines: a signed in-toto statement, the files that it
names, and the journal. With --json the same lines make one array.`,
		Example:           `  sluice audit export k3vq7xw2ma >k3vq7xw2ma.intoto.jsonl`,
		Args:              takes("ID"),
		ValidArgsFunction: a.completeTaskID,
		RunE: func(cmd *cobra.Command, args []string) error {
			l, entry, err := a.findBundle(cmd.Context(), args[0])
			if err != nil {
				return err
			}
			bundle, err := l.Export(cmd.Context(), entry)
			if err != nil {
				return err
			}
			defer bundle.Close()
			return a.copyLines(bundle)
		},
	}
}

// keyFlag adds --key. The function returns the keys that it names, or else the state folder's.
func (a *app) keyFlag(cmd *cobra.Command) func() ([]ed25519.PublicKey, error) {
	path := cmd.Flags().String("key", "", "trust only the public keys in `FILE`, from sluice keys public")
	_ = cmd.MarkFlagFilename("key") // it exists
	return func() ([]ed25519.PublicKey, error) {
		if !cmd.Flags().Changed("key") {
			if a.remote() || a.homeLacks("identity.json") {
				return nil, control.Errorf(control.Invalid, "there is no state folder to take keys from; give --key the file that `sluice keys public` printed where the task ran")
			}
			home, err := a.openHome()
			if err != nil {
				return nil, err
			}
			return home.PublicKeys(), nil
		}
		text, err := readSmall(*path)
		if err != nil {
			return nil, err
		}
		keys, err := evidence.ParseKeys(text)
		if err != nil {
			return nil, control.Errorf(control.Invalid, "%s: %v", *path, err)
		}
		return keys, nil
	}
}

func openFile(path string) (*os.File, error) {
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		return nil, control.Errorf(control.Invalid, "%s is a folder; name a file", path)
	}
	f, err := os.Open(path)
	if err != nil {
		return nil, control.Errorf(control.Invalid, "%v", err)
	}
	return f, nil
}

func readSmall(path string) ([]byte, error) {
	const most = 4 << 20
	f, err := openFile(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	data, err := io.ReadAll(io.LimitReader(f, most+1))
	if len(data) > most {
		return nil, control.Errorf(control.Invalid, "%s is over %d MiB, so it is not the file that is wanted", path, most>>20)
	}
	return data, err
}

// bundleFile opens what arg names, or returns nil if that is a task. A task's ID
// comes before a file of that name, unless --key says that there may be no state folder.
func bundleFile(cmd *cobra.Command, arg string) (io.ReadCloser, error) {
	_, missing := os.Stat(arg)
	_, isAsk := task.TaskOfAsk(arg)
	switch withKey := cmd.Flags().Changed("key"); {
	case arg == "-":
		return io.NopCloser(os.Stdin), nil
	case withKey && missing != nil && task.ValidID(arg):
		return nil, control.Errorf(control.Invalid, "--key is for a file; try `sluice audit export %s | sluice audit %s - --key FILE`", arg, cmd.Name())
	case !withKey && task.ValidID(arg), missing != nil && isAsk:
		return nil, nil
	case missing != nil:
		return nil, control.Errorf(control.Invalid, "%.200q is not a task ID or a file; `sluice ls` lists the tasks", arg)
	}
	return openFile(arg)
}

func (a *app) verifyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "verify ID|FILE",
		Short: "Check that a task's record is as it was written",
		Long: `Check a bundle in FILE, or on standard input for -. With --key that needs no server
and no state folder. For the ID of a finished task, check its bundle, its entry in
the ledger and its journal; for a running one, its journal against the workflow history.
The exit code is 1 if anything was changed, and the first such record is named.`,
		Example: `  sluice audit verify k3vq7xw2ma
  sluice audit verify k3vq7xw2ma.intoto.jsonl --key sluice.pem`,
		Args:              takes("ID|FILE"),
		ValidArgsFunction: a.completeTaskOrFile,
	}
	keys := a.keyFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		file, err := bundleFile(cmd, args[0])
		if err != nil {
			return err
		}
		var v control.Verification
		if file == nil {
			v, err = a.verifyTask(cmd.Context(), args[0])
		} else {
			defer file.Close()
			var trusted []ed25519.PublicKey
			if trusted, err = keys(); err == nil {
				v, err = control.VerifyFile(file, trusted)
			}
		}
		if err != nil {
			return err
		}
		return checked(v.OK, emit(a, v, func() { a.stdout.Verification(v) }))
	}
	return cmd
}

func (a *app) completeTaskOrFile(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
	ids, _ := a.completeTaskID(cmd, args, typed)
	return ids, cobra.ShellCompDirectiveDefault
}

// checked returns what a command does that has printed the outcome of a check.
func checked(ok bool, unprinted error) error {
	if unprinted == nil && !ok {
		return exitFailed
	}
	return unprinted
}

func (a *app) verifyTask(ctx context.Context, id string) (control.Verification, error) {
	if !a.remote() && !a.homeLacks("identity.json") {
		home, err := a.openEvidence(ctx)
		if err != nil {
			return control.Verification{}, err
		}
		if v, err := control.VerifyBundle(ctx, home, id); !errors.Is(err, evidence.ErrNoBundle) {
			return v, err
		}
	}
	s, err := a.connectFor(ctx, id)
	if err != nil {
		return control.Verification{}, err
	}
	return again(ctx, s, func() (control.Verification, error) { return s.Verify(ctx, id) })
}

func (a *app) auditShowCommand() *cobra.Command {
	var name string
	cmd := &cobra.Command{
		Use:   "show ID|FILE",
		Short: "Say who asked for a task, who approved it and what it could reach",
		Long: `Check a bundle, and print what its statement says. This needs no workflow history.
--file prints one of the files that it lists, such as task, diff or a prompt.`,
		Example: `  sluice audit show k3vq7xw2ma
  sluice audit show k3vq7xw2ma.intoto.jsonl --key sluice.pem --file diff`,
		Args:              takes("ID|FILE"),
		ValidArgsFunction: a.completeTaskOrFile,
	}
	keys := a.keyFlag(cmd)
	cmd.Flags().StringVar(&name, "file", "", "print the bundle's file of this `NAME`")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		var content *bytes.Buffer
		b, err := a.readBundle(cmd, args[0], keys, evidence.Visitor{File: func(f evidence.File) io.Writer {
			if f.Name != name {
				return nil
			}
			content = new(bytes.Buffer)
			return content
		}})
		switch {
		case err != nil:
			return err
		case name == "":
			return emit(a, b.Summary, func() { a.stdout.Bundle(b.Summary) })
		case content == nil:
			return control.Errorf(control.NotFound, "the bundle does not hold a file %.200q; without --file, this lists those that it does", name)
		case a.json:
			return printJSON(a, fileJSON{Name: name, Data: content.Bytes()})
		}
		return a.copyOut(content)
	}
	return cmd
}

// fileJSON is a bundle's file as --json prints it.
type fileJSON struct {
	Name string `json:"name"`
	Data []byte `json:"data_base64"`
}

func (a *app) readBundle(cmd *cobra.Command, arg string, keys func() ([]ed25519.PublicKey, error), visit evidence.Visitor) (*evidence.Bundle, error) {
	file, err := bundleFile(cmd, arg)
	if err != nil {
		return nil, err
	}
	if file == nil {
		l, entry, err := a.findBundle(cmd.Context(), arg)
		if err != nil {
			return nil, err
		}
		return l.Verify(cmd.Context(), entry, visit)
	}
	defer file.Close()
	trusted, err := keys()
	if err != nil {
		return nil, err
	}
	return evidence.Verify(file, trusted, visit)
}
