//go:build integration && full

package e2e

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/sluice-run/sluice/internal/journal"
	"github.com/sluice-run/sluice/internal/task"
	"github.com/sluice-run/sluice/internal/taskfile"
	"github.com/sluice-run/sluice/test/fakeslack"
)

// A container's clock runs while it is parked, and MCP clients give up after a minute unless told otherwise.
func TestEachAgentAsksAndWaitsPastItsUsualTimeOut(t *testing.T) {
	for _, agent := range taskfile.AgentNames() {
		t.Run(agent, func(t *testing.T) {
			parallel(t)
			s := newShell(t)
			s.asksItsWay(agent, func(id string, n int) task.Ask {
				ask := s.parked(id, n)
				if n == 2 {
					idleUntil(ask.Asked.Add(65 * time.Second))
				}
				return ask
			})
		})
	}
}

func TestP8AQuestionAndAGrantOutlastParkingAVMAndLosingIt(t *testing.T) {
	parallel(t)
	s := newShell(t, aboutTheVM, ownServer)
	id := s.start(small() + `
steps:
  - run: sluice request-access 'http:'' GET http://api.test/**' reading
  - run: |
      echo '{"id": 1, "method": "tools/call", "params": {"name": "ask_human", "arguments": {"question": "Which?"}}}' | timeout 20 sluice mcp
      until curl -fs http://api.test/flag; do sleep 0.2; done
`)
	s.out("approve", s.parked(id, 1).ID)
	ask := s.parked(id, 2)
	s.out("stop")
	idleUntil(ask.Asked.Add(21 * time.Second))
	s.out("answer", ask.ID, "The first.")
	s.loseSandbox(id, `"text":"The first."`, 1)
	eventually(t, "the task to resume", func() bool { return len(s.records(id, journal.KindResume)) == 1 })
	s.service.flag.Store(true)
	s.wait(0, id)
	equal(t, "answers that the step got", strings.Count(s.rawOutput(id), `"text":"The first."`), 2)
	equal(t, "how often a person was asked", len(s.records(id, journal.KindAsk)), 2)
}

func TestP5AccessAndQuestionsAreDecidedInSlack(t *testing.T) {
	parallel(t)
	s := newShell(t)
	w := s.useSlack("approvals: {by: [ada]}\nceiling: {ask: [{http: '* http://api.test'}]}")
	id := s.start("approvals: {by: [bob, {slack: U0TOM}], quorum: 2}" + oneStep(`
sluice ask-human 'Which <!channel> one?'
sluice request-access 'http: GET http://api.test/**' 'For <@U0EVE>'
curl -fsS http://api.test/read`))
	question := w.shows("Question "+id+"-1\n", "Waiting for an answer")
	contains(t, question.Text, "Question (may hold text from the sandbox)", "Which <!channel> one?")
	equal(t, "what takes effect in the card", question.Active, []string{"@U0BOB", "@U0TOM"})
	contains(t, w.answer(inSlack.eve, question, "answer", "Mine."), "not one of its approvers")
	contains(t, w.answer(inSlack.bob, question, "answer", " "), "the answer is empty")
	contains(t, w.answer(inSlack.bob, question, "answer", "The blue\none."), "is answered by bob")
	w.shows("Question "+id+"-1\n", "Answered by bob: The blue")

	card := w.card(id+"-2", "Waiting")
	contains(t, card.Text, "allow http: GET http://api.test/** until the task ends", "Reason (may hold text from the sandbox)", "For <@U0EVE>")
	contains(t, w.answer(inSlack.bob, card, "approve"), "waits for more")
	contains(t, w.answer(fakeslack.Member("U0TOM"), card, "approve"), "waits for more")
	s.service.never(t, "")
	contains(t, w.answer(inSlack.ada, card, "approve"), "is approved by")
	s.wait(0, id)
	contains(t, s.out("logs", id), "The blue\none.\n", "served GET")
	equal(t, "the refused answer", s.records(id, journal.KindAttempt)[0].Action, "answer in slack:"+fakeslack.Channel)
}

