package cluster

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sluice-run/sluice/internal/bucket"
)

const timeout = 30 * time.Second

// world is a bucket, and a clock that moves only when it is told to.
type world struct {
	t       *testing.T
	objects bucket.Bucket
	elapsed atomic.Int64
}

func newWorld(t *testing.T) *world { return &world{t: t, objects: bucket.Folder(t.TempDir())} }

func (w *world) join(host string) *Member {
	m := New(w.objects, Machine{Holder: Holder{Host: host}, Timeout: timeout})
	m.now = func() time.Time { return time.Unix(1e9, w.elapsed.Load()) }
	w.pass(0, m)
	return m
}

// pass lets time go by, in which some members beat and look each second.
func (w *world) pass(d time.Duration, awake ...*Member) {
	w.t.Helper()
	for ; ; d -= time.Second {
		for _, m := range awake {
			err := m.Beat(w.t.Context(), Status{State: Up})
			if _, unseen := m.Look(w.t.Context()); errors.Join(err, unseen) != nil {
				w.t.Fatal(err, unseen)
			}
		}
		if d <= 0 {
			return
		}
		w.elapsed.Add(int64(time.Second))
	}
}

func (w *world) lives(asked *Member, holder Holder) bool {
	lives, err := asked.Lives(w.t.Context(), holder)
	if err != nil {
		w.t.Fatal(err)
	}
	return lives
}

func TestP7AMachineStopsTrustingItselfBeforeAnotherReplacesIt(t *testing.T) {
	w := newWorld(t)
	a, b := w.join("a"), w.join("b")
	term, _ := a.Self()
	lapsed := 0
	for seconds := 0; w.lives(b, term); seconds++ {
		if _, err := a.Self(); err != nil {
			lapsed++
		}
		if w.pass(time.Second, b); seconds > 32 {
			t.Fatal("it is never declared gone")
		}
	}
	if lapsed < 5 || b.Losses() != 1 {
		t.Errorf("it had lapsed for %d seconds, and %d losses were seen", lapsed, b.Losses())
	}
	w.pass(0, a)
	if next, err := a.Self(); err != nil || next == term || w.lives(b, term) || !w.lives(b, next) {
		t.Errorf("after %v it came back as %v, %v", term, next, err)
	}
}

func TestAnOutageOfTheBucketCostsNobodyTheirTerm(t *testing.T) {
	w := newWorld(t)
	a, b := w.join("a"), w.join("b")
	term, _ := a.Self()
	w.pass(3*time.Second, a, b)
	w.pass(10 * timeout)
	if gone, err := b.Look(t.Context()); err != nil || len(gone) > 0 {
		t.Fatal(gone, err)
	}
	w.pass(5*time.Second, b)
	w.pass(0, a)
	if now, err := a.Self(); now != term {
		t.Errorf("%v became %v, %v", term, now, err)
	}
}

func TestOfTwoOnOneStateFolderTheEarlierStops(t *testing.T) {
	w := newWorld(t)
	earlier, later := w.join("a"), w.join("a")
	err := earlier.Beat(t.Context(), Status{State: Up})
	if _, lapsed := earlier.Self(); !errors.Is(err, errTwin) || lapsed == nil {
		t.Errorf("%v, %v", err, lapsed)
	}
	w.pass(0, later)
}

func TestALockHasOneHolderAndEndsWithItsTerm(t *testing.T) {
	w := newWorld(t)
	a, b := w.join("a"), w.join("b")
	var inside atomic.Int32
	var all sync.WaitGroup
	for _, m := range []*Member{a, a, b, b} {
		all.Go(func() {
			for range 5 {
				_, unlock, err := m.Lock(t.Context(), "lock")
				if err != nil {
					t.Error(err)
					return
				}
				if inside.Add(1) != 1 {
					t.Error("two hold it")
				}
				time.Sleep(time.Millisecond)
				inside.Add(-1)
				unlock()
			}
		})
	}
	all.Wait()

	stale, unlockStale, _ := a.Lock(t.Context(), "lock")
	w.pass(timeout+2*time.Second, b)
	_, unlock, err := b.Lock(t.Context(), "lock")
	if err != nil {
		t.Fatal(err)
	}
	defer unlock()
	if w.pass(0, a); a.Holds(stale) == nil {
		t.Error("a lock of an earlier term still holds")
	}
	unlockStale()
	brief, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	if _, _, err := a.Lock(brief, "lock"); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("unlocking late freed another's lock: %v", err)
	}
}
