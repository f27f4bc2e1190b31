package wire

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"time"

	"github.com/hashicorp/yamux"
)

// Link carries streams in both directions.
type Link struct {
	session *yamux.Session
	// alive ends just after the session.
	alive context.Context
}

func newLink(session *yamux.Session) *Link {
	alive, end := context.WithCancel(context.Background())
	go func() {
		<-session.CloseChan()
		end()
	}()
	return &Link{session: session, alive: alive}
}

func muxConfig() *yamux.Config {
	config := yamux.DefaultConfig()
	// A frozen guest is silent for as long as a person thinks.
	config.EnableKeepAlive = false
	config.ConnectionWriteTimeout = math.MaxInt64
	config.StreamOpenTimeout, config.StreamCloseTimeout = 0, 0
	config.MaxStreamWindowSize = window
	config.AcceptBacklog = MaxExchanges
	config.LogOutput = io.Discard
	return config
}

// Open starts a stream.
func (l *Link) Open() (*Stream, error) {
	s, err := l.session.OpenStream()
	if err != nil {
		return nil, err
	}
	return l.adopt(s), nil
}

// Accept waits for the other side to start a stream.
func (l *Link) Accept() (*Stream, error) {
	s, err := l.session.AcceptStream()
	if err != nil {
		return nil, err
	}
	if l.session.NumStreams() > maxStreams {
		return nil, errors.Join(fmt.Errorf("more than %d streams are open", maxStreams), l.Close())
	}
	return l.adopt(s), nil
}

// adopt ends a stream with its link. yamux does that only for the streams in its
// table, and a guest that reuses an ID can push one out of there. A read of that
// one would spin for ever.
func (l *Link) adopt(s *yamux.Stream) *Stream {
	stream := &Stream{s: s, link: l}
	stream.unwatch = context.AfterFunc(l.alive, stream.interrupt)
	return stream
}

// Done is closed when the link has ended.
func (l *Link) Done() <-chan struct{} { return l.session.CloseChan() }

// Close ends the link and all its streams.
func (l *Link) Close() error { return l.session.Close() }

// Stream is one conversation on a Link. A read gives io.EOF both when the other
// side has closed it and when the link has ended, so frames mark every real end.
// If a read or a write fails because of the link, Done is closed by then.
type Stream struct {
	s       *yamux.Stream
	link    *Link
	unwatch func() bool
}

func (s *Stream) Read(p []byte) (int, error) {
	n, err := s.s.Read(p)
	if s.linkFailed(err) {
		if err = io.EOF; n > 0 {
			err = nil // more may have arrived before the end
		}
	}
	return n, err
}

func (s *Stream) Write(p []byte) (int, error) {
	n, err := s.s.Write(p)
	if s.linkFailed(err) {
		err = fmt.Errorf("the link has ended: %w", err)
	}
	return n, err
}

// linkFailed tells the link's errors from the stream's own. yamux reports a
// broken pipe to the stream before it ends the session, so this waits for that.
func (s *Stream) linkFailed(err error) bool {
	if err == nil {
		return false
	}
	for _, own := range []error{yamux.ErrTimeout, yamux.ErrStreamClosed, yamux.ErrConnectionReset, io.EOF} {
		if errors.Is(err, own) {
			return s.link.session.IsClosed()
		}
	}
	<-s.link.Done()
	return true
}

func (s *Stream) interrupt() { _ = s.s.SetDeadline(time.Unix(1, 0)) } // never fails

// Close ends the stream and releases whoever waits on it. It does not wait for
// the other side, which may be frozen.
func (s *Stream) Close() {
	s.unwatch()
	s.interrupt()
	go s.s.Close() //nolint:errcheck // fails only if the link has ended
}

// The parts of a yamux frame's head that screen reads.
const (
	muxHeadSize = 12
	muxData     = 0
	muxPing     = 2
	muxSYN      = 1
)

// screen ends the link at a frame that yamux would take from a guest and must
// not: a ping, each of which costs a goroutine for as long as the guest does not
// read, or a new stream under one of the host's IDs, which are the odd ones.
type screen struct {
	from *bufio.Reader
	left int64 // of the current frame
}

func (s *screen) Read(p []byte) (int, error) {
	if s.left == 0 {
		head, err := s.from.Peek(muxHeadSize)
		if err != nil {
			return 0, err
		}
		kind, flags, id := head[1], binary.BigEndian.Uint16(head[2:]), binary.BigEndian.Uint32(head[4:])
		if kind == muxPing || flags&muxSYN != 0 && id%2 == 1 {
			return 0, fmt.Errorf("%w: a frame that no guest sends", ErrMalformed)
		}
		if s.left = muxHeadSize; kind == muxData {
			s.left += int64(binary.BigEndian.Uint32(head[8:]))
		}
	}
	n, err := s.from.Read(p[:min(int64(len(p)), s.left)])
	s.left -= int64(n)
	return n, err
}
