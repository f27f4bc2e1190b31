// Package courier keeps Slack and GitHub in step with the tasks: it posts cards,
// updates them, reminds, and says how a task ended.
//
// It compares what Temporal says of a task with a ledger of what each place has
// been told, and tells the difference. So it adds nothing to a history, holds up
// no task, and needs no memory of its own across a crash. A task that only waits
// costs it one timer.
package courier

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"go.temporal.io/sdk/client"

	"github.com/sluice-run/sluice/internal/approval"
	"github.com/sluice-run/sluice/internal/control"
	"github.com/sluice-run/sluice/internal/store"
)

const (
	// rounds is how many tasks are seen to at once.
	rounds = 16
	// A task that is on the move, or whose place fails, is looked at again after
	// a pause that doubles from leastPause to mostPause.
	leastPause = 100 * time.Millisecond
	mostPause  = 2 * time.Minute
	// sweep is how soon it is noticed that the janitor has ended a task.
	sweep = 10 * time.Second
)

// Courier serves the tasks of one state folder, or shares those of a cluster with others.
type Courier struct {
	// Relay, if set before the first use, gets the news of this machine's stages in place of Poke.
	Relay func(id string)

	home     *store.Home
	temporal client.Client
	control  *control.Control
	logger   *slog.Logger
	slots    chan struct{}
	busy     sync.WaitGroup

	mu sync.Mutex
	// ctx and services are nil until Run.
	ctx      context.Context
	services []approval.Service
	errands  map[string]*errand
	// throttled says when each place that has asked for a rest may be called again.
	throttled map[string]time.Time
}

// errand is a task that the courier will come back to.
type errand struct {
	timer *time.Timer
	// running says that a round is under way or waits for a slot, and poked that
	// there has been news since it began.
	running, poked bool
	pause          time.Duration
	// orphaned says that the task was seen to have lost its live folder.
	orphaned bool
}

// New returns a courier that has not started.
func New(home *store.Home, temporal client.Client, logger *slog.Logger) *Courier {
	return &Courier{home: home, temporal: temporal, control: control.New(home, temporal), logger: logger,
		slots: make(chan struct{}, rounds), errands: map[string]*errand{}, throttled: map[string]time.Time{}}
}

// Start catches up on every task. The function that it returns goes on until ctx
// is done, and every call to a place has returned.
func (c *Courier) Start(ctx context.Context, services []approval.Service) (run func(), err error) {
	c.mu.Lock()
	c.ctx, c.services = ctx, services
	c.mu.Unlock()
	if err := c.CatchUp(ctx); err != nil {
		return nil, err
	}
	return func() {
		for ctx.Err() == nil {
			select {
			case <-time.After(sweep):
				c.findOrphans(ctx)
			case <-ctx.Done():
			}
		}
		c.mu.Lock()
		for _, e := range c.errands {
			e.timer.Stop()
		}
		c.mu.Unlock()
		c.busy.Wait()
		// The next Start catches up anew.
		c.mu.Lock()
		defer c.mu.Unlock()
		clear(c.errands)
	}, nil
}

// CatchUp pokes every task of which there may be something to tell.
func (c *Courier) CatchUp(ctx context.Context) error {
	untold, unlisted := c.home.Outboxes()
	unfinished, err := c.home.Unfinished(ctx)
	for _, t := range append(untold, unfinished...) {
		c.Poke(t.ID())
	}
	return errors.Join(unlisted, err)
}

// findOrphans pokes the tasks that have ended with no stage to announce it.
func (c *Courier) findOrphans(ctx context.Context) {
	c.mu.Lock()
	none := len(c.errands) == 0
	c.mu.Unlock()
	if none {
		return
	}
	live, err := c.home.Unfinished(ctx)
	if err != nil {
		return
	}
	lives := make(map[string]bool, len(live))
	for _, t := range live {
		lives[t.ID()] = true
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for id, e := range c.errands {
		if !lives[id] && !e.orphaned {
			e.orphaned = true
			c.pokeLocked(id)
		}
	}
}

// Poke says that a task may have changed. It does not block.
func (c *Courier) Poke(id string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.pokeLocked(id)
}

func (c *Courier) pokeLocked(id string) {
	if c.ctx == nil || c.ctx.Err() != nil {
		return
	}
	switch e := c.errands[id]; {
	case e == nil:
		c.errands[id] = &errand{poked: true, timer: time.AfterFunc(leastPause, func() { c.visit(id) })}
	case e.running:
		e.poked = true
	case !e.poked:
		e.poked = true
		e.timer.Reset(leastPause)
	}
}

// visit makes one round for a task, and plans the next.
func (c *Courier) visit(id string) {
	c.mu.Lock()
	ctx, e := c.ctx, c.errands[id]
	if e == nil || e.running || ctx.Err() != nil {
		c.mu.Unlock()
		return
	}
	if e.poked {
		e.pause = 0
	}
	e.running, e.poked = true, false
	c.busy.Add(1)
	defer c.busy.Done()
	c.mu.Unlock()

	var next plan
	select {
	case c.slots <- struct{}{}:
		var err error
		if next, err = c.round(ctx, id); err != nil && ctx.Err() == nil {
			c.logger.Warn("a task's cards are not up to date; trying again", "task", id, "error", err)
			next.soon, next.least = true, time.Second
		}
		<-c.slots
	case <-ctx.Done():
		return
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	e.running = false
	if next.soon {
		e.pause = min(max(2*e.pause, leastPause, next.least), mostPause)
		next.at(time.Now().Add(e.pause))
	}
	switch {
	case e.poked:
		e.timer.Reset(leastPause)
	case !next.due.IsZero():
		e.timer.Reset(time.Until(next.due))
	case !next.keep:
		delete(c.errands, id)
	}
}

// plan says when a task needs its next round, short of news.
type plan struct {
	// soon asks for one after a pause, of at least least.
	soon  bool
	least time.Duration
	due   time.Time
	// keep says that the task has an outbox, so its end must be noticed.
	keep bool
}

func (p *plan) at(when time.Time) {
	if !when.IsZero() && (p.due.IsZero() || when.Before(p.due)) {
		p.due = when
	}
}
