//go:build integration

package e2e

import (
	"testing"

	"github.com/sluice-run/sluice/internal/journal"
	"github.com/sluice-run/sluice/internal/task"
	"github.com/sluice-run/sluice/test/fakemodel"
)

func TestALoopPausesItsTaskAndANoEndsIt(t *testing.T) {
	parallel(t)
	s := newShell(t)
	s.useModel(fakemodel.Turns(fakemodel.Do("", fakemodel.Call{Name: "Bash", Input: `{"command":"make"}`})), "watch: {calls: 5}")
	id := s.start(anyModel + "\nwatch: {calls: 3}" + oneStep(modelClient+"echo work >kept; while :; do claude again >/dev/null; done"))
	ask := s.parked(id, 1)
	contains(t, s.out("approvals", ask.ID), "a loop of identical tool calls", "the task's watch.calls of 3", "repeated: tool: Bash make")
	s.sluice(0, "approve", ask.ID)

	// Twice the task's limit would pass the operator's.
	ask = s.parked(id, 2)
	equal(t, "who is asked", []any{ask.Kind, ask.Layers}, []any{task.AskWatch, []string{"operator"}})
	calls := len(s.records(id, journal.KindToolCall))
	s.sluice(0, "deny", ask.ID, "--reason", "it is stuck")
	contains(t, s.wait(1, id).Error, "paused for a loop of identical tool calls", "it is stuck")
	equal(t, "calls, after the no", len(s.records(id, journal.KindToolCall)), calls)
	contains(t, s.out("diff", id), "kept")
}

func TestMuchDataIsHeldBeforeItLeaves(t *testing.T) {
	parallel(t)
	s := newShell(t)
	s.useModel(fakemodel.Turns(costing(1)), "")
	id := s.start(`scope: {allow: [model: anthropic, http: POST http://api.test/**]}
watch: {sent: 100KiB}` + oneStep(modelClient+`
for n in 1 2 3; do claude $(printf %060000d $n) >/dev/null; done
for n in first second third; do head -c 60000 /dev/zero | curl -fsS --data-binary @- http://api.test/$n; done`))
	ask := s.parked(id, 1)
	contains(t, s.out("approvals"), "unusual amount of data", "POST http://api.test/second")
	contains(t, ask.Reason, "would send 58.59 KiB more", "watch.sent of 100 KiB")
	s.service.once(t, "/first")
	s.service.never(t, "/second")
	s.sluice(0, "approve", ask.ID)
	s.wait(0, id)
	s.service.once(t, "/second")
	s.service.once(t, "/third")
}
