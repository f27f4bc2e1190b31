package engine

import (
	"github.com/tetratelabs/wazero/experimental"
	"golang.org/x/sys/unix"
)

// mapping is an instance's memory, straight from the kernel. So it grows without a
// copy, holds nothing of an earlier call, and is given back as the call ends.
type mapping struct{ data []byte }

func (m *mapping) Allocate(_, most uint64) experimental.LinearMemory {
	m.data, _ = unix.Mmap(-1, 0, int(most), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS|unix.MAP_NORESERVE) // or it cannot grow
	return m
}

func (m *mapping) Reallocate(size uint64) []byte {
	if size > uint64(len(m.data)) {
		return nil
	}
	return m.data[:size:size]
}

func (m *mapping) Free() {
	if m.data != nil {
		_ = unix.Munmap(m.data) // fails only for what is not mapped
		m.data = nil
	}
}
