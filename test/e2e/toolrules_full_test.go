//go:build integration && full

package e2e

import (
	"strings"
	"testing"

	"github.com/sluice-run/sluice/internal/journal"
	"github.com/sluice-run/sluice/internal/task"
	"github.com/sluice-run/sluice/test/fakemodel"
)

func TestP8AWithheldReplyReachesAVMThatWasParked(t *testing.T) {
	parallel(t)
	s := newShell(t, aboutTheVM, ownServer)
	m := s.useModel(fakemodel.Turns(fakemodel.Do("hello", fakemodel.Call{Name: "Bash", Input: `{"command":"touch a"}`})), "")
	id := s.start("scope: {allow: [model: anthropic], ask: [tool: shell touch *]}" + oneStep(modelClient+"claude go"))
	ask := s.parked(id, 1)
	s.killServer()
	s.sluice(0, "approve", ask.ID)
	s.wait(0, id)
	output := s.rawOutput(id)
	contains(t, output, `"name":"Bash"`, "message_stop", "status 200")
	equal(t, "replies, and calls of the model", []int{strings.Count(output, "event: message_start"), len(m.Requests())}, []int{1, 1})
}

func TestAStreamedUploadPausesItsTaskMidway(t *testing.T) {
	parallel(t)
	s := newShell(t)
	id := s.start("scope: {allow: [http: PUT http://api.test/**]}\nwatch: {sent: 1MiB}" + oneStep("curl -sS --limit-rate 2M -T - http://api.test/all </dev/zero"))
	ask := s.asked(id, 1)
	contains(t, ask.Action+" "+strings.Join(ask.Notes, " "), "unusual amount of outgoing data", "MiB to api.test")
	s.sluice(0, "deny", ask.ID)
	contains(t, s.wait(1, id).Error, "paused for an unusual amount of outgoing data")
}

func TestToolRulesGuideEachAgent(t *testing.T) {
	for name, c := range map[string]struct{ agent, keys string }{
		"codex":              {"codex", ""},
		"gemini":             {"gemini", ""},
		"opencode-messages":  {"opencode", ""},
		"opencode-responses": {"opencode", "provider: openai"},
		"opencode-gemini":    {"opencode", "model: google/gemini-2.5-pro"},
		"opencode-chat":      {"opencode", "provider: local, model: acme/small"},
	} {
		t.Run(name, func(t *testing.T) {
			parallel(t)
			newShell(t, ownServer).underToolRules(c.agent, c.keys)
		})
	}
}

func TestTheWatchCountsAcrossStepsAndRestarts(t *testing.T) {
	parallel(t)
	s := newShell(t, ownServer)
	id := s.start(`scope: {allow: [http: POST http://api.test/**], otherwise: deny}
watch: {refusals: 6, requests: 4, sent: 100KiB}
steps:
  - run: for n in 1 2 3 4 5; do curl -s http://api.test/no$n; printf %012000d $n | curl -s -d @- http://api.test/rpc; done
  - approve: true
    run: |
      printf %060000d 0 | curl -s -d @- http://api.test/more
      curl -s http://api.test/last; while :; do curl -s -d same http://api.test/rpc; done`)
	ask := s.parked(id, 1)
	s.killServer()
	s.sluice(0, "approve", ask.ID)
	ask = s.asked(id, 2)
	equal(t, "what was seen first", ask.Watch, task.SymptomSent)
	s.sluice(0, "approve", ask.ID)
	ask = s.asked(id, 3)
	equal(t, "what was seen then", []any{ask.Watch, ask.Step}, []any{task.SymptomRefusals, "step-2"})
	contains(t, strings.Join(ask.Notes, "\n"), "refused: GET http://api.test/last")
	s.sluice(0, "approve", ask.ID)
	ask = s.asked(id, 4)
	equal(t, "what was seen last", ask.Notes, []string{"repeated: POST http://api.test/rpc"})
	s.sluice(0, "deny", ask.ID)
	contains(t, s.wait(1, id).Error, "a loop of identical requests")
}

func TestAToolApprovalIsForOneCallUnlessItIsForTheTask(t *testing.T) {
	parallel(t)
	s := newShell(t)
	s.useModel(func(r fakemodel.Request) fakemodel.Turn {
		return fakemodel.Do("", fakemodel.Call{Name: "Bash", Input: `{"command":"` + strings.TrimSpace(r.Prompt) + `"}`})
	}, "")
	file := "scope: {allow: [model: anthropic], ask: [tool: shell touch *, tool: shell rm *]}" + oneStep(modelClient+`
for command in 'touch a' 'touch a' 'touch b' 'touch c; rm d' 'touch c; rm d'; do claude "$command" | grep -o '"name":"[Bs][a-z]*'; done`)
	contains(t, s.out("explain", s.taskFile(file), "tool: shell ls && rm a"), "ask", `"tool: shell rm *"`)
	id := s.start(file)
	s.sluice(0, "approve", s.asked(id, 1).ID)
	s.sluice(0, "approve", s.asked(id, 2).ID, "--for-task")
	ask := s.asked(id, 3)
	equal(t, "the third ask", ask.Action, "tool: Bash touch c; rm d")
	s.sluice(0, "deny", ask.ID)
	s.wait(0, id)
	equal(t, "what the client got", strings.Fields(strings.ReplaceAll(s.rawOutput(id), `"name":"`, "")), []string{"Bash", "Bash", "Bash", "sluice", "sluice"})
	equal(t, "asks", len(s.records(id, journal.KindAsk)), 3)
	contains(t, s.out("suggest", id), "tool: shell touch *", "tool: shell rm *")
}

func TestAWatchWithNobodyToAskEndsItsTask(t *testing.T) {
	parallel(t)
	s := newShell(t)
	const scan = "\nscope: {otherwise: deny}\nwatch: {refusals: 3}\nsteps: [run: 'while :; do curl -s http://api.test/; done']"
	contains(t, s.run(1, "limits: {asks: 0}"+scan).Error, "a burst of refusals needs approval", "limits.asks")
	s.configure("approvals: {expire: 1s}")
	contains(t, s.run(1, scan).Error, "paused for a burst of refusals", "nobody approved it in time")
}
