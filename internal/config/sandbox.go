package config

import (
	"regexp"

	"github.com/sluice-run/sluice/internal/task"
	"github.com/sluice-run/sluice/internal/yamlfile"
)

// The values of sandbox.driver.
const (
	DriverAuto        = "auto"
	DriverFirecracker = "firecracker"
	DriverQEMU        = "qemu"
	DriverGVisor      = "gvisor"
	DriverContainer   = "container"
)

// Drivers lists the values of sandbox.driver.
func Drivers() []string {
	return []string{DriverAuto, DriverFirecracker, DriverQEMU, DriverGVisor, DriverContainer}
}

// Sandbox is the rest of what the operator says under that key.
type Sandbox struct {
	// Runtime is "runc" or "crun", or empty for whichever is installed.
	Runtime  string
	Minimum  Minimum
	Capacity Capacity
	// Spares is how many sandboxes a server may start ahead of their tasks.
	Spares int
}

const defaultSpares, maxSpares = 1, 64

// Minimum is what no task may run below.
type Minimum struct {
	Isolation task.Level
	// Jailed refuses a VMM that is not itself confined.
	Jailed bool
	// Versions is keyed by firecracker, qemu, kernel, runsc, runc or crun.
	Versions map[string]string
}

// Capacity is what all running tasks' limits may add up to. A field that is zero
// follows from the host.
type Capacity struct {
	CPUs         int
	Memory, Disk int64
}

func (r reader) readSandbox(n yamlfile.Node) {
	const mib, pib = 1 << 20, 1 << 50
	s := &r.Sandbox
	n.Fields(yamlfile.Fields{
		"driver":  func(n yamlfile.Node) { r.Driver = n.Choice(Drivers()...) },
		"runtime": func(n yamlfile.Node) { s.Runtime = n.Choice("runc", "crun") },
		"minimum": s.Minimum.read,
		"spares":  func(n yamlfile.Node) { s.Spares = int(n.Int(0, maxSpares)) },
		"capacity": func(n yamlfile.Node) {
			n.Fields(yamlfile.Fields{
				"cpus":   func(n yamlfile.Node) { s.Capacity.CPUs = int(n.Int(1, 100000)) },
				"memory": func(n yamlfile.Node) { s.Capacity.Memory = n.Size(256*mib, pib) },
				"disk":   func(n yamlfile.Node) { s.Capacity.Disk = n.Size(64*mib, pib) },
			})
		},
	})
}

var (
	versionPattern = regexp.MustCompile(`^v?\d{1,9}(\.\d{1,9}){0,3}$`)
	// runscPattern is a date. Every release is newer than any smaller number, so
	// another form would be a minimum that refuses nothing.
	runscPattern = regexp.MustCompile(`^(release-)?20\d{6}(\.\d{1,9})?$`)
)

func (m *Minimum) read(n yamlfile.Node) {
	fields := yamlfile.Fields{
		"isolation": func(n yamlfile.Node) { m.Isolation = task.Level(n.Choice(task.Levels()...)) },
		"jailed":    func(n yamlfile.Node) { m.Jailed = n.Bool() },
	}
	for _, program := range []string{"firecracker", "qemu", "kernel", "runsc", "runc", "crun"} {
		fields[program] = func(n yamlfile.Node) {
			pattern, form := versionPattern, "numbers with dots between, such as 1.16.1"
			if program == "runsc" {
				pattern, form = runscPattern, "the date of a release, such as 20260101"
			}
			version, ok := n.Word()
			if ok && !pattern.MatchString(version) {
				n.Failf("%.40q is not a version of %s; write %s", version, program, form)
			}
			if m.Versions == nil {
				m.Versions = map[string]string{}
			}
			m.Versions[program] = version
		}
	}
	n.Fields(fields)
}
