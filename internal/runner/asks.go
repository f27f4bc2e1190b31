package runner

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/sluice-run/sluice/internal/journal"
	"github.com/sluice-run/sluice/internal/task"
	"github.com/sluice-run/sluice/policy"
)

const (
	// maxAsks keeps a task's history inside Temporal's limits.
	maxAsks = 500
	// maxOpenAsks is how many may wait at once.
	maxOpenAsks = 32
)

type askEntry struct {
	task.Ask
	exchange uint64
	closed   bool
	// refusal is empty in a closed ask only if a person approved.
	refusal string
	spent   bool
	// withdrawn says that its step has ended.
	withdrawn bool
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
	e := b.find(r.Approval)
	switch {
	case r.Ask != nil:
		b.asks = append(b.asks, &askEntry{Ask: *r.Ask, exchange: r.Exchange})
	case e == nil:
	case r.Kind == journal.KindSending:
		e.spent = true
	case r.Verdict == policy.Allow.String():
		e.closed = true
	default:
		e.closed, e.refusal = true, r.Reason
	}
	b.wake()
}

func (b *book) withdrawRequests() {
	for _, e := range b.asks {
		e.withdrawn = e.withdrawn || e.Kind == task.AskRequest
	}
}

// ask numbers an ask and writes it down.
func (b *book) ask(exchange uint64, ask task.Ask, expire time.Duration) (string, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if ask.Kind == task.AskRequest && len(b.asks) >= maxAsks {
		return "", fmt.Errorf("it needs approval, and the task has used all its %d asks; allow it in the task's scope", maxAsks)
	}
	if len(b.openAsksLocked()) >= maxOpenAsks {
		return "", fmt.Errorf("it needs approval, and %d requests are waiting already; send it again later", maxOpenAsks)
	}
	ask.Task, ask.ID = b.store.ID(), task.AskID(b.store.ID(), len(b.asks)+1)
	ask.Asked = time.Now().UTC()
	ask.Expires = ask.Asked.Add(expire)
	return ask.ID, b.recordLocked(journal.Record{Kind: journal.KindAsk, Step: ask.Step, Exchange: exchange, Approval: ask.ID, Ask: &ask})
}

// askOnce asks about a start or a publishing, unless that was done before.
func (s *session) askOnce(ask task.Ask, expire time.Duration) error {
	s.book.mu.Lock()
	earlier := s.book.findLast(func(e *askEntry) bool { return e.Kind == ask.Kind && e.Digest == ask.Digest })
	s.book.mu.Unlock()
	if earlier != nil {
		return nil
	}
	_, err := s.book.ask(0, ask, expire)
	return err
}

// waitingAsks returns the open asks, and tells the log of them.
func (s *session) waitingAsks() []task.Ask {
	asks := s.book.openAsks()
	for _, ask := range asks {
		s.stage("approval", fmt.Sprintf("Wait for approval %s: %s", ask.ID, ask.Action))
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

// tally counts the asks that were approved, and those that were not.
func (b *book) tally() (approved, refused int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, e := range b.asks {
		if e.approved() {
			approved++
		}
	}
	return approved, len(b.asks) - approved
}

func digestOf(parts ...string) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q", parts))
	return hex.EncodeToString(sum[:])
}

// Resolve closes an ask with a signed decision, or as expired. The first
// resolution stands. It does not disturb a stage that is running.
func (r *Runner) Resolve(_ context.Context, id string, resolution task.Resolution) (task.Recorded, error) {
	s, err := r.enter(id)
	if err != nil {
		return task.Recorded{}, err
	}
	defer r.leave(s)
	record := journal.Record{
		Kind: journal.KindDecision, Approval: resolution.Ask, Decision: resolution.Decision,
		Verdict: policy.Deny.String(), Reason: "nobody approved it in time",
	}
	var decision task.Decision
	if resolution.Decision != nil {
		if decision, err = resolution.Decision.Verify(r.home.PublicKey()); err != nil {
			return task.Recorded{}, task.Permanent(fmt.Errorf("the decision is %w", err))
		}
		record.Reason = decision.Text()
	}
	if decision.Approve {
		record.Verdict = policy.Allow.String()
	}
	if resolution.Decision != nil {
		// Going on would fail the task. Refusing now leaves it waiting.
		if _, _, err := s.configuration(); err != nil {
			return task.Recorded{}, fmt.Errorf("the task cannot go on until its configuration is mended: %w", err)
		}
	}
	written, err := s.book.closeAsk(record, decision)
	if written {
		s.note(fmt.Sprintf("approval %s: %s", resolution.Ask, record.Reason))
	}
	return s.recorded(), err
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
	record.Step, record.Action = e.Step, e.Action
	err = b.recordLocked(record)
	return err == nil, err
}

// desk is the book as the gate sees it.
type desk struct {
	*book
	expire func() time.Duration
}

func (d desk) Ask(exchange uint64, ask task.Ask) (string, error) {
	if p := d.progress().placement; p != nil && !p.Snapshots {
		ask.Notes = append(ask.Notes, "the sandbox's clock runs while it waits, so a client with a time-out may have given up")
	}
	id, err := d.ask(exchange, ask, d.expire())
	if err == nil {
		select {
		case d.asked <- struct{}{}:
		default:
		}
	}
	return id, err
}

func (d desk) Held(exchange uint64) (task.Ask, bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	e := d.findLast(func(e *askEntry) bool { return e.Kind == task.AskRequest && e.exchange == exchange && !e.withdrawn })
	if e == nil {
		return task.Ask{}, false
	}
	return e.Ask, true
}

func (d desk) Await(ctx context.Context, id string) (string, error) {
	for {
		d.mu.Lock()
		e, running, changed := *d.find(id), !d.known.since.IsZero(), d.changed
		d.mu.Unlock()
		if e.closed && running {
			return e.refusal, nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return "", context.Cause(ctx)
		}
	}
}

func (d desk) Spend(id string) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	e := d.find(id)
	switch {
	case e == nil || !e.approved():
		return errors.New("the request is not approved")
	case e.spent:
		return errors.New("the request was sent before Sluice was restarted, and its outcome is unknown; sending it again asks again")
	}
	return d.recordLocked(journal.Record{Kind: journal.KindSending, Step: e.Step, Exchange: e.exchange, Action: e.Action, Approval: id})
}
