package host

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/sluice-run/sluice/internal/config"
	"github.com/sluice-run/sluice/internal/wire"
	"github.com/sluice-run/sluice/sandbox"
	"github.com/sluice-run/sluice/sandbox/firecracker"
)

// Health is how a check came out.
type Health string

// The outcomes of a check. Only Failed keeps tasks from running.
const (
	OK      Health = "ok"
	Warning Health = "warning"
	Failed  Health = "failed"
)

// Check is one finding. Unless it is OK, Detail ends with the fix.
type Check struct {
	Name   string `json:"name"`
	Status Health `json:"status"`
	Detail string `json:"detail"`
}

func outcome(name, detail string, err error) Check {
	if err != nil {
		return Check{name, Failed, err.Error()}
	}
	return Check{name, OK, detail}
}

// Diagnose finds out what works by doing it, and reports each finding as it
// comes. With afresh it tries KVM again, whatever is remembered of it. It returns
// the isolation that tasks get, or nothing if they cannot run.
func (h *Host) Diagnose(ctx context.Context, cfg *config.Config, env config.Env, afresh bool, report func(Check)) string {
	version, err := gitVersion(ctx, env)
	report(outcome("git", version, err))
	s, err := h.survey(cfg, env)
	if err != nil {
		report(Check{"sandbox", Failed, err.Error()})
		return ""
	}
	if afresh {
		forgetProbes(s.cache)
	}
	report(Check{"image", OK, fmt.Sprintf("Debian 12, %.19s", s.kit.ImageDigest)})
	for _, p := range s.installed(ctx) {
		report(p.check(cfg.Sandbox.Minimum, s.kit.KernelBuilt, time.Now()))
	}
	chosen, err := s.choose(ctx, "")
	if err != nil {
		report(Check{"sandbox", Failed, err.Error()})
		return ""
	}
	// Say why each better choice was passed over. Their probes are remembered.
	for _, c := range candidatesFor(cfg.Driver) {
		o, err := c.open(s, ctx)
		if err == nil && o.driver == chosen.driver {
			break
		}
		// Firecracker is worth installing only where KVM works.
		if err != nil && (!errors.As(err, new(missingError)) || chosen.driver.Isolation().Name == "qemu-kvm") {
			report(Check{c.name, Warning, "it is not used: " + err.Error()})
		}
	}
	isolation := chosen.driver.Isolation()
	if isolation.Warning != "" {
		report(Check{"isolation", Warning, strings.TrimSuffix(isolation.Warning, "; `sluice doctor` says why KVM is not used")})
	}
	err = s.trial(ctx, chosen.driver)
	if report(outcome("sandbox", isolation.Name+": started, parked, restored and ran a command", err)); err != nil {
		return ""
	}
	return isolation.Name
}

// installed lists every VMM and runtime that could be used, and the kernel.
func (s site) installed(ctx context.Context) []part {
	parts := []part{s.kernel()}
	if driver, err := s.firecracker(ctx); err == nil {
		parts = append(parts, part{firecracker.Name, driver.Version()})
	}
	for _, c := range []candidate{withEmulation, withGVisor, withContainer} {
		if o, err := c.open(s, ctx); err == nil {
			parts = append(parts, o.parts[0])
		}
	}
	return parts
}

func gitVersion(ctx context.Context, env config.Env) (string, error) {
	git, err := find(env, programGit)
	if err != nil {
		return "", err
	}
	out, err := exec.CommandContext(ctx, git, "version").Output()
	if err != nil {
		return "", fmt.Errorf("run %s: %w", git, err)
	}
	version := strings.TrimSpace(strings.TrimPrefix(string(out), "git version "))
	var major, minor int
	if _, err := fmt.Sscanf(version, "%d.%d", &major, &minor); err != nil || major == 2 && minor < 37 || major < 2 {
		return "", fmt.Errorf("git %s is too old; install 2.37 or later", version)
	}
	return version, nil
}

// trial starts a sandbox of the default size, parks and restores it, and runs a
// command in it. That also leaves the template which most tasks will use.
func (s site) trial(ctx context.Context, driver sandbox.Driver) (err error) {
	s.clearTrials(s.cache)
	dir := filepath.Join(s.cache, trialPrefix+strconv.Itoa(os.Getpid()))
	defer func() { err = errors.Join(err, s.At(dir).Destroy()) }()
	ctx, cancel := context.WithTimeout(ctx, 5*time.Minute)
	defer cancel()
	spec := sandbox.Spec{CPUs: 2, Memory: 2 << 30, Disk: 10 << 30, Processes: 1024, Hostname: "doctor"}
	if err := driver.Start(ctx, dir, spec); err != nil {
		return err
	}
	box := s.At(dir)
	if err = exercise(ctx, box, spec); err != nil && ctx.Err() == nil {
		if time.Sleep(200 * time.Millisecond); box.Phase() == sandbox.Gone {
			return errors.New(box.Cause())
		}
	}
	return err
}

func exercise(ctx context.Context, box sandbox.Sandbox, spec sandbox.Spec) error {
	for _, step := range []func(context.Context) error{box.Park, box.Restore, box.Thaw} {
		if err := step(ctx); err != nil {
			return err
		}
	}
	conn, err := box.Connect(ctx)
	if err != nil {
		return err
	}
	link, err := wire.Dial(ctx, conn)
	if err != nil {
		return err
	}
	defer link.Close()
	return probeGuest(ctx, link, spec)
}

const trialPrefix = ".trial-"

// clearTrials removes the sandboxes of doctors that were killed.
func (h *Host) clearTrials(cache string) {
	entries, _ := os.ReadDir(cache)
	for _, entry := range entries {
		if pid, ok := strings.CutPrefix(entry.Name(), trialPrefix); ok {
			if _, err := os.Stat("/proc/" + pid); err != nil {
				_ = h.At(filepath.Join(cache, entry.Name())).Destroy() // the next doctor tries again
			}
		}
	}
}

// probeGuest checks that the guest runs a command, and that its clock keeps
// pace with the host's.
func probeGuest(ctx context.Context, link *wire.Link, spec sandbox.Spec) error {
	if err := link.Sync(ctx); err != nil {
		return err
	}
	err := link.Prepare(ctx, wire.Prepare{Hostname: spec.Hostname, Memory: spec.Memory, Processes: spec.Processes}, func(w io.Writer) error { return wire.NewFileWriter(w).Close() })
	if err != nil {
		return err
	}
	var out bytes.Buffer
	if _, err := link.Exec(ctx, wire.Exec{Script: "sleep 1; date +%s"}, &out); err != nil {
		return err
	}
	seconds, err := strconv.ParseInt(strings.TrimSpace(out.String()), 10, 64)
	if err != nil {
		return fmt.Errorf("the guest was asked the time, and said %.200q; run `sluice setup --update`", out.String())
	}
	if drift := time.Since(time.Unix(seconds, 0)).Abs(); drift > 5*time.Second {
		return fmt.Errorf("the guest's clock is off by %s after a second; check that the host's processor has a constant clock rate", drift.Round(time.Second))
	}
	return nil
}
