package cli

import (
	"github.com/spf13/cobra"

	"github.com/sluice-run/sluice/internal/config"
	"github.com/sluice-run/sluice/internal/control"
	"github.com/sluice-run/sluice/internal/taskfile"
)

func (a *app) schemaCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "schema task|config",
		Short: "Print the JSON Schema of a task file or of the operator's file",
		Long: `Print a JSON Schema, for an editor to complete and check keys with. It has the keys
and the shapes of their values. "sluice check" finds more faults than it does.`,
		Example:   `  sluice schema task >.sluice/task.schema.json`,
		Args:      takes("KIND"),
		ValidArgs: []string{"task", "config"},
		RunE: func(_ *cobra.Command, args []string) error {
			switch args[0] {
			case "task":
				return printJSON(a, taskfile.Schema())
			case "config":
				return printJSON(a, config.Schema())
			}
			return control.Errorf(control.Invalid, "there is no schema %.40q; use task or config", args[0])
		},
	}
}
