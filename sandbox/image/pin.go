package image

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/sluice-run/sluice/internal/flock"
	"github.com/sluice-run/sluice/internal/store"
)

const (
	pinsDir = "pins"
	// pinLock is shared while a pin is written, and held alone by a prune.
	pinLock = ".pins"
	// A pull works in a folder with workPrefix, and holds that name with lockSuffix.
	workPrefix = ".work-"
	lockSuffix = ".lock"
)

// claim is a pin's file. Each entry is a folder of the cache and a name in it.
type claim struct {
	Owner   string   `json:"owner"`
	Entries []string `json:"entries"`
}

// Pin keeps those of the paths that are in the kit's cache from being pruned, for
// as long as the folder owner exists.
func (k Kit) Pin(ctx context.Context, owner string, paths ...string) error {
	if k.cache == "" {
		return nil
	}
	if err := pin(ctx, k.cache, owner, paths...); err != nil {
		return fmt.Errorf("pin the sandbox's files in the cache: %w", err)
	}
	sweep(k.cache)
	return present(paths...)
}

// sweep removes lapsed pins once there are many, since nothing may ever prune.
func sweep(cache string) {
	const many = 256
	if files, _ := os.ReadDir(filepath.Join(cache, pinsDir)); len(files) < many {
		return
	}
	if lock, free := tryLock(filepath.Join(cache, pinLock)); free {
		defer lock.Close()
		_, _ = pinned(cache) // a prune reports what is wrong
	}
}

func pin(ctx context.Context, cache, owner string, paths ...string) error {
	if !filepath.IsAbs(owner) {
		return errors.New("a pin's owner must be an absolute path")
	}
	if err := os.MkdirAll(filepath.Join(cache, pinsDir), 0o700); err != nil {
		return err
	}
	lock, err := flock.File(ctx, filepath.Join(cache, pinLock), flock.Shared)
	if err != nil {
		return err
	}
	defer lock.Close()
	c := claim{Owner: owner}
	for _, path := range paths {
		if entry := entryOf(cache, path); entry != "" {
			c.Entries = append(c.Entries, entry)
			_ = os.Chtimes(filepath.Join(cache, entry), time.Time{}, time.Now()) // it may be yet to come
		}
	}
	return store.WriteJSON(filepath.Join(cache, pinsDir, fmt.Sprintf("%x", sha256.Sum256(fmt.Appendf(nil, "%q", c)))), c)
}

// entryOf returns the entry that holds a path, or "". A default image's disk
// belongs to the entry of its tree.
func entryOf(cache, path string) string {
	resolved, _ := filepath.EvalSymlinks(cache) // Firecracker is known by its real path
	for _, base := range []string{cache, resolved} {
		relative, err := filepath.Rel(base, path)
		if parts := strings.Split(relative, "/"); err == nil && filepath.IsLocal(relative) && len(parts) > 1 {
			return parts[0] + "/" + strings.TrimSuffix(parts[1], ".ext4")
		}
	}
	return ""
}

// pinned returns the entries that are pinned, and removes the pins that have lapsed.
func pinned(cache string) (map[string]bool, error) {
	files, err := os.ReadDir(filepath.Join(cache, pinsDir))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	entries := map[string]bool{}
	for _, file := range files {
		if strings.HasPrefix(file.Name(), ".") {
			continue
		}
		path := filepath.Join(cache, pinsDir, file.Name())
		c, err := store.ReadJSON[claim](path)
		if err != nil {
			return nil, fmt.Errorf("%w; remove it if no task is running or parked", err)
		}
		if errors.Is(present(c.Owner), fs.ErrNotExist) {
			_ = os.Remove(path) // the next prune tries again
			continue
		}
		for _, entry := range c.Entries {
			entries[entry] = true
		}
	}
	return entries, nil
}

// tryLock takes a lock only if nobody has it.
func tryLock(path string) (io.Closer, bool) {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	lock, err := flock.File(ctx, path, flock.Exclusive)
	return lock, err == nil
}
