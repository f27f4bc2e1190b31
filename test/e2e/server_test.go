//go:build integration

package e2e

import (
	"fmt"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

func (s *shell) serverPID() int {
	s.t.Helper()
	return decode[int](s.t, readFile(s.t, filepath.Join(s.home, "server.lock")))
}

func TestTwoShellsShareAServerAndNothingElse(t *testing.T) {
	parallel(t)
	// Longer than a socket's path may be, with what a shell, QEMU or a URL would read.
	state := filepath.Join(t.TempDir(), strings.Repeat("a long name, with spaces ", 5), "50% é?#'s state")
	first, second := newShell(t, stateIn(state)), newShell(t, stateIn(state))
	text := "credentials: [billing]\nscope: {allow: [{http: GET http://api.test/**}]}" + oneStep("curl -fsS http://api.test/v1/me >me")

	id := first.start(text)
	server := first.serverPID()
	second.run(0, text)
	first.wait(0, id)
	for _, s := range []*shell{first, second} {
		equal(t, "the credential", s.service.once(t, "/v1/me").authorization, "Bearer "+s.secret)
	}
	delete(second.env, "BILLING_TOKEN")
	contains(t, second.run(1, text).Error, "BILLING_TOKEN")
	equal(t, "the server", second.serverPID(), server)
	lacks(t, readFile(t, fmt.Sprintf("/proc/%d/environ", server)), first.secret)
}

func TestAStepOutlivesItsServer(t *testing.T) {
	parallel(t)
	s := newShell(t, ownServer)
	s.useGitHub(true)
	id := s.start("scope: {allow: [{http: GET http://api.test/flag}]}"+oneStep(`
(until curl -fs http://api.test/flag; do sleep 1; done; touch /tmp/done) &
n=0
until [ -e /tmp/done ]; do n=$((n+1)); echo "line $n"; sleep 0.05; done
echo $n >count`), "--repo", repoURL)
	goesOn := func() {
		t.Helper()
		s.printed(id, fmt.Sprintf("line %d\n", strings.Count(s.out("logs", id), "\n")+5))
	}
	goesOn()
	s.out("stop")
	equal(t, "processes after a stop", processesUnder(s.home), nil)
	s.tokensRefused()

	follower := s.spawn(s.command("sluice", "logs", id, "-f"))
	goesOn()
	sandbox, server := processesUnder(s.live(id)), s.serverPID()
	must(t, syscall.Kill(server, syscall.SIGKILL))
	eventually(t, "the follower to start a server", func() bool {
		pid := readFile(t, filepath.Join(s.home, "server.lock"))
		return pid != "" && decode[int](t, pid) != server
	})
	goesOn()
	equal(t, "the sandbox's process after the crash", processesUnder(s.live(id)), sandbox)
	s.service.flag.Store(true)
	state := s.wait(0, id)

	var want strings.Builder
	for n := range decode[int](t, s.git("-C", s.github.RepoDir(repoName), "show", s.pullRequest(state).Head+":count")) {
		fmt.Fprintf(&want, "line %d\n", n+1)
	}
	followed, _ := follower.exits(0)
	equal(t, "the followed output", followed, want.String())
	equal(t, "the stored output", s.out("logs", id), want.String())
	s.out("audit", "verify", id)
}
