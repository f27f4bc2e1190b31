package embedded

import (
	"context"
	"fmt"
	"net"
	"sync"
)

const loopback = "127.0.0.1"

// listener is a loopback listener whose Close also cuts the connections that it
// accepted. gRPC would otherwise wait for every long poll, and for two minutes
// for a peer that connected and said nothing.
type listener struct {
	net.Listener

	mu     sync.Mutex
	conns  map[net.Conn]struct{}
	closed bool
}

// listen opens a listener on a port that the kernel picks.
func listen(ctx context.Context) (*listener, error) {
	l, err := new(net.ListenConfig).Listen(ctx, "tcp4", loopback+":0")
	if err != nil {
		return nil, fmt.Errorf("listen on loopback: %w", err)
	}
	return &listener{Listener: l, conns: map[net.Conn]struct{}{}}, nil
}

func (l *listener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.closed {
		_ = conn.Close()
		return nil, net.ErrClosed
	}
	l.conns[conn] = struct{}{}
	return &acceptedConn{Conn: conn, from: l}, nil
}

// Close may be called more than once.
func (l *listener) Close() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.closed {
		return nil
	}
	l.closed = true
	for conn := range l.conns {
		_ = conn.Close()
	}
	return l.Listener.Close()
}

// acceptedConn leaves its listener's set when it is closed.
type acceptedConn struct {
	net.Conn
	from *listener
}

func (c *acceptedConn) Close() error {
	c.from.mu.Lock()
	delete(c.from.conns, c.Conn)
	c.from.mu.Unlock()
	return c.Conn.Close()
}
