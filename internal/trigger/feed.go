package trigger

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"reflect"
	"slices"
	"time"

	"github.com/sluice-run/sluice/internal/store"
	"github.com/sluice-run/sluice/internal/tracker"
)

const (
	inboxFormat = 1
	// maxPending is the number of events past which no more are read.
	maxPending = 5000
	// eventTime bounds one attempt at an event, and eventPatience all of them.
	eventTime     = 5 * time.Minute
	eventPatience = time.Hour
	mostPause     = 5 * time.Minute
	// firstLook is how far back a repository's first look goes, since clocks differ.
	firstLook = time.Minute
)

// Source is one list of a repository's, and the events in it.
type Source struct {
	// Name is the key of its stored cursor.
	Name string
	Read func(tracker.Repo, context.Context, tracker.Cursor) ([]tracker.Event, tracker.Cursor, error)
	// Handle acts on an event whose kind is not one of tracker's own. It must be safe
	// to repeat. A Refusal is answered on the issue, and most other errors are tried again.
	Handle func(context.Context, tracker.Repo, tracker.Event) error
}

var commandSource = Source{Name: "comments", Read: tracker.Repo.Commands}

// inbox is what is stored of a feed. An event goes into Pending in the write that
// moves its cursor, and leaves when it has been handled. So a crash can only repeat one.
type inbox struct {
	Format  int                       `json:"format"`
	Repo    string                    `json:"repo"`
	Cursors map[string]tracker.Cursor `json:"cursors"`
	Pending []pending                 `json:"pending,omitempty"`
}

type pending struct {
	tracker.Event
	Source string `json:"source"`
	// Failed is when an attempt first failed.
	Failed time.Time `json:"failed,omitzero"`
}

// feed reads one repository. A watched one has triggers. Any other is read only for
// the commands on one task's issue, with that task's way to sign in.
type feed struct {
	service *GitHub
	repo    tracker.Repo
	watched bool
	task    string
	issue   int
	from    time.Time
	poll    time.Duration
	wake    chan struct{}

	// These are guarded by the service's mutex. The task was last seen live at lived.
	lived time.Time
	stop  context.CancelFunc

	// These belong to run.
	inbox    inbox
	answered allowance
}

func (g *GitHub) newFeed(repo tracker.Repo, from time.Time, poll time.Duration) *feed {
	return &feed{service: g, repo: repo, from: from, poll: poll, wake: make(chan struct{}, 1)}
}

func (f *feed) drop() {
	if f.stop != nil {
		f.stop()
	}
}

// interval keeps all feeds together within GitHub's limits.
func (f *feed) interval() time.Duration {
	f.service.mu.Lock()
	defer f.service.mu.Unlock()
	return max(f.poll, time.Duration(len(f.service.feeds))*pace)
}

func (f *feed) run(ctx context.Context) {
	// A webhook may come before GitHub lists what it tells of, so more looks follow it.
	var soon []time.Duration
	var backoff time.Duration
	failure := ""
	for ctx.Err() == nil {
		wait, err := f.interval(), f.turn(ctx)
		if len(soon) > 0 {
			wait, soon = min(wait, soon[0]), soon[1:]
		}
		if err == nil || ctx.Err() != nil {
			backoff, failure = 0, ""
		} else {
			backoff = min(max(2*backoff, time.Second), mostPause)
			if wait = max(backoff, tracker.RetryAfter(err)); failure != err.Error() {
				f.service.Logger.Warn("GitHub's events are not up to date; trying again", "repo", f.repo.String(), "error", err)
			}
			failure = err.Error()
		}
		if pause(ctx, wait, f.wake) {
			soon = []time.Duration{2 * time.Second, 10 * time.Second}
		}
	}
}

// key is where the inbox is kept.
func (f *feed) key() string {
	if !f.watched {
		return "tasks/" + f.task + "/github.json"
	}
	sum := sha256.Sum256([]byte(feedKey(f.repo)))
	return fmt.Sprintf("github/%x.json", sum[:16])
}

