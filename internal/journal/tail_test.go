package journal

import (
	"testing"

	"github.com/sluice-run/sluice/internal/task"
)

func TestAJournalEndsOnlyAtItsLastRecord(t *testing.T) {
	dir := t.TempDir()
	j, err := Open(dir, func(Record) {})
	if err != nil {
		t.Fatal(err)
	}
	heads := []task.Head{{}}
	for i := range 4 {
		if err := j.Append(Record{Kind: KindSandbox}); err != nil {
			t.Fatal(err)
		}
		for _, earlier := range heads {
			if EndsAt(dir, earlier) {
				t.Errorf("with %d records it ends at record %d", i+1, earlier.Seq)
			}
		}
		if heads = append(heads, j.Head()); !EndsAt(dir, j.Head()) {
			t.Errorf("it does not end at record %d", i+1)
		}
		if i%2 == 1 { // the next begins a segment
			if err := j.Close(); err != nil {
				t.Fatal(err)
			}
		}
	}
}
