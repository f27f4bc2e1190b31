package runner

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"syscall"
	"time"

	"github.com/sluice-run/sluice/internal/gate"
	"github.com/sluice-run/sluice/internal/journal"
	"github.com/sluice-run/sluice/internal/task"
	"github.com/sluice-run/sluice/internal/wire"
	"github.com/sluice-run/sluice/sandbox"
)

const (
	// drainTime is how long replies on their way get to reach the spool. With the
	// workflow's grace, it keeps parking within ten seconds of an ask.
	drainTime = 5 * time.Second
	// answerTime is how long a guest gets for what takes it milliseconds.
	answerTime = time.Minute
	// holdTime is how long a guest gets to stop its steps before it is frozen anyway.
	holdTime = time.Second

	spoolDir = "spool"
)

var errSilent = task.Permanent(errors.New("the sandbox stopped answering"))

// wake leaves the sandbox running and linked, from whatever state it is in. With
// nil rules the gate refuses everything.
func (s *session) wake(ctx context.Context, rules *gate.Rules) error {
	if err := s.restore(ctx); err != nil {
		return err
	}
	if s.link != nil && s.link.Ended() {
		if err := s.drain(); err != nil {
			return err
		}
	}
	if s.link != nil && rules != nil {
		s.gate.Open(*rules)
	}
	if rules != nil {
		if err := s.book.recordSandbox(journal.SandboxRun); err != nil {
			return err
		}
	}
	ctx, cancel := s.inTime(ctx, answerTime)
	defer cancel()
	var err error
	if !s.running || s.link == nil {
		err = s.thaw(ctx, rules)
	}
	// Where clocks run through a pause, a client may give up the moment that it goes on.
	if err == nil && !s.book.progress().placement.Snapshots && s.book.holds() {
		err = s.link.Settle(ctx)
	}
	if s.running = err == nil; s.running {
		s.book.release()
	}
	return s.explain(ctx, err)
}

// thaw lets the sandbox run, on a link and with its clock set.
func (s *session) thaw(ctx context.Context, rules *gate.Rules) error {
	err := s.box().Thaw(ctx)
	if err == nil && s.link == nil {
		err = s.connect(ctx, rules)
	}
	if err != nil {
		return err
	}
	return s.link.Sync(ctx)
}

func (s *session) connect(ctx context.Context, rules *gate.Rules) error {
	conn, err := s.box().Connect(ctx)
	if err != nil {
		return err
	}
	link, err := wire.Dial(ctx, conn)
	if err != nil {
		return err
	}
	s.delegator.link.Store(link)
	options := gate.Options{
		Spool: s.store.LivePath(spoolDir), Blobs: s.store, Record: s.book.record, Refused: s.refused,
		Desk: desk{s.book, s},
	}
	if s.gate, err = gate.New(options, link, rules); err != nil {
		return errors.Join(err, link.Close())
	}
	s.link = link
	return nil
}

// drain ends the link, and keeps what is on its way for the next.
func (s *session) drain() error {
	if s.link == nil {
		return nil
	}
	patience := drainTime
	if s.runner.home.Halted() != nil {
		patience = 0
	}
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	resets, err := s.gate.Drain(ctx)
	s.bench.Rest()
	s.link, s.gate = nil, nil
	s.resets += resets
	return err
}

// disconnect ends the link and every request at once.
func (s *session) disconnect() {
	if s.link != nil {
		s.gate.Shut()
		_ = s.drain() // nobody will come for the spool
	}
}

// guestFailure is something that a working guest says it could not do.
type guestFailure string

func (f guestFailure) Error() string { return string(f) }

// explain finds the cause of a failed conversation with the guest.
func (s *session) explain(ctx context.Context, err error) error {
	var failure wire.Failure
	switch {
	case err == nil || task.IsPermanent(err) && !errors.As(err, &failure) && (s.link == nil || !s.link.Ended()):
		return err
	case errors.As(err, &failure):
		text := inert(string(failure))
		if strings.Contains(text, syscall.ENOSPC.Error()) {
			text += "; " + s.over(wire.LimitDisk).Error()
		}
		return task.Permanent(guestFailure("in the sandbox: " + text))
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case s.link != nil && !s.link.Ended() && !errors.Is(err, wire.ErrMalformed):
		return err
	}
	// Without a link it can reach nothing. It is frozen only later, since that would
	// keep a container from dying.
	s.running = false
	if s.link != nil {
		_ = s.link.Close() // never fails
	}
	if !errors.Is(err, wire.ErrMalformed) && s.gone() {
		return s.died()
	}
	if _ = s.box().Freeze(ctx); s.box().Phase() == sandbox.Gone {
		return s.died()
	}
	return task.Permanent(fmt.Errorf("the sandbox broke its channel to the host: %w", err))
}

