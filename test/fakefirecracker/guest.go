package main

import (
	"errors"
	"fmt"
	"io"
	"net"
	"strings"

	"github.com/sluice-run/sluice/internal/wire"
)

func (m *machine) accept(listener net.Listener) {
	// A real guest does not listen at once, so the first caller is turned away.
	for first := true; ; first = false {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		go func() {
			defer conn.Close()
			var port int
			if _, err := fmt.Fscanf(conn, "CONNECT %d\n", &port); err != nil || port != wire.VsockPort || first {
				return
			}
			guest := guestEnd{conn, m}
			guest.await()
			if _, err := io.WriteString(conn, "OK 1073741824\n"); err == nil {
				_ = wire.Listen(guest, func(link *wire.Link) { go m.serve(link) }) // it ends when the host hangs up
			}
		}()
	}
}

// guestEnd gets nothing while the guest is paused, or its vsock is deaf.
type guestEnd struct {
	net.Conn
	machine *machine
}

func (g guestEnd) Read(p []byte) (int, error) {
	defer g.await()
	return g.Conn.Read(p)
}

func (g guestEnd) await() {
	m := g.machine
	m.mu.Lock()
	defer m.mu.Unlock()
	for m.state != running || m.deaf {
		m.changed.Wait()
	}
}

func (m *machine) serve(link *wire.Link) {
	for {
		stream, err := link.Accept()
		if err != nil {
			return
		}
		if err := m.answer(stream); err != nil {
			_ = wire.Fail(stream, err) // if this fails too, the host is gone
		}
		stream.Close()
	}
}

// answer runs nothing. It keeps a step's script in a page of memory, and gives
// all the scripts that it has kept as the step's output.
func (m *machine) answer(stream *wire.Stream) error {
	call, err := wire.Receive[wire.Call](stream)
	if err != nil {
		return err
	}
	if call.Exec == nil {
		return wire.Send(stream, wire.Done{})
	}
	if n := len(call.Exec.Script); n == 0 || n > pageSize {
		return fmt.Errorf("a script must have from 1 to %d bytes", pageSize)
	}
	m.mu.Lock()
	m.pages = append(m.pages, call.Exec.Script)
	output := strings.Join(m.pages, " ")
	m.mu.Unlock()
	body := wire.BodyWriter{W: stream}
	_, err = io.WriteString(body, output)
	return errors.Join(err, body.Close(), wire.Send(stream, wire.Exit{}))
}
