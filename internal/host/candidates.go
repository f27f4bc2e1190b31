package host

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/sluice-run/sluice/internal/config"
	"github.com/sluice-run/sluice/internal/task"
	"github.com/sluice-run/sluice/sandbox"
	"github.com/sluice-run/sluice/sandbox/firecracker"
	"github.com/sluice-run/sluice/sandbox/oci"
	"github.com/sluice-run/sluice/sandbox/qemu"
)

// candidate is one way to isolate a task.
type candidate struct {
	name  string
	level task.Level
	// open says why it does not work here, or returns its driver.
	open func(site, context.Context) (offer, error)
}

// offer is a driver, and the parts that it is made of.
type offer struct {
	driver sandbox.Driver
	parts  []part
}

var (
	withFirecracker = candidate{"Firecracker", task.LevelVM, site.openFirecracker}
	withKVM         = candidate{"QEMU with KVM", task.LevelVM, site.openKVM}
	withGVisor      = candidate{"gVisor", task.LevelGVisor, site.openGVisor}
	withEmulation   = candidate{"QEMU in software", task.LevelEmulated, site.openEmulation}
	withContainer   = candidate{"a container", task.LevelContainer, site.openContainer}
)

func candidatesFor(driver string) []candidate {
	switch driver {
	case config.DriverFirecracker:
		return []candidate{withFirecracker}
	case config.DriverQEMU:
		return []candidate{withKVM, withEmulation}
	case config.DriverGVisor:
		return []candidate{withGVisor}
	case config.DriverContainer:
		return []candidate{withContainer}
	default:
		return []candidate{withFirecracker, withKVM, withEmulation}
	}
}

// candidatesAtLeast never offers less than the operator's driver. It offers more
// if least rules out any of that driver's own candidates, and then says so.
func candidatesAtLeast(driver string, least task.Level) (candidates []candidate, raised bool) {
	candidates = slices.DeleteFunc(candidatesFor(driver), func(c candidate) bool { return !c.level.Meets(least) })
	if len(candidates) == len(candidatesFor(driver)) {
		return candidates, false
	}
	for _, c := range []candidate{withFirecracker, withKVM, withGVisor, withEmulation} {
		// gVisor and emulation are used only where someone names their very level.
		if (c.level == task.LevelVM || c.level == least) && !slices.ContainsFunc(candidates, func(o candidate) bool { return o.name == c.name }) {
			candidates = append(candidates, c)
		}
	}
	return candidates, true
}

func (s site) kernel() part { return part{"kernel", s.kit.KernelVersion} }

func (s site) firecracker(ctx context.Context) (*firecracker.Driver, error) {
	options := firecracker.Options{Cache: s.cache, Kit: s.kit, Tools: s.tools}
	var err error
	if options.Program, err = findFirecracker(s.cache, s.env); err != nil {
		return nil, err
	}
	options.Jailer = jailerFor(options.Program)
	return once(ctx, s.Host, options.Program, options, firecracker.New)
}

func (s site) openFirecracker(ctx context.Context) (offer, error) {
	driver, err := s.firecracker(ctx)
	if err == nil {
		err = openKVM()
	}
	// Where the operator names it there is nothing to choose, and no hurry.
	if err == nil && s.config.Driver != config.DriverFirecracker {
		err = s.boots(ctx, firecracker.Name, driver, nil)
	}
	if err != nil {
		return offer{}, err
	}
	return offer{driver, []part{{firecracker.Name, driver.Version()}, s.kernel()}}, nil
}

func (s site) qemu(ctx context.Context, kvm bool) (*qemu.Driver, error) {
	program, err := find(s.env, programQEMU)
	if err != nil {
		return nil, err
	}
	return once(ctx, s.Host, program, qemu.Options{Cache: s.cache, Kit: s.kit, Tools: s.tools, Program: program, KVM: kvm}, qemu.New)
}

func (s site) openKVM(ctx context.Context) (offer, error) {
	if err := openKVM(); err != nil {
		return offer{}, err
	}
	driver, err := s.qemu(ctx, true)
	if err != nil {
		return offer{}, err
	}
	// KVM is to blame only if the same boot works without it.
	control, err := s.qemu(ctx, false)
	if err == nil {
		err = s.boots(ctx, qemu.Name, driver, control)
	}
	return offer{driver, []part{{qemu.Name, driver.Version()}, s.kernel()}}, err
}

func (s site) openEmulation(ctx context.Context) (offer, error) {
	driver, err := s.qemu(ctx, false)
	if err != nil {
		return offer{}, err
	}
	return offer{driver, []part{{qemu.Name, driver.Version()}, s.kernel()}}, nil
}

func (s site) openGVisor(ctx context.Context) (offer, error) { return s.openRuntime(ctx, "runsc") }

func (s site) openContainer(ctx context.Context) (offer, error) {
	name := s.config.Sandbox.Runtime
	if _, noRunc := find(s.env, "runc"); name == "" && noRunc != nil {
		if _, noCrun := find(s.env, "crun"); noCrun == nil {
			name = "crun"
		}
	}
	return s.openRuntime(ctx, cmp.Or(name, "runc"))
}

func (s site) openRuntime(ctx context.Context, name string) (offer, error) {
	program, err := find(s.env, name)
	if err != nil {
		return offer{}, err
	}
	driver, err := once(ctx, s.Host, program, oci.Options{Kit: s.kit, Tools: s.tools, Program: program}, oci.New)
	if err != nil {
		return offer{}, err
	}
	if (driver.Runtime() == "runsc") != (name == "runsc") {
		return offer{}, fmt.Errorf("%s is really %s; put the real %s first on the PATH", program, driver.Runtime(), filepath.Base(program))
	}
	return offer{driver, []part{{driver.Runtime(), driver.Version()}}}, nil
}
