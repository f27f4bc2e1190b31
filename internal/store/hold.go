package store

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"sync/atomic"
	"time"

	"github.com/sluice-run/sluice/internal/bucket"
	"github.com/sluice-run/sluice/internal/cluster"
	"github.com/sluice-run/sluice/internal/task"
)

// logDelay is how long the log gathers before it goes to the bucket by itself.
const logDelay = 500 * time.Millisecond

// holding is a task that this process has taken.
type holding struct {
	holder cluster.Holder
	cursor *cursor
	// due says that a flush is on its way.
	due atomic.Bool
}

func (t *Task) holding() *holding {
	s := t.home.shared
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.held[t.id]
}

func (t *Task) letGo() {
	s := t.home.shared
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.held, t.id)
}

// Held returns task.ErrMoved unless this machine may act for the task at this moment.
// It does no I/O. A machine that is in no cluster always may.
func (t *Task) Held() error {
	if t.home.shared == nil {
		return nil
	}
	self, err := t.home.shared.member.Self()
	if err != nil {
		return fmt.Errorf("%w: %w", task.ErrMoved, err)
	}
	if h := t.holding(); h == nil || h.holder != self {
		return task.ErrMoved
	}
	return nil
}

var (
	// ErrOvertaken means that another machine has written to a task since this one held
	// it, so that its live folder is of no more use.
	ErrOvertaken = fmt.Errorf("%w: another has taken it over", task.ErrMoved)
	// ErrFinished means that a task has finished, or never was.
	ErrFinished = errors.New("the cluster has no such task, or it has ended")
)

