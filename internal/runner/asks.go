package runner

import (
	"context"
	"crypto/ed25519"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
	"time"

	"github.com/sluice-run/sluice/internal/journal"
	"github.com/sluice-run/sluice/internal/task"
	"github.com/sluice-run/sluice/policy"
)

// maxOpenAsks is how many may wait at once.
const maxOpenAsks = 32

type askEntry struct {
	task.Ask
	closed bool
	// refusal is empty in a closed ask only if a person approved.
	refusal string
	// forTask says that they approved its rule, and covered that they did so on another card.
	forTask, covered bool
	spent            bool
	// answer is that to a question, and expired says that nobody decided in time.
	answer  string
	expired bool
	// withdrawn says that its step has ended.
	withdrawn bool
}

// held is an exchange that waits on an ask, or was sent on one.
type held struct {
	ask  *askEntry
	sent bool
}

func (e *askEntry) open() bool     { return !e.closed && !e.withdrawn }
func (e *askEntry) approved() bool { return e.closed && e.refusal == "" }

func (b *book) find(id string) *askEntry {
	return b.findLast(func(e *askEntry) bool { return e.ID == id })
}

func (b *book) findLast(match func(*askEntry) bool) *askEntry {
	for _, e := range slices.Backward(b.asks) {
		if match(e) {
			return e
		}
	}
	return nil
}

func (b *book) wake() {
	close(b.changed)
	b.changed = make(chan struct{})
}

func (b *book) applyToAsk(r journal.Record) {
	if r.Ask != nil {
		b.asks = append(b.asks, &askEntry{Ask: *r.Ask})
	}
	switch e := b.find(r.Approval); {
	case e == nil:
	case r.Kind == journal.KindAsk && e.Kind == task.AskRequest:
		b.holding[r.Exchange] = &held{ask: e}
	case r.Kind == journal.KindSending:
		e.spent, b.holding[r.Exchange] = true, &held{ask: e, sent: true}
	case r.Kind != journal.KindDecision:
	case r.Verdict != policy.Allow.String():
		e.closed, e.refusal, e.expired = true, r.Reason, r.Decision == nil
	case r.Decision == nil:
		e.closed, e.covered = true, true
	default:
		decision, _ := r.Decision.Unverified() // it was verified before it was written
		e.closed, e.forTask, e.answer = true, decision.ForTask && e.Rule != "", decision.Reason
	}
	b.wake()
}

func (b *book) withdrawRequests() {
	for _, e := range b.asks {
		e.withdrawn = e.withdrawn || e.Kind.FromStep() && e.Kind != task.AskWatch
	}
	clear(b.holding)
}

// askLocked numbers an ask and writes it down, with the book's mutex held.
func (s *session) askLocked(exchange uint64, ask task.Ask) (string, error) {
	b := s.book
	if len(b.openAsksLocked()) >= maxOpenAsks {
		return "", fmt.Errorf("it needs approval, and %d requests are waiting already; send it again later", maxOpenAsks)
	}
	ask.Task, ask.ID = b.store.ID(), task.AskID(b.store.ID(), len(b.asks)+1)
	ask.Asked = time.Now().UTC()
	ask.Expires = ask.Asked.Add(time.Duration(s.expire.Load()))
	if ask.Kind != task.AskStart {
		ask.Read = append([]string{"the repository " + s.start.Repo.Location}, b.read.lines()...)
	}
	return ask.ID, b.recordLocked(journal.Record{Kind: journal.KindAsk, Step: ask.Step, Exchange: exchange, Approval: ask.ID, Ask: &ask})
}

// askOnce asks at a gate, unless that was done before.
func (c *setting) askOnce(ask task.Ask) error {
	c.book.mu.Lock()
	defer c.book.mu.Unlock()
	if c.book.findLast(func(e *askEntry) bool { return e.Kind == ask.Kind && e.Digest == ask.Digest }) != nil {
		return nil
	}
	_, err := c.askLocked(0, ask)
	return err
}

