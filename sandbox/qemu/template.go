package qemu

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sluice-run/sluice/sandbox"
	"github.com/sluice-run/sluice/sandbox/internal/hostfs"
	"github.com/sluice-run/sluice/sandbox/internal/proc"
)

const (
	// maxTemplates is how many are kept. No sandbox depends on its template.
	maxTemplates = 8
	bootPatience = 3 * time.Minute
)

var snapshotFiles = []string{manifestFile, memoryFile, diskFile, devicesFile}

func (d *Driver) templates(elem ...string) string {
	return filepath.Join(d.options.Cache, "templates", filepath.Join(elem...))
}

// withTemplate calls use with the template for spec, which it makes if need be.
func (d *Driver) withTemplate(ctx context.Context, spec sandbox.Spec, use func(vm) error) error {
	key, err := d.templateKey(spec)
	if err != nil {
		return err
	}
	template := vm(d.templates(key))
	for range 3 {
		err := d.locked(ctx, ".use", unix.LOCK_SH, func() error {
			if err := os.Chtimes(string(template), time.Now(), time.Now()); err != nil {
				return errNoTemplate
			}
			return use(template)
		})
		if !errors.Is(err, errNoTemplate) {
			return err
		}
		if err := d.inDraft(ctx, func(draft vm) error { return d.build(ctx, draft, template, spec) }); err != nil {
			return fmt.Errorf("make the VM template: %w", err)
		}
	}
	return errNoTemplate
}

var errNoTemplate = errors.New("the VM template cannot be kept in the cache")

// templateKey covers all that a template depends on, down to the host's processor.
func (d *Driver) templateKey(spec sandbox.Spec) (string, error) {
	guest, err := os.Stat(d.options.Guest)
	if err != nil {
		return "", err
	}
	kernelArgs, err := commandLine(d.options.KVM)
	if err != nil {
		return "", err
	}
	stat := guest.Sys().(*syscall.Stat_t)
	sum := sha256.Sum256(fmt.Appendf(nil, "%q %d %q %q %d %d %v",
		fmt.Sprint(d.manifest(spec)), spec.Disk, kernelArgs, processorFeatures(), stat.Ino, stat.Size, stat.Ctim))
	return hex.EncodeToString(sum[:12]), nil
}

func processorFeatures() string {
	info, _ := os.ReadFile("/proc/cpuinfo") // without it, the key is only coarser
	_, rest, _ := strings.Cut(string(info), "\nflags")
	flags, _, _ := strings.Cut(rest, "\n")
	return flags
}

func (d *Driver) locked(ctx context.Context, name string, how int, work func() error) error {
	if err := os.MkdirAll(d.templates(), 0o700); err != nil {
		return err
	}
	lock, err := hostfs.Lock(ctx, d.templates(name), how)
	if err != nil {
		return err
	}
	defer lock.Close()
	return work()
}

// inDraft lends work the one folder for cold boots. Whatever a crash left there
// is destroyed first.
func (d *Driver) inDraft(ctx context.Context, work func(vm) error) error {
	return d.locked(ctx, ".build", unix.LOCK_EX, func() error {
		draft := vm(d.templates(".draft"))
		if err := draft.Destroy(); err != nil {
			return err
		}
		if err := os.Mkdir(string(draft), 0o700); err != nil {
			return err
		}
		return errors.Join(work(draft), draft.Destroy())
	})
}

func (d *Driver) build(ctx context.Context, draft, template vm, spec sandbox.Spec) error {
	if _, err := os.Stat(string(template)); !errors.Is(err, fs.ErrNotExist) {
		return err // made while we waited for the draft
	}
	if err := d.boot(ctx, draft, spec, bootPatience); err != nil {
		return err
	}
	if err := draft.save(ctx); err != nil {
		return err
	}
	ready := draft.path("ready")
	if err := errors.Join(draft.process().Kill(), os.Mkdir(ready, 0o700)); err != nil {
		return err
	}
	for _, name := range snapshotFiles {
		if err := hostfs.Compact(draft.path(name), filepath.Join(ready, name)); err != nil {
			return err
		}
	}
	return d.locked(ctx, ".use", unix.LOCK_EX, func() error {
		return errors.Join(d.prune(draft), os.Rename(ready, string(template)))
	})
}

// prune makes room for one more template, by moving those unused for longest
// into a folder that is about to be removed.
func (d *Driver) prune(bin vm) error {
	entries, err := os.ReadDir(d.templates())
	if err != nil {
		return err
	}
	var kept []fs.FileInfo
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && !strings.HasPrefix(entry.Name(), ".") {
			kept = append(kept, info)
		}
	}
	slices.SortFunc(kept, func(a, b fs.FileInfo) int { return b.ModTime().Compare(a.ModTime()) })
	for _, old := range kept[min(len(kept), maxTemplates-1):] {
		err = errors.Join(err, os.Rename(d.templates(old.Name()), bin.path(old.Name())))
	}
	return err
}

// bootFailure explains a cold boot. No task has run yet, so the console is trusted.
func (v vm) bootFailure(err error) error {
	if v.process().Exits(200 * time.Millisecond) {
		err = errors.New(v.Cause())
	}
	console, _ := os.ReadFile(v.path(consoleFile))
	if _, said, ok := strings.Cut(string(console), "sluice-guest: "); ok {
		said, _, _ = strings.Cut(said, "\n")
		return fmt.Errorf("the guest could not start: %s", strings.TrimSpace(said))
	}
	if tail := proc.Tail(v.path(consoleFile)); tail != "" {
		return fmt.Errorf("%w; its console ends with: %s", err, tail)
	}
	return err
}
