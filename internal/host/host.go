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
	"strings"
	"sync"

	"github.com/sluice-run/sluice/internal/config"
	"github.com/sluice-run/sluice/internal/store"
	"github.com/sluice-run/sluice/internal/task"
	"github.com/sluice-run/sluice/sandbox"
	"github.com/sluice-run/sluice/sandbox/firecracker"
	"github.com/sluice-run/sluice/sandbox/image"
	"github.com/sluice-run/sluice/sandbox/oci"
	"github.com/sluice-run/sluice/sandbox/qemu"
)

// The programs that a host may need.
const (
	programQEMU       = "qemu-system-x86_64"
	programMkfs       = "mkfs.ext4"
	programGit        = "git"
	programMmdebstrap = "mmdebstrap"
	programGuest      = "sluice-guest"
	programJail       = "sluice-jail"
)

// Host chooses drivers. It is safe for concurrent use.
type Host struct {
	mu sync.Mutex
	// made is keyed by a driver's options, and by when its program last changed.
	made map[string]versioned
}

type versioned interface {
	sandbox.Driver
	Version() string
}

// New returns a Host.
func New() *Host { return &Host{made: map[string]versioned{}} }

// At returns the sandbox in a folder, whichever driver made it.
func (*Host) At(dir string) sandbox.Sandbox {
	type manifest struct {
		Driver string `json:"driver"`
	}
	// A folder without a manifest has nothing to run, and any driver removes it.
	m, _ := store.ReadJSON[manifest](filepath.Join(dir, "manifest.json"))
	tools := sandbox.Tools{Jail: beside(programJail)}
	switch m.Driver {
	case oci.Name:
		return oci.At(dir)
	case firecracker.Name:
		return firecracker.At(dir, tools)
	default:
		return qemu.At(dir, tools)
	}
}

// Driver returns the first driver that works here, among those that the operator
// allows and that give at least the isolation that the task asks for.
func (h *Host) Driver(ctx context.Context, cfg *config.Config, env config.Env, least task.Level) (sandbox.Driver, error) {
	s, err := h.survey(cfg, env)
	if err != nil {
		return nil, task.Permanent(err)
	}
	o, err := s.choose(ctx, least)
	if err != nil && ctx.Err() == nil {
		return nil, task.Permanent(err)
	}
	return o.driver, err
}

// site is the host as one configuration and environment see it.
type site struct {
	*Host
	config *config.Config
	env    config.Env
	cache  string
	kit    image.Kit
	tools  sandbox.Tools
}

func (h *Host) survey(cfg *config.Config, env config.Env) (s site, err error) {
	s = site{Host: h, config: cfg, env: env, tools: sandbox.Tools{Guest: beside(programGuest), Jail: beside(programJail)}}
	if err := supported(); err != nil {
		return s, err
	}
	for _, path := range []string{s.tools.Guest, s.tools.Jail} {
		if _, err := os.Stat(path); err != nil {
			return s, fmt.Errorf("%s is missing; `make install` puts it beside sluice", path)
		}
	}
	if s.tools.Mkfs, err = find(env, programMkfs); err != nil {
		return s, err
	}
	if s.cache, err = store.CacheDir(env.Get); err != nil {
		return s, err
	}
	s.kit, err = image.Load(s.cache)
	return s, err
}

// choose takes the higher of the task's wish and the operator's minimum.
func (s site) choose(ctx context.Context, least task.Level) (offer, error) {
	asker := "the task asks for"
	if minimum := s.config.Sandbox.Minimum.Isolation; minimum.Meets(least) {
		least, asker = minimum, "sandbox.minimum.isolation is"
	}
	candidates, raised := candidatesAtLeast(s.config.Driver, least)
	var reasons []string
	var last error
	for _, c := range candidates {
		o, err := c.open(s, ctx)
		if err == nil {
			err = s.admissible(o)
		}
		if err == nil || ctx.Err() != nil {
			return o, errors.Join(err, context.Cause(ctx))
		}
		reasons, last = append(reasons, c.name+": "+err.Error()), err
	}
	if raised {
		return offer{}, fmt.Errorf("%s the isolation %s, which this host cannot give (%s)", asker, least, strings.Join(reasons, "; "))
	}
	// The last candidate asks least of a host, so its fault is the one to mend.
	return offer{}, last
}

func (s site) admissible(o offer) error {
	minimum := s.config.Sandbox.Minimum
	if isolation := o.driver.Isolation(); minimum.Jailed && !isolation.Jailed {
		return fmt.Errorf("sandbox.minimum.jailed is set, and %s", isolation.Warning)
	}
	for _, p := range o.parts {
		if err := p.tooOld(minimum); err != nil {
			return err
		}
	}
	return nil
}

// once returns the driver for some options, which is made when first asked for.
func once[O any, D versioned](ctx context.Context, h *Host, program string, options O, newDriver func(context.Context, O) (D, error)) (D, error) {
	var driver D
	info, err := os.Stat(program)
	if err != nil {
		return driver, err
	}
	key := fmt.Sprintf("%#v %v", options, info.ModTime())
	h.mu.Lock()
	defer h.mu.Unlock()
	if known, ok := h.made[key].(D); ok {
		return known, nil
	}
	if driver, err = newDriver(ctx, options); err == nil {
		h.made[key] = driver
	}
	return driver, err
}

func supported() error {
	if runtime.GOOS != "linux" || runtime.GOARCH != "amd64" {
		return fmt.Errorf("sandboxes need linux/amd64, and this is %s/%s", runtime.GOOS, runtime.GOARCH)
	}
	return nil
}

// missingError names a program that is not installed.
type missingError struct{ program, fix string }

func (e missingError) Error() string {
	return fmt.Sprintf("%s is not on the PATH; run `%s`", e.program, e.fix)
}

// find looks on the PATH. An ordinary user's lacks the folders that some are in.
func find(env config.Env, program string) (string, error) {
	if program == programMkfs || program == "runc" {
		env = append(slices.Clone(env), "PATH="+env.Get("PATH")+":/usr/sbin:/sbin")
	}
	path, err := env.LookPath(program)
	if err == nil {
		return path, nil
	}
	fix := "sluice setup"
	switch program {
	case "runsc":
		fix += " --driver " + config.DriverGVisor
	case "runc", "crun":
		fix += " --driver " + config.DriverContainer
	case config.DriverFirecracker:
		fix += " --driver " + config.DriverFirecracker
	}
	return "", missingError{program, fix}
}

// beside names a program that was installed with this very one.
func beside(program string) string {
	self, _ := os.Executable() // without it, the program is reported as missing
	return filepath.Join("/", filepath.Dir(self), program)
}
