// Package cli is the sluice command. It is a face: it gathers what a person
// typed, hands it to control, and shows what comes back.
package cli

import (
	"context"
	"errors"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sluice-run/sluice/internal/cli/internal/daemon"
	"github.com/sluice-run/sluice/internal/cli/internal/view"
	"github.com/sluice-run/sluice/internal/config"
	"github.com/sluice-run/sluice/internal/control"
)

// The parts of a server that the program hands in, so that only it links them.
type (
	// Backend makes the other two.
	Backend = daemon.Backend
	// Temporal is a running Temporal server.
	Temporal = daemon.Temporal
	// Worker runs tasks.
	Worker = daemon.Worker
	// WorkerOptions is what one is made from.
	WorkerOptions = daemon.WorkerOptions
)

// app is one run of the program.
type app struct {
	backend        Backend
	env            config.Env
	stdout, stderr *view.Screen
	// json is the --json flag, and wroteJSON says that the one value has been begun.
	json, wroteJSON bool
	// parsed says that the command line was understood.
	parsed bool
}

// Main runs the command that args name, and returns the exit code.
func Main(args []string, backend Backend) int {
	env := config.Env(os.Environ())
	a := &app{backend: backend, env: env, stdout: newScreen(os.Stdout, env), stderr: newScreen(os.Stderr, env)}
	root := a.rootCommand()
	root.SetArgs(args)
	cmd, err := root.ExecuteContextC(context.Background())
	if err != nil && !a.parsed {
		a.json = asksForJSON(args)
		err = control.Errorf(control.Invalid, "%s\nSee `%s --help`.", strings.TrimSpace(err.Error()), cmd.CommandPath())
	}
	if err == nil {
		err = a.stdout.Err()
	}
	return a.report(err)
}

// asksForJSON looks for --json in a command line that could not be parsed.
func asksForJSON(args []string) bool {
	if end := slices.Index(args, "--"); end >= 0 {
		args = args[:end]
	}
	return slices.Contains(args, "--json") || slices.Contains(args, "--json=true")
}

// The groups of commands in the help.
const (
	groupTasks     = "tasks"
	groupApprovals = "approvals"
	groupFiles     = "files"
	groupMachine   = "machine"
)

func (a *app) rootCommand() *cobra.Command {
	cobra.EnableCommandSorting = false
	var version bool
	root := &cobra.Command{
		Use:   "sluice",
		Short: "Run a coding agent or a script on a repository without trusting it",
		Long: `Sluice runs a coding agent or a script on a repository without trusting it.
A task runs in a throwaway microVM with no network and no credentials, stops for
a person when it oversteps its scope, and ends in a branch or a pull request.

Exit codes: 0 done, 1 failed or cancelled, 2 bad usage or a bad file, 3 denied.`,
		Example: `  sluice run update-deps      # run .sluice/tasks/update-deps.yml on this repository
  sluice ls                   # see the tasks
  sluice approvals            # see what waits for you`,
		SilenceErrors:    true,
		SilenceUsage:     true,
		PersistentPreRun: func(*cobra.Command, []string) { a.parsed = true },
		RunE: func(cmd *cobra.Command, _ []string) error {
			if version {
				return a.version()
			}
			return cmd.Help()
		},
	}
	root.SetOut(a.stdout)
	root.SetErr(a.stderr)
	root.Flags().BoolVar(&version, "version", false, "print the version")
	root.PersistentFlags().BoolVar(&a.json, "json", false, "print only JSON on standard output")
	root.CompletionOptions.DisableDefaultCmd = true
	root.CompletionOptions.SetDefaultShellCompDirective(cobra.ShellCompDirectiveNoFileComp)

	group := func(id, title string, commands ...*cobra.Command) {
		root.AddGroup(&cobra.Group{ID: id, Title: title})
		for _, cmd := range commands {
			cmd.GroupID = id
		}
		root.AddCommand(commands...)
	}
	group(groupTasks, "Tasks:",
		a.initCommand(), a.runCommand(), a.shellCommand(), a.lsCommand(), a.showCommand(), a.logsCommand(), a.diffCommand(), a.waitCommand(), a.cancelCommand(),
		a.schedulesCommand())
	group(groupApprovals, "Approvals:",
		a.approvalsCommand(), a.approveCommand(), a.denyCommand(), a.answerCommand())
	group(groupFiles, "Files and records:",
		a.checkCommand(), a.explainCommand(), a.suggestCommand(), a.schemaCommand(), a.auditCommand(), a.uiCommand())
	group(groupMachine, "This machine:",
		a.setupCommand(),
		a.githubCommand(),
		a.doctorCommand(), a.leasesCommand(), a.haltCommand(), a.keysCommand(),
		a.pruneCommand(),
		a.serveCommand(), a.workerCommand(), a.machinesCommand(),
		a.tokensCommand(),
		a.reloadCommand(),
		a.stopCommand(),
		a.backupCommand(), a.restoreCommand(),
		a.versionCommand(),
		a.completionCommand(),
	)
	a.addHelp(root)
	return root
}

func (a *app) addHelp(root *cobra.Command) {
	write := root.HelpFunc()
	root.SetHelpFunc(func(cmd *cobra.Command, args []string) {
		if !a.json {
			write(cmd, args)
			return
		}
		var text strings.Builder
		cmd.SetOut(&text)
		write(cmd, args)
		// Main reports a failure to write.
		_ = printJSON(a, map[string]string{"help": text.String()})
	})
	root.SetHelpCommand(&cobra.Command{
		Use:     "help [COMMAND]",
		Short:   "Explain a command",
		GroupID: groupMachine,
		RunE: func(_ *cobra.Command, args []string) error {
			cmd, rest, err := root.Find(args)
			if err != nil || len(rest) > 0 {
				return control.Errorf(control.Invalid, "there is no command %.80q; `sluice help` lists them", strings.Join(args, " "))
			}
			cmd.InitDefaultHelpFlag()
			return cmd.Help()
		},
	})
}

// takes checks that a command has one argument for each name. A name in brackets
// may be left out, and one that ends in "..." may be repeated.
func takes(names ...string) cobra.PositionalArgs {
	return func(_ *cobra.Command, args []string) error {
		if len(args) < len(names) && !strings.HasPrefix(names[len(args)], "[") {
			return errors.New("missing " + strings.TrimSuffix(names[len(args)], "..."))
		}
		if len(args) > len(names) && (len(names) == 0 || !strings.HasSuffix(names[len(names)-1], "...")) {
			return control.Errorf(control.Invalid, "unexpected argument %.80q", args[len(names)])
		}
		return nil
	}
}
