// Package sandbox says what Sluice needs of a way to isolate a task. The
// drivers are in the folders below.
//
// The interfaces are for callers. Only this module's drivers implement them,
// and they may gain methods.
package sandbox

import (
	"context"
	"net"
)

// Spec is the size of a sandbox.
type Spec struct {
	CPUs int
	// Memory and Disk are in bytes.
	Memory, Disk int64
}

// Isolation is what stands between a task and its host.
type Isolation struct {
	// Name goes into every result and pull request, such as "qemu-kvm".
	Name string
	// Warning is set if this is no security boundary.
	Warning string
}

// Driver makes sandboxes.
type Driver interface {
	Isolation() Isolation
	// Start makes a fresh, frozen sandbox whose whole state is in the folder
	// dir, in place of any that is there.
	Start(ctx context.Context, dir string, spec Spec) error
}

// Phase is what can be told of a sandbox from outside.
type Phase int

// The phases.
const (
	// Gone means that it never started, was destroyed, or died.
	Gone Phase = iota
	// Live means that it has a process, frozen or not.
	Live
	// Parked means that it is only files.
	Parked
)

// Sandbox is a handle on the sandbox in a folder. It keeps nothing in memory:
// the sandbox outlives the process that started it, and any process can take it
// up. Every method is safe to repeat, also after a crash in the middle of it.
type Sandbox interface {
	Phase() Phase
	// Connect opens the channel of a live sandbox.
	Connect(ctx context.Context) (net.Conn, error)
	// Freeze stops its processors and its clocks, and Thaw starts them again.
	Freeze(ctx context.Context) error
	Thaw(ctx context.Context) error
	// Park saves it and ends its process.
	Park(ctx context.Context) error
	// Restore makes a parked sandbox live and frozen, and uses up its snapshot.
	Restore(ctx context.Context) error
	// Cause says why it is gone, as far as that is known.
	Cause() string
	// Destroy ends its process and removes its folder.
	Destroy() error
}
