//go:build integration

package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/sluice-run/sluice/internal/journal"
	"github.com/sluice-run/sluice/test/fakegithub"
)

// commentScript defines `comment ID`, which comments by GraphQL.
const commentScript = tryScript + `
comment() { curl -fsS -d '{"query":"mutation{addComment(input:{subjectId:\"'$1'\",body:\"hi\"}){commentEdge{node{url}}}}"}' $web/api/graphql; }
`

func (s *shell) lookups(id string) (about []string) {
	for _, r := range s.records(id, journal.KindLookup) {
		about = append(about, strings.TrimSuffix(strings.TrimPrefix(r.Action, "look up "), " on GitHub"))
	}
	return about
}

// reachedGitHub counts the requests that had a text in their path or their GraphQL.
func (s *shell) reachedGitHub(text string) (count int) {
	for _, r := range s.github.Requests() {
		if strings.Contains(r.Path, text) {
			count++
		}
	}
	return count + len(slices.DeleteFunc(s.github.Queries(), func(query string) bool { return !strings.Contains(query, text) }))
}

func TestP9LookUpsOnGitHubAreWrittenDownAndNeverMadeForWhatIsDenied(t *testing.T) {
	parallel(t)
	s := newShell(t)
	s.useGitHub(true)
	s.github.AddRepo("oss/tool", s.repo)
	s.github.MakePublic("oss/tool")
	s.github.OpenIssue(repoName, "eve", "Help", "")
	id := s.run(0, "scope: {allow: [{github: read oss/*}, {github: comment self}], otherwise: deny}"+oneStep(commentScript+`
try public curl -fsS $web/raw/oss/tool/main/README
try own comment I_1_1
try name curl -fsS $api/repos/evil/denied
try node curl -fsS -d '{"query":"mutation{closeIssue(input:{issueId:\"denied\"}){clientMutationId}}"}' $web/api/graphql`), "--repo", repoURL).ID
	contains(t, s.out("logs", id), "public worked", "own worked", "name failed", "node failed")
	equal(t, "the look-ups", s.lookups(id), []string{"the repository oss/tool", "the node I_1_1"})
	equal(t, "the bytes that the guest chose", s.records(id, journal.KindLookup)[0].Sent, int64(len("oss/tool")))
	equal(t, "requests about what was denied", s.reachedGitHub("denied"), 0)
}

func TestP5AMarkedTaskCarriesNothingOutInALookUp(t *testing.T) {
	parallel(t)
	s := newShell(t)
	s.useGitHub(true)
	s.github.AddRepo("oss/tool", s.repo)
	s.github.MakePublic("oss/tool")
	number := s.github.OpenIssue(repoName, "eve", "Help", "")
	s.env["WIDE"] = s.github.PersonalToken()
	s.credentials = "  wide: {from: {env: WIDE}, for: ['https://" + fakegithub.Host + "/api/v3/repos/bound/**']}\n"
	s.moreGitHub("", "sensitive: [{repos: ["+repoName+"]}]")
	id := s.start("credentials: [wide]\nscope: {allow: [{github: '* *'}]}"+oneStep(commentScript+`
try own comment I_1_1
try name curl -fsS $api/repos/evil/payroll-1
try node comment payroll-2
try bound curl -fsS -d '{"title":"a"}' $api/repos/bound/payroll-3/issues
try public curl -fsS $web/raw/oss/tool/main/README
try private curl -fsS $web/raw/acme/other/main/README`), "--repo", repoURL)
	for i, verb := range []string{"deny", "deny", "deny", "approve", "approve"} {
		ask := s.parked(id, i+1)
		contains(t, ask.Reason, "sensitive repository "+repoName)
		equal(t, fmt.Sprint("requests about oss/tool at ask ", i+1), s.reachedGitHub("oss/tool") > 0, i > 3)
		s.out(verb, ask.ID)
	}
	s.wait(0, id)
	contains(t, s.out("logs", id), "own worked", "name failed", "node failed", "bound failed", "public worked", "private worked")
	equal(t, "requests with the data", s.reachedGitHub("payroll"), 0)
	equal(t, "the comments", len(s.github.Comments(repoName, number)), 1)
	equal(t, "the look-ups", slices.Compact(s.lookups(id)), []string{"the IDs in " + repoName, "the repository oss/tool", "the repository acme/other"})
	equal(t, "the tokens", [][]string{s.minted("oss/tool"), s.minted("acme/other")}, [][]string{nil, {"[acme/other] map[contents:read metadata:read]"}})
}
