package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"os"
	"slices"
	"strings"

	"github.com/sluice-run/sluice/internal/gate"
	"github.com/sluice-run/sluice/internal/journal"
	"github.com/sluice-run/sluice/internal/store"
	"github.com/sluice-run/sluice/internal/task"
	"github.com/sluice-run/sluice/internal/wire"
	"github.com/sluice-run/sluice/policy"
)

// In a cluster, a host acts for a task only while it holds it. It takes one that no
// host that lives holds, and first clears up after the last.

// settledFile, in a live folder, says that this host has done that.
const settledFile = "settled"

// Arrive comes before each stage. It makes the task this host's, or returns
// task.ErrMoved. For a task that has finished, it leaves the stage to say so.
func (r *Runner) Arrive(ctx context.Context, id string) error {
	if r.home.Member() == nil {
		return nil
	}
	t, err := r.home.Task(id)
	if err != nil {
		return task.Permanent(err)
	}
	if err := r.home.ShareKeys(ctx); err != nil {
		return cmp.Or(t.Held(), err)
	}
	if err = r.hold(ctx, t); errors.Is(err, store.ErrOvertaken) {
		err = r.hold(ctx, t) // whoever overtook it may be gone too
	}
	if errors.Is(err, store.ErrFinished) {
		return nil
	}
	return err
}

func (r *Runner) hold(ctx context.Context, t *store.Task) error {
	done, err := r.arrivals.Take(ctx, t.ID())
	if err != nil {
		return err
	}
	defer done()
	err = t.Take(ctx)
	if errors.Is(err, store.ErrOvertaken) || errors.Is(err, store.ErrFinished) {
		return cmp.Or(r.drop(ctx, t), err)
	}
	if _, unsettled := os.Stat(t.LivePath(settledFile)); err != nil || unsettled == nil {
		return err
	}
	_, err = exclusively(ctx, r, t.ID(), func(ctx context.Context, s *session) (struct{}, error) {
		if err := s.settle(ctx); err != nil {
			return struct{}{}, err
		}
		return struct{}{}, store.WriteFile(t.LivePath(settledFile), nil)
	})
	return err
}

// Depart takes the outcome of a stage, which may reach the history only if the bucket
// has all that it vouches for.
func (r *Runner) Depart(ctx context.Context, id string, outcome error) error {
	t, err := r.home.Task(id)
	if r.home.Member() == nil || err != nil {
		return outcome
	}
	if errors.Is(outcome, errDraining) {
		return r.handOver(ctx, t)
	}
	unsent := t.Flush()
	switch moved := t.Held(); {
	case moved == nil:
		return cmp.Or(outcome, unsent)
	case t.Finished(ctx):
		return outcome
	default:
		return moved
	}
}

// Reconcile takes back the tasks that this host had in an earlier term, or drops what
// it has of those that another has taken.
func (r *Runner) Reconcile(ctx context.Context) error {
	live, err := r.home.Live()
	for _, t := range live {
		if t.Held() == nil {
			continue
		}
		if failed := r.hold(ctx, t); !errors.Is(failed, task.ErrMoved) && !errors.Is(failed, store.ErrFinished) {
			err = errors.Join(err, failed)
		}
	}
	return err
}

// drop removes all that this host has of a task that is no longer its own. It writes no
// record and revokes nothing: the bucket had each secret before its first use.
func (r *Runner) drop(ctx context.Context, t *store.Task) error {
	_, err := unlessEnded(exclusively(ctx, r, t.ID(), func(ctx context.Context, s *session) (struct{}, error) {
		s.disconnect()
		if err := s.box().Destroy(); err != nil {
			return struct{}{}, err
		}
		r.lobby.leave(t)
		s.release(ctx)
		s.book.retire()
		defer r.discard(s)
		return struct{}{}, t.Drop(ctx)
	}))
	return err
}

// discard keeps a session from being entered again, whoever still uses it.
func (r *Runner) discard(s *session) {
	r.mu.Lock()
	defer r.mu.Unlock()
	s.close()
	delete(r.sessions, s.store.ID())
}

// retire makes every later record fail.
func (b *book) retire() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.retired = true
}

// flush follows the writing of r. Nothing is done on the word of a read's reply, so
// that goes to the disk and the bucket with whatever comes next.
func (b *book) flush(r journal.Record, batch *journal.Batch) error {
	if r.Kind == journal.KindReply && reads(r.Action) {
		batch.SyncSoon()
		b.store.FlushSoon()
		return nil
	}
	if err := batch.Sync(); err != nil {
		return err
	}
	return b.store.Flush()
}

