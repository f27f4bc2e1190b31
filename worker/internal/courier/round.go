package courier

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"time"

	"github.com/sluice-run/sluice/internal/approval"
	"github.com/sluice-run/sluice/internal/control"
	"github.com/sluice-run/sluice/internal/task"
)

const (
	// placeTime bounds what one place is told in a round, with its attachments.
	placeTime = 10 * time.Minute
	// patience is how long after its end a task's places are still tried.
	patience = 24 * time.Hour
	// leastReminder keeps a short wait from being nagged about at once.
	leastReminder = 10 * time.Minute
)

// round tells every place of a task what it does not know yet.
func (c *Courier) round(ctx context.Context, id string) (next plan, err error) {
	record, err := c.home.Task(id)
	if err != nil {
		return next, err
	}
	ctx, unlock, err := c.home.Lock(ctx, "tasks/"+id+"/courier")
	if err != nil {
		return next, err
	}
	defer unlock()
	l, err := readLedger(ctx, c.home, record)
	if err != nil {
		return next, err
	}
	setting, unset := c.control.Setting(ctx, id)
	if errors.Is(unset, fs.ErrNotExist) {
		return next, record.CloseOutbox()
	}
	if setting.Start.Delegated() { // its cards go with those of the task at the root
		c.Poke(setting.Start.Root())
		return next, nil
	}
	var places []approval.Place
	if unset == nil {
		if places = c.places(setting); len(places) == 0 && !l.stored {
			return next, record.CloseOutbox()
		}
	}
	state, still, err := c.control.Glance(ctx, id)
	switch {
	case control.KindOf(err) == control.NotFound:
		return next, record.CloseOutbox()
	case err != nil:
		return next, err
	}
	// An ended task with no outbox has been told of already, or has nothing to tell.
	if _, err := record.OutboxOrigin(); state.Status.Final() && errors.Is(err, fs.ErrNotExist) {
		return next, record.CloseOutbox()
	}
	err = unset
	for _, place := range places {
		t := l.Threads[place.Name()]
		if t == nil {
			t = &thread{Cards: map[string]*card{}}
			l.Threads[place.Name()] = t
		}
		r := round{Courier: c, ledger: l, thread: t, place: place, setting: setting, state: state, next: &next}
		err = errors.Join(err, r.run(ctx))
	}
	next.keep, next.soon = l.stored, next.soon || !still
	if !state.Status.Final() {
		return next, err
	}
	if err != nil || !next.due.IsZero() {
		if time.Since(state.Ended) < patience {
			return next, err
		}
		c.logger.Error("giving up on telling a place how a task ended", "task", id, "error", err)
	}
	return plan{}, record.CloseOutbox()
}

// round is one task at one place.
type round struct {
	*Courier
	ledger  *ledger
	thread  *thread
	place   approval.Place
	setting approval.Setting
	state   task.State
	next    *plan
}