// gone gives a sandbox that is dying a moment to do so.
func (s *session) gone() bool {
	for range 500 {
		if s.box().Phase() == sandbox.Gone {
			return true
		}
		time.Sleep(10 * time.Millisecond)
	}
	return false
}

func (s *session) died() error {
	if limit := s.over(string(s.box().Exceeded())); limit != nil {
		return task.Permanent(errors.New("the sandbox died: " + limit.Error()))
	}
	return task.Permanent(loss{cause: "the sandbox died: " + inert(s.box().Cause()), unseen: s.link == nil})
}

func (s *session) freeze(ctx context.Context) error {
	if s.box().Phase() != sandbox.Live {
		return nil
	}
	// Clients' time-outs are running, so this does not wait for the journal.
	if err := s.still(ctx); err != nil {
		return err
	}
	return s.book.recordSandbox(journal.SandboxFreeze)
}

// still freezes the sandbox. The guest first stops its steps, so that it can set
// its clock before they go on. If it will not, only its own clock suffers.
func (s *session) still(ctx context.Context) error {
	if s.running && s.link != nil {
		brief, cancel := context.WithTimeout(ctx, holdTime)
		_ = s.link.Hold(brief)
		cancel()
	}
	s.running = false
	err := s.box().Freeze(ctx)
	if err != nil && s.gone() {
		return s.died()
	}
	return err
}

// Park saves the sandbox and ends its process (P8).
func (r *Runner) Park(ctx context.Context, ref task.Ref) (task.Parking, error) {
	return placed(ctx, r, ref, func(ctx context.Context, s *session) (task.Parking, error) {
		err := s.survive(s.park(ctx))
		if err == nil && s.overDisk() {
			err = task.Permanent(fmt.Errorf("parked, with its snapshot and spool, it takes %s, so %s", size(s.diskUse()), s.over(wire.LimitDisk).Error()))
		}
		if err == nil && s.book.progress().placement.Snapshots {
			r.lobby.leave(s.store)
		}
		parking := task.Parking{Reset: s.resets, Journal: s.book.head()}
		if err == nil {
			s.resets = 0
		}
		return parking, err
	})
}

func (s *session) park(ctx context.Context) error {
	switch s.box().Phase() {
	case sandbox.Gone:
		return s.died()
	case sandbox.Parked:
		return s.box().Park(ctx) // finishes what a crash interrupted
	case sandbox.Live:
	}
	s.stage("park", "Park the sandbox")
	if err := s.still(ctx); err != nil {
		return err
	}
	if err := s.book.recordSandbox(journal.SandboxPark); err != nil {
		return err
	}
	// Side by side, because under some drivers the guest's clock runs until it is saved.
	if s.link != nil {
		_ = s.link.Close() // never fails
	}
	parked := make(chan error, 1)
	go func() { parked <- s.box().Park(ctx) }()
	err := errors.Join(s.drain(), <-parked)
	if err != nil && s.gone() {
		return s.died()
	}
	if s.resets > 0 {
		s.warn(count(s.resets, "other request") + " could not finish before the pause, and will fail")
	}
	return err
}

// Restore brings a parked sandbox back, still frozen.
func (r *Runner) Restore(ctx context.Context, ref task.Ref) (task.Recorded, error) {
	return placed(ctx, r, ref, func(ctx context.Context, s *session) (task.Recorded, error) {
		err := s.survive(s.restore(ctx))
		return s.recorded(), err
	})
}

func (s *session) restore(ctx context.Context) error {
	switch s.box().Phase() {
	case sandbox.Gone:
		return s.died()
	case sandbox.Live:
		return nil
	case sandbox.Parked:
	}
	s.stage("restore", "Restore the sandbox")
	if err := s.book.recordSandbox(journal.SandboxRestore); err != nil {
		return err
	}
	err := s.box().Restore(ctx)
	if err != nil && !task.IsPermanent(err) && ctx.Err() == nil {
		err = s.box().Restore(ctx) // the fault may have been the VMM's, not the snapshot's
	}
	if err == nil || ctx.Err() != nil || errors.Is(err, syscall.ENOSPC) {
		return err
	}
	return task.Permanent(loss{cause: "the sandbox could not be restored: " + inert(err.Error())})
}
