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
	// buffer is a ring. It has the bytes from oldest to end, each at its offset modulo the length.
	buffer  []byte
	oldest  int64
	end     int64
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

func (t *Tape) Write(p []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for !t.closed && !t.unbound && t.end-t.read >= window {
		t.changed.Wait()
	}
	if t.closed {
		return 0, io.ErrClosedPipe
	}
	t.oldest = max(t.oldest, t.read-tapeKeep)
	if need := int(t.end-t.oldest) + len(p); need > len(t.buffer) {
		first, second := t.span(t.oldest, int(t.end-t.oldest))
		t.buffer, t.end = make([]byte, max(need, 2*len(t.buffer), 2<<10)), t.oldest
		t.put(first)
		t.put(second)
	}
	t.put(p)
	t.changed.Broadcast()
	return len(p), nil
}

func (t *Tape) put(p []byte) {
	first, second := t.span(t.end, len(p))
	copy(second, p[copy(first, p):])
	t.end += int64(len(p))
}

// span returns the place of n bytes in the ring.
func (t *Tape) span(offset int64, n int) (first, second []byte) {
	if n == 0 {
		return nil, nil
	}
	at := int(offset % int64(len(t.buffer)))
	first = t.buffer[at:min(at+n, len(t.buffer))]
	return first, t.buffer[:n-len(first)]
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
	buffer := Borrow()
	defer buffer.Return()
	chunk := buffer[:MaxData]
	for {
		n, err := t.next(ctx, chunk, from)
		if n == 0 {
			return err
		}
		if _, err := w.Write(chunk[:n]); err != nil {
			return err
		}
		// A long answer goes in fewer pieces. With the window, one is within tapeKeep.
		if _, onLink := w.(*Stream); onLink && n == MaxData && len(chunk) == MaxData && from >= window {
			chunk = make([]byte, window/2)
		}
		from += int64(n)
	}
}

// next returns no bytes and no error at the tape's end.
func (t *Tape) next(ctx context.Context, chunk []byte, from int64) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for from == t.end && !t.closed && ctx.Err() == nil {
		t.changed.Wait()
	}
	if ctx.Err() != nil {
		return 0, context.Cause(ctx)
	}
	if from < t.oldest || from > t.end {
		return 0, fmt.Errorf("%w: offset %d is outside %d to %d", ErrMalformed, from, t.oldest, t.end)
	}
	first, second := t.span(from, int(min(t.end-from, int64(len(chunk)))))
	n := copy(chunk, first) + copy(chunk[len(first):], second)
	t.read = max(t.read, from+int64(n))
	t.changed.Broadcast()
	return n, nil
}
