package store

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/sluice-run/sluice/internal/bucket"
	"github.com/sluice-run/sluice/internal/cluster"
	"github.com/sluice-run/sluice/internal/task"
)

// In a cluster the bucket has everything, and a state folder has working copies. These
// are the folders of the bucket in which each task has a name.
const (
	// openDir has a Marker for each task from Create to Finish.
	openDir = "open"
	// secretsDir and filesDir have what its live folder must not lose with its machine.
	secretsDir = "secrets"
	filesDir   = "live"
)

const (
	// objectTime bounds reading or writing a small object, and transferTime any other.
	objectTime   = 20 * time.Second
	transferTime = time.Hour
)

// shared is a state folder's part in a cluster.
type shared struct {
	objects bucket.Bucket
	member  *cluster.Member
	// origin is this machine's own operator's file and environment, which all its tasks use.
	origin task.Origin
	// turns lets one goroutine at a time move a task's cursor.
	turns cluster.Turns

	mu sync.Mutex
	// held has the tasks that this process has taken.
	held map[string]*holding
}

// Join makes the folder one of a cluster's, and gives it the cluster's signing key. It
// must come before any other use of h.
func (h *Home) Join(ctx context.Context, objects bucket.Bucket, member *cluster.Member, origin task.Origin) error {
	h.shared = &shared{objects: objects, member: member, origin: origin, held: map[string]*holding{}}
	return h.Follow(ctx)
}

// Member returns this machine's part in its cluster, or nil if it is in none.
func (h *Home) Member() *cluster.Member {
	if h.shared == nil {
		return nil
	}
	return h.shared.member
}

// Follow brings the folder's copies of the signing key and of any halt up to date.
func (h *Home) Follow(ctx context.Context) error {
	if h.shared == nil {
		return nil
	}
	if err := h.ShareKeys(ctx); err != nil {
		return err
	}
	return h.followHalt(ctx)
}

// Marker says that a task has not finished.
type Marker struct {
	Created time.Time `json:"created"`
	// Holder took it last, unless a crash came between. It is zero until one has.
	Holder cluster.Holder `json:"holder,omitzero"`
}

func (t *Task) key(dir string, elem ...string) string {
	return path.Join(dir, t.id, path.Join(elem...))
}

// Marker returns that of a task in a cluster. The error is fs.ErrNotExist once it has finished.
func (t *Task) Marker(ctx context.Context) (Marker, error) {
	return Load[Marker](ctx, t.home, t.key(openDir))
}

// Finished reports whether nothing is left of the task but its record, on any machine.
func (t *Task) Finished(ctx context.Context) bool {
	_, err := os.Lstat(t.LivePath())
	if err != nil && t.home.shared != nil {
		_, err = t.Marker(ctx)
	}
	return errors.Is(err, fs.ErrNotExist)
}

// Unfinished is Live for all the machines of a cluster together.
func (h *Home) Unfinished(ctx context.Context) ([]*Task, error) {
	if h.shared == nil {
		return h.Live()
	}
	return h.TasksUnder(ctx, openDir)
}

// WithSecrets lists the tasks that may have a secret sealed, on any machine.
func (h *Home) WithSecrets(ctx context.Context) ([]*Task, error) {
	if h.shared == nil {
		return h.Live()
	}
	return h.TasksUnder(ctx, secretsDir)
}

// TasksUnder lists the tasks that have an object, or a folder of them, in a folder of the Objects.
func (h *Home) TasksUnder(ctx context.Context, dir string) (tasks []*Task, err error) {
	ctx, cancel := context.WithTimeout(ctx, objectTime)
	defer cancel()
	entries, err := h.Objects().List(ctx, dir, "")
	for _, entry := range entries {
		id, _, _ := strings.Cut(strings.TrimPrefix(entry.Key, dir+"/"), "/")
		if t, err := h.Task(id); err == nil {
			tasks = append(tasks, t)
		}
	}
	return slices.CompactFunc(tasks, func(a, b *Task) bool { return a.id == b.id }), err
}

// Outage reports whether err is a failure of the bucket that is likely to pass by itself.
func Outage(err error) bool { return errors.Is(err, bucket.ErrUnavailable) }

// briefly bounds work on small objects, for a caller that has no context.
func briefly(work func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(context.Background(), objectTime)
	defer cancel()
	return work(ctx)
}

// createShared is Create in a cluster, where the machine that takes the task makes its live folder.
func (t *Task) createShared() error {
	if err := t.makeRecord(); err != nil {
		return err
	}
	return briefly(func(ctx context.Context) error {
		// The start is about to be signed, with a key that every machine must know.
		if err := t.home.ShareKeys(ctx); err != nil {
			return err
		}
		_, err := bucket.SwapJSON(ctx, t.home.Objects(), t.key(openDir), "", Marker{Created: time.Now().UTC()})
		if errors.Is(err, bucket.ErrConflict) {
			return nil // from an attempt that a crash cut short
		}
		return err
	})
}

func (t *Task) makeRecord() error {
	return errors.Join(os.MkdirAll(t.Path("blobs"), 0o700), os.MkdirAll(t.JournalDir(), 0o700))
}

