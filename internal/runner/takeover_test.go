package runner

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sluice-run/sluice/internal/bucket"
	"github.com/sluice-run/sluice/internal/cluster"
	"github.com/sluice-run/sluice/internal/journal"
	"github.com/sluice-run/sluice/internal/store"
	"github.com/sluice-run/sluice/internal/task"
)

func noError(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

// heldSession is that of a task which a machine of a cluster has taken.
func heldSession(t *testing.T, objects bucket.Bucket) *session {
	home, err := store.Open(t.TempDir())
	noError(t, err)
	member := cluster.New(objects, cluster.Machine{Holder: cluster.Holder{Host: home.Host()}, Timeout: time.Hour})
	noError(t, home.Join(t.Context(), objects, member, task.Origin{}), member.Beat(t.Context(), cluster.Status{State: cluster.Up}))
	record, err := home.Task(task.NewID())
	noError(t, err)
	noError(t, record.Create(task.Origin{}), record.Take(t.Context()))
	return newSession(New(home, nil), record)
}

func TestP7AnOutageIsNotChargedToTheTask(t *testing.T) {
	var p progress
	p.since = time.Now()
	p.applyToRecovery(journal.Record{Kind: journal.KindRequest, Time: p.since.Add(time.Minute)})
	later := p.since.Add(time.Hour)
	for _, r := range []journal.Record{
		{Kind: journal.KindDecision}, {Kind: journal.KindLease}, {Kind: journal.KindPolicy},
		{Kind: journal.KindReply, Reason: outcomeUnknown}, {Kind: journal.KindClosed, Reason: outcomeUnknown},
		{Kind: journal.KindSandbox, Action: journal.SandboxMissing},
	} {
		r.Time = later
		p.applyToRecovery(r)
	}
	if p.used != time.Minute {
		t.Errorf("it has used %s", p.used)
	}
}

// choked takes no uploads while it is on.
type choked struct {
	bucket.Bucket
	on bool
}

func (c *choked) Put(ctx context.Context, key string, r io.Reader) error {
	if c.on {
		return bucket.ErrUnavailable
	}
	return c.Bucket.Put(ctx, key, r)
}

func TestP7ADrainKeepsATaskUntilTheBucketHasEveryCheckpoint(t *testing.T) {
	ctx, objects := t.Context(), &choked{Bucket: bucket.Folder(t.TempDir())}
	s := heldSession(t, objects)
	first, second := task.Blob{SHA256: "first", Size: 1}, task.Blob{SHA256: "second", Size: 1}
	noError(t, os.Mkdir(s.store.LivePath(archivesDir), 0o700), store.WriteFile(s.store.LivePath(archivesDir, "first"), []byte("1")),
		store.WriteFile(s.store.LivePath(archivesDir, "second"), []byte("2")), s.shareArchive(ctx, second))
	s.book.known = progress{ready: true, begun: 2, exits: []journal.Record{{Archive: &first}, {Archive: &second}}}
	s.runner.Drain()
	if objects.on = true; s.stayOrGo(ctx) != nil {
		t.Error("it left with the only copy of a checkpoint")
	}
	if objects.on = false; !errors.Is(s.stayOrGo(ctx), errDraining) {
		t.Error("it stayed")
	}
	noError(t, os.RemoveAll(s.store.LivePath(archivesDir)), s.store.Fetch(ctx, archivesDir, "first"))
}

func TestP7AFencedClientSendsNothingDuringAHaltOrForAnothersTask(t *testing.T) {
	var arrived atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { arrived.Add(1) }))
	defer server.Close()
	s := heldSession(t, bucket.Folder(t.TempDir()))
	client := s.fenced(server.Client())
	send := func() error {
		request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, server.URL, nil)
		noError(t, err)
		reply, err := client.Do(request)
		if err != nil {
			return err
		}
		return reply.Body.Close()
	}
	noError(t, send(), s.runner.home.Halt(store.Halt{}))
	halted := send()
	noError(t, s.runner.home.Lift(), s.store.Release(t.Context()))
	if moved := send(); !errors.As(halted, new(store.Halt)) || !errors.Is(moved, task.ErrMoved) || arrived.Load() != 1 {
		t.Errorf("%d arrived: %v; %v", arrived.Load(), halted, moved)
	}
}
