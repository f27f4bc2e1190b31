//go:build integration && full

package e2e

import (
	"strings"
	"testing"

	"go.temporal.io/sdk/client"

	"github.com/sluice-run/sluice/internal/journal"
	"github.com/sluice-run/sluice/internal/task"
	"github.com/sluice-run/sluice/test/fakemodel"
)

// sideBySide has two sub-tasks run a script at once.
func sideBySide(script string) string {
	return delegating("a", script, "&") + delegating("b", script, "&") + "wait\n"
}

// delegated returns the first sub-task in a task's journal, or nil.
func (s *shell) delegated(id string) *task.SubTask {
	s.t.Helper()
	for _, r := range s.records(id, journal.KindDelegate) {
		if r.SubTask != nil {
			return r.SubTask
		}
	}
	return nil
}

func TestP4SensitiveMarksGoDownAndComeBack(t *testing.T) {
	parallel(t)
	s := newShell(t)
	s.configure("sensitive: [{host: 'http://other.test'}]")
	const read, send = "curl -sS http://other.test/secret\n", "curl -sS -d x http://api.test/out\n"
	for _, script := range []string{
		read + delegating("work", send, ""),
		delegating("work", delegating("deeper", read+"exit 1", "|| true"), "") + send,
	} {
		id := s.start(anywhere + oneStep(script))
		ask := s.until(id, "an ask", func(state task.State) bool { return len(state.Approvals) > 0 }).Approvals[0]
		contains(t, ask.Reason, "sensitive host http://other.test")
		contains(t, strings.Join(ask.Read, "\n"), "http://other.test: 1 request, through ")
		s.out("deny", ask.ID)
		s.wait(0, id)
	}
	s.service.never(t, "/out")
}

func TestP4AnApprovalForTheTaskGoesDownAndNotUp(t *testing.T) {
	parallel(t)
	s := newShell(t)
	post := func(path string) string { return "curl -sS -d x http://api.test/" + path + "\n" }
	id := s.start(oneStep(post("granted") + post("refused") + delegating("work", post("granted")+post("refused")+post("below"), "") + post("below")))
	s.out("approve", s.asked(id, 1).ID, "--for-task")
	s.out("deny", s.asked(id, 2).ID)
	child := s.child(id)
	ask := s.asked(child, 1)
	equal(t, "what the sub-task asks", ask.Action, "POST http://api.test/below")
	equal(t, "the parent's status", s.show(id).Status, task.Waiting)
	equal(t, "what waits", len(s.show(id).Approvals), 1)
	equal(t, "times that it is listed", strings.Count(s.out("approvals", "--json"), `"`+ask.ID+`"`), 1)
	s.out("approve", ask.ID, "--for-task")
	s.out("deny", s.asked(id, 3).ID)
	s.wait(0, id)
	equal(t, "granted requests", len(s.service.got("/granted")), 2)
	s.service.once(t, "/below")
	contains(t, s.out("suggest", id), "POST http://api.test/below")
	s.service.never(t, "/refused")
}

func TestP4AStepWithNoModelGetsNoneByDelegating(t *testing.T) {
	parallel(t)
	s := newShell(t)
	m := s.useModel(fakemodel.Turns(costing(1)), "")
	s.commit("Add an agent", map[string]string{"agent": modelClient + `
if grep -q first "$SLUICE_PROMPT_FILE"; then sluice delegate --prompt second; else claude "$SLUICE_STEP" >"$SLUICE_ANSWER_FILE"; fi`})
	state := s.run(0, `scope: {otherwise: deny}
steps:
  - run: sluice delegate --prompt second
  - {agent: {command: sh agent}, provider: anthropic, prompt: first}`)
	script, agent, _ := strings.Cut(s.rawOutput(state.ID), "Sub-task "+state.Children[1].ID)
	contains(t, script, "status 403")
	contains(t, agent, "status 200")
	equal(t, "calls that reached the model", len(m.Requests()), 1)
}

func TestP4TheChecksSeeWhatAPatchBrings(t *testing.T) {
	parallel(t)
	s := newShell(t)
	id := s.start(oneStep(delegating("work", "mkdir -p .github/workflows; echo 'on: push' >.github/workflows/x.yml", "") + takePatch))
	ask := s.asked(id, 1)
	contains(t, string(ask.Kind)+ask.Reason, "publish", ".github/workflows/x.yml")
	s.out("deny", ask.ID)
	s.wait(3, id)
}

