//go:build integration

package e2e

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"filippo.io/age"
	"go.temporal.io/api/workflowservice/v1"

	"github.com/sluice-run/sluice/internal/config"
	"github.com/sluice-run/sluice/internal/control"
	"github.com/sluice-run/sluice/internal/journal"
	"github.com/sluice-run/sluice/internal/task"
)

func TestAServerReportsOnItselfAndReloads(t *testing.T) {
	parallel(t)
	s := newShell(t, ownServer)
	first, second := freeAddress(t), freeAddress(t)
	s.env["METRICS_TOKEN"] = "metrics" + s.secret
	monitorAt := func(address string) {
		s.configure("monitoring: {address: '" + address + "', token: {env: METRICS_TOKEN}}\n")
	}
	get := func(address, path, token string) (int, string) {
		reply := fetch(t, http.MethodGet, "http://"+address+path, token, "")
		return reply.status, reply.text
	}
	monitorAt(first)
	s.env["NOTIFY_SOCKET"] = "@sluice-test-" + task.NewID()
	systemd, err := net.ListenUnixgram("unixgram", &net.UnixAddr{Name: s.env["NOTIFY_SOCKET"], Net: "unixgram"})
	must(t, err)
	defer systemd.Close()
	server := s.spawn(s.command("sluice", "serve", "--log-format", "json"))
	eventually(t, "the server", func() bool { return strings.Contains(server.stderr.String(), `"msg":"serving"`) })
	said := make([]byte, 64)
	n, err := systemd.Read(said)
	must(t, err)
	equal(t, "what systemd was told", string(said[:n]), "READY=1")

	id := s.start("credentials: [billing]" + oneStep("curl -sS -d 1234 https://api.test/v1/refunds"))
	ask := s.parked(id, 1)
	for path, want := range map[string]int{"/healthz": http.StatusOK, "/readyz": http.StatusOK, "/metrics": http.StatusUnauthorized} {
		status, _ := get(first, path, "wrong")
		equal(t, path, status, want)
	}
	eventually(t, "the waiting task in the metrics", func() bool {
		_, text := get(first, "/metrics", s.env["METRICS_TOKEN"])
		return strings.Contains(text, `sluice_tasks{status="waiting"} 1`)
	})

	// A file that cannot be used changes nothing.
	taken, err := new(net.ListenConfig).Listen(t.Context(), "tcp", second)
	must(t, err)
	monitorAt(second)
	_, stderr := s.sluice(2, "reload")
	contains(t, stderr, "nothing was reloaded", "`monitoring`")
	status, _ := get(first, "/readyz", "")
	equal(t, "readiness after a failed reload", status, http.StatusOK)
	must(t, taken.Close())
	must(t, server.cmd.Process.Signal(syscall.SIGHUP))
	eventually(t, "the reload", func() bool { return strings.Contains(server.stderr.String(), `"msg":"reloaded"`) })

	s.out("approve", ask.ID)
	s.wait(0, id)
	_, metrics := get(second, "/metrics", s.env["METRICS_TOKEN"])
	contains(t, metrics, `sluice_tasks_ended_total{status="succeeded"} 1`, `sluice_requests_total{verdict="ask"} 1`, fmt.Sprint(`sluice_gate_bytes_total{direction="sent"} `, s.records(id, journal.KindReply)[0].Sent, "\n"),
		`sluice_approvals_closed_total{outcome="approved"} 1`, `sluice_lease_changes_total{state="withdrawn"} 2`, `sluice_leases{state="live"} 0`,
		`sluice_reloads_total{outcome="failed"} 1`, `sluice_stage_seconds_count{outcome="ok",stage="Park"} 1`, "go_goroutines")
	lacks(t, metrics, id, "billing", s.secret)

	must(t, os.Remove(filepath.Join(s.home, "ready")))
	must(t, os.MkdirAll(filepath.Join(s.home, "ready", "in the way"), 0o700))
	eventually(t, "a folder that cannot be written to show", func() bool {
		status, text := get(second, "/readyz", "")
		return status == http.StatusServiceUnavailable && strings.Contains(text, "state folder")
	})
	_, stderr = s.sluice(1, "backup", filepath.Join(s.dir, "backup"))
	contains(t, stderr, "stop it")
	must(t, server.cmd.Process.Signal(syscall.SIGTERM))
	_, log := server.exits(0)
	var story []string
	for line := range strings.Lines(log) {
		if entry := decode[struct{ Msg, Task string }](t, line); entry.Task == id {
			story = append(story, entry.Msg)
		}
	}
	equal(t, "the task in the log", strings.Join(story, ", "), "task started, approval asked, approval closed, task ended")
	lacks(t, log, s.secret)
}

