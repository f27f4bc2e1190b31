package runner

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"runtime"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/sluice-run/sluice/internal/config"
	"github.com/sluice-run/sluice/internal/store"
	"github.com/sluice-run/sluice/internal/task"
)

const (
	// shareFile, in a task's live folder, is its share of the host.
	shareFile = "share.json"
	// lobbyStay is how long one call waits for room.
	lobbyStay = 12 * time.Hour
	// A call that waits applies again after reapply, since disk can be freed by anyone.
	// A task that has not applied for absent is passed over until it does.
	reapply, absent = 2 * time.Second, 5 * time.Second
)

// share is the limits of one task, or of several added up.
type share struct {
	CPUs   int   `json:"cpus"`
	Memory int64 `json:"memory"`
	Disk   int64 `json:"disk"`
}

// berth is the share of a task that was admitted, and its parent if it has one.
type berth struct {
	share
	Parent string `json:"parent,omitempty"`
}

// lobby admits tasks, in the order that they came, while their limits add up to
// no more than the host can hold (P10). The one exception is in mayBorrow.
//
// A worker runs only so many of the calls that wait, and Temporal does not hand them out
// in order. So a task is admitted only in its own call, and one whose call is held back
// cannot keep room, or its turn, from those that would make way for it.
type lobby struct {
	home *store.Home

	mu sync.Mutex
	// admitted is nil until it has been read from disk.
	admitted map[string]berth
	queue    []applicant
	// moved is closed and replaced when a task is admitted or leaves.
	moved chan struct{}
}

type applicant struct {
	task     *store.Task
	parent   string
	wants    share
	capacity config.Capacity
	// applied is when it last did.
	applied time.Time
}

// capacityOf fills in what the operator left to the host. Processors can be
// shared, since that only slows tasks down. Memory cannot.
func capacityOf(set config.Capacity) (config.Capacity, error) {
	var info syscall.Sysinfo_t
	err := syscall.Sysinfo(&info)
	set.CPUs = cmp.Or(set.CPUs, 4*runtime.NumCPU())
	set.Memory = cmp.Or(set.Memory, int64(info.Totalram)*int64(info.Unit)/5*4)
	return set, err
}

// lacks says what there is too little of, for a beside the tasks that hold others.
func (a applicant) lacks(others share) string {
	disk := a.capacity.Disk
	if disk == 0 {
		// Few tasks come near their limit, so one that is alone may always try.
		disk = max(a.wants.Disk, freeSpace(a.task.LivePath()))
	}
	switch {
	case others.Memory+a.wants.Memory > a.capacity.Memory:
		return fmt.Sprintf("%s of memory, of the host's %s for tasks", size(a.wants.Memory), size(a.capacity.Memory))
	case others.CPUs+a.wants.CPUs > a.capacity.CPUs:
		return fmt.Sprintf("%s, of the host's %d for tasks", count(a.wants.CPUs, "CPU"), a.capacity.CPUs)
	case others.Disk+a.wants.Disk > disk:
		return fmt.Sprintf("%s of disk, of the host's %s for tasks", size(a.wants.Disk), size(disk))
	}
	return ""
}

func (l *lobby) load() error {
	if l.admitted != nil {
		return nil
	}
	live, err := l.home.Live()
	if err != nil {
		return err
	}
	l.admitted, l.moved = map[string]berth{}, make(chan struct{})
	for _, t := range live {
		if held, err := store.ReadJSON[berth](t.LivePath(shareFile)); err == nil {
			l.admitted[t.ID()] = held
		}
	}
	return nil
}

func (l *lobby) taken() (total share) {
	for _, held := range l.admitted {
		total = share{total.CPUs + held.CPUs, total.Memory + held.Memory, total.Disk + held.Disk}
	}
	return total
}

// mayBorrow lets in one sub-task at a time of a parent that keeps its share while it
// waits, as a frozen container does. Otherwise each could wait for the other for ever.
func (l *lobby) mayBorrow(a applicant) bool {
	for _, held := range l.admitted {
		if held.Parent == a.parent {
			return false
		}
	}
	_, lends := l.admitted[a.parent]
	return lends
}