func (f *feed) sources() []Source {
	if f.watched {
		return f.service.Sources
	}
	return []Source{commandSource}
}

func (f *feed) load(ctx context.Context) error {
	stored, err := store.Load[inbox](ctx, f.service.Home, f.key())
	switch {
	case errors.Is(err, fs.ErrNotExist):
		stored = inbox{Format: inboxFormat, Repo: f.repo.URL()}
	case err != nil:
		return fmt.Errorf("%w; remove it, and events count from now on", err)
	case stored.Format > inboxFormat:
		return fmt.Errorf("%s has format %d and this Sluice reads %d; upgrade Sluice", f.key(), stored.Format, inboxFormat)
	}
	if stored.Cursors == nil {
		stored.Cursors = map[string]tracker.Cursor{}
	}
	known := len(stored.Cursors)
	for _, source := range f.sources() {
		if _, ok := stored.Cursors[source.Name]; !ok {
			stored.Cursors[source.Name] = tracker.Cursor{Since: f.from.Add(-firstLook).UTC().Truncate(time.Second)}
		}
	}
	if f.inbox = stored; len(stored.Cursors) == known {
		return nil
	}
	return f.save(ctx)
}

func (f *feed) save(ctx context.Context) error {
	return store.Save(ctx, f.service.Home, f.key(), f.inbox)
}

// turn reads what is new, and handles what is pending. Servers take turns, and each goes
// on from where the last left off.
func (f *feed) turn(ctx context.Context) error {
	ctx, unlock, err := f.service.Home.Lock(ctx, f.key())
	if err != nil {
		return err
	}
	defer unlock()
	if err := f.load(ctx); err != nil {
		return err
	}
	changed := false
	for _, source := range f.sources() {
		if len(f.inbox.Pending) > maxPending {
			break
		}
		before := f.inbox.Cursors[source.Name]
		events, next, failed := source.Read(f.repo, ctx, before)
		if err = errors.Join(err, failed); failed != nil || reflect.DeepEqual(next, before) {
			continue
		}
		if next.Cut {
			f.service.Logger.Warn("too much has happened to catch up on it all", "repo", f.repo.String(), "list", source.Name)
		}
		changed, f.inbox.Cursors[source.Name] = true, next
		for _, event := range events {
			f.inbox.Pending = append(f.inbox.Pending, pending{Event: event, Source: source.Name})
		}
	}
	if changed {
		slices.SortStableFunc(f.inbox.Pending, func(a, b pending) int { return a.At.Compare(b.At) })
		if err := f.save(ctx); err != nil {
			return err
		}
	}
	return errors.Join(err, f.drain(ctx))
}

// drain keeps the order of each issue's events. One that fails holds up no other issue.
func (f *feed) drain(ctx context.Context) (failures error) {
	held := map[int]bool{}
	for i := 0; i < len(f.inbox.Pending) && ctx.Err() == nil; {
		p := &f.inbox.Pending[i]
		if held[p.Issue] {
			i++
			continue
		}
		limited, cancel := context.WithTimeout(ctx, eventTime)
		err := f.handle(limited, *p, !p.Failed.IsZero() && time.Since(p.Failed) > eventPatience)
		cancel()
		switch {
		case err == nil:
			f.inbox.Pending = slices.Delete(f.inbox.Pending, i, i+1)
		case ctx.Err() != nil, tracker.RetryAfter(err) > 0:
			return err
		default:
			if p.Failed.IsZero() {
				p.Failed = time.Now()
			}
			held[p.Issue], failures = true, fmt.Errorf("%s on #%d: %w", p.Key(), p.Issue, err)
		}
		if err := f.save(ctx); err != nil {
			return err
		}
	}
	return failures
}

// attends reports whether an event is for a task's own feed, and for no watched one.
func (f *feed) attends(e tracker.Event) bool {
	f.service.mu.Lock()
	defer f.service.mu.Unlock()
	return e.Issue == f.issue && f.service.feeds[feedKey(f.repo)] == nil
}
