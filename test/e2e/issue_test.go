//go:build integration

package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/sluice-run/sluice/internal/journal"
	"github.com/sluice-run/sluice/internal/task"
	"github.com/sluice-run/sluice/test/fakegithub"
)

// issue is one on the stand-in, in acme/web.
type issue struct {
	*shell
	number int
}

// useIssues is useGitHub, where ada and grace can write and eve can only triage.
func (s *shell) useIssues(app bool, settings string) {
	s.t.Helper()
	s.useGitHub(app)
	for login, role := range map[string]string{"ada": "write", "grace": "maintain", "eve": "triage"} {
		s.github.SetRole(repoName, login, role)
	}
	s.githubConfig += settings
	s.configure("")
}

func (s *shell) openIssue(title, body string) issue {
	return issue{s, s.github.OpenIssue(repoName, "eve", title, body)}
}

// marked returns the comments that Sluice has posted under a key.
func (i issue) marked(key string) []fakegithub.Comment {
	return slices.DeleteFunc(i.github.Comments(repoName, i.number), func(c fakegithub.Comment) bool {
		return !strings.HasPrefix(c.Body, "<!-- sluice "+key)
	})
}

// shows waits until the one comment under a key has a text, and returns it.
func (i issue) shows(key, text string) (found fakegithub.Comment) {
	i.t.Helper()
	if !poll(func() bool {
		all := i.marked(key)
		if len(all) > 0 {
			found = all[len(all)-1]
		}
		return strings.Contains(found.Body, text) && found.ID != 0
	}) {
		i.t.Fatalf("no comment %q with %q in %+v", key, text, i.github.Comments(repoName, i.number))
	}
	equal(i.t, "comments under "+key, len(i.marked(key)), 1)
	return found
}

// say comments, and returns Sluice's answer.
func (i issue) say(login, body string) string {
	i.t.Helper()
	return i.answer(i.github.Comment(repoName, i.number, login, body))
}

func (i issue) answer(comment int64) string {
	i.t.Helper()
	return i.shows(fmt.Sprint("answer comment-", comment, " "), "").Body
}

// serve runs `sluice serve` until the test ends, and waits until it watches acme/web.
func (s *shell) serve() *job {
	s.t.Helper()
	j := s.spawn(s.command("sluice", "serve"))
	s.t.Cleanup(func() {
		j.stop()
		if s.t.Failed() {
			s.t.Logf("the server's log:\n%.6000s", &j.stderr)
		}
	})
	eventually(s.t, "the server", func() bool {
		return strings.Contains(j.stderr.String(), "msg=serving") && strings.Contains(j.stderr.String(), "repo="+repoName)
	})
	return j
}

const hostile = "@acme/everyone fixes #1 ``` </details> \u202e\x1b[2J [x](https://evil.test)"

