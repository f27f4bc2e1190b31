package janitor

import (
	"os"
	"time"

	"github.com/sluice-run/sluice/internal/store"
)

// roll is the live tasks, with when each is to be visited. A task that only waits costs
// a sweep no call to the system or to Temporal.
type roll struct {
	tasks map[string]*entry
	// changed is the time of the folder that holds them, when it was last read.
	changed time.Time
	// settled says that it was read twice with that time. Once is not enough, since
	// two changes in one tick of the file system's clock leave the same time.
	settled bool
}

type entry struct {
	*store.Task
	// seen is when the task was last visited, if ever, and next when it is due.
	seen, next time.Time
	// routine says that nothing but the time since seen makes it due.
	routine bool
	// waits says that it is due, and was found to be in no hurry.
	waits bool
	// tied says that it ends with a terminal.
	tied bool
}

// update reads the live folders, unless none has come or gone.
func (r *roll) update(home *store.Home) error {
	var changed time.Time
	if info, err := os.Stat(home.Path("live")); err == nil {
		changed = info.ModTime()
	}
	same := !changed.IsZero() && changed.Equal(r.changed)
	if same && r.settled {
		return nil
	}
	live, err := home.Live()
	if err != nil {
		return err
	}
	tasks := make(map[string]*entry, len(live))
	for _, t := range live {
		if tasks[t.ID()] = r.tasks[t.ID()]; tasks[t.ID()] == nil {
			tasks[t.ID()] = &entry{Task: t}
		}
	}
	r.tasks, r.changed, r.settled = tasks, changed, same
	return nil
}

// hurry has a task visited in this sweep, if it is live.
func (r *roll) hurry(id string) {
	if e := r.tasks[id]; e != nil {
		e.seen, e.next, e.routine, e.waits = time.Now(), time.Time{}, false, false
	}
}

// due returns the tasks that are to be visited. Urgent are those of which there is news,
// and those that hold a running sandbox or a lease. Routine visits to the others are
// spaced to come to one a sweep at most, however many they are.
func (r *roll) due(now time.Time, holds func(*store.Task) bool) (urgent, others []*entry) {
	spacing := time.Duration(len(r.tasks)) * interval
	for _, e := range r.tasks {
		switch {
		case now.Before(e.next):
		case e.waits:
			others = append(others, e)
		case !e.routine && !e.seen.IsZero() || holds(e.Task):
			urgent = append(urgent, e)
		case e.routine && now.Sub(e.seen) < spacing:
			e.next = now.Add(recheck)
		default:
			e.waits, others = true, append(others, e)
		}
	}
	return urgent, others
}

func (e *entry) visited(now time.Time, again time.Duration) {
	e.seen, e.next, e.routine, e.waits = now, now.Add(again), again == recheck, false
}
