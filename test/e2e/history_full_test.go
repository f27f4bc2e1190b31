//go:build integration && full

package e2e

import (
	"fmt"
	"testing"
	"time"

	"github.com/sluice-run/sluice/internal/api"
	"github.com/sluice-run/sluice/internal/control"
	"github.com/sluice-run/sluice/internal/journal"
	"github.com/sluice-run/sluice/internal/task"
)

// Every approval takes the longest way: the task parks, and its credential is revoked and minted anew.
func TestAHundredThousandRequestsAndFiveHundredApprovalsFitAHistory(t *testing.T) {
	const requests, approvals = 100_000, 500
	s := newShell(t, ownServer)
	id := s.start(fmt.Sprintf(`credentials: [billing]
scope: {allow: [{http: GET http://api.test/**}]}
limits: {asks: %[2]d, time: 2h, memory: 512MiB, cpus: 1, disk: 2GiB}
steps:
  - run: |
      for n in $(seq %[2]d); do curl -fsS -d $n http://api.test/v1/refunds/$n >/dev/null; done
      curl -fsS --parallel --parallel-max 16 'http://api.test/v1/items/[1-%[1]d]' >/dev/null
`, requests, approvals))
	client := api.NewClient(s.store())
	for {
		state, err := client.Get(t.Context(), id)
		must(t, err)
		if state.Status.Final() {
			equal(t, "the task's end: "+state.Error, state.Status, task.Succeeded)
			break
		}
		if !state.Parked || len(state.Approvals) == 0 {
			time.Sleep(50 * time.Millisecond)
			continue
		}
		_, err = client.Decide(t.Context(), state.Approvals[0].ID, control.Answer{Approve: true})
		must(t, err)
	}
	equal(t, "replies", len(s.records(id, journal.KindReply)), requests+approvals)
	equal(t, "decisions", len(s.records(id, journal.KindDecision)), approvals)
	described, err := s.temporal().DescribeWorkflowExecution(t.Context(), id, "")
	must(t, err)
	info := described.GetWorkflowExecutionInfo()
	t.Logf("the history has %d events and %.1f MiB", info.GetHistoryLength(), float64(info.GetHistorySizeBytes())/(1<<20))
	if info.GetHistoryLength() > 40_000 || info.GetHistorySizeBytes() > 25<<20 {
		t.Error("that leaves too little room for waits, resumes and longer asks")
	}
	s.wait(0, id)
	s.out("audit", "verify", id)
}