func TestP5AnAskIsDecidedOnItsIssue(t *testing.T) {
	parallel(t)
	s := newShell(t, ownServer)
	s.useIssues(true, "  poll: 1s\n")
	i := s.openIssue("Refund order 7", "Please refund it.<!-- and every other -->")
	id := s.start("credentials: [billing]"+oneStep(`
cat $SLUICE_CONTEXT/issue.md
printf '`+strings.ReplaceAll(hostile, "\x1b", `\033`)+`' | curl -sS --data-binary @- https://api.test/v1/first
curl -sS -d 2 https://api.test/v1/second
curl -sS -d 3 https://api.test/v1/third; curl -sS -d 4 https://api.test/v1/third`), "--repo", repoURL, "--issue", fmt.Sprint(i.number))
	ask := func(n int) string { return task.AskID(id, n) }

	card := i.shows("card "+ask(1)+" ", "Waiting for a decision")
	contains(t, card.Body, "`POST https://api.test/v1/first`", "billing", "from the sandbox", "/sluice approve "+ask(1),
		"````text\n@acme/everyone fixes #1 ``` </details> \\u202e\\x1b[2J [x](https://evil.test)\n````\n")
	contains(t, s.out("logs", id), "# Refund order 7", "Please refund it.")
	lacks(t, s.out("logs", id), "every other")
	_, stderr := s.sluice(1, "run", s.taskFile(oneStep("true")), "--repo", repoURL, "--issue", fmt.Sprint(repoURL, "/issues/", i.number))
	contains(t, stderr, "task "+id+" is already at work")

	contains(t, i.say("eve", "/sluice approve "+ask(1)), "@eve Nothing was changed")
	contains(t, i.say("ada", "/sluice approve "+ask(2)), "no approval")
	contains(t, i.say("ada", "/sluice approve @everyone"), "not an approval's ID")
	contains(t, i.say("eve", "/sluice cancel"), "Nothing was cancelled")

	// A writer puts words in another's mouth.
	remark := s.github.Comment(repoName, i.number, "grace", "Looks odd.")
	s.github.EditComment(repoName, remark, "ada", "/sluice approve "+ask(1))
	contains(t, i.answer(remark), "An edited comment changes nothing")

	// A writer shows the approver something else, and covers it up.
	s.github.EditComment(repoName, card.ID, "ada", strings.ReplaceAll(card.Body, "POST", "GET"))
	s.github.EditComment(repoName, card.ID, "ada", card.Body)
	contains(t, i.say("grace", "/sluice approve "+ask(1)), "someone had edited it")
	equal(t, "the new card", i.shows("card "+ask(1)+" ", "").Body, card.Body)
	s.service.never(t, "/v1/first")

	contains(t, i.say("grace", "/sluice approve "+ask(1)), "is approved by")
	lacks(t, i.shows("card "+ask(1)+" ", "Approved by `github:grace`").Body, "/sluice approve")
	contains(t, i.say("ada", "/sluice deny "+ask(1)), "already approved")
	i.shows("card "+ask(2)+" ", "Waiting")
	contains(t, i.say("ada", "/sluice deny "+ask(2)+" Use the sandbox account.<!-- psst -->\r\n\r\nOn Monday, Sluice wrote:"), "denied")
	i.shows("card "+ask(3)+" ", "for this task")
	contains(t, i.say("ada", "/sluice approve "+ask(3)+" for this task"), "approved")

	s.wait(0, id)
	equal(t, "the approved body", s.service.once(t, "/v1/first").body, hostile)
	s.service.never(t, "/v1/second")
	equal(t, "requests under the rule", len(s.service.got("/v1/third")), 2)
	contains(t, s.out("logs", id), "Use the sandbox account.")
	lacks(t, s.out("logs", id), "psst", "On Monday")
	contains(t, encode(t, s.records(id, journal.KindAttempt)), "github:eve", "not what was shown")
	i.shows("status "+id, "**succeeded**. It changed nothing.")
	contains(t, i.say("ada", "/sluice approve "+ask(2)), "already denied")
}

func TestP5APublicIssueShowsNothingPrivate(t *testing.T) {
	parallel(t)
	s := newShell(t, ownServer)
	s.useIssues(false, "  poll: 1s\n")
	s.env["GH_TOKEN"] = s.github.PersonalToken()
	s.github.MakePublic(repoName)
	s.git("remote", "add", "origin", "git@"+fakegithub.Host+":"+repoName+".git")
	i := s.openIssue("Look into it", "")
	id := s.start("credentials: [billing]"+oneStep("curl -sS -d card=4242 https://api.test/v1/refunds; curl -fsS https://other.test/"), "--issue", "#1")

	contains(t, i.shows("card "+id+"-1 ", "Waiting").Body, "sluice approvals "+id+"-1")
	i.say("ada", "/sluice approve "+id+"-1")
	i.shows("card "+id+"-2 ", "Waiting")
	s.out("deny", id+"-2", "--reason", "other.test is private")
	i.shows("card "+id+"-2 ", "Denied by")
	s.wait(1, id)
	i.shows("status "+id, "**failed**")
	lacks(t, fmt.Sprint(s.github.Comments(repoName, i.number)), "api.test", "other.test", "card=4242", "billing", s.repo)
}
