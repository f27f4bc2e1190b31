package worker

import (
	"context"
	"net/http"

	"github.com/sluice-run/sluice/internal/api"
	"github.com/sluice-run/sluice/internal/control"
	"github.com/sluice-run/sluice/worker/internal/listener"
)

// startAPI opens the control API to people with tokens, if the operator has asked for that.
func (w *Worker) startAPI(ctx context.Context, s *services, desk *control.Desk) error {
	if s.config.API.Address == "" {
		return nil
	}
	routes := http.NewServeMux()
	api.Team{Tokens: w.home.Objects(), Config: s.path, Desk: desk, Dispatcher: s.github, Logger: w.logger}.Routes(ctx, routes)
	open, err := listener.Start(ctx, "api", s.config.API, routes, w.logger)
	if err == nil {
		s.running.Go(func() {
			<-ctx.Done()
			open.Close()
		})
	}
	return err
}
