package runner

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluice-run/sluice/internal/config"
	"github.com/sluice-run/sluice/internal/gate"
	"github.com/sluice-run/sluice/internal/lease"
	"github.com/sluice-run/sluice/internal/store"
	"github.com/sluice-run/sluice/internal/task"
	"github.com/sluice-run/sluice/internal/taskfile"
	"github.com/sluice-run/sluice/internal/wasi"
	"github.com/sluice-run/sluice/internal/wire"
	"github.com/sluice-run/sluice/sandbox"
)

// session is what is in memory of one task. All of it can be rebuilt from disk.
type session struct {
	runner *Runner
	store  *store.Task
	log    *store.Log
	book   *book
	leases func() (*lease.Keeper, error)

	// users and left are guarded by the runner's mutex.
	users int
	left  time.Time
	// resting says that the task has begun to wait, or has ended.
	resting atomic.Bool
	// refusals counts those that the log has been told of.
	refusals atomic.Int64
	// bench runs the task's WebAssembly tools, and moduleCalls counts their calls.
	bench       *wasi.Bench
	moduleCalls atomic.Int64
	// overAsked says that a request has asked when the task had no asks left.
	overAsked atomic.Bool
	// overSent says that one went past the limit on what the task may send.
	overSent atomic.Bool
	// expire is how long a new ask waits, as a time.Duration.
	expire    atomic.Int64
	delegator delegator
	// unsealed is nil until the origin, which never changes, has been read.
	unsealed atomic.Pointer[task.Origin]

	// turn is held by the stage that is running, and guards the fields below.
	turn   chan struct{}
	cancel atomic.Pointer[context.CancelCauseFunc]
	start  task.Start
	file   *taskfile.File
	link   *wire.Link
	gate   *gate.Gate
	// running says that the sandbox was thawed, on this link, and not frozen since.
	running bool
	// resets counts the requests that were reset since that was last reported.
	resets int
	// printed is the size of each turn's output in the first logRead bytes of the log.
	printed map[int]int64
	logRead int64
}

func newSession(r *Runner, t *store.Task) *session {
	s := &session{runner: r, store: t, log: t.Log(), turn: make(chan struct{}, 1), printed: map[int]int64{}}
	s.book, s.bench = newBook(t), newBench()
	s.leases = sync.OnceValues(func() (*lease.Keeper, error) { return lease.Open(t, s.book.record, issuers{}) })
	return s
}

func (s *session) sandboxDir() string { return s.store.LivePath("sandbox") }

func (s *session) box() sandbox.Sandbox { return s.runner.sandboxes.At(s.sandboxDir()) }

func (s *session) close() { s.book.close() }

// planned loads the task, if its start is in the journal and it has not ended.
func (s *session) planned() error {
	if err := s.book.open(); err != nil {
		return err
	}
	p := s.book.progress()
	if p.start == nil || p.ending != nil {
		return errEnded
	}
	return s.load(*p.start)
}

// admitted is planned, for a task that nobody has yet to let start.
func (s *session) admitted() error {
	if err := s.planned(); err != nil {
		return err
	}
	if s.file.ApproveStart && !s.book.approved(task.AskStart, startDigest(s.start)) {
		return task.Permanent(errors.New("nobody has approved the task's start"))
	}
	return s.inFamily()
}

func (s *session) load(signed task.Signed[task.Start]) error {
	start, err := signed.Verify(s.runner.home.PublicKeys()...)
	if err != nil || start.ID != s.store.ID() {
		return task.Permanent(fmt.Errorf("the task's start is %w", task.ErrSignature))
	}
	if s.file != nil {
		return nil
	}
	file, err := taskfile.OfStart(start, s.store.Read)
	s.start, s.file = start, file
	return err
}

// configuration reads the operator's file as it is now.
func (s *session) configuration() (*config.Config, config.Env, error) {
	origin := s.unsealed.Load()
	if origin == nil {
		read, err := s.store.Origin()
		if err != nil {
			return nil, nil, err
		}
		origin = &read
		s.unsealed.Store(origin)
	}
	cfg, digest, err := config.LoadWithDigest(origin.Config)
	if err != nil {
		return nil, nil, task.Permanent(err)
	}
	return cfg, origin.Env, s.book.recordPolicy(cfg, digest)
}

// The log is for people to follow. Only a step's output must not be missed
// there, so these go on if it cannot be written.

func (s *session) stage(name, text string) {
	_ = s.log.Append(task.Event{Kind: task.EventStage, Stage: name, Text: text})
}

func (s *session) note(text string) {
	_ = s.log.Append(task.Event{Kind: task.EventNote, Text: text})
}

func (s *session) warn(text string) {
	_ = s.log.Append(task.Event{Kind: task.EventWarning, Text: text})
}

func (s *session) refused(action, reason string) {
	const most = 100
	switch n := s.refusals.Add(1); {
	case n < most:
		s.note(fmt.Sprintf("refused %s: %s", action, reason))
	case n == most:
		s.note("further refusals are only in the journal")
	}
}

func (s *session) recorded() task.Recorded { return task.Recorded{Journal: s.book.head()} }
