// Package host knows this machine: which programs it has, what isolation they
// give, and how to get what is missing.
package host

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"sync"

	"github.com/sluice-run/sluice/internal/config"
	"github.com/sluice-run/sluice/internal/store"
	"github.com/sluice-run/sluice/internal/task"
	"github.com/sluice-run/sluice/sandbox"
	"github.com/sluice-run/sluice/sandbox/image"
	"github.com/sluice-run/sluice/sandbox/qemu"
)

// The programs that a host needs.
const (
	programQEMU       = "qemu-system-x86_64"
	programMkfs       = "mkfs.ext4"
	programGit        = "git"
	programMmdebstrap = "mmdebstrap"
	programGuest      = "sluice-guest"
)

// Host chooses drivers. It is safe for concurrent use.
type Host struct {
	mu      sync.Mutex
	drivers map[driverKey]*qemu.Driver
}

// driverKey changes when QEMU is upgraded.
type driverKey struct {
	options  qemu.Options
	modified int64
}

// New returns a Host.
func New() *Host { return &Host{drivers: map[driverKey]*qemu.Driver{}} }

// At returns the sandbox in a folder.
func (*Host) At(dir string) sandbox.Sandbox { return qemu.At(dir) }

// Driver returns QEMU with KVM if that really boots here, and otherwise QEMU in
// software.
func (h *Host) Driver(ctx context.Context, _ *config.Config, env config.Env) (sandbox.Driver, error) {
	options, err := qemuOptions(env)
	if err != nil {
		return nil, task.Permanent(err)
	}
	trouble, err := h.kvmTrouble(ctx, options, false)
	if err != nil {
		return nil, err
	}
	options.KVM = trouble == ""
	return h.qemu(ctx, options)
}

func (h *Host) qemu(ctx context.Context, options qemu.Options) (*qemu.Driver, error) {
	info, err := os.Stat(options.QEMU)
	if err != nil {
		return nil, task.Permanent(err)
	}
	key := driverKey{options, info.ModTime().UnixNano()}
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.drivers[key] == nil {
		if h.drivers[key], err = qemu.New(ctx, options); err != nil {
			return nil, task.Permanent(err)
		}
	}
	return h.drivers[key], nil
}

func qemuOptions(env config.Env) (options qemu.Options, err error) {
	if err := supported(); err != nil {
		return options, err
	}
	if options.Cache, err = store.CacheDir(env.Get); err != nil {
		return options, err
	}
	if options.QEMU, err = find(env, programQEMU); err != nil {
		return options, err
	}
	if options.Mkfs, err = find(env, programMkfs); err != nil {
		return options, err
	}
	if options.Guest, err = findGuest(); err != nil {
		return options, err
	}
	options.Kit, err = image.Load(options.Cache)
	return options, err
}

func supported() error {
	if runtime.GOOS != "linux" || runtime.GOARCH != "amd64" {
		return fmt.Errorf("sandboxes need linux/amd64, and this is %s/%s", runtime.GOOS, runtime.GOARCH)
	}
	return nil
}

// find looks on the PATH. An ordinary user's lacks the folders that mkfs is in.
func find(env config.Env, program string) (string, error) {
	if program == programMkfs {
		env = append(slices.Clone(env), "PATH="+env.Get("PATH")+":/usr/sbin:/sbin")
	}
	path, err := env.LookPath(program)
	if err != nil {
		return "", fmt.Errorf("%s is not on the PATH; run `sluice setup`", program)
	}
	return path, nil
}

// findGuest takes only the guest that was installed with this very program.
func findGuest() (string, error) {
	self, err := os.Executable()
	if err != nil {
		return "", err
	}
	path := filepath.Join(filepath.Dir(self), programGuest)
	if _, err := os.Stat(path); errors.Is(err, os.ErrNotExist) {
		return "", fmt.Errorf("%s is missing; `make install` puts it beside sluice", path)
	}
	return path, nil
}
