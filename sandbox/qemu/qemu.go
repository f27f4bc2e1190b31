// Package qemu runs each sandbox in a QEMU microvm with no network device.
//
// A VM is booted once for each size, and saved as a template before it has seen
// any task. A sandbox is a copy of that snapshot, so starting one and restoring
// a parked one are the same thing.
package qemu

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"time"

	"github.com/sluice-run/sluice/internal/store"
	"github.com/sluice-run/sluice/internal/wire"
	"github.com/sluice-run/sluice/sandbox"
	"github.com/sluice-run/sluice/sandbox/image"
	"github.com/sluice-run/sluice/sandbox/internal/hostfs"
)

// Options says what VMs are made of.
type Options struct {
	// Cache is the folder for templates.
	Cache string
	Kit   image.Kit
	// QEMU, Mkfs and Guest are the paths of qemu-system-x86_64, mkfs.ext4 and sluice-guest.
	QEMU, Mkfs, Guest string
	// KVM asks for hardware virtualisation, where otherwise QEMU emulates.
	KVM bool
}

// Driver starts VMs.
type Driver struct {
	options Options
	version string
}

var versionPattern = regexp.MustCompile(`version (\d\S*( \(.*\))?)`)

// New returns a driver. Only Probe tells whether its VMs boot.
func New(ctx context.Context, options Options) (*Driver, error) {
	out, err := exec.CommandContext(ctx, options.QEMU, "--version").Output()
	if err != nil {
		return nil, fmt.Errorf("run %s: %w", options.QEMU, err)
	}
	match := versionPattern.FindSubmatch(out)
	if match == nil {
		return nil, fmt.Errorf("%s does not give a QEMU version", options.QEMU)
	}
	return &Driver{options: options, version: string(match[1])}, nil
}

// Version returns QEMU's version.
func (d *Driver) Version() string { return d.version }

// Isolation implements sandbox.Driver.
func (d *Driver) Isolation() sandbox.Isolation {
	if d.options.KVM {
		return sandbox.Isolation{Name: "qemu-kvm"}
	}
	return sandbox.Isolation{
		Name:    "qemu-software",
		Warning: "the VM is emulated in software, which QEMU does not count as a security boundary; `sluice doctor` says why KVM is not used",
	}
}

// Start implements sandbox.Driver.
func (d *Driver) Start(ctx context.Context, dir string, spec sandbox.Spec) error {
	v := vm(dir)
	if err := v.Destroy(); err != nil {
		return err
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	err := d.withTemplate(ctx, spec, func(template vm) error {
		for _, name := range snapshotFiles {
			if err := hostfs.Clone(template.path(name), v.path(name)); err != nil {
				return fmt.Errorf("copy the VM template: %w", err)
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	return v.Restore(ctx)
}

// Probe boots a small VM from cold, and returns why it did not answer in time.
func (d *Driver) Probe(ctx context.Context, patience time.Duration) error {
	return d.inDraft(ctx, func(v vm) error {
		return d.boot(ctx, v, sandbox.Spec{CPUs: 1, Memory: 256 << 20, Disk: 64 << 20}, patience)
	})
}

func (d *Driver) manifest(spec sandbox.Spec) manifest {
	kit := d.options.Kit
	return manifest{
		Format: manifestFormat, Channel: wire.Version, Program: d.options.QEMU, Version: d.version,
		Kernel: kit.Kernel, Image: kit.Image,
		Machine: machine(d.options.KVM, kit.Kernel, kit.Image, spec.CPUs, spec.Memory),
	}
}

// boot starts a VM from cold, and returns once its guest has answered.
func (d *Driver) boot(ctx context.Context, v vm, spec sandbox.Spec, patience time.Duration) error {
	m := d.manifest(spec)
	kernelArgs, err := commandLine(d.options.KVM)
	if err != nil {
		return err
	}
	err = errors.Join(
		store.WriteJSON(v.path(manifestFile), m),
		hostfs.Sparse(v.path(memoryFile), spec.Memory>>20<<20),
		d.formatDisk(ctx, v.path(diskFile), spec.Disk),
		d.options.Kit.WriteInitramfs(v.path(initramfsFile), d.options.Guest, "virtio_mmio", "virtio_blk", "virtio_console", "overlay"),
	)
	if err == nil {
		err = v.launch(m, "-serial", "file:"+consoleFile, "-initrd", initramfsFile, "-append", kernelArgs)
	}
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeoutCause(ctx, patience, fmt.Errorf("no answer within %s", patience))
	defer cancel()
	conn, err := v.Connect(ctx)
	if err != nil {
		return err
	}
	link, err := wire.Dial(ctx, conn)
	if err != nil {
		return v.bootFailure(err)
	}
	return link.Close()
}

func (d *Driver) formatDisk(ctx context.Context, path string, size int64) error {
	if err := hostfs.Sparse(path, size); err != nil {
		return err
	}
	// No journal: the disk never outlives the guest's memory.
	out, err := exec.CommandContext(ctx, d.options.Mkfs, "-q", "-F", "-m", "0", "-b", "4096", "-I", "256", "-i", "8192",
		"-O", "^has_journal,^resize_inode,sparse_super2", "-E", "lazy_itable_init=1,nodiscard,num_backup_sb=0", path).CombinedOutput()
	if err != nil {
		return fmt.Errorf("format the VM's disk: %w: %s", err, out)
	}
	return nil
}
