package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/sluice-run/sluice/internal/api"
	"github.com/sluice-run/sluice/internal/cli/internal/view"
	"github.com/sluice-run/sluice/internal/control"
	"github.com/sluice-run/sluice/internal/task"
)

type runFlags struct {
	fileFlags
	agent         agentFlags
	inputs        []string
	image, issue  string
	dirty, detach bool
	onto          task.Onto
	noCache       bool
}

// add adds the flags that run and shell share.
func (f *runFlags) add(cmd *cobra.Command) {
	f.addRepo(cmd, "the repository to work on: a `PATH` or a URL")
	f.addConfig(cmd)
	cmd.Flags().StringArrayVarP(&f.inputs, "input", "i", nil, "give the steps `NAME=VALUE` as $SLUICE_INPUT_NAME; may be repeated")
	cmd.Flags().StringVar(&f.image, "image", "", "run in this `IMAGE`: a reference, or the ./path of an OCI layout or a docker save archive")
	cmd.Flags().BoolVar(&f.dirty, "dirty", false, "include uncommitted files")
	cmd.Flags().BoolVar(&f.noCache, "no-cache", false, "run the setup steps even if the cache has their result")
}

func (a *app) runCommand() *cobra.Command {
	var flags runFlags
	cmd := &cobra.Command{
		Use:   "run {TASK | --agent NAME -p TEXT}",
		Short: "Start a task and follow it",
		Long: `Start a task and follow it. TASK is a file, or the name of one in the
repository's .sluice/tasks folder. With --agent and a prompt, no file is needed.

The steps' output goes to standard output, and progress to standard error. At a
terminal, you are asked when the task needs an approval. Ctrl-C cancels the task
and waits for the teardown; a second Ctrl-C leaves at once.

The task works on a copy of HEAD, and publishes the branch sluice/ID. Your
working tree is never touched.`,
		Example: `  sluice run --agent claude-code -p "fix the failing test"
  sluice run update-deps
  sluice run fix.yml --repo https://github.com/acme/web --input bug=1234
  sluice run fix --issue 12
  sluice run lint --dirty
  sluice wait "$(sluice run nightly --detach)"`,
		Args:              flags.agent.orTask,
		ValidArgsFunction: a.completeTaskFile(&flags.fileFlags),
		RunE: func(cmd *cobra.Command, args []string) error {
			return a.run(cmd.Context(), strings.Join(args, ""), flags)
		},
	}
	flags.add(cmd)
	flags.agent.add(cmd)
	cmd.Flags().StringVar(&flags.issue, "issue", "", "give the task this issue or pull request, a `NUMBER` or a URL, and comment there on its progress and asks")
	cmd.Flags().StringVar(&flags.onto.Branch, "onto", "", "start from this sluice/ `BRANCH`, and add a commit to it and its pull request")
	cmd.Flags().BoolVar(&flags.onto.Replace, "replace", false, "with --onto, start from the default branch and replace Sluice's commits there")
	cmd.Flags().BoolVarP(&flags.detach, "detach", "d", false, "print the task's ID and return")
	return cmd
}

func (a *app) run(ctx context.Context, name string, flags runFlags) error {
	send, err := a.prepare(ctx, name, flags)
	if err != nil {
		return err
	}
	s, err := a.connect(ctx)
	if err != nil {
		return err
	}
	interrupts := make(chan os.Signal, 2)
	signal.Notify(interrupts, os.Interrupt)
	defer signal.Stop(interrupts)
	started, interrupted, err := start(ctx, s, send, interrupts)
	if err != nil {
		return err
	}

	state := started.State
	a.announce(started)
	if flags.detach && !interrupted {
		state.Warnings = started.Warnings
		return emit(a, state, func() {
			a.stderr.Hints(view.Hint{Command: "sluice logs -f " + state.ID, Purpose: "follow it"},
				view.Hint{Command: "sluice wait " + state.ID, Purpose: "wait for its result"})
			a.stdout.Printf("%s\n", state.ID)
		})
	}

	// The output is never exact, even in a pipe: `run | tee` shares the terminal
	// with the prompt.
	f := &follower{session: s, id: state.ID, progress: a.progress(), owner: true, interrupts: interrupts}
	// On a team's server, it is for others to approve.
	if stdin := int(os.Stdin.Fd()); term.IsTerminal(stdin) && a.stderr.Terminal && !a.remote() {
		f.prompt = newPrompter(s, keyboard(stdin), a.stderr)
	}
	if interrupted {
		select {
		case interrupts <- os.Interrupt:
		default:
		}
	}
	if state, err = f.run(ctx); err != nil {
		return err
	}
	if err := a.conclude(started, state); err != nil {
		return err
	}
	return exitFor(state.Status)
}