func reads(action string) bool {
	method, _, _ := strings.Cut(action, " ")
	return gate.Safe(method)
}

// settle revokes what the task's last host minted, and writes down what was lost with it.
func (s *session) settle(ctx context.Context) error {
	defer s.resting.Store(true)
	unplanned := s.planned()
	p := s.book.progress()
	if unplanned == nil && p.placement == nil {
		return nil
	}
	if unplanned == nil {
		s.stage("place", fmt.Sprintf("Take the task over from %s, on %s", p.placement.Host, s.runner.Name()))
	}
	leases, err := s.revoke(ctx)
	if leases.Pending != "" {
		s.runner.retryLater(s.store.ID())
	}
	if err != nil || task.IsPermanent(unplanned) {
		return err // whatever needs the journal says what is wrong with it
	} else if unplanned != nil {
		return unplanned
	}
	cause, err := s.closeAccounts(p)
	switch {
	case err != nil, p.destroyed:
	case p.checked != nil:
		err = s.book.recordSandbox(journal.SandboxDestroy) // nothing more was wanted of it
	case p.ready:
		if err = s.survive(loss{cause: cause, unseen: true}); task.IsPermanent(err) {
			err = nil // the next stage meets the same limit
		}
	}
	if err != nil {
		return err
	}
	placement := *p.placement
	placement.Host, placement.Queue, placement.Epoch = s.runner.Name(), s.runner.Queue(), placement.Epoch+1
	return s.book.record(journal.Record{Kind: journal.KindPlace, Placement: &placement, Reason: cause})
}

// closeAccounts gives each action that was under way a last record, and words the loss.
func (s *session) closeAccounts(p progress) (cause string, err error) {
	const named = 5
	var flying inFlight
	if _, err := journal.Read(s.store.JournalDir(), flying.apply); err != nil {
		return "", err
	}
	if cause = "its host " + p.placement.Host + " was lost"; p.handedOver {
		cause = "its host " + p.placement.Host + " was stopping"
	}
	var unknown []string
	for _, exchange := range slices.Sorted(maps.Keys(flying.requests)) {
		r := flying.requests[exchange]
		last := journal.Record{Kind: journal.KindReply, Step: r.Step, Exchange: exchange, Action: r.Action, Approval: r.Approval,
			Reason: outcomeUnknown}
		if r.Kind == journal.KindReply {
			last.Kind = journal.KindClosed
		}
		if err := s.book.record(last); err != nil {
			return "", err
		}
		unknown = append(unknown, fmt.Sprintf("%.200s", inert(r.Action)))
	}
	if flying.publishing != "" {
		unknown = append(unknown, "the attempt to "+flying.publishing)
	}
	if len(unknown) > 0 {
		cause += ", and the outcome is unknown of " + strings.Join(firstFew(unknown, named), ", ")
		if !p.ready || p.checked != nil {
			s.warn(cause)
		}
	}
	return cause, nil
}

// inFlight is what a journal says was begun and not ended, and may have changed something.
type inFlight struct {
	// requests has the last record of each: a reply, if it opened a stream.
	requests   map[uint64]journal.Record
	publishing string
}

func (f *inFlight) apply(r journal.Record, _ task.Head) error {
	_, tunnel := parsedAction(r.Action).Tunnel()
	switch allowed := r.Kind == journal.KindRequest && r.Verdict == policy.Allow.String(); {
	case r.Kind == journal.KindStart, r.Kind == journal.KindExit, r.Kind == journal.KindSandbox && r.Action == journal.SandboxBoot:
		f.requests = map[uint64]journal.Record{}
	case r.Kind == journal.KindPublish:
		f.publishing = r.Action
	case (allowed || r.Kind == journal.KindSending) && !reads(r.Action) && !strings.Contains(r.Action, "://"+wire.ToolsHost+"/"),
		r.Kind == journal.KindReply && r.Reason == "" && (tunnel || r.Status == http.StatusSwitchingProtocols):
		f.requests[r.Exchange] = r
	case r.Kind == journal.KindRequest, r.Kind == journal.KindReply, r.Kind == journal.KindClosed:
		delete(f.requests, r.Exchange)
	}
	return nil
}

// parsedAction returns the zero action for a record's text that is none.
func parsedAction(text string) policy.Action {
	action, _ := policy.ParseAction(text)
	return action
}

// Name is this host's, for people. Its queue is what identifies it.
func (r *Runner) Name() string {
	if member := r.home.Member(); member != nil {
		return member.Name()
	}
	name, _ := os.Hostname()
	return cmp.Or(name, r.home.Host())
}
