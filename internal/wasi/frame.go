package wasi

import (
	"encoding/binary"
	"fmt"
	"io"
)

// The host and an engine exchange frames, each a length and that many bytes.
//
//	once:       Limits as JSON ▶, the module ▶, ◀ why it does not compile
//	each call:  the input ▶, ◀ why it did not start, ◀ why it failed, ◀ its output
//
// An empty reason means that all is well. After any other, that sequence ends.

// WriteFrames writes each of frames.
func WriteFrames(w io.Writer, frames ...[]byte) error {
	for _, frame := range frames {
		if _, err := w.Write(append(binary.BigEndian.AppendUint32(nil, uint32(len(frame))), frame...)); err != nil {
			return err
		}
	}
	return nil
}

// ReadFrame refuses a frame of more than most bytes.
func ReadFrame(r io.Reader, most int64) ([]byte, error) {
	var size uint32
	if err := binary.Read(r, binary.BigEndian, &size); err != nil {
		return nil, err
	}
	if int64(size) > most {
		return nil, fmt.Errorf("a frame has %d bytes, which is over its limit of %d", size, most)
	}
	frame := make([]byte, size)
	_, err := io.ReadFull(r, frame)
	return frame, err
}
