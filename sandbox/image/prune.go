package image

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/sluice-run/sluice/internal/archive"
	"github.com/sluice-run/sluice/internal/flock"
	"github.com/sluice-run/sluice/internal/store"
)

// Entry is one thing in the cache.
type Entry struct {
	// Kind is "image", "setup", "kernel", "firecracker" or "template".
	Kind string `json:"kind"`
	// Path is relative to the cache. Name is what an image was first pulled by.
	Path string    `json:"path"`
	Name string    `json:"name,omitempty"`
	Size int64     `json:"size"`
	Used time.Time `json:"used"`
	// Needed says that the kit or a task depends on it.
	Needed bool `json:"needed"`
}

// Pruned is the outcome of a prune. Both lists begin with what was used longest ago.
type Pruned struct {
	Removed []Entry `json:"removed"`
	Kept    []Entry `json:"kept"`
	// Freed and Size are the bytes of the two lists.
	Freed int64 `json:"freed"`
	Size  int64 `json:"size"`
}

// Prune removes what was used longest ago, until the cache takes no more than size
// bytes. It spares the kit, the current Firecracker and all that is pinned.
func Prune(ctx context.Context, cache string, size int64) (Pruned, error) {
	result := Pruned{Removed: []Entry{}, Kept: []Entry{}}
	if errors.Is(present(cache), fs.ErrNotExist) {
		return result, nil
	}
	lock, err := flock.File(ctx, filepath.Join(cache, ".prune"), flock.Exclusive)
	if err != nil {
		return result, err
	}
	defer lock.Close()
	// Removing is slow, so things are first moved here. A crash may have left some.
	bin := filepath.Join(cache, ".bin")
	if err := errors.Join(os.RemoveAll(bin), os.Mkdir(bin, 0o700), os.MkdirAll(filepath.Join(cache, "templates"), 0o700)); err != nil {
		return result, err
	}
	entries, err := inventory(cache)
	if err == nil {
		err = result.evict(ctx, cache, bin, entries, size)
	}
	return result, errors.Join(err, os.RemoveAll(bin))
}

func inventory(cache string) ([]Entry, error) {
	var entries []Entry
	for dir, kind := range map[string]string{pulledDir: "image", "images": "image", "kernels": "kernel", "firecracker": "firecracker", "templates": "template", archive.SetupsDir: "setup"} {
		files, err := os.ReadDir(filepath.Join(cache, dir))
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
		for _, file := range files {
			path := filepath.Join(cache, dir, file.Name())
			if file.IsDir() && strings.HasPrefix(file.Name(), workPrefix) {
				removeAbandoned(path)
			}
			info, err := file.Info()
			if err != nil || !file.IsDir() || strings.HasPrefix(file.Name(), ".") {
				continue
			}
			entry := Entry{Kind: kind, Path: dir + "/" + file.Name(), Used: info.ModTime().UTC()}
			if dir == pulledDir {
				d, _ := store.ReadJSON[description](filepath.Join(path, pulledFile)) // without it, it is measured
				entry.Name, entry.Size = d.Name, d.Size
			}
			if dir == archive.SetupsDir {
				e, _ := store.ReadJSON[archive.Entry](filepath.Join(path, archive.EntryFile)) // it may be damaged
				entry.Name = e.Name
			}
			if entry.Size == 0 {
				entry.Size = store.DiskUse(path) + store.DiskUse(path+".ext4")
			}
			entries = append(entries, entry)
		}
	}
	slices.SortFunc(entries, func(a, b Entry) int { return a.Used.Compare(b.Used) })
	return entries, nil
}

// removeAbandoned removes the folder of a pull that a crash cut short.
func removeAbandoned(work string) {
	if lock, free := tryLock(work + lockSuffix); free {
		defer lock.Close()
		_ = os.RemoveAll(work) // the next prune tries again
	}
}

func (p *Pruned) evict(ctx context.Context, cache, bin string, entries []Entry, size int64) error {
	// The second is held by whoever copies a template.
	for _, name := range []string{pinLock, "templates/.use"} {
		lock, err := flock.File(ctx, filepath.Join(cache, name), flock.Exclusive)
		if err != nil {
			return err
		}
		defer lock.Close()
	}
	// A kit that is being installed is not in the kit file yet.
	lock, settled := tryLock(filepath.Join(cache, ".install"))
	if settled {
		defer lock.Close()
	}
	needed, err := needs(cache)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		p.Size += entry.Size
	}
	for _, entry := range entries {
		dir := filepath.Dir(entry.Path)
		entry.Needed = needed[entry.Path] || !settled && (dir == "images" || dir == "kernels")
		if entry.Needed || p.Size <= size {
			p.Kept = append(p.Kept, entry)
			continue
		}
		for _, name := range []string{entry.Path + ".ext4", entry.Path} {
			if err := os.Rename(filepath.Join(cache, name), filepath.Join(bin, strings.ReplaceAll(name, "/", "-"))); err != nil && !errors.Is(err, fs.ErrNotExist) {
				return err
			}
		}
		p.Removed, p.Freed, p.Size = append(p.Removed, entry), p.Freed+entry.Size, p.Size-entry.Size
	}
	return nil
}

func needs(cache string) (map[string]bool, error) {
	if _, err := Load(cache); err != nil && !errors.Is(err, ErrNotInstalled) {
		return nil, err
	}
	kit, err := store.ReadJSON[installed](filepath.Join(cache, kitFile))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, errors.Join(err, ErrNotInstalled)
	}
	needed, err := pinned(cache)
	if err != nil {
		return nil, err
	}
	current, _ := os.Readlink(filepath.Join(cache, "firecracker", "current")) // there may be none
	needed["kernels/"+kit.Kernel], needed["images/"+kit.Image], needed["firecracker/"+current] = true, true, true
	return needed, nil
}
