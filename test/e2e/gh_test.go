//go:build integration && full

package e2e

import (
	"os/exec"
	"testing"
)

func TestClientsGhBrowsesAndClones(t *testing.T) {
	parallel(t)
	gh, err := exec.LookPath("gh")
	if err != nil {
		t.Fatal("this test needs gh: apt-get install gh")
	}
	s := newShell(t, clientsDriver)
	s.useGitHub(true)
	install := s.offer("gh", gh)
	s.git("-C", s.github.RepoDir(repoName), "branch", "topic", "main")
	s.github.OpenPull(repoName, "eve", "topic", "")
	s.moreGitHub("  access: [{read: [acme/other]}]\n", "")
	id := s.run(0, "scope: {allow: [{github: read oss/tools}, {github: read self}, {github: read acme/other}], otherwise: deny}"+oneStep(tryScript+install+`
try list gh pr list
try view gh pr view 1
try describe gh repo view acme/other
try clone gh repo clone acme/other /tmp/other -- -q
cat /tmp/other/sub/file
try stranger gh repo clone evil/drop /tmp/drop`), "--repo", repoURL).ID
	contains(t, s.rawOutput(id), "1\tMerge topic\ttopic\tOPEN", "list worked", "Please merge.", "view worked",
		"name:\tacme/other", "hello", "describe worked", "clone worked\nbelow", "stranger failed")
	equal(t, "requests about the stranger's", s.reachedGitHub("evil"), 0)
}
