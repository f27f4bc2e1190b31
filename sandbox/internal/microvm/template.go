package microvm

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
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sluice-run/sluice/internal/flock"
	"github.com/sluice-run/sluice/internal/task"
	"github.com/sluice-run/sluice/sandbox/internal/hostfs"
)

const (
	// maxTemplates is how many are kept. No sandbox depends on its template.
	maxTemplates = 8
	bootPatience = 3 * time.Minute
)

var snapshotFiles = []string{ManifestFile, MemoryFile, DiskFile, DevicesFile}

func (k Maker) templates(elem ...string) string {
	return filepath.Join(k.Cache, "templates", filepath.Join(elem...))
}

// withTemplate calls use with the template for a manifest, which it makes if need be.
func (k Maker) withTemplate(ctx context.Context, m Manifest, use func(VM) error) error {
	key, err := k.templateKey(m)
	if err != nil {
		return err
	}
	template := k.at(k.templates(key))
	for range 3 {
		err := k.locked(ctx, ".use", flock.Shared, func() error {
			if err := os.Chtimes(template.Path(), time.Now(), time.Now()); err != nil {
				return errNoTemplate
			}
			return use(template)
		})
		if !errors.Is(err, errNoTemplate) {
			return err
		}
		if err := k.inDraft(ctx, func(draft VM) error { return k.build(ctx, draft, template, m) }); err != nil {
			return fmt.Errorf("make the VM template: %w", err)
		}
	}
	return errNoTemplate
}

var errNoTemplate = errors.New("the VM template cannot be kept in the cache")

// templateKey covers all that a template depends on, down to the host's processor and kernel.
func (k Maker) templateKey(m Manifest) (string, error) {
	guest, err := digestOf(k.Tools.Guest)
	if err != nil {
		return "", err
	}
	sum := sha256.Sum256(fmt.Appendf(guest[:], "%q %q %q", fmt.Sprint(m), k.KernelArgs, hostIdentity()))
	return hex.EncodeToString(sum[:12]), nil
}

// digests has that of each program that has been read, by its inode and when that changed.
var digests sync.Map

func digestOf(path string) (sum [sha256.Size]byte, err error) {
	var st unix.Stat_t
	if err := unix.Stat(path, &st); err != nil {
		return sum, &fs.PathError{Op: "stat", Path: path, Err: err}
	}
	version := fmt.Sprint(st.Dev, st.Ino, st.Size, st.Ctim)
	if known, ok := digests.Load(version); ok {
		return known.([sha256.Size]byte), nil
	}
	program, err := os.ReadFile(path)
	if err != nil {
		return sum, err
	}
	sum = sha256.Sum256(program)
	digests.Store(version, sum)
	return sum, nil
}

var hostIdentity = sync.OnceValue(func() string {
	info, _ := os.ReadFile("/proc/cpuinfo") // without it, the key is only coarser
	_, rest, _ := strings.Cut(string(info), "\nflags")
	flags, _, _ := strings.Cut(rest, "\n")
	release, _ := os.ReadFile("/proc/sys/kernel/osrelease")
	return flags + string(release)
})

func (k Maker) locked(ctx context.Context, name string, how flock.Mode, work func() error) error {
	if err := os.MkdirAll(k.templates(), 0o700); err != nil {
		return err
	}
	lock, err := flock.File(ctx, k.templates(name), how)
	if err != nil {
		return err
	}
	defer lock.Close()
	return work()
}

// inDraft lends work the one folder for cold boots. Whatever a crash left there
// is destroyed first.
func (k Maker) inDraft(ctx context.Context, work func(VM) error) error {
	return k.locked(ctx, ".build", flock.Exclusive, func() error {
		draft := k.at(k.templates(".draft"))
		if err := draft.Reset(); err != nil {
			return err
		}
		return errors.Join(work(draft), draft.Destroy())
	})
}

func (k Maker) build(ctx context.Context, draft, template VM, m Manifest) error {
	if _, err := os.Stat(template.Path()); !errors.Is(err, fs.ErrNotExist) {
		return err // made while we waited for the draft
	}
	if err := k.boot(ctx, draft, m, bootPatience); err != nil {
		return task.Permanent(err)
	}
	if err := draft.talk(ctx, save); err != nil {
		return err
	}
	ready := draft.Path("ready")
	if err := errors.Join(draft.Kill(), os.Mkdir(ready, 0o700)); err != nil {
		return err
	}
	for _, name := range snapshotFiles {
		if err := hostfs.Compact(draft.Path(name), filepath.Join(ready, name)); err != nil {
			return err
		}
	}
	return k.locked(ctx, ".use", flock.Exclusive, func() error {
		return errors.Join(k.prune(draft), os.Rename(ready, template.Path()))
	})
}

// prune makes room for one more template, by moving those unused for longest
// into a folder that is about to be removed.
func (k Maker) prune(bin VM) error {
	entries, err := os.ReadDir(k.templates())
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
		err = errors.Join(err, os.Rename(k.templates(old.Name()), bin.Path(old.Name())))
	}
	return err
}