// waitingAsks returns the open asks, and tells the log of them.
func (s *session) waitingAsks() []task.Ask {
	asks := s.book.openAsks()
	for _, ask := range asks {
		s.stage("approval", fmt.Sprintf("Wait for approval %s: %s", ask.ID, ask.Headline()))
	}
	return asks
}

func (b *book) openAsks() []task.Ask {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.openAsksLocked()
}

func (b *book) openAsksLocked() []task.Ask {
	var open []task.Ask
	for _, e := range b.asks {
		if e.open() {
			open = append(open, e.Ask)
		}
	}
	return open
}

// approved reports whether a person approved exactly this.
func (b *book) approved(kind task.AskKind, digest string) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.findLast(func(e *askEntry) bool { return e.Kind == kind && e.Digest == digest && e.approved() }) != nil
}

func digestOf(parts ...string) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q", parts))
	return hex.EncodeToString(sum[:])
}

// Resolve closes an ask with a signed decision, or as expired. The first
// resolution stands. It does not disturb a stage that is running.
func (r *Runner) Resolve(_ context.Context, id string, resolution task.Resolution) (task.Resolved, error) {
	s, err := r.enter(id)
	if err != nil {
		return task.Resolved{}, err
	}
	defer r.leave(s)
	record := journal.Record{
		Kind: journal.KindDecision, Approval: resolution.Ask, Decision: resolution.Decision,
		Verdict: policy.Deny.String(), Reason: "nobody approved it in time",
	}
	var decision task.Decision
	if resolution.Decision != nil {
		if decision, err = resolution.Decision.Verify(s.keysFor(resolution.Ask)...); err != nil {
			return task.Resolved{}, task.Permanent(fmt.Errorf("the decision is %w", err))
		}
		record.Reason = decision.Text()
	}
	if decision.Approve {
		record.Verdict = policy.Allow.String()
	}
	if resolution.Decision != nil {
		// Going on would fail the task. Refusing now leaves it waiting.
		if _, _, err := s.configuration(); err != nil {
			return task.Resolved{}, fmt.Errorf("the task cannot go on until its configuration is mended: %w", err)
		}
		if err := s.verifyQuorum(decision); err != nil {
			return task.Resolved{}, err
		}
	}
	written, err := s.book.closeAsk(record, decision)
	if written {
		s.note(fmt.Sprintf("approval %s: %s", resolution.Ask, record.Reason))
	}
	if err != nil {
		return task.Resolved{}, err
	}
	covered, err := s.book.cover(resolution.Ask)
	return task.Resolved{Covered: covered, Journal: s.book.head()}, err
}

// keysFor returns the keys that may have signed the answer to an ask. Only a repeat
// of one that is on record may come from a key that was replaced a while ago.
func (s *session) keysFor(ask string) []ed25519.PublicKey {
	s.book.mu.Lock()
	defer s.book.mu.Unlock()
	if s.book.openLocked() == nil {
		if e := s.book.find(ask); e != nil && e.closed {
			return s.runner.home.PublicKeys()
		}
	}
	return s.runner.home.DecidingKeys(time.Now())
}

func (b *book) closeAsk(record journal.Record, decision task.Decision) (written bool, err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if err := b.openLocked(); err != nil {
		return false, err
	}
	e := b.find(record.Approval)
	if e == nil || b.known.ending != nil {
		return false, task.Permanent(fmt.Errorf("the task is not waiting for approval %.40s", record.Approval))
	}
	if record.Decision != nil {
		if err := decision.Answers(e.Ask); err != nil {
			return false, task.Permanent(err)
		}
	}
	if e.closed && e.approved() != decision.Approve {
		return false, task.Permanent(fmt.Errorf("approval %s was already decided otherwise", e.ID))
	}
	if e.closed {
		return false, nil
	}
	if record.Step, record.Action = e.Step, e.Action; e.Watch == task.SymptomSent {
		record.Elsewhere = b.pool().Sent
	}
	err = b.recordLocked(record)
	return err == nil, err
}