func TestP4ASubTaskStartedInTemporalGetsNothing(t *testing.T) {
	parallel(t)
	s := newShell(t)
	id := s.start("credentials: [billing]" + oneStep(delegating("work", "echo begun; sleep 1000", "")))
	s.printed(s.child(id), "begun")
	genuine := *s.delegated(id).Start
	start, err := genuine.Unverified()
	must(t, err)
	start.ID = task.NewID()
	// Not even the host's key is enough, without the parent's record.
	unrecorded, err := task.Sign(s.store().SigningKey(), start)
	must(t, err)
	for name, signed := range map[string]task.Signed[task.Start]{
		start.ID: unrecorded, task.NewID(): genuine, task.NewID(): {Body: unrecorded.Body, Signature: genuine.Signature},
	} {
		_, err := s.temporal().ExecuteWorkflow(t.Context(), client.StartWorkflowOptions{ID: name, TaskQueue: task.Queue}, task.Workflow, signed)
		must(t, err)
		contains(t, s.wait(1, name).Error, "plan the task")
		equal(t, "it has a journal", exists(s.journalDir(name)), false)
	}
	s.out("cancel", id)
	s.wait(1, id)
}

func TestP10SubTasksAreCappedInDepthAndNumber(t *testing.T) {
	parallel(t)
	s := newShell(t)
	state := s.run(0, small("sub_tasks: 3")+oneStep(delegating("a", delegating("b", delegating("c", "true", "|| true"), ""), "")+sideBySide("true")))
	contains(t, s.rawOutput(state.ID), "may be 2 deep", "has had its 3 sub-tasks")
	equal(t, "the children", len(state.Children), 2)
	contains(t, s.rawOutput(s.run(1, small("sub_tasks: 0")+oneStep("sluice delegate --run true")).ID), "no command")
}

func TestP10SubTasksShareTheirParentsLimits(t *testing.T) {
	t.Parallel()
	t.Run("cost", func(t *testing.T) {
		parallel(t)
		s := newShell(t)
		m := s.useModel(fakemodel.Turns(costing(90)), "")
		state := s.run(1, anyModel+small("cost: $4", "at_budget: stop")+oneStep(modelClient+"claude 0"+
			sideBySide(modelClient+"for i in 1 2 3; do claude $i & done; wait")+"sleep 600"))
		contains(t, state.Error, "the task has used $3.60 of its budget of $4.00")
		equal(t, "calls that reached the model", len(m.Requests()), 4)
		equal(t, "the cost", state.Usage.Cost, task.Dollars(3.6))
	})
	t.Run("time", func(t *testing.T) {
		parallel(t)
		s := newShell(t)
		// Each alone has time for its sleep.
		state := s.run(1, small("time: 10s")+oneStep(sideBySide("sleep 6; echo woke >up")+"sleep 3"))
		contains(t, state.Error, "time limit of 10s")
	})
	t.Run("sent", func(t *testing.T) {
		parallel(t)
		s := newShell(t)
		const send = "head -c 40000 /dev/zero | curl -sS --data-binary @- http://api.test/out\n"
		state := s.run(0, anywhere+small("sent: 100KiB")+oneStep(send+sideBySide(send+"sleep 2")))
		contains(t, s.rawOutput(state.ID), "sending limit")
		total := 0
		for _, call := range s.service.got("/out") {
			total += len(call.body)
		}
		equal(t, "what left is within the limit", total >= 40000 && total <= 100<<10, true)
	})
	t.Run("asks", func(t *testing.T) {
		parallel(t)
		s := newShell(t)
		id := s.start(small("asks: 2") + oneStep("curl -sS http://api.test/first"+sideBySide("curl -sS http://api.test/$SLUICE_TASK; sleep 2")))
		s.out("deny", s.asked(id, 1).ID)
		s.out("deny", s.until(id, "a sub-task's ask", func(state task.State) bool {
			return len(state.Approvals) > 0 && state.Approvals[0].Task != id
		}).Approvals[0].ID)
		s.wait(0, id)
		contains(t, s.rawOutput(id), "ask limit of 2")
	})
}

