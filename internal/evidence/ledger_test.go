package evidence

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/sluice-run/sluice/internal/bucket"
	"github.com/sluice-run/sluice/internal/journal"
	"github.com/sluice-run/sluice/internal/store"
	"github.com/sluice-run/sluice/internal/task"
)

func (s site) check(head []byte) Report { return must(s.ledger().Check(s.t.Context(), head)) }

func TestP9RacingSignersGiveEachTaskOneEntry(t *testing.T) {
	s := newSite(t)
	var runs []run
	for range 5 {
		runs = append(runs, s.begin("fix", "/repo").end())
	}
	var all sync.WaitGroup
	for _, r := range runs {
		// Their statements differ, as those of two machines may.
		for heads := range 3 {
			all.Go(func() { r.sign(slices.Repeat([]task.Head{r.journal.Head()}, heads)...) })
		}
	}
	all.Wait()
	if report, kept := s.check(nil), must(os.ReadDir(s.home.Path(bundlesDir))); !report.OK || report.Entries != 5 || report.Bundles != 5 || len(kept) != 5 {
		t.Errorf("%+v, with %d bundles kept", report, len(kept))
	}
}

func TestP9ACrashWhileSigningLeavesOneBundle(t *testing.T) {
	// Each is what Sign had yet to write, in its order.
	for undone := 1; undone <= 4; undone++ {
		s := newSite(t)
		s.finished()
		r := s.finished()
		written := []string{r.bundlePath(), s.home.Path(claimKey(r.ID())), s.home.Path(entryKey(2)), r.Path(receiptFile)}
		for _, path := range written[4-undone:] {
			must(0, os.Remove(path))
		}
		s.finished()
		if r.sign(); !Bundled(r.Task) {
			t.Error("the task has no receipt")
		}
		if report := s.check(nil); !report.OK || report.Entries != 3 || report.Bundles != 3 || r.entry().Task != r.ID() {
			t.Errorf("with %d writes undone: %+v", undone, report)
		}
	}
}

func TestP9ADeletedTaskShows(t *testing.T) {
	erase := func(r run) {
		for _, path := range []string{r.bundlePath(), r.home.Path(entryKey(r.entry().Number)), r.home.Path(claimKey(r.ID())), r.Path()} {
			must(0, os.RemoveAll(path))
		}
	}
	for name, c := range map[string]struct {
		spoil func(s site, runs []run)
		kind  FaultKind
		entry int64
	}{
		"its bundle":                       {func(_ site, runs []run) { must(0, os.Remove(runs[1].bundlePath())) }, Deleted, 2},
		"all of it":                        {func(_ site, runs []run) { erase(runs[1]) }, Dropped, 2},
		"all of the first":                 {func(_ site, runs []run) { erase(runs[0]) }, Dropped, 1},
		"all of the last":                  {func(_ site, runs []run) { erase(runs[2]) }, CutOff, 3},
		"the last, and its place is taken": {func(s site, runs []run) { erase(runs[2]); s.finished() }, Changed, 3},
		"two, and their places are taken": {func(s site, runs []run) {
			last := must(os.ReadFile(s.home.Path(entryKey(3))))
			must(0, os.Remove(s.home.Path(entryKey(3))))
			erase(runs[1])
			s.finished()
			must(0, os.WriteFile(s.home.Path(entryKey(3)), last, 0o600))
		}, Changed, 2},
		"renumbered":       {func(s site, _ []run) { must(0, os.Rename(s.home.Path(entryKey(3)), s.home.Path(entryKey(2)))) }, Reordered, 2},
		"another's bundle": {func(_ site, runs []run) { must(0, os.WriteFile(runs[1].bundlePath(), runs[0].bundle(), 0o600)) }, Changed, 2},
		"a record":         {func(_ site, runs []run) { replaceIn(runs[1].bundlePath(), "succeeded", "failed") }, Changed, 2},
		"an entry":         {func(s site, _ []run) { replaceIn(s.home.Path(entryKey(2)), `"payload":"e`, `"payload":"f`) }, Unsigned, 2},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			runs := []run{s.finished(), s.finished(), s.finished()}
			head := must(s.ledger().Head(t.Context()))
			if report := s.check(head); !report.OK || report.Vouched != 3 {
				t.Fatalf("before: %+v", report)
			}
			c.spoil(s, runs)
			if report := s.check(head); report.OK || report.Faults[0].Kind != c.kind || report.Faults[0].Entry != c.entry {
				t.Errorf("got %+v", report)
			}
			if r := s.finished(); r.entry().Task != r.ID() {
				t.Error("the fault keeps the next task out")
			}
		})
	}
}

