package runner

import (
	"strings"
	"testing"
	"time"

	"github.com/sluice-run/sluice/internal/config"
	"github.com/sluice-run/sluice/internal/store"
	"github.com/sluice-run/sluice/internal/task"
)

const gib = 1 << 30

type lobbyTest struct {
	*testing.T
	lobby *lobby
}

func newLobbyTest(t *testing.T) *lobbyTest {
	home, err := store.Open(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	return &lobbyTest{t, &lobby{home: home}}
}

func (l *lobbyTest) applicant(wants share) applicant {
	record, err := l.lobby.home.Task(task.NewID())
	if err == nil {
		err = record.Create(task.Origin{})
	}
	if err != nil {
		l.Fatal(err)
	}
	return applicant{task: record, wants: wants, capacity: config.Capacity{CPUs: 4, Memory: 4 * gib, Disk: 10 * gib}}
}

// waits checks what a task waits for. "" means that it is admitted.
func (l *lobbyTest) waits(a applicant, reason string) {
	l.Helper()
	waiting, _, err := l.lobby.apply(a)
	if err != nil || !strings.Contains(waiting, reason) || (waiting == "") != (reason == "") {
		l.Fatalf("it waits because %q (%v), want %q", waiting, err, reason)
	}
}

func TestP10EachResourceQueuesTheTaskThatWouldExceedIt(t *testing.T) {
	for reason, wants := range map[string]share{"memory": {1, 3 * gib, gib}, "CPUs": {3, gib, gib}, "disk": {1, gib, 6 * gib}} {
		l := newLobbyTest(t)
		first, second := l.applicant(wants), l.applicant(wants)
		l.waits(first, "")
		l.waits(second, reason)
		l.waits(first, "")
		l.lobby.leave(first.task)
		l.waits(second, "")
	}
}

func TestSmallTasksDoNotStarveALargeOne(t *testing.T) {
	l := newLobbyTest(t)
	running, large, small := l.applicant(share{1, gib, gib}), l.applicant(share{1, 4 * gib, gib}), l.applicant(share{1, gib, gib})
	l.waits(running, "")
	l.waits(large, "memory")
	l.waits(small, "came earlier")
	l.lobby.leave(running.task)
	l.waits(small, "came earlier")
	l.waits(large, "")
	l.waits(small, "memory")
}

// Its call may be behind those of all the others, until one of them is admitted.
func TestATaskWhoseCallIsHeldBackKeepsNobodyOut(t *testing.T) {
	l, whole := newLobbyTest(t), share{1, 4 * gib, gib}
	running, heldBack, calling, last := l.applicant(whole), l.applicant(whole), l.applicant(whole), l.applicant(whole)
	l.waits(running, "")
	for _, a := range []applicant{heldBack, calling, last} {
		l.waits(a, "memory")
	}
	l.lobby.leave(running.task)
	l.waits(calling, "came earlier")
	l.lobby.queue[0].applied = time.Now().Add(-absent)
	l.waits(calling, "")

	// It has kept its place.
	l.waits(heldBack, "memory")
	l.lobby.leave(calling.task)
	l.waits(last, "came earlier")
	l.waits(heldBack, "")
}

func TestATaskThatLeavesTheQueueMakesWay(t *testing.T) {
	l := newLobbyTest(t)
	large, small := l.applicant(share{1, 4 * gib, gib}), l.applicant(share{1, gib, gib})
	l.waits(l.applicant(share{1, gib, gib}), "")
	l.waits(large, "memory")
	_, moved, _ := l.lobby.apply(small)
	l.lobby.leave(large.task)
	select {
	case <-moved:
	default:
		t.Error("the task behind it was not woken")
	}
	l.waits(small, "")
}

func TestP10SharesOutliveARestart(t *testing.T) {
	l := newLobbyTest(t)
	first, second := l.applicant(share{1, 3 * gib, gib}), l.applicant(share{1, 3 * gib, gib})
	l.waits(first, "")
	l.lobby = &lobby{home: l.lobby.home}
	l.waits(second, "memory")
	l.lobby = &lobby{home: l.lobby.home}
	l.lobby.leave(first.task)
	l.waits(second, "")
}

func TestATaskThatCanNeverFitIsRefused(t *testing.T) {
	l := newLobbyTest(t)
	_, _, err := l.lobby.apply(l.applicant(share{1, 5 * gib, gib}))
	if !task.IsPermanent(err) || !strings.Contains(err.Error(), "5GiB of memory, of the host's 4GiB") {
		t.Errorf("got %v", err)
	}
	l.waits(l.applicant(share{1, gib, gib}), "")
}

func TestWithNoDiskCapacitySetATaskAloneMayAlwaysTry(t *testing.T) {
	l := newLobbyTest(t)
	first, second := l.applicant(share{1, gib, 1 << 60}), l.applicant(share{1, gib, gib})
	first.capacity.Disk, second.capacity.Disk = 0, 0
	l.waits(first, "")
	l.waits(second, "disk")
}

func TestAParentThatKeepsItsRoomLendsItToOneSubTaskAtATime(t *testing.T) {
	l, whole := newLobbyTest(t), share{1, 4 * gib, gib}
	below := func(parent applicant) applicant {
		a := l.applicant(whole)
		a.parent = parent.task.ID()
		return a
	}
	parent, other := l.applicant(whole), l.applicant(whole)
	first, second := below(parent), below(parent)
	l.waits(parent, "")
	l.waits(other, "memory")
	l.waits(first, "")
	l.lobby = &lobby{home: l.lobby.home} // the next server knows that it is lent
	l.waits(other, "memory")
	l.waits(second, "memory")
	deeper := below(first)
	l.waits(deeper, "")
	l.lobby.leave(deeper.task)
	l.lobby.leave(first.task)
	l.waits(second, "")
	l.lobby.leave(second.task)
	l.waits(other, "memory")

	// One that has given up its room has none to lend.
	l.lobby.leave(parent.task)
	l.waits(other, "")
	l.waits(below(parent), "memory")
}
