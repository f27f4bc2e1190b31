package runner

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/sluice-run/sluice/internal/journal"
	"github.com/sluice-run/sluice/internal/task"
)

// maxResumes is how many sandboxes a task may lose.
const maxResumes = 5

// recovery is the part of progress from which a new sandbox is made.
type recovery struct {
	setup task.Setup
	// setupArchive is what the setup steps left, in this task or another.
	setupArchive *task.Blob
	// asked says that a request has needed approval.
	asked bool
	// losses counts the sandboxes that were lost, and cause says why the last was.
	// lost says that the task has yet to go back to a checkpoint.
	losses int
	cause  string
	lost   bool
	sends  sends
	// handedOver says that the last host let the task go, and spared how many of the losses were only that.
	handedOver bool
	spared     int
	// latest is the last time at which the sandbox is known to have run, if it was running.
	latest time.Time
}

// applyToRecovery sees each record before the rest of progress does.
func (p *progress) applyToRecovery(r journal.Record) {
	p.sends.apply(r, len(p.exits))
	switch {
	case r.Kind == journal.KindSetup && r.Setup != nil:
		p.setup, p.setupArchive, p.ready = *r.Setup, r.Archive, false
	case r.Kind == journal.KindAsk && r.Ask != nil && r.Ask.Kind == task.AskRequest:
		p.asked = true
	case r.Kind == journal.KindSandbox && (r.Action == journal.SandboxLost || r.Action == journal.SandboxMissing):
		if r.Action == journal.SandboxMissing {
			p.stopClock(p.latest) // the host may have been off for days
		}
		p.losses, p.cause, p.lost, p.ready = p.losses+1, r.Reason, true, false
		if p.handedOver {
			p.spared++
		}
	case r.Kind == journal.KindHandOver, r.Kind == journal.KindPlace:
		p.handedOver = r.Kind == journal.KindHandOver
	case r.Kind == journal.KindResume:
		kept := min(r.Turn, len(p.exits))
		p.exits, p.begun, p.lost = p.exits[:kept:kept], kept, false
	}
	if !aftermath(r) {
		p.latest = r.Time
	}
}

// outcomeUnknown closes a request that was under way when its host was lost.
const outcomeUnknown = "its host was lost, and its outcome is unknown"

// aftermath reports whether a record may be written long after the sandbox has gone,
// and before that is noticed.
func aftermath(r journal.Record) bool {
	return r.Reason == outcomeUnknown ||
		slices.Contains([]journal.Kind{journal.KindLease, journal.KindVote, journal.KindAttempt, journal.KindDecision, journal.KindPolicy, journal.KindPlace}, r.Kind)
}

// loss is the end of a sandbox that was not the task's doing, as far as can be told.
type loss struct {
	cause string
	// unseen says that nobody was watching when it happened.
	unseen bool
}

func (l loss) Error() string { return l.cause }

// survive takes the outcome of a stage. If that is the loss of the sandbox, it
// records it and returns nil, and the next Boot goes back to a checkpoint (P7).
func (s *session) survive(outcome error) error {
	lost, ok := errors.AsType[loss](outcome)
	p := s.book.progress()
	switch {
	case !ok || p.destroyed:
		return outcome
	case p.lost:
		return nil
	case s.start.Shell != nil && !s.settingUp(): // what a person typed is not run twice
		return task.Permanent(outcome)
	case p.losses-p.spared >= maxResumes && !p.handedOver:
		return task.Permanent(fmt.Errorf("%s; the task has been resumed %d times, which is the limit", lost.cause, maxResumes))
	}
	s.disconnect()
	s.running = false
	record := journal.Record{Kind: journal.KindSandbox, Action: journal.SandboxLost, Reason: lost.cause}
	if lost.unseen {
		record.Action = journal.SandboxMissing
	}
	if err := s.book.record(record); err != nil {
		return err
	}
	s.warn(lost.cause + "; the task will go on from its last checkpoint")
	return s.box().Destroy()
}

// lostCause is empty unless the task waits for Boot to replace a sandbox that was lost.
func (s *session) lostCause() string {
	if p := s.book.progress(); p.lost {
		return p.cause
	}
	return ""
}

func (s *session) prepared() task.Prepared {
	p := s.book.progress()
	return task.Prepared{Setup: p.setup, Next: s.course().next, Resumes: p.losses, Lost: p.cause, Journal: s.book.head()}
}

// rebuild makes a sandbox with the task's files as they last were, or as near to
// that as its archives allow.
func (s *session) rebuild(ctx context.Context) error {
	for !s.book.progress().ready {
		if err := s.rewind(); err != nil {
			return err
		}
		err := s.boot(ctx, s.book.progress().placement.Isolation)
		// If a task cannot load its own setup, running that again would not help.
		if bad, ok := errors.AsType[unloadable](err); ok && !s.ownSetup(bad.blob) {
			s.warn(bad.Error())
			err = s.archives().Remove(bad.blob)
		}
		if err := s.survive(err); err != nil {
			return err
		}
	}
	return nil
}

func (s *session) ownSetup(blob task.Blob) bool {
	p := s.book.progress()
	return p.setup.Cache == task.CacheMiss && p.setupArchive != nil && *p.setupArchive == blob
}

// rewind undoes the turns that no archive has.
func (s *session) rewind() error {
	if p := s.book.progress(); p.setupArchive != nil && s.archives().Verify(*p.setupArchive) != nil {
		setup := task.Setup{Key: p.setup.Key, Cache: task.CacheMiss, Reason: "what was saved of it is gone, or could not be loaded"}
		s.note("setup runs again: " + setup.Reason)
		if err := s.recordSetup(setup, nil); err != nil {
			return err
		}
	}
	p, kept, text := s.book.progress(), 0, "Resume from the start"
	for number, exit := range p.exits {
		if s.settingUp() || exit.Archive != nil && s.archives().Verify(*exit.Archive) != nil {
			break
		}
		if exit.Archive != nil || s.file.Steps[s.file.Index(exit.Step)].Setup {
			kept, text = number+1, "Resume from the checkpoint after step "+exit.Step
		}
	}
	// An answer on its way was for the sandbox that is gone.
	s.disconnect()
	if err := os.RemoveAll(s.store.LivePath(spoolDir)); err != nil || !p.lost && kept == len(p.exits) {
		return err
	}
	// Output is picked up by its offset in the log, so the log must not miss this.
	if err := s.log.Append(task.Event{Kind: task.EventStage, Stage: stageResume, Turn: kept, Text: text}); err != nil {
		return err
	}
	return s.book.record(journal.Record{Kind: journal.KindResume, Turn: kept, Action: text})
}

// stageResume marks the place in the log after which its Turn and the later ones run anew.
const stageResume = "resume"
