package guest

import (
	"bufio"
	"cmp"
	"crypto/tls"
	"errors"
	"io"
	"log"
	"maps"
	"net"
	"net/http"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluice-run/sluice/internal/wire"
)

// proxy is the HTTP server behind every address. It hands each request to the
// gate as an exchange.
type proxy struct {
	links     *links
	names     *names
	authority atomic.Pointer[authority]
	// tunnels are the hosts and ports that the task declares.
	tunnels   atomic.Pointer[[]string]
	exchanges atomic.Uint64
	slots     chan struct{}
}

func newProxy(links *links) *proxy {
	return &proxy{links: links, names: newNames(), slots: make(chan struct{}, wire.MaxExchanges)}
}

// serve tells TLS from plain HTTP by a connection's first byte. What is neither goes
// to the gate as a tunnel, so that the refusal says what the task lacks.
func (p *proxy) serve(listener net.Listener) {
	config := &tls.Config{GetCertificate: p.certificate, NextProtos: []string{"h2", "http/1.1"}}
	sorted := sortedListener{Listener: listener, conns: make(chan net.Conn)}
	server := &http.Server{Handler: p, ConnContext: withCork, MaxHeaderBytes: 64 << 10, ErrorLog: log.New(io.Discard, "", 0)}
	server.Protocols = new(http.Protocols)
	server.Protocols.SetHTTP1(true)
	server.Protocols.SetHTTP2(true)
	server.Protocols.SetUnencryptedHTTP2(true)
	go server.Serve(sorted) //nolint:errcheck // sorted never fails
	for {
		conn, err := listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil { // out of descriptors, for now
			time.Sleep(10 * time.Millisecond)
			continue
		}
		go func() {
			const tlsHandshake = 0x16
			peeked := peekedConn{Conn: conn, r: bufio.NewReaderSize(conn, 16)}
			if p.declared(conn) {
				p.tunnel(peeked)
				return
			}
			// A client that waits for the server to speak first is not HTTP.
			_ = conn.SetReadDeadline(time.Now().Add(time.Minute))
			first, err := peeked.r.Peek(1)
			_ = conn.SetReadDeadline(time.Time{})
			switch {
			case err != nil:
				_ = conn.Close()
			case first[0] == tlsHandshake:
				sorted.conns <- tls.Server(&corked{Conn: peeked}, config)
			case first[0] < '!' || first[0] > '~':
				p.tunnel(peeked)
			default:
				sorted.conns <- peeked
			}
		}()
	}
}

type sortedListener struct {
	net.Listener
	conns chan net.Conn
}

func (l sortedListener) Accept() (net.Conn, error) { return <-l.conns, nil }

type peekedConn struct {
	net.Conn
	r *bufio.Reader
}

func (c peekedConn) Read(p []byte) (int, error) { return c.r.Read(p) }

// CloseWrite lets net/http deliver a refusal to a client that is still sending.
func (c peekedConn) CloseWrite() error {
	if tcp, ok := c.Conn.(interface{ CloseWrite() error }); ok {
		return tcp.CloseWrite()
	}
	return nil
}

func (p *proxy) certificate(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
	ca := p.authority.Load()
	if ca == nil {
		return nil, errors.New("the sandbox is not prepared")
	}
	dialled, _ := p.dialled(hello.Conn.LocalAddr())
	return ca.leaf(cmp.Or(hello.ServerName, dialled))
}

func (p *proxy) dialled(local net.Addr) (name string, port int) {
	address, _ := netip.ParseAddrPort(local.String())
	return p.names.name(address.Addr().Unmap()), int(address.Port())
}

func (p *proxy) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	select {
	case p.slots <- struct{}{}:
		defer func() { <-p.slots }()
	case <-r.Context().Done():
		return
	}
	request := wire.Request{
		Exchange: p.exchanges.Add(1),
		Method:   r.Method,
		Host:     r.Host,
		Target:   []byte(r.RequestURI),
		Header:   wire.HeaderOf(r.Header),
		Length:   r.ContentLength,
	}
	request.Dialled, request.Port = p.dialled(r.Context().Value(http.LocalAddrContextKey).(net.Addr))
	if r.TLS != nil {
		request.TLS, request.SNI = true, r.TLS.ServerName
	}
	control := http.NewResponseController(w)
	_ = control.EnableFullDuplex() // HTTP/2 always is
	x := newExchange(r.Context(), p.links, request, r.Body)
	x.opening = opensWebSocket(r)
	defer x.close(func() { _ = control.SetReadDeadline(time.Unix(1, 0)) })

	reply, err := wire.Receive[wire.Reply](x)
	if err != nil {
		w.Header().Set("Connection", "close")
		http.Error(w, "sluice: "+err.Error(), http.StatusBadGateway)
		return
	}
	if x.opening && reply.Status == http.StatusSwitchingProtocols {
		x.switchOver(control, reply)
		return
	}
	// Add nothing that the service did not send.
	w.Header()["Content-Type"], w.Header()["Date"] = nil, nil
	maps.Copy(w.Header(), reply.Header.Fields())
	if !x.body.whole() && r.ProtoMajor == 1 {
		w.Header().Set("Connection", "close")
	}
	w.WriteHeader(reply.Status)
	if err := relay(&flushing{w: w, control: control, cork: corkOf(r), from: x}); err != nil {
		_ = control.Flush()         // what did come
		panic(http.ErrAbortHandler) // the client must not take a cut reply for a whole one
	}
}

func relay(to *flushing) (err error) {
	w := to.w
	defer func() { err = errors.Join(err, to.cork.release()) }()
	// A gRPC status in the head must end the reply with it.
	if w.Header().Get("Content-Length") == "" && w.Header().Get("Grpc-Status") == "" {
		// A stream may be quiet for long after its head.
		if err := to.control.Flush(); err != nil {
			return err
		}
	}
	from := readers.Get().(*bufio.Reader)
	defer readers.Put(from)
	defer from.Reset(nil)
	from.Reset(to)
	if err := wire.Copy(to, wire.NewBodyReader(from)); err != nil {
		return err
	}
	trailer, err := wire.Receive[wire.Trailer](from)
	for name, values := range trailer.Header.Fields() {
		w.Header()[http.TrailerPrefix+name] = values
	}
	return err
}

// readers take as much at once as fills two packets.
var readers = sync.Pool{New: func() any { return bufio.NewReaderSize(nil, 120<<10) }}

// flushing gives the client what was written, before each read that might wait.
type flushing struct {
	w       http.ResponseWriter
	control *http.ResponseController
	cork    *corked
	from    io.Reader
	written bool
}

func (f *flushing) Write(p []byte) (int, error) {
	f.written = true
	f.cork.hold()
	return f.w.Write(p)
}

func (f *flushing) Read(p []byte) (int, error) {
	if f.written {
		f.written = false
		if err := errors.Join(f.control.Flush(), f.cork.release()); err != nil {
			return 0, err
		}
	}
	return f.from.Read(p)
}
