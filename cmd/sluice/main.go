// Sluice runs a coding agent or a script on a repository without trusting it.
// docs/commands.md describes its commands.
package main

import (
	"context"
	"log/slog"
	"os"
	"runtime/debug"

	temporalworker "go.temporal.io/sdk/worker"

	"github.com/sluice-run/sluice/internal/cli"
	"github.com/sluice-run/sluice/internal/embedded"
	"github.com/sluice-run/sluice/worker"
)

// cachedWorkflows is how many tasks keep their workflow in memory. The others replay
// their history when they next move. The SDK's default is 10,000, for the whole process.
const cachedWorkflows = 256

func main() {
	temporalworker.SetStickyWorkflowCacheSize(cachedWorkflows)
	os.Exit(cli.Main(os.Args[1:], cli.Backend{
		Namespace: embedded.Namespace,
		StartTemporal: func(ctx context.Context, dir string, logger *slog.Logger) (cli.Temporal, error) {
			return embedded.Start(ctx, embedded.Options{Dir: dir, Logger: logger})
		},
		NewWorker: newWorker,
	}))
}

func newWorker(options cli.WorkerOptions) (cli.Worker, error) {
	w, err := worker.New(worker.Options(options))
	if err != nil {
		return nil, err
	}
	w.OnRest(func() {
		// No worker is told when a workflow is terminated, so it would stay cached. The SDK
		// asks for stopped workers here, but only evicts each entry as a full cache does.
		temporalworker.PurgeStickyWorkflowCache()
		debug.FreeOSMemory()
	})
	return w, nil
}
