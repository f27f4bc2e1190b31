package git

import (
	"os"
	"path/filepath"
	"testing"
	"time"
)

func TestExpireSparesWhatIsInUseOrNew(t *testing.T) {
	m := open(t, newRepo(t, "echo a >a; git add a; git commit -qm first"))
	unpublished := commit(t, m, "task", pin(t, m, "task", false), "b", "never published")
	expire := func(before time.Time) (removed int, kept bool) {
		removed, err := Expire(t.Context(), Options{Dir: filepath.Dir(m.dir), Env: testEnv()}, before)
		check(t, err)
		return removed, m.own.run(t.Context(), nil, nil, "cat-file", "-e", unpublished) == nil
	}
	soon := time.Now().Add(time.Hour)
	if removed, kept := expire(soon); removed != 0 || !kept {
		t.Errorf("with a task at work: %d removed, and its commit kept is %v", removed, kept)
	}
	check(t, Release(t.Context(), Options{Dir: filepath.Dir(m.dir), Env: testEnv()}, "task"))
	if removed, kept := expire(time.Now().Add(-time.Hour)); removed != 0 || !kept {
		t.Errorf("while it is new: %d removed, and its commit kept is %v", removed, kept)
	}
	check(t, os.Chtimes(filepath.Join(m.dir, usedFile), soon, soon.Add(time.Hour)))
	if removed, kept := expire(soon); removed != 0 || kept {
		t.Errorf("in a mirror that was used since: %d removed, and the old commit kept is %v", removed, kept)
	}
	removed, _ := expire(soon.Add(2 * time.Hour))
	left, err := os.ReadDir(filepath.Dir(m.dir))
	if removed != 1 || len(left) > 0 || err != nil {
		t.Errorf("once unused: %d removed, leaving %v, %v", removed, left, err)
	}
}