func TestP7ACrashStartsNoSecondSubTaskAndLosesNoResult(t *testing.T) {
	parallel(t)
	s := newShell(t, ownServer)
	id := s.start(anywhere + oneStep("echo parent >>README"+delegating("work", `
curl -sS -d x http://api.test/once; echo begun; `+awaitFlag+`; echo child >>README`, "")+takePatch))
	has := func(id string, kind journal.Kind) func() bool {
		return func() bool { return exists(s.journalDir(id)) && len(s.records(id, kind)) > 0 }
	}
	crashAt := func(what string, reached func() bool) {
		s.show(id) // starts a server
		eventually(t, what, reached)
		s.killServer()
	}
	crashAt("the call", func() bool { return s.delegated(id) != nil })
	child := s.delegated(id).ID
	crashAt("its plan", has(child, journal.KindStart))
	s.printed(child, "begun")
	s.killServer()
	// The parent's step then runs again, and asks for the same.
	equal(t, "the parent had a sandbox", s.killSandbox(id), true)
	s.service.flag.Store(true)
	crashAt("its end", has(child, journal.KindEnd))
	crashAt("its result", has(id, journal.KindResult))
	state := s.wait(0, id)
	equal(t, "resumes", state.Resumes, 1)
	equal(t, "the children", len(state.Children), 1)
	equal(t, "both changes", s.git("show", state.Branch+":README"), "hello\nparent\nchild")
	s.service.once(t, "/once")
}

func TestP7AParentSurvivesACrashAndASubTaskThatIsTerminated(t *testing.T) {
	parallel(t)
	s := newShell(t, ownServer)
	id := s.start(oneStep(delegating("work", "echo begun; sleep 1000", "|| echo the parent goes on")))
	child := s.child(id)
	s.printed(child, "begun")
	s.killServer()
	s.show(id)
	must(t, s.temporal().TerminateWorkflow(t.Context(), child, "", "a test"))
	equal(t, "resumes", s.wait(0, id).Resumes, 0)
	s.tornDown(child)
	contains(t, s.rawOutput(id), "was cancelled", "begun", "the parent goes on")
}

func TestP5TheParentsTerminalAsksForASubTask(t *testing.T) {
	parallel(t)
	s := newShell(t)
	run, press := s.atTerminal("run", s.taskFile(oneStep(delegating("work", "curl -fsS -d x http://api.test/held", ""))))
	eventually(t, "a prompt", func() bool { return strings.Contains(run.stdout.String(), "[y/N]") })
	press("y\n")
	run.exits(0)
	contains(t, run.stdout.String(), "Parked while sub-tasks run", "served POST")
	s.service.once(t, "/held")
}

func TestP5ASubTasksCardsJoinItsParents(t *testing.T) {
	parallel(t)
	s := newShell(t, ownServer)
	const ask = "curl -fsS -d x http://api.test/held/"
	s.useTriggers("  poll: 1s\n", map[string]string{"fix": "on: {issue: {label: sluice}}\napprovals: {by: [bob]}" +
		oneStep(delegating("work", ask+"slack >new\n"+ask+"github", "")+takePatch)})
	s.github.SetRole(repoName, "bob", "write")
	w := s.useSlack("")
	people, _, _ := strings.Cut(w.settings, "people:")
	s.configure(people + "\npeople: {ada: {slack: U0ADA, github: ada}, bob: {slack: U0BOB, github: bob}, eve: {slack: U0EVE, github: eve}}")
	s.serve()
	i := s.openIssue("It crashes", "")
	i.label("ada", "sluice")
	id := i.task(1)
	child := s.child(id)
	first, second := task.AskID(child, 1), task.AskID(child, 2)
	card := w.card(first, "Requester: ada")
	contains(t, w.answer(inSlack.eve, card, "approve"), "not one of its approvers")
	w.answer(inSlack.bob, card, "approve")
	i.shows("card "+second+" ", "Waiting")
	contains(t, i.say("grace", "/sluice approve "+second), "not one of its approvers")
	contains(t, i.say("bob", "/sluice approve "+second), "is approved by bob")
	s.wait(0, id)
	w.card(second, "Approved by bob")
	i.shows("card "+first+" ", "Approved by")
	equal(t, "the sub-task's own status comments", len(i.marked("status "+child)), 0)
	pulls := s.github.PullRequests(repoName)
	equal(t, "pull requests", len(pulls), 1)
	contains(t, pulls[0].Body, child, "approved by bob")
}

