package runner

import (
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluice-run/sluice/internal/journal"
	"github.com/sluice-run/sluice/internal/store"
	"github.com/sluice-run/sluice/internal/task"
)

// book is a task's journal, and what follows from it. A fact is known only once
// it is written down, so memory and disk cannot disagree.
type book struct {
	store *store.Task
	// asked gets a value when the gate has held a request.
	asked chan struct{}
	// observe may be nil.
	observe func(id string, r journal.Record)

	mu      sync.Mutex
	journal *journal.Journal // nil until open succeeds
	known   progress
	asks    []*askEntry
	models  modelUse
	tools   toolVerdicts
	watched watching
	// holding has the ask of each exchange of this step and sandbox that was held.
	holding  map[uint64]*held
	read     readings
	subTasks subTasks
	// family is nil for a task with no parent and no sub-task.
	family  atomic.Pointer[family]
	lineage []task.Delegation
	// sent counts the bytes that have left. The journal has those of requests that ended.
	sent atomic.Int64
	// retired says that another host has the task.
	retired bool
	// awake says that the step runs, and that decided requests may go.
	awake bool
	// changed is closed and replaced when an ask may have become ready.
	changed chan struct{}
}

// progress is how far a task has come.
type progress struct {
	recovery
	given     given
	start     *task.Signed[task.Start]
	github    string
	placement *task.Placement
	image     *task.Image
	services  []task.Image
	base      *task.Base
	ready     bool
	destroyed bool
	// marks are the sensitive sources that the task has touched.
	marks []string
	// pins are the listings of tools that it has trusted, and modules those of its own tools.
	pins    []task.Pin
	modules []journal.Module
	// inherited says that a sub-task has all that it takes over from its parent.
	inherited bool
	// informed says that the sandbox has the task's context.
	informed bool
	// commands counts every start of a step, with those that a resume has undone.
	commands int
	// begun counts the turns that have started. exits has those that ended.
	begun int
	exits []journal.Record
	// used is the running time so far, less the stretch that began at since.
	used  time.Duration
	since time.Time
	// usedBefore is how much of it was used before the latest turn.
	usedBefore time.Duration
	checked    *journal.Record
	published  *task.Published
	ending     *task.Ending
}

func newBook(t *store.Task) *book {
	return &book{store: t, asked: make(chan struct{}, 1), changed: make(chan struct{})}
}

func (b *book) open() error {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.openLocked()
}

func (b *book) openLocked() (err error) {
	if b.journal != nil {
		return nil
	}
	b.blank()
	b.journal, err = journal.Open(b.store.JournalDir(), b.apply)
	if errors.Is(err, journal.ErrChanged) {
		return task.Permanent(err)
	}
	return err
}

// blank readies the book for its first record.
func (b *book) blank() {
	b.known, b.asks, b.holding, b.read = progress{}, nil, map[uint64]*held{}, readings{}
	b.models, b.tools, b.watched = newModelUse(), toolVerdicts{}, watching{}
	b.subTasks = subTasks{}
}

func (b *book) close() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.journal != nil {
		_ = b.journal.Close() // every record that was acted on was synced
	}
}

func (b *book) progress() progress {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.known
}

func (b *book) head() task.Head {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.journal == nil {
		return task.Head{}
	}
	return b.journal.Head()
}

// record waits for the bucket without the mutex, so that requests can share a write. For
// the gate's records it waits for the disk in the same way: nobody acts on another's.
func (b *book) record(r journal.Record) error {
	b.mu.Lock()
	batch, err := b.writeLocked(r)
	if err == nil && r.Kind != journal.KindRequest && r.Kind != journal.KindReply {
		err = batch.Sync()
	}
	b.mu.Unlock()
	if err != nil {
		return err
	}
	return b.flush(r, batch)
}

// preface writes a record that nothing is done on before another has been recorded.
// The two then share a sync.
func (b *book) preface(r journal.Record) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	_, err := b.writeLocked(r)
	return err
}

func (b *book) recordLocked(r journal.Record) error {
	batch, err := b.writeLocked(r)
	if err != nil {
		return err
	}
	return b.flush(r, batch)
}

func (b *book) writeLocked(r journal.Record) (*journal.Batch, error) {
	if b.retired {
		return nil, task.ErrMoved
	}
	if err := b.openLocked(); err != nil {
		return nil, err
	}
	return b.journal.Write(r)
}

func (b *book) recordSandbox(action string) error {
	return b.record(journal.Record{Kind: journal.KindSandbox, Action: action})
}

// apply sees every record, old and new, with the mutex held.
func (b *book) apply(r journal.Record) {
	if b.journal != nil && b.observe != nil { // it is a new one
		b.observe(b.store.ID(), r)
	}
	p := &b.known
	p.applyToRecovery(r)
	p.given.apply(r)
	b.models.apply(r)
	b.subTasks.apply(r, len(p.exits))
	defer b.tellFamily(r)
	b.applyToTools(r)
	defer b.applyToWatch(r)
	switch r.Kind {
	case journal.KindStart:
		p.start, p.github = r.Start, r.GitHub
	case journal.KindPlace:
		p.placement = r.Placement
	case journal.KindImage:
		if r.Image != nil && r.Image.Service != "" {
			p.services = append(p.services, *r.Image)
		} else if r.Image != nil {
			p.image = r.Image
		}
	case journal.KindFetch:
		p.base = r.Base
	case journal.KindSandbox:
		p.stopClock(r.Time)
		p.ready = p.ready || r.Action == journal.SandboxReady
		p.informed = p.informed && r.Action != journal.SandboxBoot
		p.destroyed = p.destroyed || r.Action == journal.SandboxDestroy
		switch b.awake = false; r.Action {
		case journal.SandboxRun:
			p.since = r.Time
		case journal.SandboxBoot:
			clear(b.holding)
		}
	case journal.KindMark:
		p.marks = append(p.marks, r.Marks...)
	case journal.KindMCP:
		if r.Pin != nil {
			p.pins = append(p.pins, *r.Pin)
		}
	case journal.KindModule:
		if r.Module != nil && r.Step == "" {
			p.modules = append(p.modules, *r.Module)
		}
	case journal.KindInherit, journal.KindResult:
		p.inherited = p.inherited || r.Kind == journal.KindInherit
		b.read.others = append(b.read.others, r.Read...)
	case journal.KindContext:
		p.informed = true
	case journal.KindCommand:
		p.commands, p.begun, p.usedBefore = p.commands+1, len(p.exits)+1, p.used
	case journal.KindExit:
		p.stopClock(r.Time)
		p.exits = append(p.exits, r)
		p.begun = len(p.exits)
		b.withdrawRequests()
	case journal.KindAsk, journal.KindDecision, journal.KindSending:
		b.applyToAsk(r)
	case journal.KindChange:
		p.checked = &r
	case journal.KindPublish:
		p.published = r.Published
	case journal.KindEnd:
		p.ending = r.Ending
	case journal.KindRequest, journal.KindReply, journal.KindClosed, journal.KindLookup:
		b.read.apply(r)
		if b.journal == nil { // while it is open, the gate counts
			b.sent.Add(r.Sent)
		}
	case journal.KindSetup, journal.KindResume, journal.KindLease:
	}
}

func (p *progress) stopClock(now time.Time) {
	if !p.since.IsZero() {
		p.used += max(0, now.Sub(p.since))
		p.since = time.Time{}
	}
}
