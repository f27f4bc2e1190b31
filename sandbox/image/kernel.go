package image

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"github.com/pierrec/lz4/v4"
)

// uncompressKernel returns the ELF kernel inside a bzImage. A VMM can enter
// that directly, which saves the guest from unpacking itself.
func uncompressKernel(bzImage []byte) ([]byte, error) {
	// Offsets in the x86 boot protocol's header.
	const setupSectors, magic, payloadOffset, payloadLength, headerEnd = 0x1f1, 0x202, 0x248, 0x24c, 0x250
	if len(bzImage) < headerEnd || string(bzImage[magic:magic+4]) != "HdrS" {
		return nil, errors.New("the kernel is not a bzImage")
	}
	start := (int(bzImage[setupSectors])+1)*512 + int(binary.LittleEndian.Uint32(bzImage[payloadOffset:]))
	// The payload's last four bytes are its size when unpacked.
	end := start + int(binary.LittleEndian.Uint32(bzImage[payloadLength:])) - 4
	if end < start || end+4 > len(bzImage) {
		return nil, errors.New("the kernel is cut short")
	}
	kernel := make([]byte, binary.LittleEndian.Uint32(bzImage[end:]))
	if _, err := io.ReadFull(lz4.NewReader(bytes.NewReader(bzImage[start:end])), kernel); err != nil {
		return nil, fmt.Errorf("unpack the kernel as LZ4: %w", err)
	}
	return kernel, nil
}
