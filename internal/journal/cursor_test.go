package journal

import (
	"os"
	"path/filepath"
	"slices"
	"testing"
)

func TestACursorGoesOnAcrossSegmentsAndTornLines(t *testing.T) {
	dir := t.TempDir()
	j, err := Open(dir, func(Record) {})
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	check(err)
	var at Cursor
	expect := func(want ...string) {
		t.Helper()
		var got []string
		at, err = ReadFrom(dir, at, func(r Record, _ Cursor) error {
			got = append(got, r.Action)
			return nil
		})
		if err != nil || !slices.Equal(got, want) {
			t.Fatalf("read %q and %v, want %q", got, err, want)
		}
	}
	expect()
	check(j.Append(Record{Action: "a"}))
	expect("a")
	check(j.Append(Record{Action: "b"}))
	check(j.Close())
	f, err := os.OpenFile(filepath.Join(dir, segmentName(1)), os.O_WRONLY|os.O_APPEND, 0)
	check(err)
	_, err = f.WriteString(`{"format":1,"se`)
	check(err)
	check(f.Close())
	expect("b")
	check(j.Append(Record{Action: "c"}))
	check(j.Close())
	expect("c")
	expect()
}