func TestP4AToolRuleAsksBeforeAStepDelegates(t *testing.T) {
	parallel(t)
	s := newShell(t)
	s.configure("ceiling: {ask: [tool: sluice/delegate]}")
	id := s.start(oneStep(delegating("work", "echo x >new", "") + takePatch + delegating("more", "true", "|| true")))
	s.out("approve", s.asked(id, 1).ID)
	s.out("deny", s.asked(id, 2).ID)
	state := s.wait(0, id)
	equal(t, "the children", len(state.Children), 1)
	equal(t, "the change", s.git("show", state.Branch+":new"), "x")
}

func TestP4AnAccessGrantGoesDown(t *testing.T) {
	parallel(t)
	s := newShell(t)
	const rule = "'http: GET http://api.test/docs/**'"
	try := delegating("work", "curl -fsS http://api.test/docs/a", "--allow "+rule+" || true")
	id := s.start(oneStep(try + "sluice request-access " + rule + " 'to read them'" + try))
	s.out("approve", s.asked(id, 1).ID)
	equal(t, "the children", len(s.wait(0, id).Children), 1)
	contains(t, s.rawOutput(id), "list it under ask")
	s.service.once(t, "/docs/a")
}

func TestP1ASubTaskGetsNoWorkspaceThatCouldNotBePublished(t *testing.T) {
	parallel(t)
	s := newShell(t)
	state := s.run(0, oneStep("mkdir .GIT; echo x >.GIT/config"+delegating("work", "true", "|| rm -r .GIT")))
	contains(t, s.rawOutput(state.ID), "the workspace cannot be copied")
	equal(t, "the children", len(state.Children), 0)
}

func TestP10CopiesForSubTasksCountTowardsTheDisk(t *testing.T) {
	parallel(t)
	s := newShell(t)
	state := s.run(1, "limits: {cpus: 1, memory: 256MiB, disk: 64MiB}"+oneStep("for i in 1 2 3 4 5 6 7; do yes $i | head -c 12000000 >big"+delegating("work", "true", "")+"done; rm big"))
	contains(t, state.Error, "disk limit")
}

func TestManySubTasksOfATaskWithLargeInputsAllRun(t *testing.T) {
	parallel(t)
	s := newShell(t)
	var inputs []string
	for _, name := range []string{"a", "b", "c", "d"} {
		inputs = append(inputs, "--input", name+"="+strings.Repeat(name, 60<<10))
	}
	state := s.run(0, oneStep(`for i in 1 2 3 4 5 6 7 8 9 10; do sluice delegate --run 'echo "got ${#SLUICE_INPUT_D}"' & done; wait`), inputs...)
	equal(t, "answers", strings.Count(s.rawOutput(state.ID), "got 61440"), 10)
}

func TestAPersonsShellCanDelegate(t *testing.T) {
	parallel(t)
	p := newShell(t).sit("")
	p.types("sluice delegate --run 'echo from below $((6*7))'", "from below 42")
	p.press("exit\r")
	p.exits(0)
}

func TestARealAgentDelegatesToItself(t *testing.T) {
	parallel(t)
	s := newShell(t)
	parent := fakemodel.Agent(
		fakemodel.Do("", fakemodel.Call{Name: "mcp__sluice__delegate", Input: `{"name": "work", "prompt": "Mend the calculator."}`}),
		fakemodel.Do("", fakemodel.Shell(takePatch)),
		fakemodel.Turn{Text: "A sub-task mended it."},
	)
	b := s.useAgent("claude-code", func(r fakemodel.Request) fakemodel.Turn {
		if strings.Contains(r.Prompt, "Hand it on.") {
			return parent(r)
		}
		return mend("python3 test_calc.py")(r)
	})
	state := s.run(0, roomy+"steps: [{agent: claude-code, prompt: Hand it on.}]", "--repo", repoURL)
	contains(t, s.out("diff", state.ID), "+"+fix)
	contains(t, encode(t, s.records(state.ID, journal.KindToolResult)), "Corrected the sign")
	equal(t, "the calls that the parent accounts for", state.Usage.Calls, len(b.Requests()))
}
