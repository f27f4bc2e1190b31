package qemu

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sluice-run/sluice/internal/store"
	"github.com/sluice-run/sluice/internal/task"
	"github.com/sluice-run/sluice/sandbox"
	"github.com/sluice-run/sluice/sandbox/internal/hostfs"
	"github.com/sluice-run/sluice/sandbox/internal/proc"
	"github.com/sluice-run/sluice/sandbox/qemu/internal/qmp"
)

const (
	// monitorPatience bounds one conversation with QEMU.
	monitorPatience = time.Minute
	// maxDevices bounds the part of a snapshot that is not memory or disk.
	maxDevices = 64 << 20
)

// vm is the folder of one VM.
type vm string

// At returns the VM in a folder.
func At(dir string) sandbox.Sandbox { return vm(dir) }

func (v vm) path(name string) string { return filepath.Join(string(v), name) }
func (v vm) process() proc.Dir       { return proc.Dir(v) }

func (v vm) Phase() sandbox.Phase {
	if _, err := os.Stat(v.path(devicesFile)); err == nil {
		return sandbox.Parked
	}
	if v.process().Alive() {
		return sandbox.Live
	}
	return sandbox.Gone
}

func (v vm) Connect(ctx context.Context) (net.Conn, error) {
	conn, err := v.dial(ctx, channelSocket)
	if err != nil {
		return nil, err
	}
	return conn, nil
}

// dial waits for a QEMU that is still starting.
func (v vm) dial(ctx context.Context, socket string) (*net.UnixConn, error) {
	for {
		conn, err := hostfs.Dial(ctx, v.path(socket))
		if err == nil {
			return conn, nil
		}
		if v.process().Exits(2 * time.Millisecond) {
			return nil, errors.New(v.Cause())
		}
		if ctx.Err() != nil {
			return nil, fmt.Errorf("reach QEMU: %w", err)
		}
	}
}

func (v vm) monitor(ctx context.Context, talk func(context.Context, *qmp.Monitor) error) error {
	ctx, cancel := context.WithTimeout(ctx, monitorPatience)
	defer cancel()
	conn, err := v.dial(ctx, monitorSocket)
	if err != nil {
		return err
	}
	m, err := qmp.New(ctx, conn)
	if err == nil {
		defer m.Close()
		err = talk(ctx, m)
	}
	if err != nil && ctx.Err() == nil && v.process().Exits(200*time.Millisecond) {
		return errors.New(v.Cause())
	}
	return err
}

func (v vm) run(ctx context.Context, command string) error {
	return v.monitor(ctx, func(_ context.Context, m *qmp.Monitor) error {
		_, err := m.Run(command, qmp.Arguments{})
		return err
	})
}

func (v vm) Freeze(ctx context.Context) error { return v.run(ctx, "stop") }
func (v vm) Thaw(ctx context.Context) error   { return v.run(ctx, "cont") }

func (v vm) Park(ctx context.Context) error {
	if v.Phase() != sandbox.Parked {
		if err := v.save(ctx); err != nil {
			return fmt.Errorf("save the VM: %w", err)
		}
	}
	if err := v.process().Kill(); err != nil {
		return err
	}
	hostfs.Evict(v.path(memoryFile))
	hostfs.Evict(v.path(diskFile))
	return nil
}

// save writes the devices file last, so that it stands for a whole snapshot.
func (v vm) save(ctx context.Context) error {
	var devices []byte
	err := v.monitor(ctx, func(ctx context.Context, m *qmp.Monitor) error {
		if _, err := m.Run("stop", qmp.Arguments{}); err != nil {
			return err
		}
		return migrate(ctx, m, "migrate", func(conn io.ReadWriter) (err error) {
			if devices, err = io.ReadAll(io.LimitReader(conn, maxDevices)); len(devices) == maxDevices {
				return errors.New("the device state is too large")
			}
			return err
		})
	})
	if err == nil {
		err = errors.Join(hostfs.Sync(v.path(memoryFile)), hostfs.Sync(v.path(diskFile)))
	}
	if err != nil {
		return err
	}
	return store.WriteFile(v.path(devicesFile), devices)
}

