package oci

import (
	"context"
	"errors"
	"io"
	"os"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sluice-run/sluice/internal/jail"
	"github.com/sluice-run/sluice/internal/store"
	"github.com/sluice-run/sluice/internal/task"
	"github.com/sluice-run/sluice/internal/wire"
	"github.com/sluice-run/sluice/sandbox"
	"github.com/sluice-run/sluice/sandbox/internal/cgroup"
	"github.com/sluice-run/sluice/sandbox/internal/hostfs"
	"github.com/sluice-run/sluice/sandbox/internal/proc"
)

// What the runtime and the guest may take beyond a task's limits.
const (
	memoryOverhead  = 96 << 20
	processOverhead = 64
)

// Start implements sandbox.Driver.
func (d *Driver) Start(ctx context.Context, dir string, spec sandbox.Spec) error {
	c := container{proc.Dir(dir)}
	if err := errors.Join(spec.Check(), c.Destroy()); err != nil {
		return err
	}
	if err := os.MkdirAll(c.path(bundleDir, emptyDir), 0o700); err != nil {
		return err
	}
	if !spec.Unpinned {
		if err := d.pin(ctx, dir, spec); err != nil {
			return err
		}
	}
	spec.Image.Tree = d.options.Kit.With(spec.Image).Tree
	m := manifest{Format: manifestFormat, Driver: Name, ID: "sluice-" + task.NewID()}
	command := proc.Command{Jail: d.options.Tools.Jail, Limits: d.limits(spec)}
	onDisk := proc.Root() && hasLoopDevices()
	if onDisk {
		if err := hostfs.Format(ctx, d.options.Tools.Mkfs, c.path(diskFile), spec.Disk); err != nil {
			return err
		}
	}
	if proc.Root() {
		command.Namespaces = proc.Isolated
	} else if d.runtime != runsc { // whose processes all die with their parent
		m.Delete = slices.Concat(d.argv(c.path(stateDir)), []string{"delete", "--force", m.ID})
	}
	command.Plan = func(int) (jail.Plan, error) {
		at := d.inParts(c, spec)
		if proc.Root() {
			user, err := c.Users(ctx)
			if err != nil {
				return jail.Plan{}, err
			}
			at = d.staged(c, spec, user, onDisk)
		}
		err := d.writeConfig(c.path(bundleDir, "config.json"), spec, at)
		argv := append(d.argv(at.state), "run", "--bundle", at.bundle)
		if d.passes() {
			argv = append(argv, "--preserve-fds", "2")
		}
		plan := jail.Plan{Argv: append(argv, m.ID), Env: runtimeEnv, Mounts: at.staged}
		if proc.GroupTrouble() != nil {
			plan.CPUs = spec.CPUs
		}
		return plan, err
	}
	var err error
	if command.Stdin, err = makePipe(c.path(inPipe)); err != nil {
		return err
	}
	defer command.Stdin.Close()
	_, _ = unix.FcntlInt(command.Stdin.Fd(), unix.F_SETPIPE_SZ, wire.PipeSize) // it works without
	if command.Stdout, err = makePipe(c.path(outPipe)); err != nil {
		return err
	}
	defer command.Stdout.Close()
	if command.Stderr, err = makePipe(c.path(errPipe)); err != nil {
		return err
	}
	defer command.Stderr.Close()
	if d.passes() {
		command.Files, command.Stdin, command.Stdout = []*os.File{command.Stdin, command.Stdout}, nil, command.Stderr
	}
	if err := store.WriteJSON(c.path(manifestFile), m); err != nil {
		return err
	}
	if err := c.Start(command); err != nil {
		return err
	}
	return c.keepErrors()
}

// passes reports whether the channel goes to the guest as further descriptors. As standard
// streams, runc would copy every byte of it through pipes of its own.
func (d *Driver) passes() bool { return d.runtime == runc }

func (d *Driver) pin(ctx context.Context, dir string, spec sandbox.Spec) error {
	trees := []string{d.options.Kit.With(spec.Image).Tree}
	for _, mount := range slices.Concat(spec.Mounts, spec.Services) {
		trees = append(trees, mount.Image.Tree)
	}
	return d.options.Kit.Pin(ctx, dir, trees...)
}

// Move implements sandbox.Mover. The sandbox keeps the host name that it was started with.
func (d *Driver) Move(ctx context.Context, from, to string, spec sandbox.Spec) error {
	if err := (container{proc.Dir(to)}).Destroy(); err != nil {
		return err
	}
	if err := proc.Dir(from).Move(proc.Dir(to)); err != nil {
		return err
	}
	return d.pin(ctx, to, spec)
}

// Killer implements sandbox.Mover.
func (*Driver) Killer(dir string) (func() error, error) { return proc.Dir(dir).Killer() }

// keepErrors stores the beginning of what the sandbox writes to its standard
// error, for Cause. Given the file itself, a guest could fill the host's disk.
func (c container) keepErrors() error {
	const most = 64 << 10
	from, err := os.OpenFile(c.path(errPipe), os.O_RDONLY|unix.O_NONBLOCK, 0)
	if err != nil {
		return err
	}
	to, err := os.OpenFile(c.path(proc.OutputFile), os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		return errors.Join(err, from.Close())
	}
	go func() {
		defer from.Close()
		defer to.Close()
		for _, err := io.CopyN(to, from, most); err == nil; _, err = io.CopyN(io.Discard, from, most) {
			time.Sleep(20 * time.Millisecond) // a flood is to cost the host next to nothing
		}
	}()
	return nil
}

// runtimeEnv lets a runtime find newuidmap.
var runtimeEnv = []string{"PATH=/usr/local/bin:/usr/bin:/bin"}

func (d *Driver) limits(spec sandbox.Spec) cgroup.Limits {
	limits := cgroup.Limits{CPUs: float64(spec.CPUs), Memory: spec.Memory + memoryOverhead, Processes: spec.Processes + processOverhead}
	if d.runtime == runsc {
		// gVisor needs several threads of the host, and page tables, for each process.
		// It keeps those of a process that has ended, and dies if it is refused one.
		limits.Memory += memoryOverhead + int64(spec.Processes)<<20
		limits.Processes = 6*limits.Processes + 2000
	}
	return limits
}

const stateFlag = "--root"

// argv keeps the runtime's hands off control groups, which are Sluice's to set.
func (d *Driver) argv(state string) []string {
	argv := []string{d.options.Program, stateFlag, state}
	switch d.runtime {
	case runsc:
		argv = append(argv, "--network=none", "--ignore-cgroups")
		if !proc.Root() {
			argv = append(argv, "--rootless")
		}
	case runc:
		argv = append(argv, "--rootless=true")
	case crun:
		argv = append(argv, "--cgroup-manager=disabled")
	}
	return argv
}

// makePipe makes a named pipe. The sandbox holds both its ends, so to the guest
// it is a serial line that outlasts any host process.
func makePipe(path string) (*os.File, error) {
	if err := unix.Mkfifo(path, 0o600); err != nil {
		return nil, &os.PathError{Op: "mkfifo", Path: path, Err: err}
	}
	// Not os.OpenFile, which would make it non-blocking for the runtime too.
	fd, err := unix.Open(path, unix.O_RDWR|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, &os.PathError{Op: "open", Path: path, Err: err}
	}
	return os.NewFile(uintptr(fd), path), nil
}
