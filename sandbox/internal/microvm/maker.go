package microvm

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/sluice-run/sluice/internal/store"
	"github.com/sluice-run/sluice/internal/wire"
	"github.com/sluice-run/sluice/sandbox"
	"github.com/sluice-run/sluice/sandbox/image"
	"github.com/sluice-run/sluice/sandbox/internal/hostfs"
	"github.com/sluice-run/sluice/sandbox/internal/proc"
)

// Maker starts VMs of one kind.
type Maker struct {
	VMM   VMM
	Tools sandbox.Tools
	// Cache is the folder for templates.
	Cache string
	Kit   image.Kit
	// KernelArgs and Modules are what this VMM needs, beyond what all do.
	KernelArgs string
	Modules    []string
	// Describe fills in what is the VMM's own of a manifest.
	Describe func(*Manifest)
}

func (k Maker) at(dir string) VM { return VM{Dir: proc.Dir(dir), VMM: k.VMM, Tools: k.Tools} }

func (k Maker) manifest(spec sandbox.Spec) Manifest {
	m := Manifest{
		Format: Format, Channel: wire.Version, Kernel: k.Kit.Kernel, Image: k.Kit.Image,
		CPUs: spec.CPUs, Memory: spec.Memory >> 20 << 20, Disk: spec.Disk,
	}
	for _, mount := range spec.Mounts {
		m.Mounts = append(m.Mounts, Mount{Name: mount.Name, Disk: mount.Image.Disk})
	}
	for _, mount := range spec.Services {
		m.Mounts = append(m.Mounts, Mount{Name: mount.Name, Disk: mount.Image.Disk, Service: true})
	}
	k.Describe(&m)
	return m
}

// Start implements sandbox.Driver.
func (k Maker) Start(ctx context.Context, dir string, spec sandbox.Spec) error {
	v := k.at(dir)
	if err := errors.Join(spec.Check(), v.Reset()); err != nil {
		return err
	}
	k.Kit = k.Kit.With(spec.Image)
	m := k.manifest(spec)
	if !spec.Unpinned {
		if err := k.pin(ctx, dir, m); err != nil {
			return err
		}
	}
	err := k.withTemplate(ctx, m, func(template VM) error {
		for _, name := range snapshotFiles {
			if err := hostfs.Clone(template.Path(name), v.Path(name)); err != nil {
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

func (k Maker) pin(ctx context.Context, dir string, m Manifest) error {
	return k.Kit.Pin(ctx, dir, append(m.Images(), m.Program, m.Kernel)...)
}

// Move implements sandbox.Mover, for a VMM that knows its files by relative names.
func (k Maker) Move(ctx context.Context, from, to string) error {
	m, err := k.at(from).Manifest()
	if err != nil {
		return err
	}
	if err := proc.Dir(from).Move(proc.Dir(to)); err != nil {
		return err
	}
	return k.pin(ctx, to, m)
}

// Probe boots a small VM from cold, and returns why it did not answer in time.
func (k Maker) Probe(ctx context.Context, patience time.Duration) error {
	return k.inDraft(ctx, func(v VM) error {
		return k.boot(ctx, v, k.manifest(sandbox.Spec{CPUs: 1, Memory: 256 << 20, Disk: 64 << 20}), patience)
	})
}

// boot starts a VM from cold, and returns once its guest has answered.
func (k Maker) boot(ctx context.Context, v VM, m Manifest, patience time.Duration) error {
	err := errors.Join(
		store.WriteJSON(v.Path(ManifestFile), m),
		hostfs.Sparse(v.Path(MemoryFile), m.Memory),
		hostfs.Format(ctx, k.Tools.Mkfs, v.Path(DiskFile), m.Disk),
		k.Kit.WriteInitramfs(v.Path(InitramfsFile), k.Tools.Guest, append([]string{"virtio_mmio", "virtio_blk", "overlay"}, k.Modules...)...),
	)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeoutCause(ctx, patience, fmt.Errorf("no answer within %s", patience))
	defer cancel()
	err = v.talk(ctx, func(ctx context.Context, v VM) error {
		if err := k.VMM.Boot(ctx, v, m, k.commandLine(m)); err != nil {
			return err
		}
		conn, err := k.VMM.Connect(ctx, v)
		if err != nil {
			return err
		}
		link, err := wire.Dial(ctx, conn)
		if err != nil {
			return err
		}
		return link.Close()
	})
	if err != nil {
		return bootFailure(ctx, v, err)
	}
	return nil
}

func (k Maker) commandLine(m Manifest) string {
	names := map[bool][]string{}
	for _, mount := range m.Mounts {
		names[mount.Service] = append(names[mount.Service], mount.Name)
	}
	return fmt.Sprintf("console=ttyS0 quiet panic=-1 rdinit=/init cryptomgr.notests %s=%s %s=%s %s",
		wire.MountsVariable, strings.Join(names[false], ","), wire.ServicesVariable, strings.Join(names[true], ","), k.KernelArgs)
}

// bootFailure explains a cold boot. No task has run yet, so the console is trusted.
func bootFailure(ctx context.Context, v VM, err error) error {
	console, _ := os.ReadFile(v.Path(proc.OutputFile))
	if _, said, ok := strings.Cut(string(console), "sluice-guest: "); ok {
		said, _, _ = strings.Cut(said, "\n")
		return fmt.Errorf("the guest could not start: %s", strings.TrimSpace(said))
	}
	if ctx.Err() == nil {
		return err
	}
	if tail := proc.Tail(v.Path(proc.OutputFile)); tail != "" {
		return fmt.Errorf("%w; its console ends with: %s", context.Cause(ctx), tail)
	}
	return context.Cause(ctx)
}
