package cli

import (
	"cmp"
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/sluice-run/sluice/internal/cli/internal/view"
	"github.com/sluice-run/sluice/internal/control"
	"github.com/sluice-run/sluice/internal/host"
)

func (a *app) pruneCommand() *cobra.Command {
	var (
		file       string
		all, tasks bool
	)
	cmd := &cobra.Command{
		Use:   "prune",
		Short: "Remove unused images, setups, kernels and templates from the cache",
		Long: `Remove images, the results of setup steps, old kernels, old Firecracker releases
and VM templates from the cache, least recently used first, until it is within
cache.size.

What setup last installed stays, and so does all that a running or parked task
needs, whichever state folder it is in.

With --tasks, it removes instead the tasks, bundles and mirrors that are older than
the operator's retention allows, as "sluice serve" does once a day.`,
		Example: `  sluice prune
  sluice prune --all    # everything that nothing needs`,
		Args: takes(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			cfg, path, err := a.loadConfig(file)
			if err != nil {
				return control.Errorf(control.Invalid, "%v", err)
			}
			if tasks {
				return a.expire(cmd.Context(), path)
			}
			size := cfg.CacheSize
			if all {
				size = 0
			}
			pruned, err := host.Prune(cmd.Context(), a.env, size)
			if err != nil {
				return err
			}
			return emit(a, pruned, func() {
				for _, entry := range pruned.Removed {
					a.stdout.Say(view.Plain, "removed", fmt.Sprintf("%s %s (%s)", entry.Kind, cmp.Or(entry.Name, entry.Path), mebibytes(entry.Size)))
				}
				a.stdout.Printf("Freed %s. The cache takes %s, and cache.size is %s.\n", mebibytes(pruned.Freed), mebibytes(pruned.Size), mebibytes(cfg.CacheSize))
			})
		},
	}
	cmd.Flags().StringVar(&file, "config", "", "the operator's `FILE`")
	cmd.Flags().BoolVar(&all, "all", false, "remove everything that nothing needs, whatever the cache's size")
	cmd.Flags().BoolVar(&tasks, "tasks", false, "remove what is older than the retention, and leave the cache alone")
	cmd.MarkFlagsMutuallyExclusive("all", "tasks")
	return cmd
}

func (a *app) expire(ctx context.Context, config string) error {
	var expired control.Expired
	if !a.neverHadTask() {
		s, err := a.connect(ctx)
		if err != nil {
			return err
		}
		if expired, err = again(ctx, s, func() (control.Expired, error) { return s.Expire(ctx, config) }); err != nil {
			return err
		}
	}
	return emit(a, expired, func() {
		a.stdout.Printf("Removed %s, %s and %s.\n", view.Count(expired.Tasks, "task"), view.Count(expired.Bundles, "bundle"), view.Count(expired.Mirrors, "mirror"))
	})
}

func mebibytes(n int64) string { return fmt.Sprintf("%d MiB", (n+1<<20-1)>>20) }
