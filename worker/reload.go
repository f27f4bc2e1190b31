package worker

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	"github.com/sluice-run/sluice/internal/config"
	"github.com/sluice-run/sluice/worker/internal/listener"
)

// Reload reads the operator's file again, and starts anew what was set up from it:
// the listeners, the triggers, Slack, retention and spare sandboxes. It disturbs no task.
// If the new file cannot be used, the old settings stay.
func (w *Worker) Reload() (err error) {
	w.changing.Lock()
	defer w.changing.Unlock()
	if w.services.cancel == nil {
		return errors.New("the server is not running")
	}
	defer func() { w.monitor.Reloaded(err) }()
	old := w.services.config
	next, err := config.Load(w.services.path)
	if err == nil {
		err = sameCluster(old, next)
	}
	if err != nil {
		return err
	}
	if err = w.reconfigure(next); err == nil {
		return nil
	}
	if again := w.reconfigure(old); again != nil {
		w.monitor.SetWorking(false)
		return fmt.Errorf("%w; the old settings no longer work either, so nothing listens until a reload succeeds: %w", err, again)
	}
	return err
}

func (w *Worker) reconfigure(cfg *config.Config) error {
	w.services.stop()
	w.stopMonitoring()
	if err := w.startMonitoring(cfg); err != nil {
		return err
	}
	if err := w.startServices(cfg); err != nil {
		return err
	}
	w.monitor.SetWorking(true)
	return nil
}

// startMonitoring opens the port for health and metrics, if the operator has named one.
func (w *Worker) startMonitoring(cfg *config.Config) (err error) {
	at, ctx := cfg.Monitoring, context.Background()
	if at.Address == "" {
		return nil
	}
	var token string
	if at.Token != nil {
		if token, err = at.Token.Resolve(ctx, w.services.env); err != nil {
			return fmt.Errorf("monitoring.token: %w", err)
		}
	}
	routes := http.NewServeMux()
	w.monitor.Routes(routes, token)
	w.monitoring, err = listener.Start(ctx, "monitoring", at.Listen, routes, w.logger)
	return err
}

func (w *Worker) stopMonitoring() {
	if w.monitoring != nil {
		w.monitoring.Close()
		w.monitoring = nil
	}
}
