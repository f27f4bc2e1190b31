package worker

import (
	"context"
	"net/http"
	"sync"

	"github.com/sluice-run/sluice/internal/config"
	"github.com/sluice-run/sluice/internal/trigger"
	"github.com/sluice-run/sluice/worker/internal/listener"
)

// services is what a worker runs beside its tasks: spare sandboxes, and what hears from
// GitHub and Slack.
type services struct {
	// path is the server's own operator's file, and config is that file as it was
	// at the start or the last reload. A server with no file has the defaults.
	path   string
	config *config.Config
	env    config.Env
	// routes is served if the operator has set `listen`.
	routes *http.ServeMux
	// github also starts the tasks of every trigger, through its Launcher.
	github *trigger.GitHub

	listener *listener.Listener
	cancel   context.CancelFunc
	running  sync.WaitGroup
}

// startServices leaves nothing running if it fails.
func (w *Worker) startServices(cfg *config.Config) (err error) {
	s := &w.services
	s.config = cfg
	ctx, cancel := context.WithCancel(context.Background())
	s.routes, s.cancel = http.NewServeMux(), cancel
	defer func() {
		if err != nil {
			s.stop()
		} else {
			// What it removes could not be put back if the settings were refused.
			w.startRetention(ctx, s)
		}
	}()
	spares := cfg.Sandbox.Spares
	if w.onDemand {
		spares = 0
	}
	s.running.Go(func() { w.runner.KeepSpares(ctx, spares, w.logger) })
	if !w.role.Server {
		return nil
	}
	// Each adds its routes, and runs in s.running until ctx is done.
	for _, start := range []func(context.Context, *services) error{w.startPlaces, w.startSchedules} {
		if err := start(ctx, s); err != nil {
			return err
		}
	}
	if s.config.Listen.Address != "" {
		s.listener, err = listener.Start(ctx, "listen", s.config.Listen, s.routes, w.logger)
	}
	return err
}

func (s *services) stop() {
	if s.listener != nil {
		s.listener.Close()
	}
	if s.cancel != nil {
		s.cancel()
	}
	s.running.Wait()
	if s.github != nil {
		s.github.Close()
	}
	s.listener, s.github = nil, nil
}
