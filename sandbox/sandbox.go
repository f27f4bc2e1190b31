// Package sandbox says what Sluice needs of a way to isolate a task. The
// drivers are in the folders below.
//
// The interfaces are for callers. Only this module's drivers implement them,
// and they may gain methods.
package sandbox

import (
	"context"
	"io"
)

// Spec describes a sandbox.
type Spec struct {
	CPUs int
	// Memory and Disk are in bytes.
	Memory, Disk int64
	// Processes counts threads too.
	Processes int
	Hostname  string
	// Image is zero for the default one.
	Image Image
	// Mounts are further images.
	Mounts []Mount
	// Services are the images of services. Each becomes a writable root of its own,
	// which only the guest sees.
	Services []Mount
	// Unpinned lets a prune take its images from the cache, until a Mover has moved it.
	Unpinned bool
}

// Image is a root filesystem in the two forms that drivers take. Its files never change.
type Image struct {
	// Disk is the path of an ext4 filesystem, and Tree that of a folder. Beside
	// that is a list of its files' owners.
	Disk, Tree string
}

// Tools are the paths of the programs that every driver needs.
type Tools struct {
	// Guest is sluice-guest, Jail is sluice-jail and Mkfs is mkfs.ext4.
	Guest, Jail, Mkfs string
}

// Isolation is what stands between a task and its host.
type Isolation struct {
	// Name goes into every result and pull request, such as "qemu-kvm".
	Name string
	// Jailed says that the VMM or the runtime is itself confined.
	Jailed bool
	// Warning says how this falls short, if it does.
	Warning string
	// FreezeStopsClocks says that a guest's time-outs do not count a freeze.
	FreezeStopsClocks bool
	// Snapshots says that a parked sandbox takes no memory, and that its
	// time-outs do not count the wait.
	Snapshots bool
}

// Limit names a bound on a sandbox, as a task file does.
type Limit string

// The limits that a sandbox can be seen to exceed.
const (
	Memory    Limit = "memory"
	Processes Limit = "processes"
)

// Driver makes sandboxes.
type Driver interface {
	Isolation() Isolation
	// Start makes a fresh sandbox, which may be frozen, and whose whole state is in the folder
	// dir, in place of any that is there.
	Start(ctx context.Context, dir string, spec Spec) error
}

// Mover is a driver whose sandboxes can be started before their folder is known, since
// they do not notice when it is renamed.
type Mover interface {
	Driver
	// Move puts a live sandbox that was started from spec in the folder to, in place of any
	// that is there. After a crash it is whole in one of the two.
	Move(ctx context.Context, from, to string, spec Spec) error
	// Killer returns what ends the process of the sandbox in a folder, even after someone
	// has removed that.
	Killer(dir string) (kill func() error, err error)
}

// Phase is what can be told of a sandbox from outside.
type Phase int

// The phases.
const (
	// Gone means that it never started, was destroyed, or died.
	Gone Phase = iota
	// Live means that it has a process, frozen or not.
	Live
	// Parked means that it waits for Restore.
	Parked
)

// Sandbox is a handle on the sandbox in a folder. It keeps nothing in memory:
// the sandbox outlives the process that started it, and any process can take it
// up. Every method is safe to repeat, also after a crash in the middle of it.
type Sandbox interface {
	Phase() Phase
	// Connect opens the channel of a live sandbox.
	Connect(ctx context.Context) (io.ReadWriteCloser, error)
	// Freeze stops its processors, and Thaw starts them again.
	Freeze(ctx context.Context) error
	Thaw(ctx context.Context) error
	// Park saves it and ends its process, or keeps it frozen where that cannot be done.
	Park(ctx context.Context) error
	// Restore makes a parked sandbox live and frozen, and uses up its snapshot.
	Restore(ctx context.Context) error
	// Exceeded returns a limit that the host's kernel has had to enforce, or "".
	Exceeded() Limit
	// DiskUse returns the bytes of the host's disk that it takes. The memory of a
	// VM counts only while it is parked.
	DiskUse() int64
	// Cause says why it is gone, as far as that is known.
	Cause() string
	// Destroy ends its process and removes its folder.
	Destroy() error
}
