package cli

import (
	"context"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/sluice-run/sluice/internal/api"
	"github.com/sluice-run/sluice/internal/cli/internal/inert"
	"github.com/sluice-run/sluice/internal/control"
	"github.com/sluice-run/sluice/internal/task"
)

// completeWait is how long a key press may wait for the server.
const completeWait = 2 * time.Second

func (a *app) completionCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "completion bash|zsh|fish",
		Short: "Print a script that completes commands, tasks and IDs",
		Example: `  source <(sluice completion bash)     # in ~/.bashrc
  source <(sluice completion zsh)      # in ~/.zshrc, after compinit
  sluice completion fish > ~/.config/fish/completions/sluice.fish`,
		Args:      takes("the shell: bash, zsh or fish"),
		ValidArgs: []string{"bash", "zsh", "fish"},
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			var script strings.Builder
			switch args[0] {
			case "bash":
				err = cmd.Root().GenBashCompletionV2(&script, true)
			case "zsh":
				err = cmd.Root().GenZshCompletion(&script)
			case "fish":
				err = cmd.Root().GenFishCompletion(&script, true)
			default:
				err = control.Errorf(control.Invalid, "there is no completion for %.40q; use bash, zsh or fish", args[0])
			}
			if err != nil {
				return err
			}
			return emit(a, map[string]string{"shell": args[0], "script": script.String()}, func() { a.stdout.Printf("%s", script.String()) })
		},
	}
}

// completeTaskFile offers the repository's tasks, and YAML files when none fits.
func (a *app) completeTaskFile(flags *fileFlags) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, typed string) ([]cobra.Completion, cobra.ShellCompDirective) {
		place, err := a.place(*flags)
		if err != nil || len(args) > 0 && !strings.HasSuffix(cmd.Use, "...") {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		var names []cobra.Completion
		for _, name := range place.TaskNames(cmd.Context()) {
			if strings.HasPrefix(name, typed) && plainWord(name) {
				names = append(names, name)
			}
		}
		if len(names) > 0 {
			return names, cobra.ShellCompDirectiveNoFileComp
		}
		return []cobra.Completion{"yml", "yaml"}, cobra.ShellCompDirectiveFilterFileExt
	}
}

// shellActive is what a completion script might expand, or take for its own syntax.
const shellActive = "$`\\\"'(){}[]<>|&;!*?#~"

// plainWord reports whether a repository's file name is safe to hand to a shell.
func plainWord(name string) bool {
	return inert.Line(name) == name && !strings.ContainsAny(name, shellActive+" :") && !strings.HasPrefix(name, "-")
}

// described pairs an ID with words about it, which may be a guest's.
func described(id, about string) cobra.Completion {
	return cobra.CompletionWithDesc(id, strings.Map(func(r rune) rune {
		if strings.ContainsRune(shellActive, r) {
			return '_'
		}
		return r
	}, inert.Line(about)))
}

// completeTaskID asks a server that is up. Otherwise the state folder has the IDs.
func (a *app) completeTaskID(cmd *cobra.Command, args []string, typed string) (ids []cobra.Completion, _ cobra.ShellCompDirective) {
	const directive = cobra.ShellCompDirectiveNoFileComp | cobra.ShellCompDirectiveKeepOrder
	if len(args) > 0 || a.neverHadTask() {
		return nil, directive
	}
	home, err := a.openHome()
	if err != nil {
		return nil, directive
	}
	ctx, cancel := context.WithTimeout(cmd.Context(), completeWait)
	defer cancel()
	states, _ := api.NewClient(home).List(ctx, control.Filter{Limit: 100})
	for _, state := range states {
		if strings.HasPrefix(state.ID, typed) {
			ids = append(ids, described(state.ID, state.Name+", "+string(state.Status)))
		}
	}
	if len(ids) > 0 {
		return ids, directive
	}
	entries, _ := os.ReadDir(home.Path("tasks"))
	for _, entry := range entries {
		if task.ValidID(entry.Name()) && strings.HasPrefix(entry.Name(), typed) {
			ids = append(ids, entry.Name())
		}
	}
	return ids, directive
}

// completeApprovalID offers what a server that is up says is waiting.
func (a *app) completeApprovalID(cmd *cobra.Command, args []string, typed string) (ids []cobra.Completion, _ cobra.ShellCompDirective) {
	const directive = cobra.ShellCompDirectiveNoFileComp | cobra.ShellCompDirectiveKeepOrder
	if len(args) > 0 || a.neverHadTask() {
		return nil, directive
	}
	home, err := a.openHome()
	if err != nil {
		return nil, directive
	}
	ctx, cancel := context.WithTimeout(cmd.Context(), completeWait)
	defer cancel()
	asks, _ := api.NewClient(home).Approvals(ctx)
	for _, ask := range asks {
		if strings.HasPrefix(ask.ID, typed) {
			ids = append(ids, described(ask.ID, ask.Action))
		}
	}
	return ids, directive
}
