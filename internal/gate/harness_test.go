package gate

import (
	"cmp"
	"context"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/sluice-run/sluice/internal/journal"
	"github.com/sluice-run/sluice/internal/store"
	"github.com/sluice-run/sluice/internal/task"
	"github.com/sluice-run/sluice/internal/wire"
	"github.com/sluice-run/sluice/policy"
)

const (
	secret = "s3cr3t/T0KEN+value"
	// publicIP is only ever given to the fake dialer.
	publicIP = "93.184.216.34"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// list is a slice that goroutines share.
type list[T any] struct {
	mu    sync.Mutex
	items []T
}

func (l *list[T]) add(item T) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.items = append(l.items, item)
}

func (l *list[T]) all() []T {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.items)
}

// world is a gate between a scripted guest and two servers on loopback. Every
// address leads to those: port 443 to the one with TLS, any other to the plain one.
type world struct {
	t       *testing.T
	options Options
	rules   Rules
	desk    *desk
	gate    *Gate
	guest   *wire.Link
	last    uint64

	// These are set before the request that they are for.
	resolve   func(name string) []string
	recording func(journal.Record) error

	records           list[journal.Record]
	seen              list[*http.Request]
	resolved, dialled list[string]
}

// scope reads rules such as "allow GET https://example.com/**", and denies the rest.
func scope(rules ...string) policy.Scope {
	s := policy.Scope{Otherwise: new(policy.Deny)}
	for _, text := range rules {
		effect, text, _ := strings.Cut(text, " ")
		to := map[string]*[]policy.Rule{"allow": &s.Allow, "ask": &s.Ask, "deny": &s.Deny}[effect]
		*to = append(*to, must(policy.ParseRule("http", text)))
	}
	return s
}

// binding adds the secret under https://example.com/v1/.
type binding struct{ scope string }

func (b binding) Claim(_ string, u policy.URL) Claim {
	if !must(policy.ParsePattern("https://example.com/v1/**")).Match(u) {
		return Claim{}
	}
	return Claim{Credential: &Credential{Name: "billing", Scope: b.scope, Header: "X-Api-Key", Value: func(context.Context) (string, []string, error) {
		return "Key " + secret, []string{secret}, nil
	}}}
}

func echo(w http.ResponseWriter, r *http.Request) {
	_, _ = w.Write(append([]byte("got "), must(io.ReadAll(r.Body))...))
}

var anything = []string{"allow * https://*/**", "allow * http://*/**"}

func newWorld(t *testing.T, handler http.HandlerFunc, rules ...string) *world {
	t.Helper()
	w := &world{t: t, desk: &desk{asked: make(chan *heldAsk, 16)}}
	w.resolve = func(string) []string { return []string{publicIP} }
	w.recording = func(journal.Record) error { return nil }
	noting := http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
		w.seen.add(r.Clone(context.Background()))
		handler(rw, r)
	})
	plain, secure := httptest.NewServer(noting), httptest.NewUnstartedServer(noting)
	secure.EnableHTTP2, secure.Config.ErrorLog = true, log.New(io.Discard, "", 0)
	secure.StartTLS()
	t.Cleanup(plain.Close)
	t.Cleanup(secure.Close)

	dir := t.TempDir()
	roots := filepath.Join(dir, "roots.pem")
	blobs := must(must(store.Open(dir)).Task(task.NewID()))
	if err := errors.Join(blobs.Create(task.Origin{}), os.WriteFile(roots, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: secure.Certificate().Raw}), 0o600)); err != nil {
		t.Fatal(err)
	}
	w.options = Options{Spool: blobs.LivePath("spool"), Blobs: blobs, Desk: w.desk, Refused: func(string, string) {}, Record: func(r journal.Record) error {
		err := w.recording(r)
		if err == nil {
			w.records.add(r)
		}
		return err
	}}
	w.rules = Rules{Step: "test", Policy: policy.New(scope(rules...)), Protocols: []Protocol{binding{"v1"}}, Network: NewNetwork(Route{
		Roots: roots,
		Hosts: map[string]Host{"listed.example.com:80": {Address: "10.1.2.3:8080"}},
		Resolve: func(_ context.Context, name string) (addresses []netip.Addr, _ error) {
			w.resolved.add(name)
			for _, text := range w.resolve(name) {
				addresses = append(addresses, netip.MustParseAddr(text))
			}
			return addresses, nil
		},
		Dial: func(ctx context.Context, address netip.AddrPort) (net.Conn, error) {
			w.dialled.add(address.String())
			server := plain
			if address.Port() == 443 {
				server = secure
			}
			return new(net.Dialer).DialContext(ctx, "tcp", server.Listener.Addr().String())
		},
	})}
	w.link()
	t.Cleanup(func() {
		w.gate.Shut()
		w.drain(context.Background())
	})
	return w
}

// link starts the next gate.
func (w *world) link() {
	host, guest := net.Pipe()
	links := make(chan *wire.Link, 1)
	go func() { _ = wire.Listen(guest, func(l *wire.Link) { links <- l }) }()
	w.gate = must(New(w.options, must(wire.Dial(w.t.Context(), host)), &w.rules))
	w.guest = <-links
}

func (w *world) drain(ctx context.Context) int { return must(w.gate.Drain(ctx)) }

