package worker

import (
	"context"
	"time"
)

// restAfter is how long no task must have moved for the worker to be at rest.
const restAfter = time.Minute

// OnRest has f called each time that no task has moved here for a minute, after some have.
// It is for a process to give up its caches, and must be set before Start.
func (w *Worker) OnRest(f func()) { w.onRest = f }

func (w *Worker) watchRest(ctx context.Context) {
	var told time.Time
	for w.onRest != nil {
		select {
		case <-time.After(restAfter / 12):
		case <-ctx.Done():
			return
		}
		if since, idle := w.runner.IdleSince(); idle && since.After(told) && time.Since(since) >= restAfter {
			told = since
			w.onRest()
		}
	}
}
