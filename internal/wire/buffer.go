package wire

import (
	"io"
	"sync"
)

// Buffer has room for a data frame, and some more. A new one for each request or frame
// would keep the collector busier than the traffic keeps the rest.
type Buffer [maxPacket]byte

var buffers = sync.Pool{New: func() any { return new(Buffer) }}

// Borrow returns a buffer that holds whatever its last user left.
func Borrow() *Buffer { return buffers.Get().(*Buffer) }

// Return ends the use of a buffer.
func (b *Buffer) Return() { buffers.Put(b) }

// Copy is io.Copy with a borrowed buffer.
func Copy(w io.Writer, r io.Reader) error {
	buffer := Borrow()
	defer buffer.Return()
	// Their own ways to copy would make a buffer after all.
	_, err := io.CopyBuffer(struct{ io.Writer }{w}, struct{ io.Reader }{r}, buffer[:MaxData])
	return err
}
