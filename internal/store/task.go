package store

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/sluice-run/sluice/internal/task"
)

// Task is one task's part of the store. It has two folders. The record
// (journal, log, blobs) stays. The live folder (sandbox, spool, sealed secrets)
// exists from Create to Finish, so whatever has one is the janitor's business.
type Task struct {
	home *Home
	id   string
}

// ID returns the task's ID.
func (t *Task) ID() string { return t.id }

// Path returns a path in the task's record.
func (t *Task) Path(elem ...string) string {
	return t.home.Path("tasks", t.id, filepath.Join(elem...))
}

// LivePath returns a path in the task's live folder.
func (t *Task) LivePath(elem ...string) string {
	return t.home.Path("live", t.id, filepath.Join(elem...))
}

// JournalDir returns the folder of the task's journal.
func (t *Task) JournalDir() string { return t.Path("journal") }

// Create makes the task's folders, and seals its origin.
func (t *Task) Create(origin task.Origin) error {
	if t.home.shared != nil {
		return t.createShared()
	}
	for _, dir := range []string{t.LivePath(), t.Path("blobs"), t.JournalDir()} {
		if err := os.MkdirAll(dir, 0o700); err != nil {
			return err
		}
	}
	for _, dir := range []string{t.Path(), t.home.Path("tasks"), t.home.Path("live"), t.home.Path()} {
		if err := SyncDir(dir); err != nil {
			return err
		}
	}
	data, err := json.Marshal(origin)
	if err != nil {
		return err
	}
	return t.Seal("origin", data)
}

// Origin returns what Create sealed or, in a cluster, this machine's own.
func (t *Task) Origin() (task.Origin, error) {
	switch s := t.home.shared; {
	case s == nil:
		return t.origin(t.LivePath("origin.age"))
	case t.working():
		return s.origin, nil
	}
	return t.sharedOrigin(t.key(openDir))
}

func (t *Task) origin(path string) (task.Origin, error) {
	var origin task.Origin
	data, err := t.home.unseal(path)
	if err == nil {
		err = json.Unmarshal(data, &origin)
	}
	return origin, err
}

// Finish removes the live folder, with every secret in it.
func (t *Task) Finish() error {
	if t.home.shared != nil {
		return briefly(t.finishHeld)
	}
	return os.RemoveAll(t.LivePath())
}

// Discard removes all trace of a task that never started.
func (t *Task) Discard() error {
	if t.home.shared != nil {
		return briefly(t.discardShared)
	}
	return errors.Join(os.RemoveAll(t.Path()), t.Finish())
}

// Put stores what r holds.
func (t *Task) Put(r io.Reader) (task.Blob, error) {
	return t.Write(func(w io.Writer) error {
		_, err := io.Copy(w, r)
		return err
	})
}

// Write stores what fill writes. If fill fails, nothing is stored.
func (t *Task) Write(fill func(io.Writer) error) (task.Blob, error) {
	sum := sha256.New()
	draft, err := writeDraft(t.Path("blobs"), func(w io.Writer) error { return fill(io.MultiWriter(w, sum)) })
	if err != nil {
		return task.Blob{}, err
	}
	info, err := os.Stat(draft)
	if err != nil {
		return task.Blob{}, errors.Join(err, os.Remove(draft))
	}
	blob := task.Blob{SHA256: hex.EncodeToString(sum.Sum(nil)), Size: info.Size()}
	if err := commitDraft(draft, t.Path("blobs", blob.SHA256)); err != nil {
		return blob, err
	}
	return blob, t.upload(context.Background(), t.Path("blobs", blob.SHA256), t.key("tasks", "blobs", blob.SHA256))
}

// Open opens a blob, after checking that it still has its hash. The zero Blob
// is empty.
func (t *Task) Open(blob task.Blob) (io.ReadCloser, error) {
	if blob == (task.Blob{}) {
		return io.NopCloser(bytes.NewReader(nil)), nil
	}
	want, err := hex.DecodeString(blob.SHA256)
	if err != nil || len(want) != sha256.Size {
		return nil, fmt.Errorf("%.80q does not name a blob", blob.SHA256)
	}
	if err := t.download(context.Background(), t.Path("blobs", blob.SHA256), t.key("tasks", "blobs", blob.SHA256)); err != nil {
		return nil, err
	}
	f, err := os.Open(t.Path("blobs", blob.SHA256))
	if err != nil {
		return nil, err
	}
	sum := sha256.New()
	if _, err = io.Copy(sum, f); err == nil && !bytes.Equal(sum.Sum(nil), want) {
		err = task.Permanent(fmt.Errorf("%s was changed after it was stored", f.Name()))
	}
	if err == nil {
		_, err = f.Seek(0, io.SeekStart)
	}
	if err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return f, nil
}

// Read returns a blob that is small enough to hold in memory.
func (t *Task) Read(blob task.Blob) ([]byte, error) {
	r, err := t.Open(blob)
	if err != nil {
		return nil, err
	}
	data, err := io.ReadAll(r)
	return data, errors.Join(err, r.Close())
}

// Seal stores a secret under a name, encrypted.
func (t *Task) Seal(name string, secret []byte) error {
	if err := t.home.seal(t.LivePath(name+".age"), secret); err != nil {
		return err
	}
	return t.shareSecret(name, secret)
}

// Unseal returns a secret. The error is fs.ErrNotExist if there is none.
func (t *Task) Unseal(name string) ([]byte, error) { return t.home.unseal(t.LivePath(name + ".age")) }

// Erase removes a secret, if it is there.
func (t *Task) Erase(name string) error {
	err := os.Remove(t.LivePath(name + ".age"))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	return errors.Join(SyncDir(t.LivePath()), t.unshareSecret(name))
}
