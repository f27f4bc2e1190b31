package control

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/sluice-run/sluice/internal/inert"
	"github.com/sluice-run/sluice/internal/lease"
	"github.com/sluice-run/sluice/internal/store"
)

// These work on the state folder itself, so that they do not depend on a server being well.

// Lease is a credential that may be good at this moment.
type Lease = lease.Live

// Leases lists them for every task.
func Leases(ctx context.Context, home *store.Home) ([]Lease, error) { return lease.ListAll(ctx, home) }

// Revoking reports whether some lease has yet to be tried.
func Revoking(leases []Lease) bool {
	return slices.ContainsFunc(leases, func(l Lease) bool { return l.Failure == "" })
}

// Halt is the emergency stop. From its return, no request passes a gate and no task starts.
func Halt(ctx context.Context, home *store.Home, reason string) error {
	// This is no time to refuse a reason for its form.
	reason = fmt.Sprintf("%.200s", inert.Line(reason))
	if err := home.HaltAll(ctx, &store.Halt{Reason: reason, At: time.Now().UTC()}); err != nil {
		return err
	}
	return awaitHalt(ctx, home)
}
