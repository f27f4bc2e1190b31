// Package qemu runs each sandbox in a QEMU microvm with no network device.
package qemu

import (
	"context"
	"fmt"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"github.com/sluice-run/sluice/internal/jail"
	"github.com/sluice-run/sluice/sandbox"
	"github.com/sluice-run/sluice/sandbox/image"
	"github.com/sluice-run/sluice/sandbox/internal/microvm"
	"github.com/sluice-run/sluice/sandbox/internal/proc"
)

// Name is this driver's name in a sandbox's manifest.
const Name = "qemu"

// Options says what VMs are made of.
type Options struct {
	// Cache is the folder for templates.
	Cache string
	Kit   image.Kit
	Tools sandbox.Tools
	// Program is the path of qemu-system-x86_64.
	Program string
	// KVM asks for hardware virtualisation, where otherwise QEMU emulates.
	KVM bool
}

// Driver starts VMs.
type Driver struct {
	maker     microvm.Maker
	version   string
	isolation sandbox.Isolation
}

var versionPattern = regexp.MustCompile(`version (\d\S*( \(.*\))?)`)

// New returns a driver. Only Probe tells whether its VMs boot.
func New(ctx context.Context, options Options) (*Driver, error) {
	program, err := filepath.EvalSymlinks(options.Program)
	if err != nil {
		return nil, err
	}
	out, err := exec.CommandContext(ctx, program, "--version").Output()
	if err != nil {
		return nil, fmt.Errorf("run %s: %w", program, err)
	}
	match := versionPattern.FindSubmatch(out)
	if match == nil {
		return nil, fmt.Errorf("%s does not give a QEMU version", program)
	}
	kernelArgs, err := commandLine(options.KVM)
	if err != nil {
		return nil, err
	}
	unjailable := proc.Try(ctx, options.Tools.Jail, proc.Isolated, jail.Plan{Root: proc.Stage, Mounts: []jail.Mount{{Kind: jail.Tmpfs, Target: proc.Stage}}})
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	d := &Driver{version: string(match[1]), isolation: describe(options.KVM, unjailable)}
	d.maker = microvm.Maker{
		VMM: vmm{}, Tools: options.Tools, Cache: options.Cache, Kit: options.Kit,
		KernelArgs: kernelArgs, Modules: []string{"virtio_console"},
		Describe: func(m *microvm.Manifest) {
			m.Driver, m.Program, m.Version, m.KVM, m.Jailed = Name, program, d.version, options.KVM, d.isolation.Jailed
			m.Machine = machine(*m)
		},
	}
	return d, nil
}

func describe(kvm bool, unjailable error) sandbox.Isolation {
	isolation := sandbox.Isolation{Name: "qemu-kvm", Jailed: unjailable == nil, FreezeStopsClocks: true, Snapshots: true}
	var warnings []string
	if !kvm {
		isolation.Name = "qemu-software"
		warnings = append(warnings, "the VM is emulated in software, which QEMU does not count as a security boundary; `sluice doctor` says why KVM is not used")
	}
	if unjailable != nil {
		isolation.Name += "-unjailed"
		warnings = append(warnings, fmt.Sprintf("QEMU can see this user's files, because the host refuses it namespaces (%v); allow user namespaces, or run Sluice as root", unjailable))
	}
	isolation.Warning = strings.Join(warnings, "; and ")
	return isolation
}

// At returns the VM in a folder.
func At(dir string, tools sandbox.Tools) sandbox.Sandbox {
	return microvm.VM{Dir: proc.Dir(dir), VMM: vmm{}, Tools: tools}
}

// Version returns QEMU's version.
func (d *Driver) Version() string { return d.version }

// Isolation implements sandbox.Driver.
func (d *Driver) Isolation() sandbox.Isolation { return d.isolation }

// Start implements sandbox.Driver.
func (d *Driver) Start(ctx context.Context, dir string, spec sandbox.Spec) error {
	return d.maker.Start(ctx, dir, spec)
}

// Move implements sandbox.Mover.
func (d *Driver) Move(ctx context.Context, from, to string, _ sandbox.Spec) error {
	return d.maker.Move(ctx, from, to)
}

// Killer implements sandbox.Mover.
func (*Driver) Killer(dir string) (func() error, error) { return proc.Dir(dir).Killer() }

// Probe boots a small VM from cold, and returns why it did not answer in time.
func (d *Driver) Probe(ctx context.Context, patience time.Duration) error {
	return d.maker.Probe(ctx, patience)
}
