// Package firecracker runs each sandbox in a Firecracker microVM with no network
// device. Under root, Firecracker runs in its jailer, with a user and a control
// group of its own.
package firecracker

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"regexp"
	"time"

	"github.com/sluice-run/sluice/internal/task"
	"github.com/sluice-run/sluice/internal/wire"
	"github.com/sluice-run/sluice/sandbox"
	"github.com/sluice-run/sluice/sandbox/image"
	"github.com/sluice-run/sluice/sandbox/internal/microvm"
	"github.com/sluice-run/sluice/sandbox/internal/proc"
)

// Name is this driver's name in a sandbox's manifest.
const Name = "firecracker"

const maxCPUs = 32

// Options says what VMs are made of.
type Options struct {
	// Cache is the folder for templates.
	Cache string
	Kit   image.Kit
	Tools sandbox.Tools
	// Program is the path of firecracker. Jailer is the path of its jailer, which
	// root must have.
	Program, Jailer string
}

// Driver starts VMs.
type Driver struct {
	maker   microvm.Maker
	version string
}

var versionPattern = regexp.MustCompile(`(?m)^(?:Firecracker|Jailer) v(\d+\.\d+\S*)`)

func versionOf(ctx context.Context, program string) (string, error) {
	out, err := exec.CommandContext(ctx, program, "--version").Output()
	if err != nil {
		return "", fmt.Errorf("run %s: %w", program, err)
	}
	match := versionPattern.FindSubmatch(out)
	if match == nil {
		return "", fmt.Errorf("%s does not give a Firecracker version", program)
	}
	return string(match[1]), nil
}

// New returns a driver. Only Probe tells whether its VMs boot.
func New(ctx context.Context, options Options) (*Driver, error) {
	version, err := versionOf(ctx, options.Program)
	if err != nil {
		return nil, err
	}
	if !proc.Root() {
		options.Jailer = ""
	} else if err := checkJailer(ctx, options.Jailer, version); err != nil {
		return nil, err
	}
	return &Driver{version: version, maker: microvm.Maker{
		VMM: vmm{}, Tools: options.Tools, Cache: options.Cache, Kit: options.Kit,
		// Firecracker has a keyboard controller only so that a guest can reset itself.
		KernelArgs: "reboot=k pci=off i8042.noaux i8042.nomux i8042.dumbkbd " + wire.ChannelVariable + "=" + wire.ChannelVsock,
		Modules:    []string{"vmw_vsock_virtio_transport"},
		Describe: func(m *microvm.Manifest) {
			m.Driver, m.Program, m.Version, m.KVM, m.Jailed, m.Jailer = Name, options.Program, version, true, proc.Root(), options.Jailer
		},
	}}, nil
}

func checkJailer(ctx context.Context, jailer, version string) error {
	if jailer == "" {
		return errors.New("root runs Firecracker only in its jailer, and there is none; put it beside firecracker and run `sluice setup --firecracker` again")
	}
	have, err := versionOf(ctx, jailer)
	if err == nil && have != version {
		err = fmt.Errorf("the jailer is of release %s and Firecracker of %s; install both from one release", have, version)
	}
	return err
}

// At returns the VM in a folder.
func At(dir string, tools sandbox.Tools) sandbox.Sandbox {
	return microvm.VM{Dir: proc.Dir(dir), VMM: vmm{}, Tools: tools}
}

// Version returns Firecracker's version.
func (d *Driver) Version() string { return d.version }

// Isolation implements sandbox.Driver. A frozen VM's clock runs on; only a
// snapshot stops it.
func (d *Driver) Isolation() sandbox.Isolation {
	if proc.Root() {
		return sandbox.Isolation{Name: Name, Jailed: true, Snapshots: true}
	}
	return sandbox.Isolation{
		Name: Name + "-unjailed", Snapshots: true,
		Warning: "Firecracker runs as this user, without its jailer; run Sluice as root to have it jailed",
	}
}

// Start implements sandbox.Driver.
func (d *Driver) Start(ctx context.Context, dir string, spec sandbox.Spec) error {
	if spec.CPUs > maxCPUs {
		return task.Permanent(fmt.Errorf("a Firecracker VM has at most %d processors; lower limits.cpus", maxCPUs))
	}
	return d.maker.Start(ctx, dir, spec)
}

// Probe boots a small VM from cold, and returns why it did not answer in time.
func (d *Driver) Probe(ctx context.Context, patience time.Duration) error {
	return d.maker.Probe(ctx, patience)
}
