package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
	"go.temporal.io/sdk/client"

	"github.com/sluice-run/sluice/internal/store"
)

func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){"sluice": func() { os.Exit(Main(os.Args[1:], tracedBackend())) }})
}

// traced stands in for Temporal and the worker, so that the server's own life can
// be tested in the quick loop. It notes each call in the file "trace" of $HOME.
type traced struct{}

func trace(format string, args ...any) {
	f, err := os.OpenFile(filepath.Join(os.Getenv("HOME"), "trace"), os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		panic(err)
	}
	defer f.Close()
	_, _ = fmt.Fprintf(f, format+"\n", args...)
}

func (traced) Client() client.Client     { return nil }
func (traced) UI() (http.Handler, error) { return http.NotFoundHandler(), nil }
func (traced) Close() error              { trace("temporal closed"); return nil }
func (traced) Start() error              { trace("worker started"); return nil }
func (traced) Reload() error             { trace("worker reloaded"); return nil }
func (traced) Stop()                     { trace("worker stopped") }

func tracedBackend() Backend {
	return Backend{
		StartTemporal: func(context.Context, string, *slog.Logger) (Temporal, error) {
			if _, err := os.Stat(filepath.Join(os.Getenv("HOME"), "broken")); err == nil {
				return nil, errors.New("the database is damaged")
			}
			cwd, err := os.Getwd()
			trace("temporal started in %s with secret=%q", cwd, os.Getenv("SHELL_SECRET"))
			return traced{}, err
		},
		NewWorker: func(options WorkerOptions) (Worker, error) {
			home, err := store.Open(options.Home)
			return tracedWorker{home: home}, err
		},
	}
}

func TestScripts(t *testing.T) {
	testscript.Run(t, testscript.Params{
		Dir:                 "testdata",
		RequireExplicitExec: true,
		Setup: func(env *testscript.Env) error {
			env.Setenv("HOME", env.WorkDir)
			env.Setenv("SLUICE_HOME", filepath.Join(env.WorkDir, "state"))
			env.Setenv("GIT_CEILING_DIRECTORIES", filepath.Dir(env.WorkDir))
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			// exits CODE PROGRAM ARG... is exec with an exact exit code.
			"exits": func(ts *testscript.TestScript, _ bool, args []string) {
				code := 0
				var failed interface{ ExitCode() int }
				if err := ts.Exec(args[1], args[2:]...); errors.As(err, &failed) {
					code = failed.ExitCode()
				} else {
					ts.Check(err)
				}
				if strconv.Itoa(code) != args[0] {
					ts.Fatalf("the exit code is %d, not %s", code, args[0])
				}
			},
			// json checks that standard output is one object or array, and nothing else.
			"json": func(ts *testscript.TestScript, _ bool, _ []string) {
				if out := ts.ReadFile("stdout"); !json.Valid([]byte(out)) || !strings.ContainsAny(out[:1], "{[") {
					ts.Fatalf("standard output is not one JSON object or array")
				}
			},
		},
	})
}

func TestEveryCommandHasAnExampleAndIsDocumented(t *testing.T) {
	docs, err := os.ReadFile("../../docs/commands.md")
	if err != nil {
		t.Fatal(err)
	}
	commands := new(app).rootCommand().Commands()
	for len(commands) > 0 {
		cmd := commands[0]
		commands = append(commands[1:], cmd.Commands()...)
		if !strings.Contains(cmd.Example, cmd.CommandPath()) {
			t.Errorf("%s has no example of itself", cmd.CommandPath())
		}
		if !strings.Contains(string(docs), "`"+cmd.CommandPath()) {
			t.Errorf("docs/commands.md does not mention %s", cmd.CommandPath())
		}
	}
}

type tracedWorker struct {
	traced
	home *store.Home
}

func (w tracedWorker) Store() *store.Home { return w.home }
