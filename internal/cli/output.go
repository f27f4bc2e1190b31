package cli

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"

	"golang.org/x/term"

	"github.com/sluice-run/sluice/internal/cli/internal/inert"
	"github.com/sluice-run/sluice/internal/cli/internal/view"
	"github.com/sluice-run/sluice/internal/config"
	"github.com/sluice-run/sluice/internal/control"
	"github.com/sluice-run/sluice/internal/task"
)

// exit is an error that only sets the exit code: the command has said all there is.
type exit int

const (
	exitFailed exit = 1
	exitUsage  exit = 2
	exitDenied exit = 3
)

func (e exit) Error() string { return fmt.Sprintf("exit code %d", int(e)) }

// exitFor returns what a command that waited for a task returns.
func exitFor(status task.Status) error {
	switch status {
	case task.Succeeded:
		return nil
	case task.Denied:
		return exitDenied
	default:
		return exitFailed
	}
}

// taskError is an error about a task that exists, and may still be running.
type taskError struct {
	id string
	error
}

func (e taskError) Unwrap() error { return e.error }

// failure is an error as --json prints it.
type failure struct {
	Error string       `json:"error"`
	Kind  control.Kind `json:"kind"`
	Task  string       `json:"task,omitempty"`
}

// report shows err, which may be nil, and returns the exit code for it.
func (a *app) report(err error) int {
	if err == nil {
		return 0
	}
	if code, ok := errors.AsType[exit](err); ok {
		return int(code)
	}
	f := failure{Error: err.Error(), Kind: control.KindOf(err)}
	if about, ok := errors.AsType[taskError](err); ok {
		f.Task = about.id
	}
	a.stderr.Say(view.Red, "sluice:", f.Error)
	if a.json && !a.wroteJSON {
		// Standard error has it already.
		_ = printJSON(a, f)
	}
	if f.Kind == control.Invalid || f.Kind == control.NotFound {
		return int(exitUsage)
	}
	return int(exitFailed)
}

func newScreen(f *os.File, env config.Env) *view.Screen {
	fd := int(f.Fd())
	if !term.IsTerminal(fd) {
		return &view.Screen{W: f}
	}
	return &view.Screen{W: f, Terminal: true, Colour: env.Get("NO_COLOR") == "" && env.Get("TERM") != "dumb",
		Columns: func() int {
			columns, _, _ := term.GetSize(fd)
			return columns
		}}
}

// emit prints value with --json, and otherwise calls show.
func emit[T any](a *app, value T, show func()) error {
	if a.json {
		return printJSON(a, value)
	}
	show()
	return a.stdout.Err()
}

// printJSON prints the command's one JSON value.
func printJSON[T any](a *app, value T) error {
	data, err := encodeJSON(value, "  ")
	if err != nil {
		return err
	}
	a.wroteJSON = true
	a.stdout.Printf("%s\n", data)
	return a.stdout.Err()
}

func encodeJSON[T any](value T, indent string) ([]byte, error) {
	var data bytes.Buffer
	encoder := json.NewEncoder(&data)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", indent)
	err := encoder.Encode(value)
	return inert.JSON(bytes.TrimSpace(data.Bytes())), err
}

// copyOut writes a guest's bytes to standard output: inert to a terminal, and exact
// to anything else.
func (a *app) copyOut(r io.Reader) error {
	if a.stdout.Terminal {
		return inert.Copy(a.stdout, r)
	}
	_, err := io.Copy(a.stdout, r)
	return err
}

// progress returns a display for a task's log. With --json, output joins the
// stages on standard error.
func (a *app) progress() *view.Progress {
	p := &view.Progress{Status: a.stderr, Output: a.stderr, Shared: true, Live: a.stderr.Terminal && a.env.Get("TERM") != "dumb"}
	if a.json {
		return p
	}
	p.Output = a.stdout
	out, outErr := os.Stdout.Stat()
	status, statusErr := os.Stderr.Stat()
	if outErr == nil && statusErr == nil {
		p.Shared = os.SameFile(out, status) || a.stdout.Terminal && a.stderr.Terminal
		// What goes down a pipe may come back on this terminal at any moment.
		p.Live = p.Live && out.Mode()&(os.ModeNamedPipe|os.ModeSocket) == 0
	}
	return p
}
