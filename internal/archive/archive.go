// Package archive keeps what guests have saved of their files: a task's
// checkpoints, and the results of setup steps that tasks share. To the host an
// archive is only bytes, which it bounds, compresses and hashes (P1).
package archive

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/klauspost/compress/zstd"

	"github.com/sluice-run/sluice/internal/store"
	"github.com/sluice-run/sluice/internal/task"
)

// ErrTooLarge means that an archive has passed one of its Limits.
var ErrTooLarge = errors.New("the archive is too large")

// Limits bound an archive, in bytes: as the guest sends it, and on the host's disk.
type Limits struct{ Sent, Stored int64 }

// Folder holds one task's archives, each named by its hash. The zero Blob is the
// empty archive, which has no file.
type Folder string

func (f Folder) path(blob task.Blob) string {
	return filepath.Join(string(f), filepath.Base(blob.SHA256))
}

// Put stores what r holds. If it fails, nothing is stored.
func (f Folder) Put(r io.Reader, limits Limits) (task.Blob, error) {
	first := make([]byte, 1)
	if _, err := io.ReadFull(r, first); errors.Is(err, io.EOF) {
		return task.Blob{}, nil
	} else if err != nil {
		return task.Blob{}, err
	}
	if err := f.prepare(); err != nil {
		return task.Blob{}, err
	}
	sum := sha256.New()
	stored := &bounded{left: limits.Stored}
	newest := filepath.Join(string(f), ".newest")
	err := store.WriteStream(newest, func(w io.Writer) error {
		stored.w = io.MultiWriter(w, sum)
		packer, err := zstd.NewWriter(stored, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1))
		if err != nil {
			return err
		}
		sent := &bounded{w: packer, left: limits.Sent}
		if _, err = sent.Write(first); err == nil {
			_, err = io.Copy(sent, r)
		}
		if err != nil {
			return err
		}
		return packer.Close()
	})
	if err != nil {
		return task.Blob{}, err
	}
	blob := task.Blob{SHA256: hex.EncodeToString(sum.Sum(nil)), Size: limits.Stored - stored.left}
	if err := os.Rename(newest, f.path(blob)); err != nil {
		return task.Blob{}, err
	}
	return blob, store.SyncDir(string(f))
}

// prepare makes the folder, and removes what a crash left half written.
func (f Folder) prepare() error {
	drafts, _ := os.ReadDir(string(f)) // it may be yet to come
	for _, draft := range drafts {
		if draft.Name()[0] == '.' {
			_ = os.Remove(filepath.Join(string(f), draft.Name())) // costs only room
		}
	}
	if err := os.Mkdir(string(f), 0o700); !errors.Is(err, os.ErrExist) {
		return err
	}
	return nil
}

type bounded struct {
	w    io.Writer
	left int64
}

func (b *bounded) Write(p []byte) (int, error) {
	if b.left -= int64(len(p)); b.left < 0 {
		return 0, ErrTooLarge
	}
	return b.w.Write(p)
}

// Verify returns an error unless the archive is there, as it was stored.
func (f Folder) Verify(blob task.Blob) error {
	if blob == (task.Blob{}) {
		return nil
	}
	file, err := os.Open(f.path(blob))
	if err != nil {
		return err
	}
	defer file.Close()
	sum := sha256.New()
	if _, err := io.Copy(sum, file); err != nil {
		return err
	}
	if hex.EncodeToString(sum.Sum(nil)) != blob.SHA256 {
		return fmt.Errorf("%s was changed after it was stored", file.Name())
	}
	return nil
}

// Copy writes an archive as its guest sent it. Verify it first.
func (f Folder) Copy(w io.Writer, blob task.Blob) error {
	if blob == (task.Blob{}) {
		return nil
	}
	file, err := os.Open(f.path(blob))
	if err != nil {
		return err
	}
	defer file.Close()
	unpacker, err := zstd.NewReader(file, zstd.WithDecoderConcurrency(1))
	if err != nil {
		return err
	}
	defer unpacker.Close()
	_, err = io.Copy(w, unpacker)
	return err
}

// Remove removes an archive, if it is there.
func (f Folder) Remove(blob task.Blob) error {
	if blob == (task.Blob{}) {
		return nil
	}
	return os.RemoveAll(f.path(blob))
}

// Share gives another folder the archive too, which takes no room on the same disk.
func (f Folder) Share(to Folder, blob task.Blob) error {
	if blob == (task.Blob{}) {
		return nil
	}
	if err := errors.Join(to.prepare(), to.Remove(blob)); err != nil {
		return err
	}
	if os.Link(f.path(blob), to.path(blob)) == nil {
		return store.SyncDir(string(to))
	}
	file, err := os.Open(f.path(blob))
	if err != nil {
		return err
	}
	defer file.Close()
	return store.WriteStream(to.path(blob), func(w io.Writer) error {
		_, err := io.Copy(w, file)
		return err
	})
}
