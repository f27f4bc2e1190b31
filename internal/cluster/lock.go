package cluster

import (
	"context"
	"errors"
	"io/fs"
	"sync"
	"time"

	"github.com/sluice-run/sluice/internal/bucket"
)

// Turns is a mutex for each name, within one process. The zero Turns is ready for use.
type Turns struct {
	mu sync.Mutex
	// taken has a channel for each name that is, which is closed when it no longer is.
	taken map[string]chan struct{}
}

// Take waits for the name to be free.
func (t *Turns) Take(ctx context.Context, name string) (done func(), err error) {
	for {
		t.mu.Lock()
		other, busy := t.taken[name]
		if !busy {
			break
		}
		t.mu.Unlock()
		select {
		case <-other:
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
	defer t.mu.Unlock()
	if t.taken == nil {
		t.taken = map[string]chan struct{}{}
	}
	own := make(chan struct{})
	t.taken[name] = own
	return func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		delete(t.taken, name)
		close(own)
	}, nil
}

// Lock waits for the sole right to the object at key, which lasts until unlock or the
// end of this machine's term. The context that it returns ends with either.
func (m *Member) Lock(ctx context.Context, key string) (held context.Context, unlock func(), err error) {
	done, err := m.turns.Take(ctx, key)
	if err != nil {
		return nil, nil, err
	}
	self, err := m.acquire(ctx, key)
	// A write that failed may have been made all the same.
	release := func() { m.release(key, self, done) }
	if err != nil {
		release()
		return nil, nil, err
	}
	held, cancel := context.WithCancelCause(context.WithValue(ctx, termKey{}, self))
	go func() {
		for sleep(held, m.Interval()/4) == nil {
			if now, _ := m.Self(); now != self {
				cancel(ErrLapsed)
			}
		}
	}()
	return held, func() { cancel(nil); release() }, nil
}

type termKey struct{}

// Holds returns ErrLapsed if ctx came from a Lock that may have been lost.
func (m *Member) Holds(ctx context.Context) error {
	self, _ := m.Self()
	if then, locked := ctx.Value(termKey{}).(Holder); locked && then != self {
		return ErrLapsed
	}
	return nil
}

// acquire returns the holder in whose name it wrote, or tried to.
func (m *Member) acquire(ctx context.Context, key string) (Holder, error) {
	for pause := 10 * time.Millisecond; ; pause = min(2*pause, m.Interval()/4) {
		self, err := m.Self()
		if err != nil {
			return Holder{}, err
		}
		holder, version, err := bucket.ReadJSON[Holder](ctx, m.objects, key)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return Holder{}, err
		}
		taken, err := m.Lives(ctx, holder)
		if err != nil {
			return Holder{}, err
		}
		if !taken || holder == self {
			if _, err := bucket.SwapJSON(ctx, m.objects, key, version, self); !errors.Is(err, bucket.ErrConflict) {
				return self, err
			}
		}
		if err := sleep(ctx, pause); err != nil {
			return Holder{}, err
		}
	}
}

// release frees a lock, and then calls done. If the bucket fails, it goes on trying in
// the background, since others would wait for as long as the term lasts.
func (m *Member) release(key string, self Holder, done func()) {
	free := func() bool {
		m.mu.Lock()
		over := m.self.Holder != self || m.self.State == Left
		m.mu.Unlock()
		if over {
			return true
		}
		ctx, cancel := context.WithTimeout(context.Background(), m.self.Timeout)
		defer cancel()
		holder, version, err := bucket.ReadJSON[Holder](ctx, m.objects, key)
		if holder == self {
			_, err = bucket.SwapJSON(ctx, m.objects, key, version, Holder{})
		}
		return err == nil || errors.Is(err, bucket.ErrConflict) || errors.Is(err, fs.ErrNotExist)
	}
	if free() {
		done()
		return
	}
	go func() {
		defer done()
		for !free() {
			time.Sleep(m.Interval())
		}
	}()
}
