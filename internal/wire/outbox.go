package wire

import (
	"io"
	"net"
	"runtime"
	"sync"
)

// outboxSize is how much may wait in an outbox before a write does.
const outboxSize = 128 << 10

// outbox gathers a link's writes, so that many frames share a system call and a wake-up
// of the other side. What it holds when the link ends is lost, like what the pipe holds.
type outbox struct {
	mu      sync.Mutex
	changed *sync.Cond
	waiting []byte
	err     error
}

// newOutbox writes to w until it is closed. If that fails, it closes link.
func newOutbox(w io.Writer, link io.Closer) *outbox {
	o := &outbox{}
	o.changed = sync.NewCond(&o.mu)
	go func() {
		for next := o.take(nil); next != nil; next = o.take(next) {
			if _, err := w.Write(next); err != nil {
				o.end(err)
				_ = link.Close() // it is broken already
			}
		}
	}()
	return o
}

func (o *outbox) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for o.err == nil && len(o.waiting) >= outboxSize {
		o.changed.Wait()
	}
	if o.err != nil {
		return 0, o.err
	}
	o.waiting = append(o.waiting, p...)
	o.changed.Broadcast()
	return len(p), nil
}

// take swaps a spent buffer for what is waiting. It returns nil at the end.
func (o *outbox) take(spent []byte) (next []byte) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for o.err == nil && len(o.waiting) == 0 {
		o.changed.Wait()
	}
	if len(o.waiting) < outboxSize {
		// Whoever is ready to run may have more to send.
		o.mu.Unlock()
		runtime.Gosched()
		o.mu.Lock()
	}
	if o.err != nil {
		return nil
	}
	next, o.waiting = o.waiting, spent[:0]
	o.changed.Broadcast()
	return next
}

func (o *outbox) end(cause error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.err == nil {
		o.err = cause
	}
	o.changed.Broadcast()
}

// muxPipe is what yamux runs on.
type muxPipe struct {
	io.Reader
	*outbox
	conn io.Closer
}

func newMuxPipe(from io.Reader, to io.Writer, conn io.Closer) muxPipe {
	return muxPipe{from, newOutbox(to, conn), conn}
}

func (p muxPipe) Close() error {
	p.end(net.ErrClosed)
	return p.conn.Close()
}
