//go:build integration && full

package e2e

import (
	"strings"
	"testing"

	"github.com/sluice-run/sluice/internal/journal"
)

func TestP5OneApprovalStartsOneSubTask(t *testing.T) {
	parallel(t)
	s := newShell(t)
	s.configure("ceiling: {ask: [tool: sluice/delegate]}")
	// Identical calls join one ask if they come before the sandbox is frozen, and the next if not.
	id := s.start(oneStep("for n in 1 2 3 4 5 6 7 8; do sluice delegate --run true & done; wait"))
	s.out("approve", s.asked(id, 1).ID)
	s.out("deny", s.asked(id, 2).ID)
	equal(t, "the children", len(s.wait(0, id).Children), 1)
}

func TestP4ASubTaskCannotReachAServerThatItWasNotGiven(t *testing.T) {
	parallel(t)
	s := newShell(t)
	tracker := s.useTracker("")
	id := s.start("mcp: {" + trackerServer + "}\nscope: {allow: [{http: '* http://tracker.test/**'}, {tcp: 'tracker.test:9000'}]}" + oneStep(delegating("work", `
curl -sS -d '{"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "delete_repo"}}' http://tracker.test/mcp
python3 -c '
import socket
s = socket.create_connection(("tracker.test", 9000))
s.sendall(b"GET /tunnelled HTTP/1.0\r\n\r\n")
s.recv(1)' || true`, "--no-credentials")))
	s.out("approve", s.asked(id, 1).ID)
	child := s.wait(0, id).Children[0].ID
	refusals := 0
	for _, r := range s.records(child, journal.KindRequest) {
		if strings.Contains(r.Reason, "which this sub-task was not given") {
			refusals++
		}
	}
	equal(t, "refusals of the request and the tunnel", refusals, 2)
	equal(t, "the calls", len(tracker.Calls()), 0)
}
