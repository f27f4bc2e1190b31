package store

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"filippo.io/age"
)

// Seal keeps a secret that outlasts any one task.
func (h *Home) Seal(name string, secret []byte) error {
	if h.shared != nil {
		return Save(context.Background(), h, "sealed/"+name, secret)
	}
	path := h.Path("sealed", name+".age")
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	return h.seal(path, secret)
}

// Unseal returns what Seal kept. The error is fs.ErrNotExist if there is none.
func (h *Home) Unseal(name string) ([]byte, error) {
	if h.shared != nil {
		return Load[[]byte](context.Background(), h, "sealed/"+name)
	}
	return h.unseal(h.Path("sealed", name+".age"))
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