func (a *app) announce(started control.Started) {
	state := started.State
	a.stderr.Printf("Started task %s: %s\n", a.stderr.Paint(view.Bold, state.ID), a.stderr.Paint(view.Plain, state.Name+" on "+state.Repo))
	for _, warning := range started.Warnings {
		a.stderr.Warn(warning)
	}
}

// conclude says how a task that this command started has ended.
func (a *app) conclude(started control.Started, state task.State) error {
	state.Warnings = append(state.Warnings, started.Warnings...)
	a.stderr.Printf("\n")
	a.stderr.Outcome(state)
	return emit(a, state, func() {})
}

// starting asks a server to start a task.
type starting func(context.Context, *session) (control.Started, error)

func (a *app) prepare(ctx context.Context, name string, flags runFlags) (starting, error) {
	if a.remote() {
		order, err := a.order(ctx, name, flags)
		return func(ctx context.Context, s *session) (control.Started, error) { return s.Order(ctx, order) }, err
	}
	request, err := a.request(ctx, name, flags)
	return local(request), err
}

func local(request control.Request) starting {
	return func(ctx context.Context, s *session) (control.Started, error) { return s.Start(ctx, request) }
}

func (f *runFlags) parseInputs() (map[string]string, error) {
	inputs := map[string]string{}
	for _, input := range f.inputs {
		key, value, ok := strings.Cut(input, "=")
		if !ok {
			return nil, control.Errorf(control.Invalid, "an --input has no =; write it as NAME=VALUE")
		}
		if _, twice := inputs[key]; twice {
			return nil, control.Errorf(control.Invalid, "the input %.40q is given twice", key)
		}
		inputs[key] = value
	}
	return inputs, nil
}

// request gathers and checks a request, so that a bad one starts no server.
func (a *app) request(ctx context.Context, name string, flags runFlags) (control.Request, error) {
	if err := a.onlyLocal(); err != nil {
		return control.Request{}, err
	}
	inputs, err := flags.parseInputs()
	if err != nil {
		return control.Request{}, err
	}
	files, place, err := a.runFiles(ctx, name, flags)
	if err != nil {
		return control.Request{}, err
	}
	request := control.Request{Files: files, Repo: place.Repo, Cwd: place.Cwd, Dirty: flags.dirty, NoCache: flags.noCache, Onto: flags.onto, Inputs: inputs, Image: flags.image, Issue: flags.issue, Env: a.env}
	return request, request.Check(ctx)
}

// start sees the request through one Ctrl-C, so that there is an ID to cancel.
func start(ctx context.Context, s *session, send starting, interrupts <-chan os.Signal) (started control.Started, interrupted bool, err error) {
	type reply struct {
		started control.Started
		err     error
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	replies := make(chan reply, 1)
	go func() {
		started, err := again(ctx, s, func() (control.Started, error) { return send(ctx, s) })
		replies <- reply{started, err}
	}()
	const unknown = "`sluice ls` says whether the task was started"
	for {
		select {
		case r := <-replies:
			if errors.Is(r.err, api.ErrBroken) {
				r.err = fmt.Errorf("%w; %s", r.err, unknown)
			}
			return r.started, interrupted, r.err
		case <-interrupts:
			if interrupted {
				return started, true, errors.New("interrupted; " + unknown)
			}
			interrupted = true
		}
	}
}
