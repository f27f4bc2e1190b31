package host

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/sluice-run/sluice/internal/config"
	"github.com/sluice-run/sluice/internal/task"
	"github.com/sluice-run/sluice/sandbox"
)

func TestATaskGetsMoreIsolationThanTheOperatorNamesButNeverLess(t *testing.T) {
	const vms = "Firecracker, QEMU with KVM"
	for _, c := range []struct {
		driver string
		least  task.Level
		want   string
	}{
		{"auto", "", vms + ", QEMU in software"},
		{"auto", task.LevelContainer, vms + ", QEMU in software"},
		{"auto", task.LevelGVisor, vms + ", gVisor"},
		{"auto", task.LevelVM, vms},
		{"firecracker", task.LevelContainer, "Firecracker"},
		{"qemu", task.LevelVM, "QEMU with KVM, Firecracker"},
		{"gvisor", task.LevelEmulated, "gVisor"},
		{"gvisor", task.LevelVM, vms},
		{"container", "", "a container"},
		{"container", task.LevelEmulated, vms + ", QEMU in software"},
	} {
		var names []string
		candidates, _ := candidatesAtLeast(c.driver, c.least)
		for _, candidate := range candidates {
			names = append(names, candidate.name)
		}
		if got := strings.Join(names, ", "); got != c.want {
			t.Errorf("driver %s, at least %q: %s, want %s", c.driver, c.least, got, c.want)
		}
	}
	for _, driver := range config.Drivers() {
		named := candidatesFor(driver)
		for _, least := range task.Levels() {
			candidates, _ := candidatesAtLeast(driver, task.Level(least))
			if slices.ContainsFunc(candidates, func(c candidate) bool {
				return !c.level.Meets(task.Level(least)) || !c.level.Meets(named[len(named)-1].level)
			}) {
				t.Errorf("driver %s, at least %s: a weaker one is offered", driver, least)
			}
		}
	}
}

type describedDriver sandbox.Isolation

func (d describedDriver) Isolation() sandbox.Isolation { return sandbox.Isolation(d) }
func (describedDriver) Start(context.Context, string, sandbox.Spec) error {
	return errors.ErrUnsupported
}

func TestTheOperatorsMinimumRefusesADriver(t *testing.T) {
	unjailed := offer{describedDriver{Warning: "it has no jailer"}, []part{{"firecracker", "1.15.1"}, {"kernel", "6.1.195-1"}}}
	for want, minimum := range map[string]config.Minimum{
		"":                            {Versions: map[string]string{"firecracker": "1.15", "qemu": "99"}},
		"it has no jailer":            {Jailed: true},
		"sandbox.minimum.firecracker": {Versions: map[string]string{"firecracker": "1.16"}},
		"sandbox.minimum.kernel":      {Versions: map[string]string{"kernel": "6.1.196"}},
	} {
		err := site{config: &config.Config{Sandbox: config.Sandbox{Minimum: minimum}}}.admissible(unjailed)
		if (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%+v: %v, want %q", minimum, err, want)
		}
	}
}
