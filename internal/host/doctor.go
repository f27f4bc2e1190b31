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
	"github.com/sluice-run/sluice/internal/store"
	"github.com/sluice-run/sluice/internal/wire"
	"github.com/sluice-run/sluice/sandbox"
	"github.com/sluice-run/sluice/sandbox/qemu"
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
func (h *Host) Diagnose(ctx context.Context, env config.Env, afresh bool, report func(Check)) string {
	version, err := gitVersion(ctx, env)
	report(outcome("git", version, err))
	options, err := qemuOptions(env)
	var driver *qemu.Driver
	if err == nil {
		driver, err = h.qemu(ctx, options)
	}
	if err != nil {
		report(Check{"sandbox", Failed, err.Error()})
		return ""
	}
	report(Check{"qemu", OK, driver.Version()})
	report(Check{"kernel", OK, options.Kit.KernelVersion})
	report(Check{"image", OK, fmt.Sprintf("Debian 12, %.19s", options.Kit.ImageDigest)})
	trouble, err := h.kvmTrouble(ctx, options, afresh)
	if options.KVM = trouble == ""; err == nil {
		driver, err = h.qemu(ctx, options)
	}
	if err != nil {
		report(Check{"sandbox", Failed, err.Error()})
		return ""
	}
	if options.KVM {
		report(Check{"kvm", OK, "a VM boots on it"})
	} else {
		report(Check{"kvm", Warning, "VMs are emulated, which is slow and no security boundary: " + trouble})
	}
	detail, err := h.trial(ctx, env, driver)
	if report(outcome("sandbox", detail, err)); err != nil {
		return ""
	}
	return driver.Isolation().Name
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
func (h *Host) trial(ctx context.Context, env config.Env, driver sandbox.Driver) (detail string, err error) {
	cache, err := store.CacheDir(env.Get)
	if err != nil {
		return "", err
	}
	h.clearTrials(cache)
	dir := filepath.Join(cache, trialPrefix+strconv.Itoa(os.Getpid()))
	box := h.At(dir)
	defer func() { err = errors.Join(err, box.Destroy()) }()
	ctx, cancel := context.WithTimeout(ctx, 5*time.Minute)
	defer cancel()
	if err := driver.Start(ctx, dir, sandbox.Spec{CPUs: 2, Memory: 2 << 30, Disk: 10 << 30}); err != nil {
		return "", err
	}
	for _, step := range []func(context.Context) error{box.Park, box.Restore, box.Thaw} {
		if err := step(ctx); err != nil {
			return "", err
		}
	}
	conn, err := box.Connect(ctx)
	if err != nil {
		return "", err
	}
	link, err := wire.Dial(ctx, conn)
	if err != nil {
		return "", err
	}
	defer link.Close()
	return driver.Isolation().Name + ": booted, parked, restored and ran a command", probeGuest(ctx, link)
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

// probeGuest checks that the guest has no network device, and that its clock
// keeps pace with the host's.
func probeGuest(ctx context.Context, link *wire.Link) error {
	if err := link.Sync(ctx); err != nil {
		return err
	}
	err := link.Prepare(ctx, wire.Prepare{Hostname: "doctor"}, func(w io.Writer) error { return wire.NewFileWriter(w).Close() })
	if err != nil {
		return err
	}
	var out bytes.Buffer
	if _, err := link.Exec(ctx, wire.Exec{Script: "ls /sys/class/net; sleep 1; date +%s"}, &out); err != nil {
		return err
	}
	words := strings.Fields(out.String())
	if len(words) != 2 || words[0] != "lo" {
		return fmt.Errorf("the guest should have only a loopback device, and said %.200q; run `sluice setup --update`", out.String())
	}
	seconds, err := strconv.ParseInt(words[1], 10, 64)
	if drift := time.Since(time.Unix(seconds, 0)).Abs(); err != nil || drift > 5*time.Second {
		return fmt.Errorf("the guest's clock is off by %s after a second; check that the host's processor has a constant clock rate", drift.Round(time.Second))
	}
	return nil
}
