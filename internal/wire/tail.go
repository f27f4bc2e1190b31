package wire

import "slices"

// Tail returns all that the other side may not have yet, and the offset at which that starts.
func (t *Tape) Tail() (from int64, data []byte) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.oldest, slices.Concat(t.span(t.oldest, int(t.end-t.oldest)))
}
