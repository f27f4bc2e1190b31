// Sluice runs a coding agent or a script on a repository without trusting it.
// docs/commands.md describes its commands.
package main

import (
	"context"
	"log/slog"
	"os"

	"github.com/sluice-run/sluice/internal/cli"
	"github.com/sluice-run/sluice/internal/embedded"
	"github.com/sluice-run/sluice/worker"
)

func main() {
	os.Exit(cli.Main(os.Args[1:], cli.Backend{
		Namespace: embedded.Namespace,
		StartTemporal: func(ctx context.Context, dir string, logger *slog.Logger) (cli.Temporal, error) {
			return embedded.Start(ctx, embedded.Options{Dir: dir, Logger: logger})
		},
		NewWorker: func(options cli.WorkerOptions) (cli.Worker, error) { return worker.New(worker.Options(options)) },
	}))
}
