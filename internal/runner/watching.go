package runner

import (
	"fmt"
	"slices"

	"github.com/sluice-run/sluice/integrations/models"
	"github.com/sluice-run/sluice/internal/gate"
	"github.com/sluice-run/sluice/internal/journal"
	"github.com/sluice-run/sluice/internal/task"
	"github.com/sluice-run/sluice/internal/watch"
)

// watching is what the journal shows of anything unusual.
type watching struct {
	watch.State
	// stopped says why the task must end, once a person has not let it go on.
	stopped string
	// limits are those of the step that last ran in this process, or nil.
	limits *watch.Limits
}

// applyToWatch sees each record after the asks have.
func (b *book) applyToWatch(r journal.Record) {
	w := &b.watched
	w.Apply(r)
	if b.journal == nil && r.Sent > 0 && !models.IsCall(r.Action) { // while it is open, the gate counts
		w.Sent(r.Action, r.Sent)
	}
	w.Settle(r)
	if r.Kind == journal.KindSending || r.Kind == journal.KindDecision {
		switch e := b.find(r.Approval); {
		case e == nil:
		case r.Kind == journal.KindSending:
			w.Excuse(r.Exchange, e.Action, e.Body.Size)
		case e.Watch == "":
		case e.approved():
			w.Approve(e.Watch, r.Elsewhere)
		default:
			w.stopped = fmt.Sprintf("the task was paused for %s, and was not let go on (approval %s: %s)", watch.Name(e.Watch), e.ID, e.refusal)
		}
	}
	b.pauseIfUnusual()
}

// watchLimits needs the book's mutex, and a step to have run.
func (b *book) watchLimits() watch.Limits {
	limits := *b.watched.limits
	limits.Others = b.pool()
	return limits
}

// unasked returns the symptoms that have reached their limits, and that nobody is being asked about.
func (b *book) unasked() []task.Symptom {
	if b.watched.limits == nil || b.watched.stopped != "" {
		return nil
	}
	return slices.DeleteFunc(b.watched.Reached(b.watchLimits()), func(symptom task.Symptom) bool {
		return b.findLast(func(e *askEntry) bool { return e.Watch == symptom && e.open() }) != nil
	})
}

func (b *book) pauseIfUnusual() {
	if b.awake && len(b.unasked()) > 0 {
		b.pause()
	}
}

// pause has the running step's sandbox frozen.
func (b *book) pause() {
	select {
	case b.asked <- struct{}{}:
	default:
	}
}

// askIfUnusual asks about each symptom that has reached its limit, and reports whether
// the step must wait. It is for a sandbox that is not running.
func (c *setting) askIfUnusual(step int) (bool, error) {
	b := c.book
	b.mu.Lock()
	defer b.mu.Unlock()
	b.watched.limits = &watch.Limits{Task: c.file.Watch, Operator: c.config.Watch}
	symptoms := b.unasked()
	for _, symptom := range symptoms {
		if len(b.openAsksLocked()) >= maxOpenAsks {
			break // it is asked once those are answered
		}
		if !b.takeOne(countAsks, c.file.Limits.Asks) {
			b.watched.stopped = fmt.Sprintf("%s needs approval, and %v", watch.Name(symptom), c.over(limitAsks))
			return len(b.openAsksLocked()) > 0, nil
		}
		ask := b.watched.Ask(b.watchLimits(), symptom, 0)
		ask.Step = c.file.Steps[step].Name
		ask.Digest = digestOf(append([]string{"watch", c.store.ID(), fmt.Sprint(len(b.asks)), ask.Reason}, ask.Notes...)...)
		if _, err := c.askLocked(0, ask); err != nil {
			return false, err
		}
	}
	return len(symptoms) > 0, nil
}

// overWatch returns an overLimit once a person has not let the task go on.
func (b *book) overWatch() error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.watched.stopped != "" {
		return overLimit(b.watched.stopped)
	}
	return nil
}

// lookout is the watch as the gate sees it. A conversation is sent whole with every
// model call, and the budget bounds that, so those calls do not count.
type lookout struct{ *book }

func (l lookout) Admit(action string, length int64) *gate.Question {
	l.mu.Lock()
	defer l.mu.Unlock()
	w := &l.watched
	if w.limits == nil || w.stopped != "" || models.IsCall(action) || !w.WouldReach(l.watchLimits(), length) {
		return nil
	}
	ask := w.Ask(l.watchLimits(), task.SymptomSent, length)
	return &gate.Question{Reason: ask.Reason, Layers: ask.Layers, Watch: ask.Watch}
}

func (l lookout) Sent(action string, bytes int64) error {
	if err := l.overWatch(); err != nil || models.IsCall(action) {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.watched.Sent(action, bytes)
	l.pool()
	l.pauseIfUnusual()
	return nil
}