func (r round) run(ctx context.Context) error {
	name := r.place.Name()
	r.place.Watch(len(r.state.Approvals) > 0)
	r.mu.Lock()
	rest := r.throttled[name]
	if !rest.After(time.Now()) {
		delete(r.throttled, name)
	}
	r.mu.Unlock()
	if rest.After(time.Now()) {
		r.next.at(rest)
		return nil
	}
	limited, cancel := context.WithTimeout(ctx, placeTime)
	defer cancel()
	err := r.tell(limited)
	if throttled, ok := errors.AsType[approval.Throttled](err); ok {
		rest = time.Now().Add(min(max(throttled.After, time.Second), time.Hour))
		r.mu.Lock()
		r.throttled[name] = rest
		r.mu.Unlock()
		r.next.at(rest)
		return nil
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	if err != nil {
		err = fmt.Errorf("%s: %w", name, err)
	}
	if failing := err != nil; failing != r.thread.Failing {
		if r.thread.Failing = failing; failing && !r.state.Status.Final() && r.ledger.record.Held() == nil {
			// The log is only for people to follow.
			_ = r.ledger.record.Log().Append(task.Event{Kind: task.EventWarning, Text: fmt.Sprintf("%v; Sluice keeps trying, and approvals can be decided at the terminal", err)})
		}
		err = errors.Join(err, r.ledger.save())
	}
	return err
}

func (r round) tell(ctx context.Context) error {
	t := r.thread
	if t.Ended || !t.Tried && len(r.state.Approvals) == 0 && !follows(r.place) {
		return nil
	}
	if !t.Done {
		if err := r.ledger.post(&t.posting, func(unsure bool) (string, error) { return r.place.Begin(ctx, r.state, unsure) }); err != nil {
			return err
		}
	}
	if err := r.showAll(ctx); err != nil {
		return err
	}
	if r.state.Status.Final() {
		if err := r.place.End(ctx, t.Ref, r.state); err != nil {
			return err
		}
		t.Ended = true
		return r.ledger.save()
	}
	follower, ok := r.place.(approval.Follower)
	if progress := fmt.Sprint(r.state.Status, " ", r.state.Step); ok && progress != t.Shown {
		err := follower.Progress(ctx, t.Ref, r.state)
		if later, ok := errors.AsType[approval.Later](err); ok {
			r.next.at(time.Now().Add(later.After))
			return nil
		}
		if err != nil {
			return err
		}
		t.Shown = progress
		return r.ledger.save()
	}
	return nil
}

// showAll lets no card that a place refuses hold up the others.
func (r round) showAll(ctx context.Context) error {
	var closed []task.Ask
	for _, id := range slices.Sorted(maps.Keys(r.thread.Cards)) {
		if !slices.ContainsFunc(r.state.Approvals, func(a task.Ask) bool { return a.ID == id }) {
			closed = append(closed, r.thread.Cards[id].Ask)
		}
	}
	cards, failures := r.control.Cards(r.setting, r.state.Approvals, closed)
	for _, now := range cards {
		err := r.show(ctx, now)
		if errors.As(err, new(approval.Throttled)) || ctx.Err() != nil {
			return errors.Join(err, ctx.Err())
		}
		if failures == nil {
			failures = err
		}
	}
	return failures
}

func (r round) show(ctx context.Context, now approval.Card) error {
	t, waits := r.thread, now.Outcome == approval.Waiting
	text, err := json.Marshal(now)
	if err != nil {
		return err
	}
	digest := fmt.Sprintf("%x", sha256.Sum256(text))
	shown := t.Cards[now.ID]
	if shown == nil {
		shown = &card{Reminded: time.Now()}
		t.Cards[now.ID] = shown
	}
	shown.Ask = now.Ask
	if !shown.Done {
		err := r.ledger.post(&shown.posting, func(unsure bool) (string, error) {
			// A card that the place finds again may show anything.
			if shown.Shown = ""; !unsure {
				shown.Shown = digest
			}
			return r.place.Post(ctx, t.Ref, now, unsure)
		})
		if err != nil {
			return err
		}
	}
	changed := shown.Shown != digest
	if changed {
		err = r.place.Update(ctx, t.Ref, shown.Ref, now)
	}
	switch gone := errors.Is(err, approval.ErrGone); {
	case err != nil && !gone:
		return err
	case gone || !waits:
		delete(t.Cards, now.ID)
		r.next.soon = r.next.soon || waits
		return r.ledger.save()
	}
	shown.Shown = digest
	if due := reminder(now.Ask, shown.Reminded); !due.IsZero() && !due.After(time.Now()) && now.Expires.After(time.Now()) {
		if err = r.place.Remind(ctx, t.Ref, shown.Ref, now); err != nil {
			return err
		}
		// The update that follows finds out whether somebody has deleted the card.
		shown.Reminded, shown.Shown, changed, r.next.soon = time.Now(), "", true, true
	}
	if now.Expires.After(time.Now()) {
		r.next.at(reminder(now.Ask, shown.Reminded))
	}
	if changed {
		return r.ledger.save()
	}
	return nil
}

// reminder returns when the first of an ask's reminders after a time is due, or zero.
// For a wait of 72 hours they come after 3, 24 and 66.
func reminder(ask task.Ask, after time.Time) time.Time {
	window := ask.Expires.Sub(ask.Asked)
	for i, wait := range []time.Duration{window / 24, window / 3, window / 12 * 11} {
		if due := ask.Asked.Add(wait); due.After(after) && (i > 0 || wait >= leastReminder) {
			return due
		}
	}
	return time.Time{}
}
