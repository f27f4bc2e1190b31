// Package wire is the one channel between a sandbox and its host.
//
// Underneath is a byte pipe with no notion of a connection: when a host process
// dies or a VM is restored, the guest may be left halfway through anything. A
// handshake finds common ground again and starts a Link, which carries many
// streams. Streams die with their Link. What must outlive one (a step's output,
// a reply) has an ID, and is picked up on a new stream at a byte offset.
//
// The host treats every byte from the guest as hostile, so all that it reads is
// bounded.
package wire

import (
	"bufio"
	"bytes"
	"context"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"sync"

	"github.com/hashicorp/yamux"
)

// Version is the channel's version. A parked guest keeps the one that it was
// built with, so a host must go on speaking every released version.
const Version = 1

// PipeSize is room for a stream's whole window, in a pipe that leads to a guest.
const PipeSize = window

// MaxExchanges is how many requests a guest may have open at once.
const MaxExchanges = 256

const (
	// window is how much of a stream may be on its way, unread.
	window = 256 << 10
	// maxStreams leaves room for streams that only one side has closed yet.
	maxStreams = 4 * MaxExchanges
	// maxStale bounds what the host discards while it waits for the handshake.
	maxStale = 2 * maxStreams * window
)

// Bytes for the guest travel in packets: a kind, a 16-bit length, the content
// and packetEnd. Between packets, zeros are skipped. A host begins with more
// zeros than a packet can hold. They complete any packet that its predecessor
// left unfinished, which then lacks packetEnd and is dropped. The guest answers
// the hello with the hello's nonce, and all that it sends after that belongs to
// the new Link.
const (
	packetHello = 1
	packetData  = 2
	packetEnd   = 0xa5
	maxPacket   = MaxData + 1024
	nonceSize   = 16
)

// Dial is the host's side of the handshake. The Link owns conn, which is closed
// on failure.
func Dial(ctx context.Context, conn io.ReadWriteCloser) (*Link, error) {
	stop := context.AfterFunc(ctx, func() { _ = conn.Close() })
	defer stop()
	nonce := make([]byte, nonceSize)
	_, _ = rand.Read(nonce) // never fails
	hello := appendPacket(make([]byte, maxPacket+4), packetHello, nonce)
	// The guest may be stuck in a write of its own until we read.
	sent := make(chan error, 1)
	go func() {
		_, err := conn.Write(hello)
		sent <- err
	}()
	from := bufio.NewReaderSize(conn, 64<<10)
	err := awaitNonce(from, nonce)
	if err == nil {
		err = <-sent
	}
	if err != nil {
		_ = conn.Close()
		if ctx.Err() != nil {
			err = context.Cause(ctx)
		}
		return nil, fmt.Errorf("shake hands with the guest: %w", err)
	}
	session, err := yamux.Client(newMuxPipe(&screen{from: from}, &packetWriter{w: conn}, conn), muxConfig())
	if err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	return newLink(session), nil
}

func awaitNonce(from *bufio.Reader, nonce []byte) error {
	for skipped := 0; skipped < maxStale; skipped++ {
		next, err := from.Peek(nonceSize + 2)
		if err != nil {
			return err
		}
		if bytes.HasPrefix(next, nonce) {
			if version := binary.BigEndian.Uint16(next[nonceSize:]); version != Version {
				return fmt.Errorf("it speaks channel version %d and this Sluice speaks %d; install sluice and sluice-guest from the same build", version, Version)
			}
			_, err := from.Discard(len(next))
			return err
		}
		if _, err := from.Discard(1); err != nil {
			return err
		}
	}
	return errors.New("it sends without end")
}

func appendPacket(to []byte, kind byte, content []byte) []byte {
	to = binary.BigEndian.AppendUint16(append(to, kind), uint16(len(content)))
	return append(append(to, content...), packetEnd)
}

type packetWriter struct {
	w       io.Writer
	packets []byte
}

func (w *packetWriter) Write(p []byte) (int, error) {
	w.packets = w.packets[:0]
	for rest := p; len(rest) > 0; {
		n := min(len(rest), maxPacket)
		w.packets, rest = appendPacket(w.packets, packetData, rest[:n]), rest[n:]
	}
	if _, err := w.w.Write(w.packets); err != nil {
		return 0, err
	}
	return len(p), nil
}

// Listen is the guest's side. It reads port until that fails, and hands each
// new Link to linked, after closing the one before. linked must not block.
func Listen(port io.ReadWriter, linked func(*Link)) error {
	from := bufio.NewReaderSize(port, 64<<10)
	out := &sharedPort{port: port}
	buffer := make([]byte, math.MaxUint16+1)
	_, feed := io.Pipe()
	_ = feed.Close()
	var link *Link
	for {
		kind, content, err := readPacket(from, buffer)
		if err == nil && kind == packetData {
			_, _ = feed.Write(content) // a link that has ended takes nothing
			continue
		}
		_ = feed.Close()
		if err != nil {
			return err
		}
		if kind != packetHello || len(content) != nonceSize {
			continue
		}
		if link != nil {
			_ = link.Close() // never fails
		}
		to, err := out.takeOver(binary.BigEndian.AppendUint16(content, Version))
		if err != nil {
			return err
		}
		var in *io.PipeReader
		in, feed = io.Pipe()
		session, err := yamux.Server(newMuxPipe(bufio.NewReaderSize(in, maxPacket), to, in), muxConfig())
		if err != nil {
			return err
		}
		link = newLink(session)
		linked(link)
	}
}

// readPacket returns kind 0 for a packet that was not finished.
func readPacket(from *bufio.Reader, buffer []byte) (kind byte, content []byte, err error) {
	for kind == 0 {
		if kind, err = from.ReadByte(); err != nil {
			return 0, nil, err
		}
		if kind == 0 { // one at a time, a handshake's zeros take an emulator milliseconds
			ahead, _ := from.Peek(from.Buffered()) // neither can fail within the buffer
			_, _ = from.Discard(len(ahead) - len(bytes.TrimLeft(ahead, "\x00")))
		}
	}
	if _, err := io.ReadFull(from, buffer[:2]); err != nil {
		return 0, nil, err
	}
	size := int(binary.BigEndian.Uint16(buffer))
	if _, err := io.ReadFull(from, buffer[:size+1]); err != nil || buffer[size] != packetEnd {
		return 0, nil, err
	}
	return kind, buffer[:size], nil
}

// sharedPort lets only the newest link write.
type sharedPort struct {
	mu    sync.Mutex
	port  io.Writer
	owner *portWriter
}

type portWriter struct{ shared *sharedPort }

func (p *sharedPort) takeOver(greeting []byte) (io.Writer, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.owner = &portWriter{p}
	_, err := p.port.Write(greeting)
	return p.owner, err
}

func (w *portWriter) Write(p []byte) (int, error) {
	w.shared.mu.Lock()
	defer w.shared.mu.Unlock()
	if w.shared.owner != w {
		return 0, net.ErrClosed
	}
	return w.shared.port.Write(p)
}

// Ended reports whether Done is closed.
func (l *Link) Ended() bool {
	select {
	case <-l.Done():
		return true
	default:
		return false
	}
}
