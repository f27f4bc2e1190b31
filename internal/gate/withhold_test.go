package gate

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/sluice-run/sluice/internal/wire"
	"github.com/sluice-run/sluice/policy"
)

// halver withholds the second half of each reply.
type halver struct {
	bytes.Buffer
	to   io.Writer
	ends list[bool]
}

func (h *halver) Claim(string, policy.URL) Claim {
	return Claim{Reading: &Reading{Begin: func(context.Context, uint64) (Call, error) { return h, nil }}}
}

func (*halver) Body() []byte { return nil }

func (h *halver) Reply(_ int, _ http.Header, w io.Writer) io.WriteCloser {
	h.to = w
	return h
}

func (h *halver) Close() error {
	if _, err := h.to.Write(h.Next(h.Len() / 2)); err != nil {
		return err
	}
	return Withheld{Rest: h.Bytes()}
}

func (h *halver) End(sent bool) error {
	h.ends.add(sent)
	return nil
}

func TestP8AWithheldReplyGoesOnWhereItStopped(t *testing.T) {
	for _, size := range []int{10, 3 << 20} {
		for name, pause := range map[string]func(*world, *call){
			"on its link": nil,
			"after parks": func(w *world, _ *call) {
				if resets := w.drain(context.Background()); resets != 0 {
					t.Errorf("%d replies were reset", resets)
				}
			},
			"after crashes": func(w *world, c *call) {
				w.drain(ended())
				_ = os.Remove(w.gate.spool.path(c.Exchange))
				_ = os.Remove(w.options.Spool + "/" + sealFile)
			},
		} {
			first, second := strings.Repeat("a", size), strings.Repeat("b", size)
			w := newWorld(t, func(rw http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(rw, first+second) }, anything...)
			h, asked, decided := &halver{}, make(chan struct{}, 10), make(chan struct{})
			w.rules.Protocols, w.rules.Review = []Protocol{h}, func(_ uint64, rest []byte, keep func() error) ([]byte, <-chan struct{}, error) {
				select {
				case <-decided:
					return bytes.ToUpper(rest), nil, nil
				default:
					defer func() { asked <- struct{}{} }()
					return nil, decided, keep()
				}
			}
			w.gate.Open(w.rules)
			c := w.start(w.request("POST https://example.com/", ""))
			// The guest stops short of what it was sent.
			var got bytes.Buffer
			must(io.CopyN(&got, c, int64(size)))
			<-asked
			if len(h.ends.all()) != 1 {
				t.Errorf("%s: the call had not ended when a person was asked", name)
			}
			var attaching sync.WaitGroup
			for i := 0; pause != nil && i < 2; i++ {
				pause(w, c)
				attaching.Wait()
				w.link()
				attaching.Go(func() { _ = w.again(c) }) // it hears nothing until the decision
				<-asked
			}
			close(decided)
			attaching.Wait()
			answer := io.MultiReader(&got, c)
			must(wire.Receive[wire.Reply](answer))
			if body := must(io.ReadAll(wire.NewBodyReader(answer))); string(body) != first+strings.ToUpper(second) {
				t.Errorf("%s: the guest got %d bytes, %.30q", name, len(body), body)
			}
			must(wire.Receive[wire.Trailer](answer))
			c.stream.Close()
			w.wantSent(1)
		}
	}
}
