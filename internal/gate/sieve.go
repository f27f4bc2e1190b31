package gate

import "encoding/binary"

const (
	// sieveAfter is how long a reply must be to repay the making of a sieve.
	sieveAfter = 64 << 10
	maxStride  = 64
	// word is no more than minMasked.
	word = 8
)

// sieve shows in one short pass that a text has none of a mask's secrets. It looks at
// one word in every stride bytes. Wherever a secret stands, one of those words begins
// within its first stride bytes, and ends inside it.
type sieve struct {
	mask   mask
	seen   int
	stride int
	words  map[uint64]bool
	// hashes has a bit for each of words, and spares most look-ups there.
	hashes []uint64
}

func hashOf(word uint64) (index, bit uint64) {
	hash := word * 0x9e3779b97f4a7c15 >> 48
	return hash / 64, 1 << (hash % 64)
}

func (s *sieve) build() {
	s.stride, s.words, s.hashes = maxStride, map[uint64]bool{}, make([]uint64, 1<<16/64)
	for _, secret := range s.mask {
		s.stride = min(s.stride, len(secret)-word+1)
	}
	for _, secret := range s.mask {
		for at := range s.stride {
			w := binary.LittleEndian.Uint64(secret[at:])
			index, bit := hashOf(w)
			s.words[w], s.hashes[index] = true, s.hashes[index]|bit
		}
	}
}

// passes is true only if p holds no whole secret.
func (s *sieve) passes(p []byte) bool {
	if len(s.mask) == 0 {
		return true
	}
	if s.words == nil {
		if s.seen += len(p); s.seen < sieveAfter {
			return false
		}
		s.build()
	}
	for at := 0; at+word <= len(p); at += s.stride {
		w := binary.LittleEndian.Uint64(p[at:])
		if index, bit := hashOf(w); s.hashes[index]&bit != 0 && s.words[w] {
			return false
		}
	}
	return true
}
