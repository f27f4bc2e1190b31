package worker

import (
	"context"
	"time"

	"github.com/sluice-run/sluice/internal/control"
)

// startRetention removes what is too old, at once and then daily. A server with no
// operator's file cannot know what the operator wants kept, and removes nothing.
func (w *Worker) startRetention(ctx context.Context, s *services) {
	if s.path == "" || w.namespace == "" {
		return
	}
	c, cfg := control.New(w.home, w.temporal), s.config
	s.running.Go(func() {
		if err := c.KeepHistories(ctx, w.namespace, cfg); err != nil && ctx.Err() == nil {
			w.logger.Warn("histories are kept for as long as they were", "error", err)
		}
		for {
			expired, err := c.Expire(ctx, w.namespace, cfg, time.Now())
			if expired != (control.Expired{}) {
				w.logger.Info("removed for their age", "tasks", expired.Tasks, "bundles", expired.Bundles, "mirrors", expired.Mirrors)
			}
			if err != nil && ctx.Err() == nil {
				w.logger.Error("not all that is too old was removed", "error", err)
			}
			select {
			case <-time.After(24 * time.Hour):
			case <-ctx.Done():
				return
			}
		}
	})
}
