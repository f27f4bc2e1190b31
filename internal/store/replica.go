package store

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/sluice-run/sluice/internal/bucket"
	"github.com/sluice-run/sluice/internal/cluster"
	"github.com/sluice-run/sluice/internal/flock"
	"github.com/sluice-run/sluice/internal/task"
)

// In a cluster, what is appended to a task's journal and log goes to the bucket as
// numbered chunks. Each is created only if its number is free, and that is the fence:
// once another machine has written a chunk, the one before it can write no more.

const (
	chunkFormat = 1
	// chunkBytes is the most that one chunk holds of the files.
	chunkBytes = 4 << 20
	// readAhead is how many chunks are fetched at once.
	readAhead = 16

	cursorFile = "cursor.json"
	logFile    = "log.jsonl"
	// LeasesFile is in a live folder, and follows the task to another machine when it is flushed.
	LeasesFile = "leases.json"
)

type chunk struct {
	Format int `json:"format"`
	// Holder holds the task from this chunk on. It is zero if the task was let go.
	Holder cluster.Holder `json:"holder,omitzero"`
	Parts  []part         `json:"parts,omitempty"`
	// Leases is the whole LeasesFile, if that has changed.
	Leases []byte `json:"leases,omitempty"`
}

// part is a piece of a file in the task's record.
type part struct {
	Name   string `json:"name"`
	Offset int64  `json:"offset"`
	Data   []byte `json:"data"`
}

// cursor is what the first so many chunks come to. The stored one may be behind the
// files, since applying a chunk again changes nothing.
type cursor struct {
	Chunks int64            `json:"chunks"`
	Holder cluster.Holder   `json:"holder,omitzero"`
	Sizes  map[string]int64 `json:"sizes"`
	Leases []byte           `json:"leases,omitempty"`
}

func (c *cursor) pass(next chunk) {
	c.Chunks, c.Holder = c.Chunks+1, next.Holder
	for _, p := range next.Parts {
		c.Sizes[p.Name] = p.Offset + int64(len(p.Data))
	}
	if next.Leases != nil {
		c.Leases = next.Leases
	}
}

func (t *Task) chunkKey(n int64) string { return t.key("tasks", "chunks", fmt.Sprintf("%012d", n)) }

// withCursor runs work with the task's cursor to itself.
func (t *Task) withCursor(ctx context.Context, work func(*cursor) error) error {
	done, err := t.home.shared.turns.Take(ctx, t.id)
	if err != nil {
		return err
	}
	defer done()
	// A command may read the task beside this folder's server.
	if lock, err := flock.Folder(ctx, t.Path(), flock.Exclusive); err == nil {
		defer lock.Close()
	} else if !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if h := t.holding(); h != nil {
		return work(h.cursor)
	}
	stored, err := ReadJSON[cursor](t.Path(cursorFile))
	if err != nil {
		stored = cursor{Sizes: map[string]int64{}} // the bucket has it all
	}
	return work(&stored)
}

// Refresh brings this machine's copy of the task's journal and log up to date. For one
// machine, or the one that holds the task, it does nothing.
func (t *Task) Refresh(ctx context.Context) error {
	if t.home.shared == nil || t.Held() == nil {
		return nil
	}
	err := t.withCursor(ctx, func(c *cursor) error { return t.pull(ctx, c) })
	if err != nil && !errors.Is(err, task.ErrMoved) {
		return fmt.Errorf("read task %s from the bucket: %w", t.id, err)
	}
	return nil
}

// Leases returns the LeasesFile, from whichever machine has the task.
func (t *Task) Leases(ctx context.Context) (data []byte, err error) {
	if t.home.shared == nil || t.Held() == nil {
		return os.ReadFile(t.LivePath(LeasesFile))
	}
	if err := t.Refresh(ctx); err != nil {
		return nil, err
	}
	err = t.withCursor(ctx, func(c *cursor) error {
		if data = c.Leases; data == nil {
			return fs.ErrNotExist
		}
		return nil
	})
	return data, err
}

func (t *Task) readChunk(ctx context.Context, n int64) (chunk, error) {
	c, err := Load[chunk](ctx, t.home, t.chunkKey(n))
	if c.Format > chunkFormat {
		err = fmt.Errorf("the task's record has format %d and this Sluice reads %d; upgrade Sluice", c.Format, chunkFormat)
	}
	return c, err
}