// sharedOrigin returns this machine's own origin, for as long as an object exists.
func (t *Task) sharedOrigin(key string) (task.Origin, error) {
	return t.home.shared.origin, briefly(func(ctx context.Context) error {
		_, _, err := bucket.Read(ctx, t.home.Objects(), key)
		return err
	})
}

// finishShared removes from the bucket all that a live folder would have.
func (t *Task) finishShared(ctx context.Context) error {
	objects := t.home.Objects()
	if err := errors.Join(bucket.Clear(ctx, objects, t.key(secretsDir)), bucket.Clear(ctx, objects, t.key(filesDir))); err != nil {
		return err
	}
	return objects.Delete(ctx, t.key(openDir))
}

// discardShared leaves a task alone that a machine has taken, since it has started after all.
func (t *Task) discardShared(ctx context.Context) error {
	return t.withCursor(ctx, func(*cursor) error {
		if _, err := t.readChunk(ctx, 1); !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		return errors.Join(os.RemoveAll(t.Path()), bucket.Clear(ctx, t.home.Objects(), t.key("tasks")), t.finishShared(ctx))
	})
}

// shareSecret leaves it to the bucket to encrypt, since each machine has its own sealing key.
func (t *Task) shareSecret(name string, secret []byte) error {
	if t.home.shared == nil {
		return nil
	}
	if err := t.Held(); err != nil {
		return err
	}
	return briefly(func(ctx context.Context) error {
		return t.home.Objects().Put(ctx, t.key(secretsDir, name), bytes.NewReader(secret))
	})
}

// unshareSecret leaves to a machine that has taken the task over what is now its own.
func (t *Task) unshareSecret(name string) error {
	if t.home.shared == nil {
		return nil
	}
	if err := t.Held(); err != nil {
		return err
	}
	return briefly(func(ctx context.Context) error { return t.home.Objects().Delete(ctx, t.key(secretsDir, name)) })
}

// Share lets any machine Fetch a file of the live folder, which must be named by its
// content. For one machine, it does nothing.
func (t *Task) Share(ctx context.Context, elem ...string) error {
	if err := t.Held(); err != nil {
		return err
	}
	return t.upload(ctx, t.LivePath(elem...), t.key(filesDir, elem...))
}

// ShareMissing is Share for those files in a folder that the bucket does not have.
func (t *Task) ShareMissing(ctx context.Context, dir string, names []string) error {
	if t.home.shared == nil || len(names) == 0 {
		return nil
	}
	there, err := t.home.Objects().List(ctx, t.key(filesDir, dir), "")
	for _, name := range names {
		if err == nil && !slices.ContainsFunc(there, func(e bucket.Entry) bool { return path.Base(e.Key) == name }) {
			err = t.Share(ctx, dir, name)
		}
	}
	return err
}

// Fetch gets what Share was given, unless the live folder has it. The error is
// fs.ErrNotExist if it is nowhere.
func (t *Task) Fetch(ctx context.Context, elem ...string) error {
	return t.download(ctx, t.LivePath(elem...), t.key(filesDir, elem...))
}

func (t *Task) upload(ctx context.Context, file, key string) error {
	if t.home.shared == nil {
		return nil
	}
	content, err := os.Open(file)
	if err != nil {
		return err
	}
	defer content.Close()
	ctx, cancel := context.WithTimeout(ctx, transferTime)
	defer cancel()
	if err := t.home.Objects().Put(ctx, key, content); err != nil {
		return fmt.Errorf("copy it to the bucket: %w", err)
	}
	return nil
}

func (t *Task) download(ctx context.Context, file, key string) error {
	if _, err := os.Stat(file); err == nil || t.home.shared == nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, transferTime)
	defer cancel()
	content, _, err := t.home.Objects().Get(ctx, key)
	if err != nil {
		return err
	}
	defer content.Close()
	return bucket.Folder(path.Dir(file)).Put(ctx, path.Base(file), content)
}

// followHalt makes the folder's own file say what the bucket's does.
func (h *Home) followHalt(ctx context.Context) error {
	done, err := h.shared.turns.Take(ctx, haltFile)
	if err != nil {
		return err
	}
	defer done()
	halt, err := Load[Halt](ctx, h, haltFile)
	own, halted := errors.AsType[Halt](h.Halted())
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return h.Lift()
	case err != nil || halted && own.At.Equal(halt.At):
		return err
	}
	return h.Halt(halt)
}

// HaltAll is Halt for every machine, which each learns when it next calls Follow.
// A nil halt lifts it.
func (h *Home) HaltAll(ctx context.Context, halt *Halt) (err error) {
	if halt == nil {
		err = h.Objects().Delete(ctx, haltFile)
	} else {
		err = Save(ctx, h, haltFile, *halt)
	}
	if err != nil {
		return err
	}
	return h.Follow(ctx)
}

// ClusterOrigin returns the operator's file and the environment that Join was given.
func (h *Home) ClusterOrigin() (origin task.Origin, joined bool) {
	if h.shared == nil {
		return origin, false
	}
	return h.shared.origin, true
}