func TestARestoredFolderFinishesItsTasks(t *testing.T) {
	parallel(t)
	s := newShell(t, ownServer)
	done := s.run(0, oneStep("echo one >one"))
	id := s.start("credentials: [billing]\nsteps:\n  - run: echo kept >first\n  - run: cat first; curl -fsS -d 1 https://api.test/v1/refunds >second\n")
	s.parked(id, 1)
	key, err := age.GenerateX25519Identity()
	must(t, err)
	file, keyFile := filepath.Join(s.dir, "backup"), filepath.Join(s.dir, "backup.key")
	writeFile(t, keyFile, key.String()+"\n", 0o600)
	s.out("backup", "--recipient", key.Recipient().String(), file)
	s.out("cancel", id)
	s.wait(1, id)
	s.out("stop")

	again := newShell(t, ownServer)
	again.out("restore", "--identity", keyFile, file)
	contains(t, again.out("diff", done.ID), "+one")
	again.out("audit", "verify", done.ID)
	_, stderr := again.sluice(1, "run", again.taskFile(oneStep("true")))
	contains(t, stderr, "restored from a backup")
	again.out("halt", "--lift")
	// The sandbox is not in the backup, so the step runs again from its checkpoint.
	again.out("approve", again.parked(id, 1).ID)
	again.until(id, "the end, or another ask", func(state task.State) bool {
		if state.Parked && len(state.Approvals) > 0 {
			again.out("approve", state.Approvals[0].ID)
		}
		return state.Status.Final()
	})
	state := again.wait(0, id)
	equal(t, "the first step's work", s.git("show", state.Branch+":first"), "kept")
	s.service.once(t, "/v1/refunds")
}

func TestRetentionRemovesARecordAndLeavesItsEvidence(t *testing.T) {
	parallel(t)
	s := newShell(t, ownServer)
	s.configure("retention: {tasks: 30d, evidence: 90d, mirrors: 60d}\n")
	server := s.spawn(s.command("sluice", "serve"))
	eventually(t, "the server", func() bool { return strings.Contains(server.stderr.String(), "msg=serving") })
	temporal := s.temporal()
	eventually(t, "the namespace's retention", func() bool {
		described, err := temporal.WorkflowService().DescribeNamespace(t.Context(), &workflowservice.DescribeNamespaceRequest{Namespace: "sluice"})
		return err == nil && described.GetConfig().GetWorkflowExecutionRetentionTtl().AsDuration() == 30*24*time.Hour
	})
	ended := s.run(1, oneStep("echo unpublished >one; false"))
	waiting := s.start("approve: [start]" + oneStep("true"))
	cfg, err := config.Load(s.env["SLUICE_CONFIG"])
	must(t, err)
	after := func(days time.Duration) control.Expired {
		expired, err := control.New(s.store(), temporal).Expire(t.Context(), "sluice", cfg, time.Now().Add(days*24*time.Hour))
		must(t, err)
		return expired
	}

	contains(t, s.out("prune", "--tasks"), "Removed 0 tasks")
	other := filepath.Join(s.dir, "other.yml")
	writeFile(t, other, "retention: 1d\n", 0o600)
	_, stderr := s.sluice(2, "prune", "--tasks", "--config", other)
	contains(t, stderr, "the server keeps tasks as")
	equal(t, "after 29 days", after(29), control.Expired{})
	contains(t, s.out("diff", ended.ID), "+unpublished")
	equal(t, "after 61 days, with the mirror in use", after(61), control.Expired{Tasks: 1})
	eventually(t, "the history to go", func() bool { return len(s.tasks()) == 1 })
	equal(t, "the record is there", exists(filepath.Join(s.home, "tasks", ended.ID)), false)
	contains(t, s.out("audit", "export", ended.ID), "payload")
	s.out("audit", "verify", ended.ID)

	s.out("approve", s.parked(waiting, 1).ID)
	s.wait(0, waiting)
	equal(t, "after 91 days", after(91), control.Expired{Tasks: 1, Bundles: 2, Mirrors: 1})
	contains(t, s.out("audit", "ledger"), "expired")

	orphan := s.run(0, oneStep("echo again >two")).ID
	bundles, err := filepath.Glob(filepath.Join(s.home, "evidence", "bundles", orphan+"*"))
	must(t, errors.Join(err, os.Remove(bundles[0])))
	_, err = control.New(s.store(), temporal).Expire(t.Context(), "sluice", cfg, time.Now().Add(31*24*time.Hour))
	contains(t, fmt.Sprint(err), orphan, "kept for good")
	contains(t, s.out("diff", orphan), "+again")
	must(t, server.cmd.Process.Signal(syscall.SIGTERM))
	server.exits(0)
}
