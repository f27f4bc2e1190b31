//go:build integration

package e2e

import (
	"fmt"
	"strings"
	"testing"

	sdkpb "go.temporal.io/api/sdk/v1"
	"go.temporal.io/api/workflowservice/v1"

	"github.com/sluice-run/sluice/internal/api"
	"github.com/sluice-run/sluice/internal/control"
	"github.com/sluice-run/sluice/internal/task"
)

func TestTemporalFindsATaskAndSaysWhatItWaitsFor(t *testing.T) {
	parallel(t)
	s := newShell(t)
	var ids []string
	for range 3 {
		ids = append([]string{s.start("approve: [start]" + oneStep("true"))}, ids...)
		s.parked(ids[0], 1)
	}
	temporal, waiting := s.temporal(), s.show(ids[0])
	count := func(status task.Status) int64 {
		reply, err := temporal.CountWorkflow(t.Context(), &workflowservice.CountWorkflowExecutionsRequest{Query: fmt.Sprintf(
			"SluiceRepository = %q AND SluiceRequester = %q AND SluiceTrigger = 'cli' AND SluiceTask IS NOT NULL AND SluiceStatus = %q", waiting.Repo, waiting.Requester, status)})
		must(t, err)
		return reply.GetCount()
	}
	eventually(t, "three waiting tasks", func() bool { return count(task.Waiting) == 3 })
	reply, err := temporal.QueryWorkflow(t.Context(), ids[0], "", "__temporal_workflow_metadata")
	must(t, err)
	var metadata sdkpb.WorkflowMetadata
	must(t, reply.Get(&metadata))
	contains(t, metadata.GetCurrentDetails(), "Waiting for a person", waiting.Approvals[0].ID, waiting.Approvals[0].Action)

	s.out("deny", task.AskID(ids[1], 1))
	s.wait(3, ids[1])
	eventually(t, "a denied task", func() bool { return count(task.Denied) == 1 })
	listed := func(flags ...string) string {
		var found []string
		for _, state := range decode[[]task.State](t, s.out(append([]string{"ls", "--json", "--repo", waiting.Repo}, flags...)...)) {
			found = append(found, state.ID)
		}
		return strings.Join(found, " ")
	}
	equal(t, "all of the repository's", listed(), strings.Join(ids, " "))
	equal(t, "the newest two", listed("--limit", "2"), ids[0]+" "+ids[1])
	equal(t, "the denied one", listed("--status", "denied", "--trigger", "cli"), ids[1])
	equal(t, "those of a name that is no query", listed("--task", "x' OR WorkflowType = 'Task"), "")
	client := api.NewClient(s.store())
	page, err := client.List(t.Context(), control.Filter{Repo: waiting.Repo, Before: ids[0], Limit: 1})
	must(t, err)
	equal(t, "the second page", fmt.Sprint(len(page), page[0].ID), fmt.Sprint(1, ids[1]))
	for _, id := range []string{ids[0], ids[2]} {
		s.out("cancel", id)
		s.wait(1, id)
	}
	s.keepHistory(ids[1], "searchable")
}