// Take makes this machine the task's holder, with a live folder, unless one that lives
// holds it: that is task.ErrMoved. After ErrOvertaken or ErrFinished, Drop what is here.
func (t *Task) Take(ctx context.Context) error {
	if t.Held() == nil {
		return nil
	}
	s := t.home.shared
	return t.withCursor(ctx, func(c *cursor) error {
		self, err := s.member.Self()
		if err != nil || t.Held() == nil {
			return t.Held()
		}
		marker, version, err := bucket.ReadJSON[Marker](ctx, s.objects, t.key(openDir))
		if errors.Is(err, fs.ErrNotExist) {
			return ErrFinished
		} else if err != nil {
			return err
		}
		if err := t.claim(ctx, c, self); err != nil {
			return err
		}
		marker.Holder = self
		if _, err := bucket.SwapJSON(ctx, s.objects, t.key(openDir), version, marker); err != nil && !errors.Is(err, bucket.ErrConflict) {
			return err
		}
		if err := t.furnish(ctx, c); err != nil {
			return err
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		s.held[t.id] = &holding{holder: self, cursor: c}
		return nil
	})
}

func (t *Task) claim(ctx context.Context, c *cursor, self cluster.Holder) error {
	for claimed := false; !claimed; {
		if err := t.pull(ctx, c); errors.Is(err, task.ErrMoved) {
			return ErrOvertaken
		} else if err != nil {
			return err
		}
		// Only a drop that a crash cut short leaves a live folder beside another's chunks.
		if c.Holder.Host != self.Host && t.working() {
			return ErrOvertaken
		}
		taken, err := t.home.shared.member.Lives(ctx, c.Holder)
		if err != nil {
			return err
		}
		if taken && c.Holder != self {
			return task.ErrMoved
		}
		if claimed, err = t.push(ctx, c, chunk{Holder: self}); err != nil {
			return err
		}
	}
	if err := t.makeRecord(); err != nil {
		return err
	}
	return WriteJSON(t.Path(cursorFile), c)
}

// furnish makes the live folder, with the task's leases and secrets, whole or not at all.
func (t *Task) furnish(ctx context.Context, c *cursor) error {
	if t.working() {
		return nil
	}
	draft := t.home.Path("live", "."+t.id)
	if err := errors.Join(os.RemoveAll(draft), os.MkdirAll(draft, 0o700)); err != nil {
		return err
	}
	if c.Leases != nil {
		if err := WriteFile(path.Join(draft, LeasesFile), c.Leases); err != nil {
			return err
		}
	}
	secrets, err := t.home.Objects().List(ctx, t.key(secretsDir), "")
	if err != nil {
		return err
	}
	for _, entry := range secrets {
		secret, _, err := bucket.Read(ctx, t.home.Objects(), entry.Key)
		if err == nil {
			err = t.home.seal(path.Join(draft, path.Base(entry.Key)+".age"), secret)
		}
		if err != nil {
			return err
		}
	}
	return commitDraft(draft, t.LivePath())
}

// Flush returns once the bucket has all that the journal, the log and the LeasesFile
// have. If it fails, the caller must not do what they say. Calls that come together
// share a write. For one machine, it does nothing.
func (t *Task) Flush() error {
	if t.home.shared == nil {
		return nil
	}
	return briefly(func(ctx context.Context) error {
		return t.withCursor(ctx, func(c *cursor) error { return t.flush(ctx, c) })
	})
}

func (t *Task) flush(ctx context.Context, c *cursor) error {
	// cursorEvery bounds the chunks that a restart reads again.
	const cursorEvery = 256
	for {
		if err := t.Held(); err != nil {
			return err
		}
		next, all, err := t.unsent(c)
		if err != nil || next.Parts == nil && next.Leases == nil {
			return err
		}
		next.Holder = c.Holder
		pushed, err := t.push(ctx, c, next)
		switch {
		case err != nil:
			return fmt.Errorf("write to the bucket: %w", err)
		case !pushed:
			// It is another machine's chunk, or one of this one's whose reply was lost.
			err = t.pull(ctx, c)
		case c.Chunks%cursorEvery == 0:
			err = WriteJSON(t.Path(cursorFile), c)
		}
		if err != nil || pushed && all {
			return err
		}
	}
}

// FlushSoon is Flush for what nothing waits on.
func (t *Task) FlushSoon() {
	if t.home.shared == nil {
		return
	}
	if h := t.holding(); h != nil && !h.due.Swap(true) {
		time.AfterFunc(logDelay, func() {
			h.due.Store(false)
			_ = t.Flush() // the next one makes up for it
		})
	}
}

// Release lets any machine take the task at once. Drop follows.
func (t *Task) Release(ctx context.Context) error {
	return t.withCursor(ctx, func(c *cursor) error {
		if err := t.flush(ctx, c); err != nil {
			return err
		}
		defer t.letGo()
		_, err := t.push(ctx, c, chunk{})
		return err
	})
}

// Drop removes the live folder of a task that this machine no longer holds, and its
// copy of the journal and the log, which may have what the bucket never got.
func (t *Task) Drop(ctx context.Context) error {
	return t.withCursor(ctx, func(*cursor) error {
		t.letGo()
		for _, name := range []string{t.Path(cursorFile), t.JournalDir(), t.Path(logFile), t.LivePath()} {
			if err := os.RemoveAll(name); err != nil {
				return err
			}
		}
		return nil
	})
}

// finishHeld is Finish in a cluster, which only the holder may do.
func (t *Task) finishHeld(ctx context.Context) error {
	return t.withCursor(ctx, func(c *cursor) error {
		if err := t.flush(ctx, c); err != nil {
			return err
		}
		if err := errors.Join(WriteJSON(t.Path(cursorFile), c), t.finishShared(ctx)); err != nil {
			return err
		}
		defer t.letGo()
		return os.RemoveAll(t.LivePath())
	})
}

// Holder returns whoever took the task last, or nobody.
func (t *Task) Holder(ctx context.Context) (holder cluster.Holder, err error) {
	if err := t.Refresh(ctx); err != nil {
		return holder, err
	}
	err = t.withCursor(ctx, func(c *cursor) error {
		holder = c.Holder
		return nil
	})
	return holder, err
}
