package wire

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
)

// MaxData is the most content that one frame carries.
const MaxData = 32 << 10

const (
	// maxMessage bounds a message from the guest, and so a request's headers.
	maxMessage = 256 << 10
	// maxCall bounds a message to the guest, which holds a script and its environment.
	maxCall    = 16 << 20
	maxFailure = 2 << 10
)

// A frame is a kind, a 32-bit length and the content.
const (
	frameMessage byte = 1 + iota // JSON
	frameData                    // part of a body
	frameEnd                     // the proper end of a body
	frameFailure                 // text, in place of any of the above
)

// Failure is an error that the other side reported. From a guest, its text is
// untrusted.
type Failure string

func (f Failure) Error() string { return string(f) }

// ErrMalformed means that the other side broke the protocol.
var ErrMalformed = errors.New("malformed data on the channel")

func writeFrame(w io.Writer, kind byte, content []byte) error {
	buffer := Borrow()
	defer buffer.Return()
	frame := binary.BigEndian.AppendUint32(append(buffer[:0], kind), uint32(len(content)))
	_, err := w.Write(append(frame, content...))
	return err
}

// readHead reads a frame up to its content. A failure frame becomes the error.
func readHead(r io.Reader, limit int) (kind byte, size int, err error) {
	var head [5]byte
	if _, err := io.ReadFull(r, head[:]); err != nil {
		return 0, 0, unexpectedEOF(err)
	}
	kind, size = head[0], int(binary.BigEndian.Uint32(head[1:]))
	if kind == frameFailure {
		limit = maxFailure
	}
	if size > limit {
		return 0, 0, fmt.Errorf("%w: a frame of %d bytes", ErrMalformed, size)
	}
	if kind != frameFailure {
		return kind, size, nil
	}
	text := make([]byte, size)
	if _, err := io.ReadFull(r, text); err != nil {
		return 0, 0, unexpectedEOF(err)
	}
	return 0, 0, Failure(text)
}

// Send writes a message.
func Send[M Message](w io.Writer, message M) error {
	content, err := json.Marshal(message)
	if err != nil {
		return err
	}
	if len(content) > message.limit() {
		return fmt.Errorf("%w: a message of %d bytes", ErrMalformed, len(content))
	}
	return writeFrame(w, frameMessage, content)
}

// Receive reads a message, or the Failure that was sent in its place.
func Receive[M Message](r io.Reader) (M, error) {
	var message M
	kind, size, err := readHead(r, message.limit())
	if err != nil {
		return message, err
	}
	if kind != frameMessage {
		return message, fmt.Errorf("%w: expected a message", ErrMalformed)
	}
	content := make([]byte, size)
	if _, err := io.ReadFull(r, content); err != nil {
		return message, unexpectedEOF(err)
	}
	if json.Unmarshal(content, &message) != nil {
		return message, fmt.Errorf("%w: a message that is not the expected JSON", ErrMalformed)
	}
	return message, nil
}

// Fail sends cause in place of the next message or part of a body.
func Fail(w io.Writer, cause error) error {
	text := cause.Error()
	return writeFrame(w, frameFailure, []byte(text[:min(len(text), maxFailure)]))
}

// BodyWriter frames a body.
type BodyWriter struct{ W io.Writer }

func (b BodyWriter) Write(p []byte) (int, error) {
	for sent := 0; sent < len(p); sent += MaxData {
		if err := writeFrame(b.W, frameData, p[sent:min(len(p), sent+MaxData)]); err != nil {
			return sent, err
		}
	}
	return len(p), nil
}

// Close marks the body's proper end.
func (b BodyWriter) Close() error { return writeFrame(b.W, frameEnd, nil) }

// BodyReader reads a framed body. It gives io.EOF only at the proper end, and
// reads nothing past that.
type BodyReader struct {
	r    io.Reader
	left int
	err  error
}

// NewBodyReader reads a body from r.
func NewBodyReader(r io.Reader) *BodyReader { return &BodyReader{r: r} }

func (b *BodyReader) Read(p []byte) (int, error) {
	if b.left == 0 && b.err == nil {
		var kind byte
		kind, b.left, b.err = readHead(b.r, MaxData)
		switch {
		case b.err != nil:
		case kind == frameEnd && b.left == 0:
			b.err = io.EOF
		case kind != frameData || b.left == 0:
			b.err = fmt.Errorf("%w: expected part of a body", ErrMalformed)
		}
	}
	if b.err != nil {
		return 0, b.err
	}
	n, err := b.r.Read(p[:min(len(p), b.left)])
	b.left -= n
	b.err = unexpectedEOF(err)
	return n, b.err
}
