package wire

import (
	"context"
	"fmt"
	"io"
	"sync"
)

// tapeKeep is more than a link can have on its way, so whatever a dead link
// lost is still on the tape.
const tapeKeep = 2 * window

// Tape is the sending end of bytes that outlive a link. It holds a little of
// what is still to be sent, and enough of what was sent to go back to any
// offset that the other side can be at. Its size is bounded: Write blocks while
// nobody reads.
type Tape struct {
	mu      sync.Mutex
	changed *sync.Cond
	buffer  []byte
	oldest  int64 // the offset of buffer[0]
	read    int64 // the furthest offset that was handed out
	closed  bool
	unbound bool
}

// NewTape returns an empty tape.
func NewTape() *Tape {
	t := &Tape{}
	t.changed = sync.NewCond(&t.mu)
	return t
}

func (t *Tape) end() int64 { return t.oldest + int64(len(t.buffer)) }

func (t *Tape) Write(p []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for !t.closed && !t.unbound && t.end()-t.read >= window {
		t.changed.Wait()
	}
	if t.closed {
		return 0, io.ErrClosedPipe
	}
	if spent := t.read - t.oldest - tapeKeep; spent >= tapeKeep {
		t.buffer = t.buffer[:copy(t.buffer, t.buffer[spent:])]
		t.oldest += spent
	}
	t.buffer = append(t.buffer, p...)
	t.changed.Broadcast()
	return len(p), nil
}

// Close ends the tape. Writes fail from now on, and readers get what is left.
func (t *Tape) Close() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.closed = true
	t.changed.Broadcast()
}

// Unbound stops Write from blocking, for a writer that is about to finish.
func (t *Tape) Unbound() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.unbound = true
	t.changed.Broadcast()
}

// Rewind returns the earliest offset that the other side can be at.
func (t *Tape) Rewind() int64 {
	t.mu.Lock()
	defer t.mu.Unlock()
	return max(0, t.read-tapeKeep)
}

// Play copies the tape to w from an offset, until it is closed and all is sent.
func (t *Tape) Play(ctx context.Context, w io.Writer, from int64) error {
	defer context.AfterFunc(ctx, func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		t.changed.Broadcast()
	})()
	chunk := make([]byte, MaxData)
	for {
		n, err := t.next(ctx, chunk, from)
		if n == 0 {
			return err
		}
		if _, err := w.Write(chunk[:n]); err != nil {
			return err
		}
		from += int64(n)
	}
}

// next returns no bytes and no error at the tape's end.
func (t *Tape) next(ctx context.Context, chunk []byte, from int64) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for from == t.end() && !t.closed && ctx.Err() == nil {
		t.changed.Wait()
	}
	if ctx.Err() != nil {
		return 0, context.Cause(ctx)
	}
	if from < t.oldest || from > t.end() {
		return 0, fmt.Errorf("%w: offset %d is outside %d to %d", ErrMalformed, from, t.oldest, t.end())
	}
	n := copy(chunk, t.buffer[from-t.oldest:])
	t.read = max(t.read, from+int64(n))
	t.changed.Broadcast()
	return n, nil
}
