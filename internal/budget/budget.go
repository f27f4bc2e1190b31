// Package budget keeps model calls inside their limits (P10).
//
// A call's worst case is charged before it is sent, and replaced by its real use
// afterwards. So calls in parallel cannot share the same room, and one that a
// crash leaves unsettled stays charged in full.
package budget

import (
	"context"
	"errors"
	"fmt"
	"math"
	"sync"
	"time"

	"github.com/sluice-run/sluice/internal/bucket"
	"github.com/sluice-run/sluice/internal/task"
)

// Keeper keeps the budgets of all tasks of one state folder. It is safe for
// concurrent use.
type Keeper struct {
	objects bucket.Bucket
	now     func() time.Time

	mu    sync.Mutex
	repos map[string]*account
}

// New returns a keeper that stores each repository's day among objects. The
// keepers of other machines may use the same.
func New(objects bucket.Bucket) *Keeper {
	return &Keeper{objects: objects, now: time.Now, repos: map[string]*account{}}
}

// Limit is one budget. A zero amount is no limit.
type Limit struct {
	// Name is as in a task.Raise. For a Daily limit, the keeper adds the date.
	Name string
	task.Spend
	// Daily says that it counts all the repository's tasks, for one day by UTC.
	Daily bool
}

// Request asks for room for one call.
type Request struct {
	Task, Repo string
	Limits     []Limit
	// Standing returns what the task has been charged, with its reservations, and the
	// raises that it was granted.
	Standing func() (task.Spend, []task.Raise)
	// Least is what the call cannot do without, and Most what it could use.
	Least, Most task.Spend
	// Charge adds the reservation to the task's standing, durably.
	Charge func(task.Spend) error
}

// Lack is a limit that has too little left for a call. Its amounts include raises.
type Lack struct {
	Limit
	Used task.Spend
	// Raise would give the limit as much again as it began with, and at least what
	// the call needs. It has only the amounts that are lacking.
	Raise task.Raise
}

// Shortfall is the error of a call that does not fit.
type Shortfall []Lack

func (s Shortfall) Error() string { return fmt.Sprintf("the budget %q has too little left", s[0].Name) }

// Hold is a reservation.
type Hold struct {
	task.Spend
	account   *account
	task, day string
}

// Reserve sets aside Most, or as much as is left if that is at least Least. Where
// calls that are under way stand in the way of Most, it first waits for them, since
// they will give most of theirs back.
func (k *Keeper) Reserve(ctx context.Context, r Request) (*Hold, error) {
	a := k.account(r.Repo)
	for {
		hold, settled, err := a.reserve(r, k.now().UTC().Format(time.DateOnly))
		if errors.Is(err, bucket.ErrConflict) {
			continue
		}
		if settled == nil {
			return hold, err
		}
		select {
		case <-settled:
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
}

// reserve returns a channel if the caller should try again once that is closed.
func (a *account) reserve(r Request, date string) (*Hold, <-chan struct{}, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	today, err := a.load(date)
	if err != nil {
		return nil, nil, err
	}
	spent, raises := r.Standing()
	hold := &Hold{Spend: r.Most, account: a, task: r.Task, day: today.Date}
	var short Shortfall
	for _, limit := range r.Limits {
		lack := Lack{Limit: limit, Used: spent}
		if limit.Daily {
			lack.Name, lack.Used = limit.Name+" "+today.Date, today.Spent
		}
		lack.Spend = raised(lack.Limit, raises)
		left := task.Spend{Cost: room(lack.Cost, lack.Used.Cost), Tokens: room(lack.Tokens, lack.Used.Tokens)}
		if (left.Cost < r.Most.Cost || left.Tokens < r.Most.Tokens) && a.busy(r.Task, limit.Daily) {
			return nil, a.settled, nil
		}
		hold.Cost, hold.Tokens = min(hold.Cost, left.Cost), min(hold.Tokens, left.Tokens)
		if left.Cost < r.Least.Cost {
			const cent = task.Dollar / 100
			lack.Raise.To.Cost = (max(lack.Cost+limit.Cost, lack.Used.Cost+r.Least.Cost) + cent - 1) / cent * cent
		}
		if left.Tokens < r.Least.Tokens {
			lack.Raise.To.Tokens = max(lack.Tokens+limit.Tokens, lack.Used.Tokens+r.Least.Tokens)
		}
		if lack.Raise.To != (task.Spend{}) {
			lack.Raise.Budget = lack.Name
			short = append(short, lack)
		}
	}
	if short != nil {
		return nil, nil, short
	}
	if err := a.charge(today, hold.Spend); err != nil {
		return nil, nil, err
	}
	if err := r.Charge(hold.Spend); err != nil {
		return nil, nil, errors.Join(err, a.add(hold.day, task.Spend{}.Minus(hold.Spend)))
	}
	a.holds[hold] = true
	return hold, nil, nil
}

// raised never puts a limit where there is none.
func raised(limit Limit, raises []task.Raise) task.Spend {
	for _, raise := range raises {
		if raise.Budget == limit.Name && limit.Cost > 0 {
			limit.Cost = max(limit.Cost, raise.To.Cost)
		}
		if raise.Budget == limit.Name && limit.Tokens > 0 {
			limit.Tokens = max(limit.Tokens, raise.To.Tokens)
		}
	}
	return limit.Spend
}

func room[T ~int64](limit, used T) T {
	if limit == 0 {
		return math.MaxInt64
	}
	return max(0, limit-used)
}

// Settle charges what the call used in place of the reservation. charge does that
// in the task's standing. If it fails, the whole reservation stays charged.
func (h *Hold) Settle(used task.Spend, charge func() error) error {
	a := h.account
	a.mu.Lock()
	defer a.mu.Unlock()
	delete(a.holds, h)
	close(a.settled)
	a.settled = make(chan struct{})
	if err := charge(); err != nil {
		return err
	}
	return a.add(h.day, used.Minus(h.Spend))
}
