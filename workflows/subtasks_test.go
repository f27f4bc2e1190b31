package workflows_test

import (
	"strings"
	"testing"
	"time"

	"github.com/sluice-run/sluice/internal/task"
)

// delegating has the step's first outcome name sub-tasks, which the same host then runs.
func (s *story) delegating(ids ...string) (collected *[]string) {
	var outcome task.StepOutcome
	for _, id := range ids {
		start := task.Start{Format: task.Format, ID: id, Name: "task/" + id, Lineage: []task.Delegation{{Task: taskID}}}
		outcome.SubTasks = append(outcome.SubTasks, task.SubTask{ID: id, Start: new(sign(s.t, key, start))})
	}
	s.steps, collected = append([]task.StepOutcome{outcome}, s.steps...), new([]string)
	script(s, task.ActivityCollect, func(refs task.SubTaskRefs) task.Collected {
		*collected = refs.SubTasks
		return task.Collected{}
	})
	return collected
}

func TestP8AParentParksWhileItsSubTaskRuns(t *testing.T) {
	s := newStory(t)
	collected := s.delegating("bbbbbbbbbb")
	state := s.run(task.Succeeded)
	s.went("Plan Place Admit Mint Fetch Boot RunStep Park Revoke " +
		"Plan Place Admit Mint Boot RunStep Check Destroy Revoke End " +
		"CollectResults Admit Mint Restore RunStep Check Destroy Publish Revoke End")
	if want := (task.Child{ID: "bbbbbbbbbb", Name: "task/bbbbbbbbbb", Status: task.Succeeded}); len(state.Children) != 1 || state.Children[0] != want || len(*collected) != 1 {
		t.Errorf("the children are %+v, and %v were collected", state.Children, *collected)
	}
}

func TestP6ACancelledParentEndsAfterItsSubTasks(t *testing.T) {
	s := newStory(t)
	for n := range 5 {
		s.steps = append(s.steps, task.StepOutcome{Asks: s.ask(n + 1)})
	}
	s.delegating("bbbbbbbbbb", "cccccccccc", "dddddddddd", "eeeeeeeeee", "ffffffffff")
	s.env.RegisterDelayedCallback(s.env.CancelWorkflow, time.Hour)
	state := s.run(task.Cancelled)
	for _, child := range state.Children {
		if child.Status != task.Cancelled {
			t.Errorf("a child is %+v", child)
		}
	}
	// Four ran at once, and the fifth never began.
	if went := strings.Join(s.scheduled, " "); strings.Count(went, "Plan") != 5 || strings.Count(went, "End") != 5 || !strings.HasSuffix(went, "End Destroy End") {
		t.Errorf("the activities: %s", went)
	}
}
