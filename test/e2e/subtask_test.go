//go:build integration

package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/sluice-run/sluice/internal/journal"
	"github.com/sluice-run/sluice/internal/task"
)

// delegating returns a command that has a sub-task run a script. Rest follows its flags.
func delegating(name, script, rest string) string {
	return fmt.Sprintf("\nsluice delegate --name %s --run - <<'END_%[1]s' %s\n%s\nEND_%[1]s\n", name, rest, strings.TrimSpace(script))
}

// child waits until a task has its first sub-task, and that has a workflow.
func (s *shell) child(id string) string {
	s.t.Helper()
	return s.until(id, "a sub-task", func(state task.State) bool {
		return len(state.Children) > 0 && exists(s.journalDir(state.Children[0].ID))
	}).Children[0].ID
}

// takePatch applies that of the sub-task "work".
const takePatch = `git apply "$SLUICE_CONTEXT/sub-tasks/work.patch"`

func TestConformanceP8ASubTaskRunsInItsParentsRoom(t *testing.T) {
	eachDriver(t, func(t *testing.T, s *shell) {
		s.capacity = "{memory: 300MiB}" // for one sandbox
		s.configure("")
		s.commit("Add a file to delete", map[string]string{"doomed": "x\n"})
		id := s.start("setup: [{run: 'echo prepared >~/tool'}]" + mayPoll + oneStep(`
echo parent >>README; rm doomed; echo ignored >parent.log; kept=$$`+delegating("work", `
echo begun; `+awaitFlag+`
test ! -e doomed; test ! -e parent.log
cat ~/tool README >seen; echo child >>README; printf '\0\377' >binary
echo the answer`, "")+`
test ! -e seen; `+takePatch+`; test $kept = $$`))
		child := s.child(id)
		s.printed(child, "begun")
		s.atRest(id)
		s.listed(child, "ls", "--json").has(t, map[string]string{"parent": `"` + id + `"`, "name": `"task/work"`})
		contains(t, s.out("ls"), "for "+id, "waits for "+child)
		equal(t, "the parent is parked", s.show(id).Parked, true)
		// This one must not come between the parent and the sub-task's end.
		later := s.start(oneStep("true"))
		s.queued(later)
		s.service.flag.Store(true)

		state := s.wait(0, id)
		s.tornDown(child)
		s.wait(0, later)
		equal(t, "the children", state.Children, []task.Child{{ID: child, Name: "task/work", Status: task.Succeeded}})
		equal(t, "what the sub-task saw", s.git("show", state.Branch+":seen"), "prepared\nhello\nparent")
		equal(t, "both changes", s.git("show", state.Branch+":README"), "hello\nparent\nchild")
		equal(t, "a binary file", s.git("show", state.Branch+":binary"), "\x00\xff")
		equal(t, "the sub-task's branch", s.git("branch", "--list", task.Branch(child)), "")
		contains(t, s.rawOutput(id), "Sub-task "+child+" succeeded", "3 files", "the answer")
		contains(t, s.out("show", id), "Sub-task "+child)
		contains(t, s.out("show", child), id)
		s.out("audit", "verify", id)
		s.out("audit", "verify", child)
		s.keepHistory(id, "delegated")
		s.keepHistory(child, "subtask")
	}, ownServer)
}

func TestP4ASubTaskGainsNothingByAskingForMore(t *testing.T) {
	parallel(t)
	s := newShell(t)
	s.configure("ceiling: {deny: [http: GET http://api.test/v1/operator]}")
	const try = "for path in operator task step own v1 other; do curl -sS http://api.test/v1/$path; done\n"
	state := s.run(0, `credentials: [billing]
scope: {allow: [http: GET http://api.test/v1/**], deny: [http: GET http://api.test/v1/task], otherwise: deny}`+oneStep(`
sluice delegate --run true --allow 'http: GET http://other.test/**' || echo refused
sluice delegate --run true --ask 'http: POST http://api.test/v1/x' || echo refused
sluice delegate --run true --credentials admin || echo refused`+
		// Each of these rules is inside the step's as far as the check can see.
		delegating("work", try+"echo x >secret.txt",
			"--allow 'http: GET http://api.test/v1/*' --deny 'http: GET http://api.test/v1/own' --deny 'change: secret.txt' --no-credentials || echo failed")+
		`test ! -s "$SLUICE_CONTEXT/sub-tasks/work.patch"; curl -fsS http://api.test/v1/own`)+
		"    scope: {deny: [http: GET http://api.test/v1/step]}\n")
	output, child := s.rawOutput(state.ID), state.Children[0].ID
	contains(t, output, "the operator layer's deny rule", "the task layer's deny rule", `the step "only" layer's deny rule`,
		`the step "sub-task `+child+`" layer's deny rule "http:`, "There is no patch", "failed\n")
	s.service.never(t, "/operator", "/task", "/step", "other.test")
	equal(t, "the sub-task's credential", s.service.once(t, "/other").authorization, "")
	equal(t, "the parent's", s.service.once(t, "/own").authorization, "Bearer "+s.secret)
	equal(t, "the children", state.Children, []task.Child{{ID: child, Name: "task/work", Status: task.Denied}})

	var refusals []string
	for _, r := range s.records(state.ID, journal.KindDelegate) {
		if r.Verdict == "deny" {
			refusals = append(refusals, r.Reason)
			contains(t, output, r.Reason, "cannot have more")
		}
	}
	equal(t, "refusals on record", len(refusals), 3)
}

func TestP6ASubTaskEndsWithItsParent(t *testing.T) {
	t.Parallel()
	for name, end := range map[string]func(s *shell, id string){
		"cancelled":  func(s *shell, id string) { s.out("cancel", id) },
		"terminated": func(s *shell, id string) { must(s.t, s.temporal().TerminateWorkflow(s.t.Context(), id, "", "a test")) },
	} {
		t.Run(name, func(t *testing.T) {
			parallel(t)
			s := newShell(t)
			s.useGitHub(true)
			id := s.start(oneStep(delegating("work", delegating("deeper", "echo begun; sleep 1000", ""), "")), "--repo", repoURL)
			child := s.child(id)
			grandchild := s.child(child)
			s.printed(grandchild, "begun")
			equal(t, "tokens while only the last runs", s.goodTokens(), 1)
			end(s, id)
			s.wait(1, id)
			for _, sub := range []string{child, grandchild} {
				s.tornDown(sub)
				equal(t, "a sub-task's status", s.wait(1, sub).Status, task.Cancelled)
				equal(t, "its leases", s.leaseStates(sub, "github"), "intended live revoked")
			}
		})
	}
}