func TestP5AQuestionIsShownOnAPublicIssueUntilItMayHoldSomethingPrivate(t *testing.T) {
	parallel(t)
	s := newShell(t, ownServer)
	s.useIssues(true, "  poll: 1s\nsensitive: [{host: 'http://other.test'}]\n")
	s.github.MakePublic(repoName)
	i := s.openIssue("Look into it", "")
	id := s.start(anywhere+oneStep(`
sluice ask-human 'Tabs or spaces, @acme/everyone?'
curl -fsS http://other.test/ >/dev/null
sluice ask-human 'Is the salary 4242?'`), "--repo", repoURL, "--issue", fmt.Sprint(i.number))

	contains(t, i.shows("card "+id+"-1 ", "Waiting for an answer").Body, "```text\nTabs or spaces, @acme/everyone?\n```", "/sluice answer "+id+"-1 TEXT")
	contains(t, i.say("eve", "/sluice answer "+id+"-1 Both."), "Nothing was changed")
	contains(t, i.say("ada", "/sluice approve "+id+"-1"), "is a question")
	contains(t, i.say("ada", "/sluice answer "+id+"-1 <!-- only this -->"), "write the answer after")
	contains(t, i.say("ada", "/sluice answer Tabs."), "Name the question")
	contains(t, i.say("ada", "/sluice answer "+id+"-1 Tabs.<!-- psst -->\r\n\r\nEverywhere.\r\n\r\nOn Monday, Sluice wrote:\r\n\r\n> Which"), "is answered by")

	contains(t, i.shows("card "+id+"-2 ", "Waiting").Body, "This repository is public")
	contains(t, s.out("approvals", id+"-2"), "4242", "from the sensitive host")
	s.out("answer", id+"-2", "No, 5353.")
	i.shows("card "+id+"-2 ", "Answered by")
	s.wait(0, id)
	equal(t, "the answers", s.out("logs", id), "Tabs.\n\nEverywhere.\nNo, 5353.\n")
	lacks(t, fmt.Sprint(s.github.Comments(repoName, i.number)), "salary", "No, 5353")
}

func TestAQuestionIsAnsweredAtThePromptOrExpires(t *testing.T) {
	parallel(t)
	s := newShell(t)
	run, press := s.atTerminal("run", s.taskFile(oneStep(`echo "got $(sluice ask-human 'Which?')"; sluice ask-human 'And?' || true`)))
	for i, answer := range []string{"\n", strings.Repeat("x", 4050) + "\n", "y\n", "-\n"} {
		eventually(t, "a prompt", func() bool { return strings.Count(run.stdout.String(), "Your answer") > i })
		press(answer)
	}
	run.exits(0)
	eventually(t, "the rest of the screen", func() bool { return strings.Contains(run.stdout.String(), "there is no answer") })
	contains(t, run.stdout.String(), "too long for this prompt", "got y")
	t.Log(strings.ReplaceAll(run.stdout.String(), "xx", ""))

	state := s.run(0, "approvals: {expire: 3s}"+oneStep("sluice ask-human 'Anyone?' || true"))
	contains(t, s.out("logs", state.ID), "there is no answer, as nobody gave one in time")
}

func TestAskingCanBeTurnedOff(t *testing.T) {
	parallel(t)
	s := newShell(t)
	for settings, want := range map[string]string{
		"mode: read-only": `no command "ask-human"`,
		small("asks: 0"):  `no command "ask-human"`,
		"scope: {deny: [{tool: sluice/ask_human}]}": `deny rule "tool: sluice/ask_human"`,
	} {
		state := s.run(0, settings+oneStep("sluice ask-human 'Anyone?' || true"))
		contains(t, s.out("logs", state.ID), want)
	}
}
