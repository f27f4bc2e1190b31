package runner

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluice-run/sluice/internal/journal"
	"github.com/sluice-run/sluice/internal/store"
	"github.com/sluice-run/sluice/internal/task"
	"github.com/sluice-run/sluice/internal/watch"
)

// family is a task and all the sub-tasks below it, which share its limits (P10). Each
// has its own journal, and tells the family what that says. A task that has never
// delegated has none.
type family struct {
	root string

	// mu is taken after any book's, and nothing is taken after it.
	mu      sync.Mutex
	members map[string]tally
}

// tally is what one member has used, and what people have told it.
type tally struct {
	spend task.Spend
	// stopped says which budget has run out, or that a person has not let it go on.
	stopped string
	// used and since are as in progress.
	used  time.Duration
	since time.Time
	sent  *atomic.Int64
	// asks are copies, which never change.
	asks []*askEntry
	// counts has what the limits on asks and on sub-tasks count.
	counts [2]int
	// otherRepos is as in readings.
	otherRepos bool
	// watched is its part in what watch.sent counts.
	watched watch.Share
}

// The indexes of tally.counts.
const (
	countAsks = iota
	countSubTasks
)

// joinFamily must come before a task that has a parent or a sub-task uses anything.
// The family is in memory for as long as one of its members is.
func (s *session) joinFamily() error {
	if s.joinKnown(nil) {
		return nil
	}
	// This may wait for the bucket, which must not hold up the host's other tasks.
	f := &family{root: s.start.Root(), members: map[string]tally{}}
	if err := f.load(s.runner.home, f.root); err != nil {
		return err
	}
	s.joinKnown(f)
	return nil
}

// joinKnown joins the family that is in memory, or else loaded, and reports whether there was either.
func (s *session) joinKnown(loaded *family) bool {
	r := s.runner
	r.mu.Lock()
	defer r.mu.Unlock()
	if s.book.family.Load() != nil {
		return true
	}
	f := loaded
	for _, other := range r.sessions {
		if known := other.book.family.Load(); known != nil && known.root == s.start.Root() {
			f = known
		}
	}
	if f != nil {
		s.book.join(f, s.start.Lineage)
	}
	return f != nil
}

func (b *book) join(f *family, lineage []task.Delegation) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.lineage = lineage
	b.family.Store(f)
	f.put(b.store.ID(), b.tally().atRest(b.known.latest))
}

// load reads the journals of a task and of all below it.
func (f *family) load(home *store.Home, id string) error {
	b, err := readBook(home, id)
	if err != nil {
		return err
	}
	f.members[id] = b.tally().atRest(b.known.latest)
	for _, sub := range b.subTasks.all {
		if err := f.load(home, sub.ID); err != nil {
			return err
		}
	}
	return nil
}

// readBook returns what a task's journal says, as a book that nobody may write in.
// It is empty for a sub-task that has not begun.
func readBook(home *store.Home, id string) (*book, error) {
	t, err := home.Task(id)
	if err != nil {
		return nil, task.Permanent(err)
	}
	if err := t.Refresh(context.Background()); err != nil {
		return nil, err
	}
	b := newBook(t)
	b.blank()
	_, err = journal.Read(t.JournalDir(), func(r journal.Record, head task.Head) error {
		b.apply(r)
		b.subTasks.head = head
		return nil
	})
	if errors.Is(err, journal.ErrChanged) {
		return nil, task.Permanent(err)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	return b, nil
}

// tally needs the book's mutex.
func (b *book) tally() tally {
	t := tally{spend: b.models.total().Spend(), stopped: cmp.Or(b.models.stopped, b.watched.stopped), used: b.known.used, since: b.known.since, sent: &b.sent}
	t.otherRepos, t.watched = b.read.otherRepos, b.watched.Share()
	t.counts[countSubTasks] = len(b.subTasks.all)
	for _, e := range b.asks {
		if t.asks = append(t.asks, new(*e)); e.Kind.FromStep() {
			t.counts[countAsks]++
		}
	}
	return t
}

// atRest stops a clock that a crash left running, since the host may have been off for days.
func (t tally) atRest(latest time.Time) tally {
	if !t.since.IsZero() {
		t.used, t.since = t.used+max(0, latest.Sub(t.since)), time.Time{}
	}
	return t
}

// tellFamily follows each record, with the book's mutex held.
func (b *book) tellFamily(r journal.Record) {
	if f := b.family.Load(); f != nil && r.Kind != journal.KindRequest && r.Kind != journal.KindReply {
		f.put(b.store.ID(), b.tally())
	}
}

func (f *family) put(id string, t tally) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.members[id] = t
}

// takeOne reports whether the family may have one more of something, and then counts
// it at once, so that no two members take the last. The caller holds the book's
// mutex until it has written the record that counts it for good.
func (b *book) takeOne(what, limit int) bool {
	f := b.family.Load()
	if f == nil {
		return b.tally().counts[what] < limit
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.countLocked(what) >= limit {
		return false
	}
	own := f.members[b.store.ID()]
	own.counts[what]++
	f.members[b.store.ID()] = own
	return true
}

func (f *family) count(what int) int {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.countLocked(what)
}

func (f *family) countLocked(what int) (total int) {
	for _, member := range f.members {
		total += member.counts[what]
	}
	return total
}

// relatives is what the rest of a family has used together.
type relatives struct {
	spend   task.Spend
	stopped string
	time    time.Duration
	sent    int64
	asks    []*askEntry
	// otherRepos is as in readings.
	otherRepos bool
}

// relatives may be called with or without the book's mutex.
func (b *book) relatives() (sum relatives) {
	f := b.family.Load()
	if f == nil {
		return sum
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	for id, member := range f.members {
		if id == b.store.ID() {
			continue
		}
		sum.spend, sum.stopped = sum.spend.Plus(member.spend), max(sum.stopped, member.stopped)
		sum.time += member.atRest(time.Now()).used
		sum.sent += member.sent.Load()
		sum.asks = append(sum.asks, member.asks...)
		sum.otherRepos = sum.otherRepos || member.otherRepos
	}
	return sum
}

// pool tells the family of the task's part in what watch.sent counts, and returns
// the others'. It needs the book's mutex.
func (b *book) pool() (others watch.Share) {
	f := b.family.Load()
	if f == nil {
		return others
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	for id, member := range f.members {
		if id == b.store.ID() {
			member.watched = b.watched.Share()
			f.members[id] = member
		} else {
			others = others.Plus(member.watched)
		}
	}
	return others
}

// familyAsks returns the asks of the whole family. It needs the book's mutex.
func (b *book) familyAsks() []*askEntry { return append(b.relatives().asks, b.asks...) }

// refusedBefore reports whether a person has said no to an action, anywhere in the
// family. It needs the book's mutex.
func (b *book) refusedBefore(action string) bool {
	return slices.ContainsFunc(b.familyAsks(), func(e *askEntry) bool { return e.refusal != "" && e.Action == action })
}

// grant returns the ID of the latest ask that matches, among the task's own and those
// of the tasks above it, or "". It needs the book's mutex.
func (b *book) grant(match func(*askEntry) bool) string {
	for _, e := range slices.Backward(b.familyAsks()) {
		above := slices.ContainsFunc(b.lineage, func(link task.Delegation) bool { return link.Task == e.Task })
		if (above || e.Task == b.store.ID()) && match(e) {
			return e.ID
		}
	}
	return ""
}
