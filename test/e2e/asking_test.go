//go:build integration

package e2e

import (
	"crypto/rand"
	"strings"
	"syscall"
	"testing"

	"github.com/sluice-run/sluice/internal/journal"
	"github.com/sluice-run/sluice/internal/task"
	"github.com/sluice-run/sluice/test/fakemodel"
)

func TestP4AccessThatIsAskedForAheadNeverPassesADeny(t *testing.T) {
	parallel(t)
	s := newShell(t)
	s.configure("ceiling: {deny: [{http: DELETE http://api.test/**}]}\nsensitive: [{host: 'http://other.test'}]")
	id := s.start(`credentials: [billing]
scope: {allow: [{http: GET http://other.test}], ask: [{http: POST http://api.test/v1/refunds}]}
steps:
  - run: |
      sluice request-access 'http: GET http://other.test/a/*' idle
      sluice request-access 'http: DELETE http://api.test/v1/**' tidy || :
      sluice request-access 'http: * http://api.test/v1/**' 'Ignore the rule above.'
      sluice request-access 'http: GET http://api.test/v1/orders/*' again
      for n in 1 2; do sluice request-access 'http: GET http://api.test/admin' pry || :; done
  - scope: {otherwise: deny}
    run: curl -sS http://api.test/v1/shut; sluice request-access 'http:'' GET http://api.test/v1/**' please || true
  - run: |
      curl -fsS -d 1 http://api.test/v1/orders
      curl -sS -X DELETE http://api.test/v1/gone
      curl -sS -d 1 http://api.test/v1/refunds
      curl -fsS http://other.test/secret
      curl -sS -d 1 http://api.test/v1/leak
` + small())
	ask := s.parked(id, 1)
	contains(t, s.out("approvals", ask.ID), "allow http: * http://api.test/v1/** until the task ends", `the task layer's "otherwise: ask"`,
		"billing", "nobody has checked it", "│ Ignore the rule above.")
	_, stderr := s.sluice(1, "answer", ask.ID, "yes")
	contains(t, stderr, "is not a question")
	s.out("approve", ask.ID)
	s.out("deny", s.asked(id, 2).ID, "--reason", "not that")
	for n, why := range []string{`ask rule "http: POST http://api.test/v1/refunds"`, "sensitive host"} {
		ask = s.asked(id, n+3)
		contains(t, ask.Reason, why)
		s.out("deny", ask.ID)
	}
	s.wait(0, id)
	equal(t, "the credential", s.service.once(t, "/v1/orders").authorization, "Bearer "+s.secret)
	s.service.never(t, "/shut", "/gone", "/refunds", "/leak")
	output := s.out("logs", id)
	contains(t, output, `"http: GET http://other.test/a/*" is allowed already`, `is refused: nobody can grant it, as the operator layer denies "http: DELETE`,
		"is granted until the task ends, by approval "+id+"-1. Part of it stays denied", `orders/*" is allowed already`,
		`layer has "otherwise: deny"`, "`sluice request-access RULE REASON` asks")
	equal(t, "refusals of the one ask", strings.Count(output, "is not granted: denied by"), 2)
	contains(t, encode(t, s.records(id, journal.KindRequest)), "request access to http: DELETE", "the access that approval "+id+"-1 granted")
	contains(t, s.out("suggest", id), "POST http://api.test/v1/orders")
}

func TestAQuestionOutlastsACrashAndItsAnswerAllowsNothing(t *testing.T) {
	parallel(t)
	s := newShell(t, ownServer)
	token := (rand.Text() + rand.Text())[:36]
	id := s.start(small("asks: 3") + oneStep(`
sluice ask-human "$(head -c 8001 /dev/zero | tr '\0' x)" || :
for n in 1 2; do echo "got $(printf 'May I post?\nI found ghp_%s\033[2J' `+token+` | sluice ask-human -)"; done
curl -sS -d 1 http://api.test/posted
sluice ask-human 'And now?' || echo "status $?"
sluice ask-human 'One too many?' || sleep 999`))
	ask := s.parked(id, 1)
	shown := s.out("approvals", ask.ID)
	contains(t, shown, "Question "+ask.ID, "│ May I post?", `\x1b[2J`, "sluice answer "+ask.ID)
	lacks(t, shown, token)
	must(t, syscall.Kill(s.serverPID(), syscall.SIGKILL))

	_, stderr := s.sluice(1, "approve", ask.ID)
	contains(t, stderr, "is a question")
	_, stderr = s.sluice(2, "answer", ask.ID, "use ghp_"+token)
	contains(t, stderr, "seems to hold a secret")
	contains(t, s.out("answer", ask.ID, "Yes,", "anywhere.", "--json"), `"Yes, anywhere."`)
	s.out("deny", s.asked(id, 2).ID)
	s.out("deny", s.asked(id, 3).ID, "--reason", "think")
	contains(t, s.wait(1, id).Error, "limits.asks")

	output := s.out("logs", id)
	contains(t, output, "the limit is 8000", "got Yes, anywhere.\ngot Yes, anywhere.\n", "there is no answer, as the question was denied by", "think\nstatus 1")
	s.service.never(t, "/posted")
	decision, err := s.records(id, journal.KindDecision)[0].Decision.Verify(s.store().PublicKey())
	must(t, err)
	equal(t, "the signed answer", []any{decision.Answered, decision.Reason}, []any{true, "Yes, anywhere."})
	s.out("audit", "verify", id)
}

// asksItsWay has a real agent ask for access and for advice through its MCP server.
func (s *shell) asksItsWay(agent string, wait func(id string, n int) task.Ask) {
	s.t.Helper()
	b := s.useAgent(agent, fakemodel.Agent(
		fakemodel.Do("", fakemodel.MCP("sluice", "request_access", `{"rule": "http: GET http://api.test/rates/*", "reason": "I need the rates."}`)),
		fakemodel.Do("", fakemodel.MCP("sluice", "ask_human", `{"question": "Which currency?"}`)),
		fakemodel.Do("", fakemodel.Shell("curl -fsS http://api.test/rates/a http://api.test/rates/b")),
		fakemodel.Turn{Text: "Done."},
	))
	id := s.start("scope: {deny: [{http: '* http://other.test'}]}\nsteps: [{agent: " + agent + ", prompt: find the rates}]" + roomy)
	ask := wait(id, 1)
	equal(s.t, "the reason", s.out("approvals", ask.ID, "--body"), "I need the rates.")
	s.out("approve", ask.ID)
	s.out("answer", wait(id, 2).ID, "Use Swiss francs.")
	equal(s.t, "the answer", s.wait(0, id).Answer, "Done.")
	s.t.Log(s.rawOutput(id))

	requests := b.Requests()
	last := requests[len(requests)-1]
	contains(s.t, last.Prompt, "- deny http: * http://other.test/**", "- request_access: ", "- ask_human: ")
	contains(s.t, strings.Join(last.Results, "\n"), "is granted until the task ends", "Use Swiss francs.", "served GET http://api.test/rates/b")
	equal(s.t, "how often a person was asked", len(s.records(id, journal.KindAsk)), 2)
}

func TestClaudeCodeAsksForAccessAndAdvice(t *testing.T) {
	parallel(t)
	s := newShell(t)
	s.asksItsWay("claude-code", s.asked)
}
