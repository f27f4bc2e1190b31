package daemon

import (
	"context"

	"github.com/sluice-run/sluice/internal/config"
	"github.com/sluice-run/sluice/internal/control"
	"github.com/sluice-run/sluice/internal/web"
)

// loadForPages leaves the team's pages to the servers of a cluster.
func (opts Options) loadForPages() (*config.Config, error) {
	cfg, err := config.Load(opts.Config)
	if err == nil && opts.OnlyTasks {
		cfg, err = config.Load("")
	}
	return cfg, err
}

func startPages(ctx context.Context, opts Options, temporal Temporal) (*web.Server, error) {
	cfg, err := opts.loadForPages()
	if err != nil {
		return nil, err
	}
	return web.Start(ctx, web.Options{Control: control.New(opts.Home, temporal.Client()), History: temporal.UI,
		Namespace: opts.Backend.Namespace, Pages: cfg.Pages, Env: opts.Env, Logger: opts.Logger})
}

// withPages reloads the pages with the worker, or neither.
type withPages struct {
	Worker
	pages *web.Server
	opts  Options
}

func (w withPages) Reload() error {
	cfg, err := w.opts.loadForPages()
	if err != nil {
		return err
	}
	apply, err := w.pages.Reload(context.Background(), cfg.Pages)
	if err != nil {
		return err
	}
	if err := w.Worker.Reload(); err != nil {
		return err
	}
	apply()
	return nil
}
