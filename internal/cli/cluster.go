package cli

import (
	"time"

	"github.com/spf13/cobra"

	"github.com/sluice-run/sluice/internal/config"
	"github.com/sluice-run/sluice/internal/control"
	"github.com/sluice-run/sluice/internal/external"
	"github.com/sluice-run/sluice/internal/store"
	"github.com/sluice-run/sluice/internal/task"
)

func (a *app) workerCommand() *cobra.Command {
	flags := serveFlags{onlyTasks: true}
	cmd := &cobra.Command{
		Use:   "worker",
		Short: "Run tasks for a cluster",
		Long: `Join the cluster that "temporal" and "storage" in the operator's file name, and run
its tasks until Ctrl-C, SIGTERM or "sluice stop". It then takes no more, and lets
its steps run on for up to cluster.drain while other workers take over. A second
signal ends it at once. Triggers and cards are left to "sluice serve".`,
		Example: `  sluice worker --config /etc/sluice/sluice.yml`,
		Args:    takes(),
		RunE:    func(cmd *cobra.Command, _ []string) error { return a.serve(cmd.Context(), flags) },
	}
	flags.add(cmd)
	return cmd
}

func (a *app) machinesCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "machines",
		Short:   "List the machines of the cluster",
		Long:    `List the servers and workers that have been heard from in the last week.`,
		Example: `  sluice machines`,
		Args:    takes(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			home, err := a.openShared()
			if err != nil {
				return err
			}
			machines, err := control.Machines(cmd.Context(), home)
			if err != nil {
				return err
			}
			return emit(a, machines, func() { a.stdout.Machines(machines, time.Now()) })
		},
	}
}

// openShared is openHome for a command that needs no server. If the folder is one of a
// cluster's, it also reaches the bucket.
func (a *app) openShared() (*store.Home, error) {
	home, err := a.openHome()
	if err != nil {
		return nil, err
	}
	joined := home.External()
	if joined == nil || !joined.Cluster {
		return home, nil
	}
	cfg, err := config.Load(joined.Config)
	if err != nil {
		return nil, control.Errorf(control.Invalid, "%v", err)
	}
	if cfg.Storage == nil {
		return nil, control.Errorf(control.Invalid, "%s is in a cluster, and %s no longer has `storage`; put that back", home.Path(), joined.Config)
	}
	return home, external.Join(home, cfg, task.Origin{Config: joined.Config, Env: a.env}, external.Role{})
}