// first reports whether all that are ahead of a place in the queue are absent.
func (l *lobby) first(place int) bool {
	return !slices.ContainsFunc(l.queue[:place], func(a applicant) bool { return time.Since(a.applied) < absent })
}

func (l *lobby) move() {
	close(l.moved)
	l.moved = make(chan struct{})
}

// apply puts a task in the queue, unless it is there. It says what the task waits
// for, or nothing once it is admitted.
func (l *lobby) apply(a applicant) (waiting string, moved <-chan struct{}, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if err := l.load(); err != nil {
		return "", nil, err
	}
	id := a.task.ID()
	if _, in := l.admitted[id]; in {
		return "", nil, nil
	}
	if lack := a.lacks(share{}); lack != "" {
		return "", nil, task.Permanent(fmt.Errorf("it needs %s; lower its limits, or raise sandbox.capacity in sluice.yml", lack))
	}
	place := l.place(id)
	if place < 0 {
		place, l.queue = len(l.queue), append(l.queue, a)
	}
	l.queue[place].applied = time.Now()
	lack := a.lacks(l.taken())
	if lack == "" && l.first(place) || l.mayBorrow(a) {
		held := berth{a.wants, a.parent}
		if err := store.WriteJSON(a.task.LivePath(shareFile), held); err != nil {
			return "", nil, err
		}
		l.admitted[id], l.queue = held, slices.Delete(l.queue, place, place+1)
		l.move()
		return "", nil, nil
	}
	if lack != "" {
		return "it needs " + lack + ", and others hold too much", l.moved, nil
	}
	return "tasks that came earlier are waiting for room", l.moved, nil
}

func (l *lobby) place(id string) int {
	return slices.IndexFunc(l.queue, func(a applicant) bool { return a.task.ID() == id })
}

// leave gives up a task's share, or its place in the queue.
func (l *lobby) leave(t *store.Task) {
	l.mu.Lock()
	defer l.mu.Unlock()
	_ = os.Remove(t.LivePath(shareFile)) // it may have none
	if _, in := l.admitted[t.ID()]; in {
		delete(l.admitted, t.ID())
		l.move()
	}
	if i := l.place(t.ID()); i >= 0 {
		l.queue = slices.Delete(l.queue, i, i+1)
		l.move()
	}
}

// Admit reserves the task's limits on this host. If there is no room, it returns
// at once with the reason or, with wait, once there is or stop is closed.
func (r *Runner) Admit(ctx context.Context, ref task.Ref, wait bool, stop <-chan struct{}) (task.Admission, error) {
	return placed(ctx, r, ref, func(ctx context.Context, s *session) (task.Admission, error) {
		cfg, _, err := s.configuration()
		if err != nil {
			return task.Admission{}, err
		}
		limits := s.file.Limits
		a := applicant{task: s.store, parent: s.start.Parent(), wants: share{limits.CPUs, limits.Memory, limits.Disk}}
		if a.capacity, err = capacityOf(cfg.Sandbox.Capacity); err != nil {
			return task.Admission{}, err
		}
		for stay := time.After(lobbyStay); ; {
			if err := s.stayOrGo(ctx); err != nil {
				return task.Admission{}, err
			}
			waiting, moved, err := r.lobby.apply(a)
			admission := task.Admission{Waiting: waiting, Borrows: s.start.Delegated() && !s.book.progress().placement.Snapshots}
			if waiting != "" && !wait {
				s.stage("queue", "Wait for room: "+waiting)
			}
			if waiting == "" || !wait {
				return admission, err
			}
			select {
			case <-moved:
			case <-time.After(reapply):
			case <-stay:
				return admission, nil
			case <-stop:
				return admission, nil
			case <-ctx.Done():
				return admission, context.Cause(ctx)
			}
		}
	})
}
