package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/sluice-run/sluice/internal/control"
	"github.com/sluice-run/sluice/internal/task"
)

func (a *app) logsCommand() *cobra.Command {
	var follow bool
	cmd := a.onTask(&cobra.Command{
		Use:   "logs ID",
		Short: "Print a task's output",
		Long: `Print the steps' output on standard output, and the stages on standard error. In
a pipe or a file the output is exact. At a terminal, only colour is let through.
Ctrl-C leaves the task running.`,
		Example: `  sluice logs -f k3vq7xw2ma
  sluice logs k3vq7xw2ma > output.txt`,
	}, func(ctx context.Context, s *session, id string) error {
		f := &follower{session: s, id: id, watch: control.Watch{Once: !follow}, progress: a.progress()}
		if a.json {
			return a.logsJSON(ctx, f)
		}
		f.progress.Exact = !a.stdout.Terminal
		state, err := f.run(ctx)
		if err == nil && follow {
			a.stderr.Printf("\n")
			a.stderr.Outcome(state)
		}
		return err
	})
	cmd.Flags().BoolVarP(&follow, "follow", "f", false, "go on until the task is over")
	return cmd
}

// logsJSON prints one array, an event a line as they come, and closes it however
// the stream ends.
func (a *app) logsJSON(ctx context.Context, f *follower) error {
	var failed error
	f.progress.Output = a.stdout
	f.event = func(event task.Event) {
		if event.Kind == task.EventOutput {
			event.Text = string(event.Data)
		}
		line, err := encodeJSON(event, "")
		if err != nil {
			failed = err
			return
		}
		// The comma leads, so that each line is whole as soon as it is written.
		lead := ","
		if !a.wroteJSON {
			lead, a.wroteJSON = "[", true
		}
		a.stdout.Printf("%s%s\n", lead, line)
	}
	_, err := f.run(ctx)
	if a.wroteJSON {
		a.stdout.Printf("]\n")
	} else if err == nil {
		err = printJSON(a, []task.Event{})
	}
	if err != nil {
		return err
	}
	return failed
}

func (a *app) waitCommand() *cobra.Command {
	return a.onTask(&cobra.Command{
		Use:   "wait ID",
		Short: "Wait until a task is over, and exit as run would",
		Long: `Wait until a task is over and torn down, and print how it ended. The exit code is
0 if it succeeded, 3 if it was denied, and otherwise 1. Ctrl-C leaves it running.`,
		Example: `  sluice wait k3vq7xw2ma && git merge sluice/k3vq7xw2ma`,
	}, func(ctx context.Context, s *session, id string) error {
		state, err := a.await(ctx, &follower{session: s, id: id})
		if err != nil {
			return err
		}
		return exitFor(state.Status)
	})
}

func (a *app) cancelCommand() *cobra.Command {
	return a.onTask(&cobra.Command{
		Use:   "cancel ID",
		Short: "Stop a task and tear it down",
		Long: `Stop a task, and wait until its sandbox is gone and its credentials are revoked.
The exit code is 0 if the task is cancelled, and 1 if it ended in another way first.`,
		Example: `  sluice cancel k3vq7xw2ma`,
	}, func(ctx context.Context, s *session, id string) error {
		if err := s.cancel(ctx, id); err != nil {
			return err
		}
		state, err := a.await(ctx, &follower{session: s, id: id, cancelling: true})
		if err == nil && state.Status != task.Cancelled {
			a.stderr.Warn("the task ended before it could be cancelled")
			return exitFailed
		}
		return err
	})
}

// await follows a task without its log, and prints how it ended.
func (a *app) await(ctx context.Context, f *follower) (task.State, error) {
	f.watch.NoLog, f.progress = true, a.progress()
	state, err := f.run(ctx)
	if err != nil {
		return state, err
	}
	return state, emit(a, state, func() { a.stdout.Outcome(state) })
}
