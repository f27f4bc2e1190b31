package archive

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/sluice-run/sluice/internal/store"
	"github.com/sluice-run/sluice/internal/task"
)

// Format is the version of an Entry, and of how a Key becomes a name.
const Format = 1

// Where entries lie in Sluice's cache, and the record in each.
const (
	SetupsDir = "setups"
	EntryFile = "entry.json"
)

// Key is all that the result of setup steps depends on: a digest of each part, by
// the name that people are told.
type Key map[string]string

// String returns the name of the key's entry.
func (k Key) String() string {
	return fmt.Sprintf("%x", sha256.Sum256(fmt.Appendf(nil, "%d %q", Format, map[string]string(k))))
}

// Differences names the parts in which two keys differ.
func (k Key) Differences(other Key) []string {
	all := Key{}
	maps.Copy(all, other)
	maps.Copy(all, k)
	return slices.DeleteFunc(slices.Sorted(maps.Keys(all)), func(part string) bool { return k[part] == other[part] })
}

// Entry is the record beside an archive in the cache.
type Entry struct {
	Format int `json:"format"`
	Key    Key `json:"key"`
	// Name says whose setup it is, as in "fix on /src/web".
	Name string `json:"name"`
	// Task is the ID of the task that made it, at Commit.
	Task    string    `json:"task"`
	Commit  string    `json:"commit"`
	Made    time.Time `json:"made"`
	Archive task.Blob `json:"archive"`
	// Marks are the sensitive sources that the setup steps touched.
	Marks []string `json:"marks,omitempty"`
}

// Cache is Sluice's cache folder. Any number of processes may use it at once, and
// prune it: an entry appears whole, and a task keeps its own link to the archive.
type Cache string

func (c Cache) dir(elem ...string) string {
	return filepath.Join(string(c), SetupsDir, filepath.Join(elem...))
}

func (c Cache) read(name string) (Entry, error) {
	entry, err := store.ReadJSON[Entry](c.dir(name, EntryFile))
	switch {
	case err != nil:
	case entry.Format > Format:
		err = fmt.Errorf("it has format %d and this Sluice reads %d", entry.Format, Format)
	case entry.Key.String() != name:
		err = errors.New("its record is of another key")
	}
	return entry, err
}

// ErrAbsent means that the cache has no entry for a key.
var ErrAbsent = errors.New("the cache has no such entry")

// Get puts the archive of a key's entry in a task's folder, verified.
func (c Cache) Get(key Key, into Folder) (Entry, error) {
	dir := c.dir(key.String())
	entry, err := c.read(key.String())
	if err == nil {
		err = Folder(dir).Share(into, entry.Archive)
	}
	if err == nil {
		if err = into.Verify(entry.Archive); err != nil {
			err = errors.Join(errors.New("its archive was changed after it was stored"), into.Remove(entry.Archive))
		}
	}
	if _, gone := os.Stat(dir); err != nil && errors.Is(gone, fs.ErrNotExist) {
		return Entry{}, ErrAbsent
	}
	if err == nil {
		_ = os.Chtimes(dir, time.Time{}, time.Now()) // only the order of pruning depends on it
	}
	return entry, err
}

// Put adds an entry, whose archive is in a task's folder, in place of any with its key.
func (c Cache) Put(entry Entry, from Folder) error {
	entry.Format = Format
	if err := os.MkdirAll(c.dir(), 0o700); err != nil {
		return err
	}
	// To a prune, a draft that a crash left is an entry that nobody uses.
	work, err := os.MkdirTemp(c.dir(), "draft-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(work) //nolint:errcheck // see above
	draft, final := filepath.Join(work, "new"), c.dir(entry.Key.String())
	if err := errors.Join(os.Mkdir(draft, 0o700), from.Share(Folder(draft), entry.Archive)); err != nil {
		return err
	}
	if err := store.WriteJSON(filepath.Join(draft, EntryFile), entry); err != nil {
		return err
	}
	_ = os.Rename(final, filepath.Join(work, "old")) // there may be none
	// If one is there by now, another task has just put it.
	if err := os.Rename(draft, final); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return store.SyncDir(c.dir())
}

// Latest returns the newest entry of that name.
func (c Cache) Latest(name string) (latest Entry, found bool) {
	dirs, _ := os.ReadDir(c.dir()) // there may be none
	for _, dir := range dirs {
		if entry, err := c.read(dir.Name()); err == nil && entry.Name == name && entry.Made.After(latest.Made) {
			latest, found = entry, true
		}
	}
	return latest, found
}
