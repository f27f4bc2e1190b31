package runner

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/sluice-run/sluice/internal/journal"
	"github.com/sluice-run/sluice/internal/task"
	"github.com/sluice-run/sluice/internal/wire"
)

// subTasks is what a journal says of the sub-tasks that its task has made.
type subTasks struct {
	all []*subTask
	// calls has the one that each call of this turn and sandbox was given.
	calls map[uint64]*subTask
	// copies has the commits of the workspace, and copied their changesets' sizes.
	copies []string
	copied int64
	// head is the journal's last, in a book that was only read.
	head task.Head
}

// delegator is what a session's calls of the delegate tool share.
type delegator struct {
	// link is the gate's. The session's own belongs to the stage that is running.
	link atomic.Pointer[wire.Link]
	// busy counts the calls that have no sub-task yet, and turn lets one at a time
	// have its files in memory.
	busy atomic.Int32
	turn sync.Mutex
}

type subTask struct {
	task.SubTask
	// turn delegated it. undone says that a resume has undone that turn, and that no
	// call has taken its place.
	turn   int
	undone bool
	// withdrawn says that its turn ended before it was started.
	withdrawn bool
}

func (t *subTask) open() bool { return t.Result == nil && !t.withdrawn }

func (s *subTasks) find(match func(*subTask) bool) *subTask {
	if i := slices.IndexFunc(s.all, match); i >= 0 {
		return s.all[i]
	}
	return nil
}

func (s *subTasks) withID(id string) *subTask {
	return s.find(func(t *subTask) bool { return t.ID == id })
}

// apply sees each record, with the turn that is under way.
func (s *subTasks) apply(r journal.Record, turn int) {
	switch {
	case r.Kind == journal.KindDelegate && r.SubTask != nil:
		if r.SubTask.Start != nil {
			s.all = append(s.all, &subTask{SubTask: *r.SubTask})
		}
		if s.calls == nil {
			s.calls = map[uint64]*subTask{}
		}
		if t := s.withID(r.SubTask.ID); t != nil {
			t.turn, t.undone, s.calls[r.Exchange] = turn, false, t
		}
	case r.Kind == journal.KindDelegate && r.Base != nil && (r.Base.Commit == "" || !slices.Contains(s.copies, r.Base.Commit)):
		s.copies, s.copied = append(s.copies, r.Base.Commit), s.copied+r.Received
	case r.Kind == journal.KindResult && r.SubTask != nil:
		if t := s.withID(r.SubTask.ID); t != nil {
			t.Result = r.SubTask.Result
		}
	case r.Kind == journal.KindExit:
		for _, t := range s.all {
			t.withdrawn = t.Result == nil
		}
		clear(s.calls)
	case r.Kind == journal.KindResume:
		for _, t := range s.all {
			t.undone = t.undone || t.turn >= r.Turn
		}
		clear(s.calls)
	}
}

// openSubTasks returns those to run next: as many as one result in a history can hold,
// since each start has the task's inputs, and at least one if there is any.
func (b *book) openSubTasks() []task.SubTask {
	open, room := b.awaited(), 1<<20
	for i, t := range open {
		if room -= len(t.Start.Body); room < 0 && i > 0 {
			return open[:i]
		}
	}
	return open
}

// awaited returns all that the step waits for.
func (b *book) awaited() (open []task.SubTask) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, t := range b.subTasks.all {
		if t.open() {
			open = append(open, task.SubTask{ID: t.ID, Start: t.Start})
		}
	}
	return open
}

// endedSubTasks returns the ID and status of each that has a result.
func (b *book) endedSubTasks() (ended []string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, t := range b.subTasks.all {
		if t.Result != nil {
			ended = append(ended, t.ID+" "+string(t.Result.Status))
		}
	}
	return ended
}

// copiedBytes is what the mirror has taken of the workspace for sub-tasks.
func (b *book) copiedBytes() int64 {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.subTasks.copied
}

// waits reports whether the step cannot go on until a person or a sub-task has answered.
func (b *book) waits() bool { return len(b.openAsks())+len(b.openSubTasks()) > 0 }

// subTaskOf returns the ID of the one that a call was given, or "".
func (b *book) subTaskOf(exchange uint64) string {
	b.mu.Lock()
	defer b.mu.Unlock()
	if t := b.subTasks.calls[exchange]; t != nil {
		return t.ID
	}
	return ""
}

// awaitResult returns once a sub-task has ended, and the step is running again.
func (b *book) awaitResult(ctx context.Context, id string) (task.Result, error) {
	for {
		b.mu.Lock()
		result, running, changed := b.subTasks.withID(id).Result, b.awake, b.changed
		b.mu.Unlock()
		if result != nil && running {
			return *result, nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return task.Result{}, context.Cause(ctx)
		}
	}
}
