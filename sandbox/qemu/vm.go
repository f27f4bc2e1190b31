package qemu

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sluice-run/sluice/sandbox/internal/hostfs"
	"github.com/sluice-run/sluice/sandbox/internal/microvm"
	"github.com/sluice-run/sluice/sandbox/qemu/internal/qmp"
)

// vmm implements microvm.VMM.
type vmm struct{}

func (vmm) Name() string { return "QEMU" }

func (vmm) Boot(ctx context.Context, v microvm.VM, m microvm.Manifest, kernelArgs string) error {
	return launch(ctx, v, m, []string{microvm.InitramfsFile}, "-serial", "stdio", "-initrd", microvm.InitramfsFile, "-append", kernelArgs)
}

func (vmm) Load(ctx context.Context, v microvm.VM, m microvm.Manifest) error {
	devices, err := os.ReadFile(v.Path(microvm.DevicesFile))
	if err != nil {
		return err
	}
	if err := launch(ctx, v, m, nil, "-serial", "null", "-S", "-incoming", "defer"); err != nil {
		return err
	}
	return monitor(ctx, v, func(q *qmp.Monitor) error {
		return migrate(ctx, q, "migrate-incoming", func(conn io.ReadWriter) error {
			_, _ = conn.Write(devices) // QEMU may hang up once it has enough; its status tells
			return nil
		})
	})
}

func (vmm) Save(ctx context.Context, v microvm.VM) (devices []byte, err error) {
	err = monitor(ctx, v, func(q *qmp.Monitor) error {
		if _, err := q.Run("stop", qmp.Arguments{}); err != nil {
			return err
		}
		return migrate(ctx, q, "migrate", func(conn io.ReadWriter) (err error) {
			devices, err = io.ReadAll(io.LimitReader(conn, microvm.MaxDevices))
			return err
		})
	})
	return devices, err
}

func (vmm) Freeze(ctx context.Context, v microvm.VM) error { return run(ctx, v, "stop") }
func (vmm) Thaw(ctx context.Context, v microvm.VM) error   { return run(ctx, v, "cont") }

func (vmm) Connect(ctx context.Context, v microvm.VM) (net.Conn, error) {
	conn, err := v.Dial(ctx, v.Path(channelSocket))
	if err != nil {
		return nil, err
	}
	return conn, nil
}

func monitor(ctx context.Context, v microvm.VM, talk func(*qmp.Monitor) error) error {
	conn, err := v.Dial(ctx, v.Path(monitorSocket))
	if err != nil {
		return err
	}
	q, err := qmp.New(ctx, conn)
	if err != nil {
		return err
	}
	defer q.Close()
	return talk(q)
}

func run(ctx context.Context, v microvm.VM, command string) error {
	return monitor(ctx, v, func(q *qmp.Monitor) error {
		_, err := q.Run(command, qmp.Arguments{})
		return err
	})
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
