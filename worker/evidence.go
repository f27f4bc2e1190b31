package worker

import (
	"context"
	"errors"
	"time"

	"github.com/sluice-run/sluice/internal/control"
	"github.com/sluice-run/sluice/internal/evidence"
	"github.com/sluice-run/sluice/internal/store"
)

func (w *Worker) witness(ctx context.Context, record *store.Task) error {
	return control.New(w.home, w.temporal).Witness(ctx, record)
}

// keepEvidence signs the bundles that no task's own end has, and keeps the index up to
// date so that a search need not, until ctx ends.
func (w *Worker) keepEvidence(ctx context.Context) {
	const interval = time.Minute
	c := control.New(w.home, w.temporal)
	for {
		if err := errors.Join(c.WitnessAll(ctx), evidence.Open(w.home).Update(ctx)); err != nil && ctx.Err() == nil {
			w.logger.Error("the evidence is not up to date", "error", err)
		}
		select {
		case <-time.After(interval):
		case <-ctx.Done():
			return
		}
	}
}
