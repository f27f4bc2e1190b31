package runner

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/sluice-run/sluice/internal/gate"
	"github.com/sluice-run/sluice/internal/journal"
	"github.com/sluice-run/sluice/internal/task"
	"github.com/sluice-run/sluice/policy"
)

// desk is the book as the gate sees it.
type desk struct {
	*book
	session *session
}

func (d desk) Granted(ask task.Ask) string {
	d.mu.Lock()
	defer d.mu.Unlock()
	// Whether a no stands for this request too depends on its body, which Ask has.
	if d.refusedBefore(ask.Action) {
		return ""
	}
	return d.grant(func(e *askEntry) bool { return e.covers(ask) })
}

// covers reports whether e was approved for the task, by those whom ask is for
// and on the same ground.
func (e *askEntry) covers(ask task.Ask) bool {
	return e.forTask && ask.Rule == e.Rule && ask.Reason == e.Reason && ask.Credential == e.Credential && e.answers(ask)
}

func (e *askEntry) answers(ask task.Ask) bool {
	return !slices.ContainsFunc(ask.Layers, func(layer string) bool { return !slices.Contains(e.Layers, layer) })
}

// cover closes the open asks that an approval for the task answers, and returns
// all that were ever closed so.
func (b *book) cover(id string) (covered []string, err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	grant := b.find(id)
	for _, e := range b.asks {
		if e.open() && grant.covers(e.Ask) {
			err = errors.Join(err, b.recordLocked(journal.Record{
				Kind: journal.KindDecision, Approval: e.ID, Step: e.Step, Action: e.Action,
				Verdict: policy.Allow.String(), Reason: "approved for the task with approval " + id,
			}))
		}
		if e.covered && grant.covers(e.Ask) {
			covered = append(covered, e.ID)
		}
	}
	return covered, err
}

// Ask troubles a person only with what is new. It repeats an earlier no, and
// joins an identical ask that is open, or approved and not yet used.
func (d desk) Ask(exchange uint64, ask task.Ask) (string, error) {
	if p := d.progress().placement; p != nil && !p.Snapshots {
		ask.Notes = append(ask.Notes, "the sandbox's clock runs while it waits, so a client with a time-out may have given up")
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, e := range d.familyAsks() {
		switch {
		case e.Kind != task.AskRequest:
			continue
		// Headers do not count here, or a client's request IDs would ask again.
		case e.refusal != "" && e.Action == ask.Action && e.Body == ask.Body:
			return "", fmt.Errorf("it was refused before, as approval %s: %s", e.ID, e.refusal)
		case e.Task == d.store.ID() && e.Digest == ask.Digest && e.Reason == ask.Reason && e.answers(ask) && !e.withdrawn && !e.spent:
			return e.ID, d.recordLocked(journal.Record{Kind: journal.KindAsk, Step: e.Step, Exchange: exchange, Approval: e.ID})
		}
	}
	return d.session.holdLocked(exchange, ask)
}

func (d desk) Held(exchange uint64) (task.Ask, bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if h := d.holding[exchange]; h != nil {
		return h.ask.Ask, true
	}
	return task.Ask{}, false
}

// holds reports whether a request has been approved and not yet sent.
func (b *book) holds() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.findLast(func(e *askEntry) bool {
		return (e.Kind == task.AskRequest || e.Kind == task.AskTool) && e.approved() && !e.spent && !e.withdrawn
	}) != nil
}

func (d desk) Await(ctx context.Context, id string) (string, error) {
	for {
		d.mu.Lock()
		e, running, changed := *d.find(id), d.awake, d.changed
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

func (d desk) Spend(exchange uint64, id string) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.spendLocked(exchange, id)
}

func (d desk) Claim(exchange uint64, id string) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if h := d.holding[exchange]; h != nil && h.sent && h.ask.ID == id {
		return nil
	}
	return d.spendLocked(exchange, id)
}

func (d desk) spendLocked(exchange uint64, id string) error {
	e := d.find(id)
	switch {
	case e == nil || !e.approved():
		return errors.New("the request is not approved")
	case d.holding[exchange] != nil && d.holding[exchange].sent:
		return errors.New("the request was sent before Sluice was restarted, and its outcome is unknown; sending it again asks again")
	case e.spent && !e.forTask && !e.covered:
		return gate.ErrUsed
	}
	return d.recordLocked(journal.Record{Kind: journal.KindSending, Step: e.Step, Exchange: exchange, Action: e.Action, Approval: id})
}

// release lets held requests go once they are decided. The sandbox has run for
// long enough that a client which gave up meanwhile has said so.
func (b *book) release() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.awake = !b.known.since.IsZero()
	b.wake()
}
