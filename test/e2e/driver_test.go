//go:build integration

package e2e

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// driver is a name in SLUICE_TEST_DRIVERS.
type driver string

const (
	qemu        driver = "qemu"
	firecracker driver = "firecracker"
	gvisor      driver = "gvisor"
	container   driver = "container"
	crun        driver = "crun"
)

// asRoot says that sandboxes get users and control groups of their own.
var asRoot = os.Geteuid() == 0

func (d driver) isVM() bool { return d == qemu || d == firecracker }

func (d driver) sharesKernel() bool { return d == container || d == crun }

// config returns the keys under sandbox that choose it.
func (d driver) config() string {
	if d == crun {
		return "driver: container, runtime: crun"
	}
	return "driver: " + string(d)
}

// isolation is how the name of its isolation begins.
func (d driver) isolation() string {
	if d == crun {
		return string(container)
	}
	return string(d)
}

func drivers(t *testing.T) (all []driver) {
	t.Helper()
	for name := range strings.SplitSeq(cmp.Or(os.Getenv("SLUICE_TEST_DRIVERS"), "qemu,gvisor,container"), ",") {
		if !slices.Contains([]driver{qemu, firecracker, gvisor, container, crun}, driver(name)) {
			t.Fatalf("SLUICE_TEST_DRIVERS names %q, which is no driver", name)
		}
		all = append(all, driver(name))
	}
	return all
}

// eachDriver runs a test under every driver.
func eachDriver(t *testing.T, test func(*testing.T, *shell), options ...option) {
	t.Parallel()
	for _, d := range drivers(t) {
		t.Run(string(d), func(t *testing.T) {
			parallel(t)
			test(t, newShell(t, append([]option{under(d)}, options...)...))
		})
	}
}

// provideDriver puts the Firecracker that the environment names on the PATH.
func (s *shell) provideDriver() {
	s.t.Helper()
	named := os.Getenv("SLUICE_TEST_FIRECRACKER")
	if s.driver != firecracker || named == "" {
		return
	}
	program, err := filepath.Abs(named)
	must(s.t, err)
	// One folder for all tests, because a template is made for each path.
	dir := filepath.Dir(program)
	if name := filepath.Base(program); name != "firecracker" {
		dir = filepath.Join(scratch, "firecracker")
		must(s.t, os.MkdirAll(dir, 0o755))
		jailer := filepath.Join(filepath.Dir(program), "jailer"+strings.TrimPrefix(name, "firecracker"))
		for link, target := range map[string]string{"firecracker": program, "jailer": jailer} {
			if err := os.Symlink(target, filepath.Join(dir, link)); !os.IsExist(err) {
				must(s.t, err)
			}
		}
	}
	s.env["PATH"] = dir + ":" + s.env["PATH"]
}
