package worker

import (
	"context"

	"github.com/sluice-run/sluice/integrations/slack"
	"github.com/sluice-run/sluice/internal/approval"
	"github.com/sluice-run/sluice/internal/control"
)

// startPlaces connects the places where people decide. Each task's own operator's
// file says which of them it uses, so this runs in a background server too.
func (w *Worker) startPlaces(ctx context.Context, s *services) error {
	desk := &control.Desk{Control: control.New(w.home, w.temporal), Clerk: w.clerk(), Voted: w.courier.Poke, Logger: w.logger}
	inSlack := slack.New(ctx, desk, w.logger)
	if err := w.newGitHub(ctx, s, desk.Control); err != nil {
		return err
	}
	desk.Services = []approval.Service{inSlack, s.github}

	s.running.Go(inSlack.Wait)
	if err := w.startAPI(ctx, s, desk); err != nil {
		return err
	}
	if len(s.config.GitHub.Repos) > 0 {
		if err := inSlack.TakeOrders(s.config, s.env, s.github, w.home); err != nil {
			return err
		}
	}
	s.routes.Handle(slack.Route, inSlack)
	inSlack.Listen(s.config, s.env)
	s.running.Go(func() { s.github.Run(ctx, desk) })
	run, err := w.courier.Start(ctx, desk.Services)
	if err == nil {
		s.running.Go(run)
	}
	return err
}
