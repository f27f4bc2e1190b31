//go:build integration

package e2e

import (
	"fmt"
	"path/filepath"
	"strings"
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

func TestP6AStoppedServerLeavesNoGoodToken(t *testing.T) {
	parallel(t)
	s := newShell(t, ownServer)
	s.useGitHub(true)
	id := s.start(mayPoll+oneStep("echo begun >begun; cat begun; "+awaitFlag), "--repo", repoURL)
	s.printed(id, "begun")
	equal(t, "good tokens while it runs", s.goodTokens(), 1)
	s.out("stop")
	s.tokensRefused()
	s.service.flag.Store(true)
	s.pullRequest(s.wait(0, id))
}
