package budget

import (
	"context"
	"errors"
	"math/rand/v2"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sluice-run/sluice/internal/bucket"
	"github.com/sluice-run/sluice/internal/task"
)

// spender is a task, with its standing in memory.
type spender struct {
	id, repo string
	limits   []Limit

	mu     sync.Mutex
	spent  task.Spend
	raises []task.Raise
}

func dollars(n int) task.Spend { return task.Spend{Cost: task.Money(n) * task.Dollar} }

func (s *spender) charge(amount task.Spend) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.spent = s.spent.Plus(amount)
	return nil
}

func (s *spender) reserve(ctx context.Context, k *Keeper, least, most task.Spend) (*Hold, error) {
	return k.Reserve(ctx, Request{
		Task: s.id, Repo: s.repo, Limits: s.limits, Least: least, Most: most, Charge: s.charge,
		Standing: func() (task.Spend, []task.Raise) {
			s.mu.Lock()
			defer s.mu.Unlock()
			return s.spent, s.raises
		},
	})
}

func (s *spender) settle(hold *Hold, used task.Spend) error {
	return hold.Settle(used, func() error { return s.charge(used.Minus(hold.Spend)) })
}

func TestP10ParallelCallsCannotOvershoot(t *testing.T) {
	k := New(bucket.Folder(t.TempDir()))
	limits := []Limit{{Name: "task", Spend: task.Spend{Tokens: 400}}, {Name: "day", Spend: task.Spend{Tokens: 1000}, Daily: true}}
	tasks := []*spender{{id: "a", limits: limits}, {id: "b", limits: limits}, {id: "c", limits: limits}}
	var calls sync.WaitGroup
	for i := range 12 {
		calls.Go(func() {
			s, random := tasks[i%3], rand.New(rand.NewPCG(1, uint64(i)))
			for {
				hold, err := s.reserve(t.Context(), k, task.Spend{Tokens: 10}, task.Spend{Tokens: 90})
				if err == nil {
					err = s.settle(hold, task.Spend{Tokens: min(hold.Tokens, 1+random.Int64N(120))})
				}
				if err != nil {
					if !errors.As(err, new(Shortfall)) {
						t.Error(err)
					}
					return
				}
			}
		})
	}
	calls.Wait()
	var total int64
	for _, s := range tasks {
		if total += s.spent.Tokens; s.spent.Tokens > 400 {
			t.Errorf("task %s used %d", s.id, s.spent.Tokens)
		}
	}
	// No call gave up while others held room that they would return.
	if total > 1000 || total <= 990 {
		t.Errorf("the day's use is %d", total)
	}
}

func TestP10ADayOutlastsACrashAndEndsAtMidnight(t *testing.T) {
	dir, now := t.TempDir(), time.Date(2030, 1, 1, 23, 59, 0, 0, time.UTC)
	open := func() *Keeper {
		k := New(bucket.Folder(dir))
		k.now = func() time.Time { return now }
		return k
	}
	newTask := func(repo string) *spender {
		return &spender{repo: repo, limits: []Limit{{Name: "day", Spend: dollars(10), Daily: true}}}
	}
	fits := func(k *Keeper, s *spender, amount int, want bool) (*Hold, Shortfall) {
		t.Helper()
		hold, err := s.reserve(t.Context(), k, dollars(amount), dollars(amount))
		short, lacking := errors.AsType[Shortfall](err)
		if (err == nil) != want || err != nil && !lacking {
			t.Fatalf("$%d: %v", amount, err)
		}
		return hold, short
	}
	_, _ = fits(open(), newTask("a"), 7, true)
	k, s := open(), newTask("a")
	_, short := fits(k, s, 4, false)
	if want := (task.Raise{Budget: "day 2030-01-01", To: dollars(20)}); short[0].Raise != want || short[0].Used != dollars(7) {
		t.Errorf("got %+v", short)
	}
	_, _ = fits(k, newTask("b"), 10, true)
	s.raises = []task.Raise{short[0].Raise}
	late, _ := fits(k, s, 4, true)

	now = now.Add(time.Hour)
	_, _ = fits(k, newTask("a"), 10, true)
	if err := s.settle(late, task.Spend{}); err != nil {
		t.Fatal(err)
	}
	// Neither yesterday's raise nor its refund counts today, and nor does a clock that goes back.
	_, _ = fits(open(), s, 1, false)
	now = now.Add(-time.Hour)
	_, _ = fits(open(), newTask("a"), 1, false)

	for text, want := range map[string]string{`{"format":2}`: "newer Sluice", `{`: "damaged"} {
		if err := os.WriteFile(dir+"/"+k.account("a").key, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		if _, err := s.reserve(t.Context(), open(), dollars(1), dollars(1)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v", text, err)
		}
	}
}

func TestACallWaitsOnlyForRoomThatMayComeBack(t *testing.T) {
	k, s := New(bucket.Folder(t.TempDir())), &spender{limits: []Limit{{Name: "task", Spend: dollars(10)}}}
	gone, cancel := context.WithCancel(t.Context())
	cancel()
	first, err := s.reserve(gone, k, dollars(1), dollars(8))
	if err != nil {
		t.Fatal(err)
	}
	if _, err := s.reserve(gone, k, dollars(1), dollars(8)); !errors.Is(err, context.Canceled) {
		t.Errorf("the second call did not wait: %v", err)
	}
	if err := s.settle(first, dollars(4)); err != nil {
		t.Fatal(err)
	}
	if hold, err := s.reserve(gone, k, dollars(1), dollars(8)); err != nil || hold.Spend != dollars(6) {
		t.Errorf("got %+v, %v", hold, err)
	}
}

func TestP10MachinesShareADay(t *testing.T) {
	objects := bucket.Folder(t.TempDir())
	var all sync.WaitGroup
	var granted atomic.Int32
	for range 16 {
		all.Go(func() {
			s := &spender{repo: "a", limits: []Limit{{Name: "day", Spend: dollars(5), Daily: true}}}
			if _, err := s.reserve(t.Context(), New(objects), dollars(1), dollars(1)); err == nil {
				granted.Add(1)
			} else if !errors.As(err, new(Shortfall)) {
				t.Error(err)
			}
		})
	}
	if all.Wait(); granted.Load() != 5 {
		t.Errorf("%d calls of $1 were let into $5", granted.Load())
	}
}
