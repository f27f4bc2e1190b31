package janitor

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/sluice-run/sluice/internal/store"
	"github.com/sluice-run/sluice/internal/task"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func homeWith(t *testing.T, tasks int) (home *store.Home, ids []string) {
	t.Helper()
	home, err := store.Open(filepath.Join(t.TempDir(), "state"))
	must(t, err)
	for range tasks {
		ids = append(ids, task.NewID())
		must(t, os.MkdirAll(home.Path("live", ids[len(ids)-1]), 0o700))
	}
	return home, ids
}

func TestTheRollMissesNoTaskThatComesOrGoes(t *testing.T) {
	home, ids := homeWith(t, 1)
	var r roll
	expect := func(when string, tasks int) {
		t.Helper()
		if must(t, r.update(home)); len(r.tasks) != tasks {
			t.Fatalf("%s the roll has %d tasks, want %d", when, len(r.tasks), tasks)
		}
	}
	expect("at first", 1)
	must(t, os.Mkdir(home.Path("live", task.NewID()), 0o700))
	must(t, os.Chtimes(home.Path("live"), time.Time{}, r.changed))
	expect("after a change in the same tick", 2)
	must(t, os.Remove(home.Path("live", ids[0])))
	must(t, os.Chtimes(home.Path("live"), time.Time{}, r.changed.Add(-time.Hour)))
	expect("after a change with the clock set back", 1)
}

func TestP6TasksThatOnlyWaitHoldUpNoOther(t *testing.T) {
	const waiting = 1000
	home, ids := homeWith(t, waiting+1)
	var r roll
	must(t, r.update(home))
	now := time.Now()
	expect := func(when, first string, rest int) {
		t.Helper()
		urgent, others := r.due(now, func(t *store.Task) bool { return t.ID() == ids[0] })
		if len(urgent) != 1 || urgent[0].ID() != first || len(others) != rest {
			t.Fatalf("%s %d are urgent and %d are not, want only %s and %d", when, len(urgent), len(others), first, rest)
		}
		urgent[0].visited(now, recheck)
	}
	expect("in a new server", ids[0], waiting)
	r.hurry(ids[1])
	expect("once one of the backlog has closed", ids[1], waiting-1)
	for _, e := range r.tasks {
		e.visited(now, recheck)
	}
	now = now.Add(recheck)
	expect("at the first recheck", ids[0], 0)
	r.hurry(ids[2])
	expect("once one at rest has closed", ids[2], 0)
	r.tasks[ids[2]].visited(now, retry)
	now = now.Add(retry)
	expect("if its clean-up has failed", ids[2], 0)
	now = now.Add((waiting + 1) * interval)
	expect("in the end", ids[0], waiting)
}
