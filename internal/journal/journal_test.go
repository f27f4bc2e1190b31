package journal

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"

	"github.com/sluice-run/sluice/internal/task"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// write adds a segment with a record for each action.
func write(dir string, actions ...string) task.Head {
	j := must(Open(dir, func(Record) {}))
	for _, action := range actions {
		must(0, j.Append(Record{Kind: KindRequest, Action: action}))
	}
	must(0, j.Close())
	return j.Head()
}

func actions(dir string) (all []string) {
	must(Open(dir, func(r Record) { all = append(all, r.Action) }))
	return all
}

func TestP9AnyChangedByteIsDetected(t *testing.T) {
	dir := t.TempDir()
	write(dir, "a", "b")
	heads := []task.Head{write(dir, "c")}
	must(Verify(dir, heads))
	for _, name := range must(segments(dir)) {
		path := filepath.Join(dir, name)
		f := must(os.OpenFile(path, os.O_WRONLY, 0))
		for i, b := range must(os.ReadFile(path)) {
			must(f.WriteAt([]byte{b ^ 1}, int64(i)))
			if _, err := Verify(dir, heads); !errors.Is(err, ErrChanged) {
				t.Errorf("byte %d of %s: %v", i, name, err)
			}
			must(f.WriteAt([]byte{b}, int64(i)))
		}
		must(0, f.Close())
	}
}

func TestP9DroppedReorderedAndRewrittenRecordsAreDetected(t *testing.T) {
	dir := t.TempDir()
	heads := []task.Head{write(dir, "a", "b", "c")}
	path := filepath.Join(dir, segmentName(1))
	lines := bytes.SplitAfter(must(os.ReadFile(path)), []byte("\n"))
	for _, order := range [][]int{{1, 2}, {0, 2}, {0, 1}, {}, {0, 2, 1}, {0, 1, 1, 2}} {
		var text []byte
		for _, i := range order {
			text = append(text, lines[i]...)
		}
		must(0, os.WriteFile(path, text, 0o600))
		if _, err := Verify(dir, heads); !errors.Is(err, ErrChanged) {
			t.Errorf("records %v: %v", order, err)
		}
	}
	if _, err := Open(dir, func(Record) {}); !errors.Is(err, ErrChanged) {
		t.Errorf("a broken chain was continued: %v", err)
	}
	must(0, os.Remove(path))
	write(dir, "a", "x", "c", "d")
	if _, err := Verify(dir, heads); !errors.Is(err, ErrChanged) {
		t.Errorf("a chain written anew: %v", err)
	}
}

func TestP9TornRecordNeverHappened(t *testing.T) {
	for _, lost := range []int64{1, 2, 100} {
		dir := t.TempDir()
		write(dir, "a", "torn")
		path := filepath.Join(dir, segmentName(1))
		must(0, os.Truncate(path, must(os.Stat(path)).Size()-lost))
		must(Verify(dir, []task.Head{write(dir, "b")}))
		if got := actions(dir); !slices.Equal(got, []string{"a", "b"}) {
			t.Errorf("got %q", got)
		}
	}
}

func TestP9FailedWriteIsReportedAndTheChainGoesOn(t *testing.T) {
	dir := t.TempDir()
	j := must(Open(dir, func(Record) {}))
	must(0, j.Append(Record{Action: "a"}))
	must(0, j.segment.file.Close())
	if j.Append(Record{Action: "failed"}) == nil {
		t.Error("no error")
	}
	must(0, errors.Join(j.Append(Record{Action: "b"}), j.Close()))
	if got := actions(dir); !slices.Equal(got, []string{"a", "b"}) {
		t.Errorf("got %q", got)
	}
}

func TestRecordThatIsWholeButNotSyncedFailsAndIsSeen(t *testing.T) {
	seen := int64(0)
	j := must(Open(t.TempDir(), func(Record) { seen++ }))
	r, w, err := os.Pipe() // takes a write, and cannot be synced
	must(0, err)
	defer r.Close()
	j.segment = &segment{file: w}
	if err := j.Append(Record{}); err == nil || seen != j.Head().Seq {
		t.Errorf("%d of %d seen, %v", seen, j.Head().Seq, err)
	}
}

func TestConcurrentRecordsFormOneChain(t *testing.T) {
	dir := t.TempDir()
	j := must(Open(dir, func(Record) {}))
	var writers sync.WaitGroup
	for range 20 {
		writers.Go(func() { must(0, j.Append(Record{Action: "line\nbreak"})) })
	}
	writers.Wait()
	if head, err := Verify(dir, []task.Head{j.Head()}); errors.Join(err, j.Close()) != nil || head.Seq != 20 {
		t.Error(head, err)
	}
}
