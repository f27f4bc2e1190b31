package runner

import (
	"github.com/sluice-run/sluice/internal/lease"
	"github.com/sluice-run/sluice/internal/store"
	"github.com/sluice-run/sluice/sandbox"
)

// Holds reports whether a task has a lease, or a sandbox with a process.
func (r *Runner) Holds(t *store.Task) bool {
	return r.sandboxes.At(t.LivePath("sandbox")).Phase() == sandbox.Live || lease.Held(t)
}
