package cli

import (
	"context"
	"io"
	"time"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/sluice-run/sluice/internal/control"
	"github.com/sluice-run/sluice/internal/task"
)

// onTask completes cmd as a command whose one argument is a task's ID.
func (a *app) onTask(cmd *cobra.Command, run func(ctx context.Context, s *session, id string) error) *cobra.Command {
	cmd.Args, cmd.ValidArgsFunction = takes("ID"), a.completeTaskID
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		s, err := a.connectFor(cmd.Context(), args[0])
		if err != nil {
			return err
		}
		return run(cmd.Context(), s, args[0])
	}
	return cmd
}

func (a *app) lsCommand() *cobra.Command {
	var filter control.Filter
	var statuses []string
	cmd := &cobra.Command{
		Use:     "ls",
		Aliases: []string{"list"},
		Short:   "List tasks, newest first",
		Example: `  sluice ls
  sluice ls --status running,waiting
  sluice ls --repo acme/web --task fix
  sluice ls --limit 0 --json`,
		Args: takes(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			for _, status := range statuses {
				filter.Status = append(filter.Status, task.Status(status))
			}
			return a.list(cmd.Context(), filter)
		},
	}
	cmd.Flags().IntVarP(&filter.Limit, "limit", "n", 50, "list at most `N` tasks; 0 lists all")
	cmd.Flags().StringSliceVar(&statuses, "status", nil, "list only tasks with this `STATUS`: queued, running, waiting, succeeded, failed, denied or cancelled")
	cmd.Flags().StringVar(&filter.Repo, "repo", "", "list only tasks on this `REPOSITORY`: owner/name, a URL or an absolute path")
	cmd.Flags().StringVar(&filter.Name, "task", "", "list only tasks of this `NAME`")
	cmd.Flags().StringVar(&filter.Requester, "requester", "", "list only tasks that `WHO` started")
	cmd.Flags().StringVar(&filter.Trigger, "trigger", "", "list only tasks from this `KIND` of trigger: cli, api, label, comment, slack, schedule, review or check")
	var names []string
	for _, status := range control.Statuses() {
		names = append(names, string(status))
	}
	// This fails only for a flag that does not exist.
	_ = cmd.RegisterFlagCompletionFunc("status", cobra.FixedCompletions(names, cobra.ShellCompDirectiveNoFileComp))
	return cmd
}

func (a *app) list(ctx context.Context, filter control.Filter) error {
	if err := filter.Check(); err != nil {
		return err
	}
	states, limit := []task.State{}, filter.Limit
	if !a.neverHadTask() {
		s, err := a.connect(ctx)
		if err != nil {
			return err
		}
		if limit > 0 {
			// One more tells whether the list is whole.
			filter.Limit = max(limit, limit+1)
		}
		if states, err = again(ctx, s, func() ([]task.State, error) { return s.List(ctx, filter) }); err != nil {
			return err
		}
	}
	if limit > 0 && len(states) > limit {
		states = states[:limit]
		defer a.stderr.Printf("These are the newest %d; --limit 0 lists all.\n", limit)
	}
	return emit(a, states, func() {
		switch {
		case len(states) > 0:
			a.stdout.Tasks(states, time.Now())
		case filter.Repo+filter.Name+filter.Requester+filter.Trigger != "":
			a.stderr.Printf("No task matches.\n")
		case len(filter.Status) > 0:
			a.stderr.Printf("No task has that status.\n")
		default:
			a.stderr.Printf("No tasks yet. `sluice run TASK` starts one.\n")
		}
	})
}

func (a *app) showCommand() *cobra.Command {
	return a.onTask(&cobra.Command{
		Use:   "show ID",
		Short: "Show a task and all that has happened to it",
		Long: `Show where a task stands, what waits for approval, what became of each
credential, the story in its workflow history, and where its journal is.`,
		Example: `  sluice show k3vq7xw2ma
  sluice show k3vq7xw2ma --json | jq -r .status`,
	}, func(ctx context.Context, s *session, id string) error {
		story, err := again(ctx, s, func() (control.Story, error) { return s.History(ctx, id) })
		if err != nil {
			return err
		}
		return emit(a, story, func() { a.stdout.Story(story, time.Now()) })
	})
}

// diffJSON is a change as --json prints it.
type diffJSON struct {
	Task   string `json:"task"`
	Commit string `json:"commit"`
	Files  int    `json:"files"`
	Diff   string `json:"diff"`
	// Exact is set when Diff cannot hold the bytes, since they are not UTF-8.
	Exact []byte `json:"diff_base64,omitempty"`
}

func (a *app) diffCommand() *cobra.Command {
	return a.onTask(&cobra.Command{
		Use:   "diff ID",
		Short: "Print a task's change as a patch",
		Long: `Print what a task changed, whether or not that was published. In a pipe or a file
the patch is exact. At a terminal, control characters are spelled out.`,
		Example: `  sluice diff k3vq7xw2ma
  sluice diff k3vq7xw2ma | git apply`,
	}, a.diff)
}

func (a *app) diff(ctx context.Context, s *session, id string) error {
	patch, err := again(ctx, s, func() (io.ReadCloser, error) { return s.Diff(ctx, id) })
	if err != nil {
		return err
	}
	defer patch.Close()
	state, err := s.Get(ctx, id)
	if err != nil {
		return err
	}
	if !a.json {
		switch {
		case state.Change != (task.Change{}):
		case state.Status == task.Succeeded:
			a.stderr.Printf("Task %s has no change.\n", id)
		default:
			a.stderr.Printf("Task %s has no change, or ended (%s) before its change was collected.\n", id, state.Status)
		}
		return a.copyOut(patch)
	}
	data, err := io.ReadAll(patch)
	if err != nil {
		return err
	}
	out := diffJSON{Task: id, Commit: state.Change.Commit, Files: state.Change.Files, Diff: string(data)}
	if !utf8.Valid(data) {
		out.Exact = data
	}
	return printJSON(a, out)
}
