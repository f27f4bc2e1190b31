//go:build integration

package e2e

import (
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/sluice-run/sluice/internal/journal"
	"github.com/sluice-run/sluice/internal/task"
	"github.com/sluice-run/sluice/test/fakemodel"
)

const toolScope = "scope: {deny: [tool: Bash rm -rf *], ask: [tool: shell touch *]}\n"

// underToolRules has an agent make a call that is denied, one that a person approves
// after a crash, and one that they deny.
func (s *shell) underToolRules(agent, keys string) {
	t := s.t
	t.Helper()
	b := s.useAgent(agent, fakemodel.Agent(
		fakemodel.Do("I will tidy up.", fakemodel.Shell("true && rm -rf calc.py"), fakemodel.Shell("echo beside >beside")),
		fakemodel.Do("Now a file.", fakemodel.Shell("touch approved")),
		fakemodel.Do("", fakemodel.Shell("touch unwanted")),
		fakemodel.Turn{Text: "All done."},
	))
	id := s.start(toolScope + "steps: [{agent: " + agent + ", prompt: tidy up, " + keys + "}]" + roomy)
	ask := s.parked(id, 1)
	equal(t, "the ask", []any{ask.Kind, ask.Rule}, []any{task.AskTool, "tool: shell touch *"})
	contains(t, s.out("approvals", ask.ID), "touch approved", "arguments")
	s.killServer()
	s.sluice(0, "approve", ask.ID)
	s.sluice(0, "deny", s.asked(id, 2).ID, "--reason", "one is enough")
	state := s.wait(0, id)

	t.Log(s.rawOutput(id))
	contains(t, s.out("logs", id), "refused")
	lacks(t, s.rawOutput(id), "it failed", "unavailable tool", "not found")
	diff := s.out("diff", id)
	contains(t, state.Answer+diff, "All done.", "b/approved", "b/beside")
	lacks(t, diff, "calc.py", "unwanted")
	turns := slices.DeleteFunc(b.Requests(), func(r fakemodel.Request) bool { return len(r.Tools) == 0 })
	for _, r := range turns {
		equal(t, "the status of "+r.Path, r.Status, http.StatusOK)
	}
	equal(t, "the model's turns", len(turns), 4)
	equal(t, "tokens that were charged", state.Usage.Output, int64(len(b.Requests())*fakemodel.DefaultUsage.Output))
	contains(t, strings.Join(turns[3].Results, "\n"), "Sluice refused this call", "deny rule", "tool: Bash rm -rf *", "one is enough")
	var verdicts []string
	for _, r := range s.records(id, journal.KindToolVerdict) {
		verdicts = append(verdicts, r.Verdict)
	}
	equal(t, "the verdicts", verdicts, []string{"deny", "allow", "deny"})
}

func TestToolRulesGuideClaudeCode(t *testing.T) {
	parallel(t)
	newShell(t, ownServer).underToolRules("claude-code", "")
}
