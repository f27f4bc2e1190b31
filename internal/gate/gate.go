// Package gate is the only way out of a sandbox (P2), and the only place where
// credentials are added (P3).
//
// For each request it finds the one canonical form, asks the policy, writes the
// journal, adds the credential and sends, in that order. It never relays the
// guest's bytes: it builds a new request from what it judged. It follows no
// redirect, so the next hop is a request like any other.
//
// A Gate serves one link. When the link ends, answers on their way go to the
// spool, where the next Gate finds them.
package gate

import (
	"context"
	"errors"
	"io"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/semaphore"

	"github.com/sluice-run/sluice/internal/journal"
	"github.com/sluice-run/sluice/internal/packages"
	"github.com/sluice-run/sluice/internal/task"
	"github.com/sluice-run/sluice/internal/wire"
	"github.com/sluice-run/sluice/policy"
)

// Options is what a gate needs of its task.
type Options struct {
	// Spool is a folder for answers that outlive a link.
	Spool string
	Blobs Blobs
	Desk  Desk
	// Record writes the journal.
	Record func(journal.Record) error
	// Refused tells whoever follows the task.
	Refused func(action, reason string)
}

// Blobs stores held requests.
type Blobs interface {
	Put(io.Reader) (task.Blob, error)
	Open(task.Blob) (io.ReadCloser, error)
}

// Desk keeps asks and their answers, across gates and restarts.
type Desk interface {
	// Granted returns the approval for the task that covers an ask, or "".
	Granted(ask task.Ask) string
	// Ask records that an exchange is held, and returns the ask's ID. Identical
	// requests may be given the same one. The guest is told its error.
	Ask(exchange uint64, ask task.Ask) (string, error)
	// Held returns the ask that an exchange of the current step was held on.
	Held(exchange uint64) (task.Ask, bool)
	// Await returns once the ask is closed and the step is running again.
	// Refusal is empty only if a person approved.
	Await(ctx context.Context, id string) (refusal string, err error)
	// Spend records, durably, that an exchange is about to be sent on an approval.
	// It succeeds once for each, and with ErrUsed if only one could go.
	Spend(exchange uint64, id string) error
	// Claim is Spend for an exchange that is sent nowhere, and so may be brought
	// again: for that one it goes on succeeding.
	Claim(exchange uint64, id string) error
}

// ErrUsed says that an identical request has used up the approval.
var ErrUsed = errors.New("another request has used the approval")

// Rules govern the whole sandbox while a step runs.
type Rules struct {
	Step      string
	Policy    policy.Policy
	Protocols []Protocol
	Network   *Network
	// Registries give `packages` rules their meaning.
	Registries packages.Registries
	// Tunnel says what is known of a tunnel's server. It may be nil.
	Tunnel func(server policy.URL) TunnelClaim
	// Flow and Watch may be nil, as may Review if no protocol withholds a reply.
	Flow   Flow
	Watch  Watch
	Review Review
	// Sent says why a request would repeat one from a sandbox that was lost, or
	// returns "". It may be nil.
	Sent func(action string) string
	// Access returns the approval that granted one of a request's actions ahead of
	// time, or "". It may be nil.
	Access func(request string, action policy.Action) string
	// Hint follows the reason in a refusal that is plain text.
	Hint string
}

// maxServed is how many exchanges a gate works on at once. It leaves room for
// those that the guest has given up.
const maxServed = wire.MaxExchanges + 64

var (
	errStepEnded = errors.New("the step has ended")
	errGaveUp    = errors.New("the client gave up")
	errReset     = errors.New("the connection was reset when the task paused; send the request again")
)

// Gate serves one link.
type Gate struct {
	options Options
	link    *wire.Link
	spool   *spool
	// ctx ends when draining has taken too long.
	ctx     context.Context
	reset   context.CancelCauseFunc
	streams sync.WaitGroup
	crew    crew
	resets  atomic.Int64
	// room is how many more bytes of held requests may be stored.
	room atomic.Int64
	// memory bounds the bodies that protocols read.
	memory *semaphore.Weighted

	mu   sync.Mutex
	step *step // nil between steps
}

// step is the time in which one step's rules apply.
type step struct {
	rules atomic.Pointer[Rules]
	ctx   context.Context
	end   context.CancelCauseFunc
	busy  sync.WaitGroup
}

// New serves link under rules. With nil rules it refuses everything until Open.
func New(options Options, link *wire.Link, rules *Rules) (*Gate, error) {
	spool, err := openSpool(options.Spool)
	if err != nil {
		return nil, err
	}
	g := &Gate{options: options, link: link, spool: spool, crew: newCrew(link.Done()), memory: semaphore.NewWeighted(maxRead)}
	g.room.Store(maxHeldTotal)
	g.ctx, g.reset = context.WithCancelCause(context.Background())
	if rules != nil {
		g.Open(*rules)
	}
	g.streams.Go(g.accept)
	return g, nil
}

// accept serves streams until the link ends. The link's own limit is not enough:
// a stream that the guest has closed is gone from there while its work goes on.
func (g *Gate) accept() {
	slots := make(chan struct{}, maxServed)
	for {
		slots <- struct{}{}
		stream, err := g.link.Accept()
		if err != nil {
			return
		}
		g.crew.start(&g.streams, func() {
			defer func() { <-slots }()
			g.serve(stream)
		})
	}
}

// Open begins a step, or gives the current one new rules.
func (g *Gate) Open(rules Rules) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.step == nil {
		g.step = &step{}
		g.step.ctx, g.step.end = context.WithCancelCause(g.ctx)
	}
	if old := g.step.rules.Swap(&rules); old != nil && old.Network != rules.Network {
		old.Network.CloseIdle()
	}
}

// Shut ends the step and all its requests. Once it returns, nothing more is
// sent or recorded for them.
func (g *Gate) Shut() {
	if g.endStep(errStepEnded) {
		g.spool.clear()
	}
}

func (g *Gate) endStep(cause error) bool {
	g.mu.Lock()
	ended := g.step
	g.step = nil
	g.mu.Unlock()
	if ended == nil {
		return false
	}
	ended.end(cause)
	ended.busy.Wait()
	ended.rules.Load().Network.CloseIdle()
	return true
}

// enter returns the current step, which then waits for busy.Done, or nil.
func (g *Gate) enter() *step {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.step != nil {
		g.step.busy.Add(1)
	}
	return g.step
}

// Drain ends the link, and gives answers on their way until ctx ends to reach
// the spool. It returns how many had to be reset.
func (g *Gate) Drain(ctx context.Context) (reset int, err error) {
	_ = g.link.Close() // never fails
	defer context.AfterFunc(ctx, func() { g.reset(errReset) })()
	g.streams.Wait()
	g.endStep(errReset)
	g.reset(errReset)
	return int(g.resets.Load()), g.spool.seal()
}
