package flock

import (
	"context"
	"errors"
	"io/fs"
	"path/filepath"
	"syscall"
	"testing"
)

// free reports whether the lock can be had without a wait.
func free(t *testing.T, path string, mode Mode) bool {
	t.Helper()
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	lock, err := File(ended, path, mode)
	if err == nil {
		err = lock.Close()
	}
	if err != nil && !errors.Is(err, context.Canceled) {
		t.Fatal(err)
	}
	return err == nil
}

func TestOnlySharedLocksAreHeldTogether(t *testing.T) {
	for _, held := range []Mode{Shared, Exclusive} {
		path := filepath.Join(t.TempDir(), "lock")
		lock, err := File(t.Context(), path, held)
		if err != nil {
			t.Fatal(err)
		}
		if shared, exclusive := free(t, path, Shared), free(t, path, Exclusive); shared != (held == Shared) || exclusive {
			t.Errorf("beside mode %d, a shared lock is free: %t, and an exclusive one: %t", held, shared, exclusive)
		}
		// A child has such a copy between its fork and its exec.
		copied, err := syscall.Dup(int(lock.f.Fd()))
		if err := errors.Join(err, lock.Close()); err != nil {
			t.Fatal(err)
		}
		if !free(t, path, Exclusive) {
			t.Errorf("mode %d is still held after Close", held)
		}
		if err := syscall.Close(copied); err != nil {
			t.Fatal(err)
		}
	}
}

func TestAFolderIsNotMade(t *testing.T) {
	if _, err := Folder(t.Context(), filepath.Join(t.TempDir(), "missing"), Exclusive); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("got %v", err)
	}
}
