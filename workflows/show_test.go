package workflows_test

import (
	"strings"
	"testing"

	"github.com/sluice-run/sluice/internal/task"
)

func TestATaskEndsItselfBeforeItsHistoryIsFull(t *testing.T) {
	for name, fill := range map[string]func(*story){
		"events": func(s *story) { s.env.SetCurrentHistoryLength(50_000) },
		"bytes":  func(s *story) { s.env.SetCurrentHistorySize(46 << 20) },
	} {
		s := newStory(t)
		s.scheduling = func(int) {
			if s.scheduled[len(s.scheduled)-1] == task.ActivityBoot {
				fill(s)
			}
		}
		if state := s.run(task.Failed); !strings.Contains(state.Error, "as long as Temporal allows") {
			t.Errorf("%s: %s", name, state.Error)
		}
		s.went("Plan Place Admit Mint Fetch Boot Destroy Revoke End")
	}
}
