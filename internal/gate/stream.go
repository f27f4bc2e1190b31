package gate

import (
	"context"
	"errors"
	"io"
	"net/http"
	"sync"
	"sync/atomic"

	"github.com/sluice-run/sluice/internal/wire"
)

var errLost = errors.New("Sluice was restarted during this request, which may or may not have been sent") //nolint:staticcheck // a name

// exchange is one request on one link.
type exchange struct {
	gate    *Gate
	step    *step // nil between steps
	request wire.Request
	body    *io.PipeReader
	answer  *wire.Tape
	// stream is what follows the opening of a gRPC call: body, with what was read ahead of it.
	stream io.Reader
	// grpc says that the client reads a refusal only from gRPC's own status.
	grpc bool
	// inMemory is this exchange's share of the gate's memory.
	inMemory int64
	// sent says that the request was given a connection to its server.
	sent atomic.Bool
	// withheld is nil unless the rest of the reply needs a review.
	withheld *withheld

	mu sync.Mutex
	// An exchange is committed once it is sent or answered. Until then a dead
	// link just drops it, and the guest brings it again.
	committed, dropped bool
}

// commit reports whether the exchange may go ahead.
func (x *exchange) commit() bool { return x.commitOn("") == nil }

// commitOn commits the exchange and, in the same breath, uses up its approval.
func (x *exchange) commitOn(approval string) (err error) {
	x.mu.Lock()
	defer x.mu.Unlock()
	switch {
	case x.dropped:
		err = errReset
	case approval != "":
		err = x.gate.options.Desk.Spend(x.request.Exchange, approval)
	}
	x.committed = x.committed || err == nil
	return err
}

func (x *exchange) drop() bool {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.dropped = !x.committed
	return x.dropped
}

// serve carries one exchange over one stream.
func (g *Gate) serve(stream *wire.Stream) {
	defer stream.Close()
	request, err := wire.Receive[wire.Request](stream)
	if err != nil {
		return
	}
	x := &exchange{gate: g, request: request, answer: wire.NewTape()}
	if types := request.Header["Content-Type"]; len(types) > 0 {
		x.grpc = isGRPC(http.Header{"Content-Type": {string(types[0])}})
	}
	if !request.Again {
		g.run(stream, x, http.NoBody, x.admit)
		return
	}
	if g.resume(stream, x) {
		return
	}
	if g.spool.replay(stream, request) {
		if awaitClose(stream); !g.link.Ended() {
			g.spool.remove(request.Exchange)
		}
		return
	}
	ask, held := g.options.Desk.Held(request.Exchange)
	// After a crash there is no telling whether an earlier gate sent it. What
	// the host answers itself is sent nowhere.
	repeatable := g.spool.whole.Load() || request.Method == http.MethodGet || request.Method == http.MethodHead || request.Dialled == wire.ToolsHost
	begun, size := g.spool.uploaded(request.Exchange)
	defer begun.Close()
	switch {
	case request.Offset != 0 || !held && !repeatable:
		_ = wire.Fail(stream, errLost) // if this fails, the guest asks again
	case wire.Send(stream, wire.Attached{Resend: !held || ask.Opening, From: size}) != nil:
	case held && ask.Opening:
		g.run(stream, x, http.NoBody, func(ctx context.Context) error { return x.release(ctx, ask) })
	case held:
		g.run(stream, x, nil, func(ctx context.Context) error { return x.release(ctx, ask) })
	default:
		g.run(stream, x, begun, x.admit)
	}
}

// awaitClose returns when the guest closes the stream, or sends what it must not.
func awaitClose(stream io.Reader) { _, _ = stream.Read(make([]byte, 1)) }

// run lets work write the answer, and sends that until the guest has had enough
// or the link ends. Unless begun is nil, the rest of that body follows on the stream.
func (g *Gate) run(stream *wire.Stream, x *exchange, begun io.Reader, work func(context.Context) error) {
	parent := g.ctx
	if x.step = g.enter(); x.step != nil {
		parent = x.step.ctx
	}
	ctx, cancel := context.WithCancelCause(parent)
	body, feed := io.Pipe()
	x.body, x.stream = body, body
	var helpers sync.WaitGroup
	defer helpers.Wait()
	defer stream.Close()
	defer x.answer.Close()
	defer cancel(errGaveUp)
	context.AfterFunc(ctx, func() { _ = feed.CloseWithError(context.Cause(ctx)) })

	closed := make(chan struct{})
	g.crew.start(&helpers, func() {
		defer close(closed)
		if begun != nil && !g.receiveBody(io.MultiReader(begun, wire.NewBodyReader(stream)), feed) {
			return
		}
		awaitClose(stream)
	})
	g.crew.start(&helpers, func() {
		if x.step != nil {
			defer x.step.busy.Done()
		}
		defer x.answer.Close()
		defer body.Close()
		defer x.forgetBody()
		// A guest that does not read must not hold up the end of its step.
		defer context.AfterFunc(ctx, x.answer.Unbound)()
		err := work(ctx)
		if err == nil && x.withheld != nil {
			x.forgetBody()
			err = x.deliver(ctx)
		}
		if err != nil {
			x.fail(ctx, err)
		}
	})
	playing, stopPlaying := context.WithCancel(context.Background())
	defer stopPlaying()
	played := make(chan struct{})
	g.crew.start(&helpers, func() {
		defer close(played)
		_ = x.answer.Play(playing, stream, 0) // fails with the stream
	})

	select {
	case <-closed:
	case <-g.link.Done():
	}
	if !g.link.Ended() {
		return
	}
	if x.drop() {
		cancel(errReset)
		return
	}
	stopPlaying()
	<-played
	g.spool.save(x.request.Exchange, x.answer, func() { cancel(errReset) })
}

// receiveBody feeds the request's body to whoever reads it, and reports whether
// it came whole. What nobody wants is discarded.
func (g *Gate) receiveBody(body io.Reader, feed *io.PipeWriter) bool {
	err := wire.Copy(feed, body)
	if errors.Is(err, io.ErrClosedPipe) {
		err = wire.Copy(io.Discard, body)
	}
	if err != nil && g.link.Ended() {
		err = errReset
	}
	_ = feed.CloseWithError(err)
	if errors.As(err, new(wire.Failure)) {
		return true // the guest still waits for an answer
	}
	return err == nil
}

// fail ends the answer with an error, which the guest shows as a 502 or as a
// cut reply.
func (x *exchange) fail(ctx context.Context, err error) {
	if ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	x.mu.Lock()
	committed := x.committed
	x.mu.Unlock()
	if !committed && (x.gate.link.Ended() || !x.commit()) {
		return
	}
	if errors.Is(err, errReset) {
		x.gate.resets.Add(1)
	}
	_ = wire.Fail(x.answer, err) // fails only if the guest has left
}