func TestP9AClaimWithoutAnEntryShows(t *testing.T) {
	s := newSite(t)
	must(bucket.SwapJSON(t.Context(), s.home.Objects(), claimKey("aaaaaaaaaa"), "", claim{Time: time.Now()}))
	must(bucket.SwapJSON(t.Context(), s.home.Objects(), claimKey("bbbbbbbbbb"), "", claim{Time: time.Now().Add(-signingTime)}))
	if report := s.check(nil); len(report.Faults) != 1 || report.Faults[0].Task != "bbbbbbbbbb" || len(report.Notes) != 1 {
		t.Errorf("got %+v", report)
	}
}

func TestP9AnExpiredBundleIsNotADeletedOne(t *testing.T) {
	s, ctx := newSite(t), t.Context()
	old, deleted := s.finished(request("allow", "GET https://private.test/", "")), s.finished()
	cutoff, path, content := time.Now(), old.bundlePath(), old.bundle()
	young := s.finished()
	must(0, os.Remove(deleted.bundlePath()))
	if n := must(Expire(ctx, s.home, cutoff)); n != 1 {
		t.Errorf("%d expired", n)
	}
	// As after a crash before the bundle was removed.
	must(0, os.WriteFile(path, content, 0o600))
	if n := must(Expire(ctx, s.home, cutoff)); n != 0 || len(must(os.ReadDir(s.home.Path(bundlesDir)))) != 1 {
		t.Errorf("%d expired again, or a bundle was left", n)
	}
	for range 2 {
		report := s.check(nil)
		if report.Entries != 4 || report.Expired != 1 || report.Bundles != 1 || len(report.Faults) != 1 || report.Faults[0].Task != deleted.ID() {
			t.Errorf("got %+v", report)
		}
		if _, err := s.ledger().Find(ctx, old.ID()); !errors.As(err, new(ExpiredError)) || young.bundle() == nil {
			t.Errorf("got %v", err)
		}
		if strings.Contains(string(must(os.ReadFile(s.ledger().Index))), "private.test") {
			t.Error("the index keeps what has expired")
		}
		must(0, s.ledger().Rebuild(ctx))
	}
	must(0, os.Remove(old.Path(receiptFile)))
	if old.sign(); s.check(nil).Entries != 4 {
		t.Error("an expired task was given another bundle")
	}
}

func TestP9EventsAreGivenOnceAndInOrderAcrossRestarts(t *testing.T) {
	s := newSite(t)
	file := t.TempDir() + "/cursor"
	var got []string
	open := func() *Stream {
		stream := &Stream{Home: s.home, Cursor: must(ReadCursor(file)), Emit: func(e Event) error {
			var r journal.Record
			if e.Record != nil {
				must(0, json.Unmarshal(e.Record, &r))
			}
			got = append(got, strings.TrimSpace(e.ID+" "+string(r.Kind)))
			return nil
		}}
		stream.Checkpoint = func() error { return store.WriteJSON(file, stream.Cursor) }
		return stream
	}
	expect := func(stream *Stream, want ...string) {
		t.Helper()
		got, stream.Ledger = nil, s.ledger()
		if must(0, stream.Poll(context.Background())); !slices.Equal(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
	done, running, stream := s.finished(), s.begin("fix", "/repo"), open()
	a, b := done.ID(), running.ID()
	expect(stream, a+"/1 start", a+"/2 end", "ledger/1", b+"/1 start")
	running.add(request("allow", "GET https://api.test/", ""))
	expect(stream, b+"/2 request")
	expect(open())
	// It is signed while it is still live.
	running.add(journal.Record{Kind: journal.KindEnd, Ending: &task.Ending{}}).sign()
	stream = open()
	expect(stream, b+"/3 end", "ledger/2")
	expect(stream)
	gone := s.finished()
	must(0, os.Remove(gone.bundlePath()))
	expect(stream, "ledger/3/fault", "ledger/3")
	if cursor := must(ReadCursor(file)); fmt.Sprint(cursor) != "{1 3 map[]}" {
		t.Errorf("the cursor is %v", cursor)
	}
}
