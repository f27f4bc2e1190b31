package store

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"filippo.io/age"

	"github.com/sluice-run/sluice/internal/bucket"
	"github.com/sluice-run/sluice/internal/task"
)

// Seal keeps a secret that outlasts any one task, on this machine.
func (h *Home) Seal(name string, secret []byte) error {
	path := h.Path("sealed", name+".age")
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	return h.seal(path, secret)
}

// Unseal returns what Seal kept. The error is fs.ErrNotExist if there is none.
func (h *Home) Unseal(name string) ([]byte, error) {
	return h.unseal(h.Path("sealed", name+".age"))
}

// ReplaceSecret gives use the secret of that name, or nil if there is none, and keeps
// what it returns, unless that is nil. It is for a secret that using spends: one use runs
// at a time, on all machines together. If the new one cannot be stored, it is tried again
// in the background, and the next use waits for that.
func (h *Home) ReplaceSecret(ctx context.Context, name string, use func(secret []byte) ([]byte, error)) error {
	done, err := h.replacing.Take(ctx, name)
	if err != nil {
		return err
	}
	held, unlock, err := h.Lock(ctx, "sealed/"+name)
	if err != nil {
		done()
		return err
	}
	release := func() { unlock(); done() }
	secret, version, err := h.loadSecret(ctx, name)
	if err == nil {
		err = h.locked(held)
	}
	if err == nil {
		secret, err = use(secret)
	}
	if err != nil || secret == nil || h.storeSecret(name, version, secret) == nil {
		release()
		return err
	}
	go func() {
		defer release()
		for h.storeSecret(name, version, secret) != nil {
			time.Sleep(time.Second)
		}
	}()
	return nil
}

func (h *Home) loadSecret(ctx context.Context, name string) (secret []byte, version bucket.Version, err error) {
	if h.shared == nil {
		secret, err = h.Unseal(name)
		err = task.Permanent(err)
	} else {
		ctx, cancel := context.WithTimeout(ctx, objectTime)
		defer cancel()
		secret, version, err = bucket.ReadJSON[[]byte](ctx, h.Objects(), "sealed/"+name)
	}
	if errors.Is(err, fs.ErrNotExist) {
		err = nil
	}
	return secret, version, err
}

// storeSecret needs no lock in a cluster, since it replaces only the version that was spent.
func (h *Home) storeSecret(name string, spent bucket.Version, secret []byte) error {
	if h.shared == nil {
		return h.Seal(name, secret)
	}
	return briefly(func(ctx context.Context) error {
		if _, err := bucket.SwapJSON(ctx, h.Objects(), "sealed/"+name, spent, secret); !errors.Is(err, bucket.ErrConflict) {
			return err
		}
		return nil // a later one is there, or this one after a reply that was lost
	})
}

func (h *Home) seal(path string, secret []byte) error {
	var sealed bytes.Buffer
	w, err := age.Encrypt(&sealed, h.Recipient())
	if err != nil {
		return err
	}
	if _, err := w.Write(secret); err != nil {
		return err
	}
	if err := w.Close(); err != nil {
		return err
	}
	return WriteFile(path, sealed.Bytes())
}

func (h *Home) unseal(path string) ([]byte, error) {
	sealed, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	r, err := age.Decrypt(bytes.NewReader(sealed), h.Identities()...)
	if err != nil {
		return nil, fmt.Errorf("unseal %s: %w", path, err)
	}
	return io.ReadAll(r)
}
