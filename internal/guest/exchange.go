package guest

import (
	"bytes"
	"context"
	"errors"
	"io"
	"sync"
	"sync/atomic"

	"github.com/sluice-run/sluice/internal/wire"
)

// maxReplay is how much of the end of a request's body is kept, to send it again
// if a link ends before the gate has taken it. It is more than can be on its way.
const maxReplay = 1 << 20

// exchange is one request. Reading it gives the gate's answer, on whichever
// link is current, so its client notices neither a park nor a restart.
type exchange struct {
	ctx     context.Context
	links   *links
	request wire.Request
	body    *replayBody
	// opening says that nothing is sent until the gate has answered.
	opening bool

	link     *wire.Link
	stream   *wire.Stream
	unwatch  func() bool
	uploaded chan struct{}
}

func newExchange(ctx context.Context, links *links, request wire.Request, body io.Reader) *exchange {
	x := &exchange{ctx: ctx, links: links, request: request, body: &replayBody{r: body}}
	x.body.ended.Store(request.Length == 0)
	return x
}

func (x *exchange) Read(p []byte) (int, error) {
	if len(p) == 0 {
		return 0, nil
	}
	for {
		if x.stream == nil {
			if err := x.attach(); err != nil {
				return 0, err
			}
		}
		n, _ := x.stream.Read(p)
		if n > 0 {
			x.request.Offset += int64(n)
			return n, nil
		}
		if err := x.detach(); err != nil {
			return 0, err
		}
	}
}

// detach leaves a stream that has ended. It is an error unless the link ended too.
func (x *exchange) detach() error {
	x.unwatch()
	x.stream.Close()
	x.stream = nil
	select {
	case <-x.link.Done():
		return x.ctx.Err()
	default:
		return errors.New("the gate closed the connection")
	}
}

func (x *exchange) attach() error {
	for {
		link, err := x.links.after(x.ctx, x.link)
		if err != nil {
			return err
		}
		x.link = link
		stream, err := link.Open()
		if err != nil {
			continue
		}
		x.stream, x.unwatch = stream, context.AfterFunc(x.ctx, stream.Close)
		err = x.greet()
		if err == nil || errors.As(err, new(wire.Failure)) {
			return err
		}
		if err := x.detach(); err != nil {
			return err
		}
	}
}

func (x *exchange) greet() error {
	again := x.request.Again
	// Most requests have no body, and go in one piece.
	if !again && !x.opening && x.request.Length == 0 {
		var whole bytes.Buffer
		err := errors.Join(wire.Send(&whole, x.request), wire.BodyWriter{W: &whole}.Close())
		if x.request.Again = true; err == nil {
			_, err = whole.WriteTo(x.stream)
		}
		return err
	}
	err := wire.Send(x.stream, x.request)
	x.request.Again = true
	if err != nil {
		return err
	}
	attached := wire.Attached{Resend: true}
	if again {
		if attached, err = wire.Receive[wire.Attached](x.stream); err != nil {
			return err
		}
	}
	if attached.Resend && !x.opening {
		stream, link, before, done := x.stream, x.link, x.uploaded, make(chan struct{})
		x.uploaded = done
		go func() {
			defer close(done)
			if before != nil {
				<-before
			}
			x.body.send(stream, attached.From, link.Done())
		}()
	}
	return nil
}

// close ends the exchange. interrupt must end a read of the request's body.
func (x *exchange) close(interrupt func()) {
	if x.stream != nil {
		x.unwatch()
		x.stream.Close()
	}
	if x.uploaded == nil {
		return
	}
	if !x.body.whole() {
		interrupt()
	}
	<-x.uploaded
	if x.body.reading != nil {
		<-x.body.reading
	}
}

// replayBody is a request's body whose latest part can be sent again.
type replayBody struct {
	r     io.Reader
	ended atomic.Bool

	mu   sync.Mutex
	kept []byte
	// dropped counts the bytes before those that are kept.
	dropped int64
	// reading gives the result of a read into chunk. It is nil unless one is under way.
	reading chan readResult
	chunk   []byte
}

type readResult struct {
	n   int
	err error
}

// whole reports whether the client has sent all of it.
func (b *replayBody) whole() bool { return b.ended.Load() }

func (b *replayBody) send(stream io.Writer, from int64, linkEnded <-chan struct{}) {
	b.mu.Lock()
	defer b.mu.Unlock()
	body := wire.BodyWriter{W: stream}
	err := errors.New("the upload was cut when the task paused; send it again")
	if from -= b.dropped; from >= 0 && from <= int64(len(b.kept)) {
		for _, err = body.Write(b.kept[from:]); err == nil && !b.whole(); {
			err = b.sendMore(body, linkEnded)
		}
	}
	// If these fail, the stream has ended, and the reader of the answer sees that.
	if err != nil {
		_ = wire.Fail(stream, err)
		return
	}
	_ = body.Close()
}

// sendMore does not wait for the client past the end of the link: the client may be
// waiting for a reply to what has to be sent again. The next link gets that read.
func (b *replayBody) sendMore(body io.Writer, linkEnded <-chan struct{}) error {
	if b.chunk == nil {
		b.chunk = make([]byte, wire.MaxData)
	}
	if b.reading == nil {
		reading := make(chan readResult, 1)
		b.reading = reading
		go func() {
			n, err := b.r.Read(b.chunk)
			reading <- readResult{n, err}
		}()
	}
	var read readResult
	select {
	case read = <-b.reading:
		b.reading = nil
	case <-linkEnded:
		return io.ErrClosedPipe
	}
	if errors.Is(read.err, io.EOF) {
		b.ended.Store(true)
		read.err = nil
	}
	if extra := len(b.kept) - maxReplay; extra > maxReplay {
		b.kept, b.dropped = b.kept[:copy(b.kept, b.kept[extra:])], b.dropped+int64(extra)
	}
	b.kept = append(b.kept, b.chunk[:read.n]...)
	_, err := body.Write(b.chunk[:read.n])
	return errors.Join(read.err, err)
}