func (v vm) Restore(ctx context.Context) error {
	if v.Phase() == sandbox.Live {
		return nil
	}
	m, err := store.ReadJSON[manifest](v.path(manifestFile))
	if err != nil {
		return task.Permanent(fmt.Errorf("the VM's snapshot is lost: %w", err))
	}
	if m.Format > manifestFormat {
		return task.Permanent(fmt.Errorf("the VM's snapshot has format %d and this Sluice reads %d; upgrade Sluice", m.Format, manifestFormat))
	}
	// QEMU would make a missing memory file anew, and run a VM full of zeros.
	for _, path := range []string{m.Program, m.Kernel, m.Image, v.path(memoryFile), v.path(diskFile), v.path(devicesFile)} {
		if _, err := os.Stat(path); err != nil {
			return task.Permanent(fmt.Errorf("the VM's snapshot needs a file that is gone: %w", err))
		}
	}
	if err := v.load(ctx, m); err != nil {
		return errors.Join(fmt.Errorf("restore the VM, which QEMU %s saved: %w", m.Version, err), v.process().Kill())
	}
	if err := os.Remove(v.path(devicesFile)); err != nil {
		return err
	}
	return store.SyncDir(string(v))
}

func (v vm) load(ctx context.Context, m manifest) error {
	devices, err := os.ReadFile(v.path(devicesFile))
	if err != nil {
		return err
	}
	// A guest could fill the disk through its console, so a task's goes nowhere.
	if err := v.launch(m, "-serial", "null", "-S", "-incoming", "defer"); err != nil {
		return err
	}
	return v.monitor(ctx, func(ctx context.Context, monitor *qmp.Monitor) error {
		return migrate(ctx, monitor, "migrate-incoming", func(conn io.ReadWriter) error {
			_, _ = conn.Write(devices) // QEMU may hang up once it has enough; its status tells
			return nil
		})
	})
}

func (v vm) launch(m manifest, more ...string) error {
	if err := v.process().Kill(); err != nil {
		return err
	}
	return v.process().Start(m.Program, slices.Concat(m.Machine, more)...)
}

// migrate moves everything but the memory out of QEMU or into it.
func migrate(ctx context.Context, m *qmp.Monitor, command string, transfer func(io.ReadWriter) error) error {
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0)
	if err != nil {
		return err
	}
	ours, theirs := os.NewFile(uintptr(pair[0]), "migration"), os.NewFile(uintptr(pair[1]), "migration")
	defer ours.Close()
	defer context.AfterFunc(ctx, func() { _ = ours.Close() })()
	if err := errors.Join(m.Give("migration", theirs), theirs.Close()); err != nil {
		return err
	}
	ignoreShared := qmp.Arguments{Capabilities: []qmp.Capability{{Name: "x-ignore-shared", State: true}}}
	if _, err := m.Run("migrate-set-capabilities", ignoreShared); err != nil {
		return err
	}
	if _, err := m.Run(command, qmp.Arguments{URI: "fd:migration"}); err != nil {
		return err
	}
	if err := errors.Join(transfer(ours), ours.Close()); err != nil {
		return err
	}
	for {
		result, err := m.Run("query-migrate", qmp.Arguments{})
		switch {
		case err != nil || result.Status == "completed":
			return err
		case result.Status == "failed" || result.Status == "cancelled":
			return fmt.Errorf("QEMU's %s failed: %.300s", command, result.Error)
		}
		if err := hostfs.Pause(ctx, 2*time.Millisecond); err != nil {
			return err
		}
	}
}

func (v vm) Cause() string {
	if hostfs.Full(string(v)) {
		return "QEMU ended because the host's disk is full; free some room in " + filepath.Dir(string(v))
	}
	switch cause := v.process().Cause(); cause {
	case "exit status 0":
		return "the guest's kernel stopped, perhaps for want of memory; raise limits.memory if so"
	case "":
		return "QEMU is gone; it was killed, or the host was restarted"
	default:
		return "QEMU ended (" + cause + ")"
	}
}

func (v vm) Destroy() error {
	if err := v.process().Kill(); err != nil {
		return err
	}
	return os.RemoveAll(string(v))
}
