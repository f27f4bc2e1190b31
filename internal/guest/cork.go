package guest

import (
	"bytes"
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"sync"
)

// corked is the connection under TLS, which writes a record at a time. Between hold and
// release those are gathered, so that they take one trip through the kernel. Both do
// nothing on nil.
type corked struct {
	net.Conn

	mu   sync.Mutex
	held *bytes.Buffer
}

var heldBuffers = sync.Pool{New: func() any { return new(bytes.Buffer) }}

type corkKey struct{}

func withCork(ctx context.Context, conn net.Conn) context.Context {
	if secure, ok := conn.(*tls.Conn); ok {
		return context.WithValue(ctx, corkKey{}, secure.NetConn())
	}
	return ctx
}

// corkOf returns nil unless the request has a TLS connection to itself.
func corkOf(r *http.Request) *corked {
	if c, ok := r.Context().Value(corkKey{}).(*corked); ok && r.ProtoMajor == 1 {
		return c
	}
	return nil
}

func (c *corked) Write(p []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.held != nil {
		return c.held.Write(p)
	}
	return c.Conn.Write(p)
}

func (c *corked) hold() {
	if c == nil {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.held == nil {
		c.held = heldBuffers.Get().(*bytes.Buffer)
	}
}

func (c *corked) release() error {
	if c == nil {
		return nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	held := c.held
	if c.held = nil; held == nil {
		return nil
	}
	defer heldBuffers.Put(held)
	defer held.Reset()
	_, err := held.WriteTo(c.Conn)
	return err
}