// working reports whether the folder has a working copy, which may be ahead of the bucket.
func (t *Task) working() bool {
	_, err := os.Stat(t.LivePath())
	return err == nil
}

// pull applies the chunks after c. It stops with task.ErrMoved before it would mix
// another machine's with a working copy.
func (t *Task) pull(ctx context.Context, c *cursor) error {
	first, err := t.readChunk(ctx, c.Chunks+1)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	later, err := t.home.Objects().List(ctx, path.Dir(t.chunkKey(0)), t.chunkKey(c.Chunks+1))
	if err != nil {
		return err
	}
	if err := t.makeRecord(); err != nil {
		return err
	}
	last := c.Chunks + 1 + int64(len(later))
	for batch := []chunk{first}; len(batch) > 0; {
		if err := t.apply(c, batch); err != nil {
			return err
		}
		batch = make([]chunk, min(readAhead, last-c.Chunks))
		var all errgroup.Group
		for i := range batch {
			all.Go(func() (err error) {
				batch[i], err = t.readChunk(ctx, c.Chunks+1+int64(i))
				return err
			})
		}
		if err := all.Wait(); errors.Is(err, fs.ErrNotExist) {
			return task.Permanent(errors.New("a part of the task's record is missing from the bucket"))
		} else if err != nil {
			return err
		}
	}
	return nil
}

// apply writes chunks to the record, durably, and then moves c past them.
func (t *Task) apply(c *cursor, chunks []chunk) (err error) {
	files := map[string][]part{}
	for _, next := range chunks {
		if next.Holder.Host != t.home.host && t.working() {
			t.letGo()
			return task.ErrMoved
		}
		for _, p := range next.Parts {
			if !filepath.IsLocal(p.Name) {
				return fmt.Errorf("%.80q is not a file of a task's record", p.Name)
			}
			files[p.Name] = append(files[p.Name], p)
		}
	}
	// In order, so that a reader never meets a segment before the end of the last.
	for _, name := range slices.Sorted(maps.Keys(files)) {
		f, err := os.OpenFile(t.Path(name), os.O_WRONLY|os.O_CREATE, 0o600)
		if err != nil {
			return err
		}
		for _, p := range files[name] {
			if err == nil {
				_, err = f.WriteAt(p.Data, p.Offset)
			}
		}
		if err := errors.Join(err, f.Sync(), f.Close(), SyncDir(filepath.Dir(f.Name()))); err != nil {
			return err
		}
	}
	for _, next := range chunks {
		c.pass(next)
	}
	return WriteJSON(t.Path(cursorFile), c)
}

// unsent returns the next chunk of what the working copy has beyond c, and whether that is all.
func (t *Task) unsent(c *cursor) (next chunk, all bool, err error) {
	segments, err := os.ReadDir(t.JournalDir())
	if err != nil {
		return next, false, err
	}
	var names []string
	for _, segment := range segments {
		if filepath.Ext(segment.Name()) == ".jsonl" {
			names = append(names, path.Join(filepath.Base(t.JournalDir()), segment.Name()))
		}
	}
	leases, err := os.ReadFile(t.LivePath(LeasesFile))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return next, false, err
	}
	if !bytes.Equal(leases, c.Leases) {
		next.Leases = leases
	}
	room := int64(chunkBytes)
	for _, name := range append(names, logFile) {
		offset, known := c.Sizes[name]
		info, err := os.Stat(t.Path(name))
		if errors.Is(err, fs.ErrNotExist) || err == nil && known && info.Size() <= offset {
			continue
		}
		data, err := readPart(t.Path(name), offset, room)
		if err != nil {
			return next, false, err
		}
		next.Parts = append(next.Parts, part{name, offset, data})
		if room -= int64(len(data)); room == 0 {
			return next, false, nil
		}
	}
	return next, true, nil
}

func readPart(name string, offset, most int64) ([]byte, error) {
	f, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return io.ReadAll(io.NewSectionReader(f, offset, most))
}

// push writes the chunk after c, and reports whether its number was free.
func (t *Task) push(ctx context.Context, c *cursor, next chunk) (bool, error) {
	next.Format = chunkFormat
	ctx, cancel := context.WithTimeout(ctx, objectTime)
	defer cancel()
	_, err := bucket.SwapJSON(ctx, t.home.Objects(), t.chunkKey(c.Chunks+1), "", next)
	if errors.Is(err, bucket.ErrConflict) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	c.pass(next)
	return true, nil
}
