package gate

import (
	"bytes"
	"context"
	"encoding/binary"
	"encoding/gob"
	"errors"
	"io"
	"os"
	"sync"

	"github.com/sluice-run/sluice/internal/store"
	"github.com/sluice-run/sluice/internal/wire"
)

// Withheld is an error of a reply's Close, for a reply that came whole but whose
// Rest the guest may have only after a Review. That comes after the call's End.
type Withheld struct{ Rest []byte }

func (Withheld) Error() string { return "the rest of the reply is withheld" }

// Review returns what the guest gets for the Rest of a reply. If a person must
// decide first, it calls keep before it asks, and returns a channel. It is called
// again once that is closed, or on a later link.
type Review func(exchange uint64, rest []byte, keep func() error) (body []byte, wait <-chan struct{}, err error)

// withheld is a reply as the spool keeps it while it waits. Tail is the end of what
// the guest was sent of it, from the offset From.
type withheld struct {
	From       int64
	Tail, Rest []byte
}

var errLinkEnded = errors.New("the link has ended")

func (s *spool) withheldPath(exchange uint64) string { return s.path(exchange) + ".withheld" }

// withhold takes the error with which a reply's protocol closed it.
func (x *exchange) withhold(err error) bool {
	if held, ok := errors.AsType[Withheld](err); ok {
		x.withheld = &withheld{Rest: held.Rest}
		x.withheld.From, x.withheld.Tail = x.answer.Tail()
	}
	return x.withheld != nil
}

// deliver ends an answer that was withheld. If the link ends first, it leaves the
// answer unfinished, for resume.
func (x *exchange) deliver(ctx context.Context) error {
	path := x.gate.spool.withheldPath(x.request.Exchange)
	rest, err := x.review(ctx, sync.OnceValue(func() error {
		return store.WriteStream(path, func(w io.Writer) error { return gob.NewEncoder(w).Encode(x.withheld) })
	}))
	if errors.Is(err, errLinkEnded) {
		return nil
	}
	_ = os.Remove(path) // there is none unless it asked
	if err != nil {
		return err
	}
	return finish(x.answer, rest)
}

func (x *exchange) review(ctx context.Context, keep func() error) ([]byte, error) {
	for {
		review := x.step.rules.Load().Review
		if review == nil {
			return nil, errors.New("nothing reviews the reply that was withheld")
		}
		rest, wait, err := review(x.request.Exchange, x.withheld.Rest, keep)
		if err != nil || wait == nil {
			return rest, err
		}
		select {
		case <-wait:
		case <-ctx.Done():
		case <-x.gate.link.Done():
		}
		if x.gate.link.Ended() {
			return nil, errLinkEnded
		}
		if ctx.Err() != nil {
			return nil, context.Cause(ctx)
		}
	}
}

// finish writes the last of a reply's body, and its end.
func finish(answer io.Writer, rest []byte) error {
	body := wire.BodyWriter{W: answer}
	if _, err := body.Write(rest); err != nil {
		return err
	}
	return errors.Join(body.Close(), wire.Send(answer, wire.Trailer{}))
}

// resume takes up a reply that an earlier link withheld, and reports whether there is one.
func (g *Gate) resume(stream *wire.Stream, x *exchange) bool {
	info, err := os.Stat(g.spool.withheldPath(x.request.Exchange))
	if err != nil {
		return false
	}
	if x.step = g.enter(); x.step == nil {
		_ = wire.Fail(stream, errStepEnded) // if this fails, the guest asks again
		return true
	}
	ctx, cancel := context.WithCancelCause(x.step.ctx)
	var listening sync.WaitGroup
	listening.Go(func() {
		awaitClose(stream)
		cancel(errGaveUp)
	})
	err = x.respool(ctx, min(info.Size(), maxRead))
	x.step.busy.Done()
	switch {
	case g.link.Ended():
	case err != nil:
		_ = wire.Fail(stream, err)
	case !g.spool.replay(stream, x.request):
		_ = wire.Fail(stream, errLost)
	}
	if listening.Wait(); !g.link.Ended() {
		g.spool.remove(x.request.Exchange)
	}
	return true
}

// respool waits for the review, and leaves the whole answer in the spool like any other.
func (x *exchange) respool(ctx context.Context, size int64) error {
	spool, number := x.gate.spool, x.request.Exchange
	if err := x.gate.memory.Acquire(ctx, size); err != nil {
		return err
	}
	defer x.gate.memory.Release(size)
	data, err := os.ReadFile(spool.withheldPath(number))
	if err != nil {
		return err
	}
	if err := gob.NewDecoder(bytes.NewReader(data)).Decode(&x.withheld); err != nil {
		return err
	}
	rest, err := x.review(ctx, func() error { return nil })
	if err != nil {
		return err
	}
	err = store.WriteStream(spool.path(number), func(w io.Writer) error {
		if _, err := w.Write(append(binary.BigEndian.AppendUint64(nil, uint64(x.withheld.From)), x.withheld.Tail...)); err != nil {
			return err
		}
		return finish(w, rest)
	})
	if err != nil {
		return err
	}
	return os.Remove(spool.withheldPath(number))
}
