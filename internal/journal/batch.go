package journal

import (
	"cmp"
	"fmt"
	"sync"
	"time"
)

// syncPatience is how long a record that nobody waits for may hope to share a sync.
const syncPatience = 10 * time.Millisecond

// Batch is the records that one sync makes durable. It takes more until that begins.
type Batch struct {
	journal *Journal
	segment *segment
	// begun needs the journal's mutex.
	begun bool

	soon, lead sync.Once
	done       chan struct{}
	err        error
}

func newBatch(j *Journal) *Batch {
	return &Batch{journal: j, segment: j.segment, done: make(chan struct{})}
}

// Sync returns once the batch is on disk. If it fails, nothing that it says may be done.
func (b *Batch) Sync() error {
	first := false
	if b.lead.Do(func() { first = true }); first {
		if err := b.sync(); err != nil {
			b.err = fmt.Errorf("write the journal: %w", err)
		}
		close(b.done)
	}
	<-b.done
	return b.err
}

// SyncSoon is Sync for what nothing waits on.
func (b *Batch) SyncSoon() {
	b.soon.Do(func() { time.AfterFunc(syncPatience, func() { _ = b.Sync() }) })
}

func (b *Batch) sync() error {
	j := b.journal
	j.turn.Lock()
	defer j.turn.Unlock()
	j.mu.Lock()
	b.begun = true
	j.mu.Unlock()

	err := b.segment.file.Sync()

	j.mu.Lock()
	defer j.mu.Unlock()
	if err != nil && j.segment == b.segment {
		_ = j.endSegment(err) // it has failed already
	}
	return cmp.Or(b.segment.ended, err)
}
