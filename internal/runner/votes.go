package runner

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/sluice-run/sluice/internal/approval"
	"github.com/sluice-run/sluice/internal/journal"
	"github.com/sluice-run/sluice/internal/task"
	"github.com/sluice-run/sluice/internal/taskfile"
)

// Anyone who sees a card can answer it, so what they can add to a journal is bounded.
const (
	maxAttemptsEach = 20
	maxAttempts     = 2000
)

// answersOf returns the journal's records of a kind. Few tasks have votes or refused
// answers, so the book does not keep them in memory.
func (s *session) answersOf(kind journal.Kind) (records []journal.Record, err error) {
	_, err = journal.Read(s.store.JournalDir(), func(r journal.Record, _ task.Head) error {
		if r.Kind == kind {
			records = append(records, r)
		}
		return nil
	})
	return records, err
}

// RecordVote writes down a signed approval of an ask that waits for more.
func (r *Runner) RecordVote(id string, signed task.Signed[task.Decision]) error {
	vote, err := signed.Verify(r.home.DecidingKeys(time.Now())...)
	if err != nil {
		return task.Permanent(fmt.Errorf("the vote is %w", err))
	}
	return r.withBook(id, func(s *session) error {
		e := s.book.find(vote.Ask)
		if e == nil || !e.open() || vote.Answers(e.Ask) != nil {
			return task.Permanent(fmt.Errorf("the task is not waiting for approval %.40s", vote.Ask))
		}
		err := s.book.recordLocked(journal.Record{Kind: journal.KindVote, Step: e.Step, Action: e.Action, Approval: e.ID,
			Account: vote.Account, Reason: vote.Text(), Decision: &signed})
		if err == nil {
			s.note(fmt.Sprintf("approval %s: %s, and waits for more", e.ID, vote.Text()))
		}
		return err
	})
}

// RecordAttempt writes down an answer that did not count. The journal of a task
// that has ended is closed, and takes none.
func (r *Runner) RecordAttempt(id string, attempt approval.Attempt, refusal string) error {
	err := r.withBook(id, func(s *session) error {
		all, err := s.answersOf(journal.KindAttempt)
		own := len(slices.DeleteFunc(slices.Clone(all), func(r journal.Record) bool { return r.Account != attempt.Account }))
		if err != nil || own >= maxAttemptsEach || len(all) >= maxAttempts {
			return err
		}
		if own == maxAttemptsEach-1 || len(all) == maxAttempts-1 {
			refusal += "; further attempts are only in the server's log"
		}
		verb := "deny"
		if attempt.Approve {
			verb = "approve"
		} else if attempt.Text != "" {
			verb = "answer"
		}
		return s.book.recordLocked(journal.Record{Kind: journal.KindAttempt, Action: verb + " in " + attempt.Place,
			Approval: attempt.Ask, Account: attempt.Account, Reason: refusal})
	})
	if errors.Is(err, errEnded) {
		return nil
	}
	return err
}

// withBook runs work with the book of a task that has begun and not ended, locked.
// It does not disturb a stage that is running.
func (r *Runner) withBook(id string, work func(*session) error) error {
	s, err := r.enter(id)
	if err != nil {
		return err
	}
	defer r.leave(s)
	s.book.mu.Lock()
	defer s.book.mu.Unlock()
	if err := s.book.openLocked(); err != nil {
		return err
	}
	if s.book.known.start == nil || s.book.known.ending != nil {
		return errEnded
	}
	return work(s)
}

// verifyQuorum returns an error unless a decision, with the signed votes in the
// journal, satisfies everyone who asked, as the operator's file has them now.
func (s *session) verifyQuorum(decision task.Decision) error {
	if err := s.book.open(); err != nil {
		return err
	}
	s.book.mu.Lock()
	p, e := s.book.known, s.book.find(decision.Ask)
	settled := e == nil || e.closed || p.start == nil || decision.Account == ""
	s.book.mu.Unlock()
	if settled {
		return nil
	}
	// The session's own copies of these belong to whichever stage is running.
	keys := s.runner.home.PublicKeys()
	start, err := p.start.Verify(keys...)
	if err != nil {
		return task.Permanent(err)
	}
	text, err := s.store.Read(start.File)
	if err != nil {
		return err
	}
	file, err := taskfile.Parse(start.FileName, text)
	if err != nil {
		return task.Permanent(err)
	}
	cfg, _, err := s.configuration()
	if err != nil {
		return err
	}
	records, err := s.answersOf(journal.KindVote)
	if err != nil {
		return err
	}
	var votes []task.Decision
	for _, r := range records {
		if vote, err := r.Decision.Verify(keys...); err == nil && vote.Answers(e.Ask) == nil {
			votes = append(votes, vote)
		}
	}
	return task.Permanent(approval.NewPanel(start, file, cfg, e.Ask).Verify(votes, decision))
}
