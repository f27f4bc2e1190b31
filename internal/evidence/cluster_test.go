package evidence

import (
	"errors"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/sluice-run/sluice/internal/bucket"
	"github.com/sluice-run/sluice/internal/cluster"
	"github.com/sluice-run/sluice/internal/store"
	"github.com/sluice-run/sluice/internal/task"
)

func TestP9MachinesShareOneLedger(t *testing.T) {
	ctx, dir := t.Context(), t.TempDir()
	objects := must(bucket.Encrypted(bucket.Folder(dir), "a secret that every machine of the cluster has"))
	join := func() site {
		s := newSite(t)
		member := cluster.New(objects, cluster.Machine{Holder: cluster.Holder{Host: s.home.Host()}, Timeout: time.Hour})
		must(0, errors.Join(s.home.Join(ctx, objects, member, task.Origin{}), member.Beat(ctx, cluster.Status{State: cluster.Up})))
		return s
	}
	a, b, auditor := join(), join(), join()
	first := a.finished()
	must(0, errors.Join(b.home.Rotate(store.Rotation{Signing: true}), b.home.ShareKeys(ctx)))
	second, running := b.finished(), a.begin("fix", "https://github.test/acme/web")
	must(0, running.Flush())

	// It has yet to hear of the new key.
	if report := auditor.check(must(b.ledger().Head(ctx))); !report.OK || report.Bundles != 2 || len(auditor.search(Query{})) != 2 {
		t.Errorf("got %+v", report)
	}
	var got []string
	stream := Stream{Ledger: auditor.ledger(), Home: auditor.home, Checkpoint: func() error { return nil }, Emit: func(e Event) error {
		got = append(got, e.ID)
		return nil
	}}
	want := []string{first.ID() + "/1", first.ID() + "/2", "ledger/1", second.ID() + "/1", second.ID() + "/2", "ledger/2", running.ID() + "/1"}
	if must(0, stream.Poll(ctx)); !slices.Equal(got, want) {
		t.Errorf("the events are %q, want %q", got, want)
	}

	must(0, os.WriteFile(dir+"/"+entryKey(2), must(os.ReadFile(dir+"/"+entryKey(1))), 0o600))
	third := b.finished()
	if report := auditor.check(nil); report.OK || report.Faults[0].Entry != 2 || third.entry().Number != 3 {
		t.Errorf("with an entry changed in the bucket: %+v", report)
	}
}