// crash leaves the spool as a killed process does, and starts the next gate.
func (w *world) crash() {
	w.drain(ended())
	for _, entry := range must(os.ReadDir(w.options.Spool)) {
		_ = os.Remove(filepath.Join(w.options.Spool, entry.Name()))
	}
	w.link()
}

func ended() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return ctx
}

// call is the guest's end of an exchange.
type call struct {
	wire.Request
	body   string
	stream *wire.Stream
}

// request reads "METHOD URL" without changing it, and headers as "Name: value".
func (w *world) request(line, body string, headers ...string) *call {
	method, url, _ := strings.Cut(line, " ")
	scheme, rest, _ := strings.Cut(url, "://")
	host, target, _ := strings.Cut(rest, "/")
	w.last++
	r := wire.Request{Exchange: w.last, Method: method, Dialled: host, Host: host, Port: 80, Target: []byte("/" + target), Length: int64(len(body)), Header: wire.Header{}}
	if scheme == "https" {
		r.TLS, r.Port, r.SNI = true, 443, host
	}
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		r.Header[name] = append(r.Header[name], []byte(value))
	}
	return &call{Request: r, body: body}
}

// open sends the request's head.
func (w *world) open(c *call) *call {
	c.stream = must(w.guest.Open())
	_ = wire.Send(c.stream, c.Request)
	return c
}

func (c *call) upload() {
	body := wire.BodyWriter{W: c.stream}
	_, _ = io.WriteString(body, c.body)
	_ = body.Close()
}

func (w *world) start(c *call) *call {
	w.open(c).upload()
	return c
}

// again brings a call to the current gate.
func (w *world) again(c *call) error {
	c.Again = true
	attached, err := wire.Receive[wire.Attached](w.open(c).stream)
	if attached.Resend {
		c.upload()
	}
	return err
}

func (w *world) do(line, body string, headers ...string) answer {
	return w.start(w.request(line, body, headers...)).answer()
}

func (c *call) Read(p []byte) (int, error) {
	n, err := c.stream.Read(p)
	c.Offset += int64(n)
	return n, err
}

type answer struct {
	status          int
	header, trailer http.Header
	body            string
	err             error
}

func (c *call) answer() answer {
	defer c.stream.Close()
	reply, err := wire.Receive[wire.Reply](c)
	if err != nil {
		return answer{err: err}
	}
	body, err := io.ReadAll(wire.NewBodyReader(c))
	var trailer wire.Trailer
	if err == nil {
		trailer, err = wire.Receive[wire.Trailer](c)
	}
	return answer{reply.Status, reply.Header.Fields(), trailer.Header.Fields(), string(body), err}
}

// want checks the status, which is 0 for a failure, and part of the text.
func (w *world) want(a answer, status int, text string) {
	w.t.Helper()
	got := a.body
	if a.err != nil {
		a.status, got = 0, a.err.Error()
	}
	if a.status != status || !strings.Contains(got, text) {
		w.t.Errorf("got %d %.300q, want %d with %q", a.status, got, status, text)
	}
}

func (w *world) wantSent(n int) {
	w.t.Helper()
	if got := len(w.seen.all()); got != n {
		w.t.Fatalf("the server saw %d requests, want %d", got, n)
	}
}

// desk keeps asks in memory.
type desk struct {
	asks  list[*heldAsk]
	asked chan *heldAsk
}

type heldAsk struct {
	task.Ask
	exchange uint64
	refusal  string
	closed   chan struct{}
	left     chan struct{} // gets a value when a waiter gives up
	spent    chan struct{}
}

func (h *heldAsk) decide(refusal string) {
	h.refusal = refusal
	close(h.closed)
}

func (d *desk) find(match func(*heldAsk) bool) *heldAsk {
	asks := d.asks.all()
	if i := slices.IndexFunc(asks, match); i >= 0 {
		return asks[i]
	}
	return nil
}

func (d *desk) Ask(exchange uint64, ask task.Ask) (string, error) {
	ask.ID = fmt.Sprint("ask-", exchange)
	h := &heldAsk{Ask: ask, exchange: exchange, closed: make(chan struct{}), left: make(chan struct{}, 16), spent: make(chan struct{}, 1)}
	d.asks.add(h)
	d.asked <- h
	return ask.ID, nil
}

func (d *desk) Held(exchange uint64) (task.Ask, bool) {
	h := d.find(func(h *heldAsk) bool { return h.exchange == exchange })
	return cmp.Or(h, &heldAsk{}).Ask, h != nil
}

func (d *desk) Await(ctx context.Context, id string) (string, error) {
	h := d.find(func(h *heldAsk) bool { return h.ID == id })
	select {
	case <-h.closed:
		return h.refusal, nil
	case <-ctx.Done():
		h.left <- struct{}{}
		return "", context.Cause(ctx)
	}
}

func (*desk) Granted(task.Ask) string { return "" }

func (d *desk) Claim(exchange uint64, id string) error { return d.Spend(exchange, id) }

func (d *desk) Spend(_ uint64, id string) error {
	select {
	case d.find(func(h *heldAsk) bool { return h.ID == id }).spent <- struct{}{}:
		return nil
	default:
		return errors.New("the approval is used up")
	}
}
