// Package store is the state folder: keys, and for each task its blobs, log and
// sealed secrets. Only its owner can read it, and that person is the operator.
package store

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"sync/atomic"
	"syscall"

	"github.com/sluice-run/sluice/internal/cluster"
	"github.com/sluice-run/sluice/internal/task"
)

// Format is the version of the folder's layout, and of every file in it that
// does not carry its own.
const Format = 2

// SparesDir holds the sandboxes that have no task yet.
const SparesDir = "spares"

// Home is an open state folder.
type Home struct {
	dir     string
	host    string
	keyring atomic.Pointer[keyring]
	// shared is nil unless the folder has joined a cluster.
	shared *shared
	// replacing is taken for a secret during ReplaceSecret.
	replacing cluster.Turns
}

// DefaultDir returns the state folder that an environment names.
func DefaultDir(getenv func(string) string) (string, error) {
	return xdgDir(getenv, "SLUICE_HOME", "XDG_STATE_HOME", ".local/state")
}

// CacheDir returns the folder of kernels, images and templates, which every
// state folder of a user shares.
func CacheDir(getenv func(string) string) (string, error) {
	return xdgDir(getenv, "SLUICE_CACHE", "XDG_CACHE_HOME", ".cache")
}

func xdgDir(getenv func(string) string, own, xdg, underHome string) (string, error) {
	switch {
	case getenv(own) != "":
		return filepath.Abs(getenv(own))
	case filepath.IsAbs(getenv(xdg)):
		return filepath.Join(getenv(xdg), "sluice"), nil
	case filepath.IsAbs(getenv("HOME")):
		return filepath.Join(getenv("HOME"), underHome, "sluice"), nil
	}
	return "", fmt.Errorf("HOME is not set; set it, or name a folder in %s", own)
}

// Open opens the state folder dir, and makes it if need be. Several processes
// may do so at once.
func Open(dir string) (*Home, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	if err := makePrivate(dir); err != nil {
		return nil, fmt.Errorf("the state folder: %w; name another in SLUICE_HOME", err)
	}
	path := filepath.Join(dir, identityFile)
	keys, err := readKeyring(path)
	if errors.Is(err, fs.ErrNotExist) {
		if err = createIdentity(path); err == nil {
			keys, err = readKeyring(path)
		}
	}
	if err != nil {
		return nil, fmt.Errorf("open the state folder: %w", err)
	}
	h := &Home{dir: dir, host: keys.Host}
	h.keyring.Store(keys)
	return h, nil
}

// makePrivate makes dir a folder that only this user can enter.
func makePrivate(dir string) error {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	var st syscall.Stat_t
	if err := syscall.Stat(dir, &st); err != nil {
		return &fs.PathError{Op: "stat", Path: dir, Err: err}
	}
	switch {
	case int(st.Uid) != os.Geteuid():
		return fmt.Errorf("%s belongs to another user", dir)
	case st.Mode&syscall.S_ISVTX != 0:
		return fmt.Errorf("%s is shared between users", dir)
	case st.Mode&0o077 != 0:
		return os.Chmod(dir, 0o700)
	}
	return nil
}

// Path returns a path inside the state folder.
func (h *Home) Path(elem ...string) string { return filepath.Join(h.dir, filepath.Join(elem...)) }

// Host identifies this folder among those that share a Temporal cluster.
func (h *Home) Host() string { return h.host }

// Task returns a task's part of the store, which need not exist yet.
func (h *Home) Task(id string) (*Task, error) {
	if !task.ValidID(id) {
		return nil, fmt.Errorf("%.40q is not a task ID", id)
	}
	return &Task{home: h, id: id}, nil
}

// Live lists the tasks that may still hold a sandbox or a secret.
func (h *Home) Live() ([]*Task, error) { return h.tasksIn("live") }

// Busy reports whether a task may be live or have an outbox. It takes no longer for many.
func (h *Home) Busy() bool { return h.hasTasksIn("live") || h.hasTasksIn("outbox") }

func (h *Home) hasTasksIn(dir string) bool {
	f, err := os.Open(h.Path(dir))
	if err != nil {
		return !errors.Is(err, fs.ErrNotExist)
	}
	defer f.Close()
	for {
		names, err := f.Readdirnames(1)
		if err != nil {
			return !errors.Is(err, io.EOF)
		}
		if task.ValidID(names[0]) {
			return true
		}
	}
}

func (h *Home) tasksIn(dir string) ([]*Task, error) {
	entries, err := os.ReadDir(h.Path(dir))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var live []*Task
	for _, entry := range entries {
		if t, err := h.Task(entry.Name()); err == nil {
			live = append(live, t)
		}
	}
	return live, nil
}
