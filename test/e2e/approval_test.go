//go:build integration

package e2e

import (
	"bytes"
	"crypto/ed25519"
	"fmt"
	"io"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"go.temporal.io/sdk/client"
	"golang.org/x/sys/unix"

	"github.com/sluice-run/sluice/internal/journal"
	"github.com/sluice-run/sluice/internal/task"
)

func TestP8AParkedRequestOutlastsItsTimeoutAndTheServer(t *testing.T) {
	takeSlot(t) // first in line, so that the others run during its minute
	t.Parallel()
	s := newShell(t, aboutTheVM, ownServer)
	id := s.start("credentials: [billing]" + oneStep(`
echo kept >/dev/shm/memory
curl -fsS --max-time 30 -d order=7 https://api.test/v1/refunds
curl -fsS --max-time 30 -d order=8 http://api.test/v1/again
cat /dev/shm/memory
date +%s`))
	first := s.parked(id, 1)
	equal(t, "the parked task's lease", s.show(id).Leases[0].State, task.LeaseWithdrawn)
	equal(t, "processes under the state folder", processesUnder(s.home), nil)
	s.out("stop")
	idleUntil(first.Asked.Add(time.Minute))
	s.service.never(t, "")

	delete(s.env, "BILLING_TOKEN")
	s.out("approve", first.ID)
	second := s.parked(id, 2)
	s.service.never(t, "/v1/again")
	s.out("approve", second.ID)
	s.wait(0, id)

	output, clock, _ := strings.Cut(s.out("logs", id), "kept\n")
	equal(t, "the output", output, "served POST https://api.test/v1/refunds\nserved POST http://api.test/v1/again\n")
	if guest := time.Unix(decode[int64](t, clock), 0); guest.Before(second.Asked.Add(-5 * time.Second)) {
		t.Errorf("the guest's date was still %s, after an ask at %s", guest, second.Asked)
	}
	sent := s.service.once(t, "/v1/refunds")
	equal(t, "what the service got", []string{sent.body, sent.authorization}, []string{"order=7", "Bearer " + s.secret})
	s.service.once(t, "/v1/again")

	// Withdrawing the lease is the last of parking.
	var asked, decided time.Time
	parkings := 0
	for _, r := range s.records(id, "") {
		switch {
		case r.Kind == journal.KindAsk:
			asked = r.Time
		case r.Kind == journal.KindLease && r.Lease.State == task.LeaseWithdrawn && !asked.IsZero():
			t.Logf("from the ask to parked: %s", r.Time.Sub(asked))
			equal(t, "it parked within ten seconds", r.Time.Sub(asked) < 10*time.Second, true)
			asked, parkings = time.Time{}, parkings+1
		case r.Kind == journal.KindDecision:
			decision, err := r.Decision.Unverified()
			must(t, err)
			decided = decision.At
		case r.Kind == journal.KindReply:
			t.Logf("from the approval to the reply: %s", r.Time.Sub(decided))
		}
	}
	equal(t, "parkings", parkings, 2)
}

func TestP5OnlyASignedDecisionOnThisVeryRequestCounts(t *testing.T) {
	parallel(t)
	s := newShell(t)
	id := s.start("credentials: [billing]" + oneStep(`
for n in 1 2; do curl -sS -w 'status %{http_code}\n' -H 'X-Order: 7' -d amount=5 http://api.test/v1/refunds; done`))
	ask := s.parked(id, 1)
	contains(t, s.out("approvals", ask.ID), "POST http://api.test/v1/refunds", "X-Order: 7", "amount=5", "billing")

	temporal, key := s.temporal(), s.store().SigningKey()
	_, stranger, err := ed25519.GenerateKey(nil)
	must(t, err)
	sign := func(key ed25519.PrivateKey, ask, digest string, approve bool) task.Signed[task.Decision] {
		signed, err := task.Sign(key, task.Decision{Format: task.Format, Ask: ask, Digest: digest, Approve: approve, By: "test", At: time.Now()})
		must(t, err)
		return signed
	}
	refused := func(why string, signed task.Signed[task.Decision]) {
		t.Helper()
		handle, err := temporal.UpdateWorkflow(t.Context(), client.UpdateWorkflowOptions{
			WorkflowID: id, UpdateName: task.UpdateDecide, Args: []any{signed}, WaitForStage: client.WorkflowUpdateStageCompleted,
		})
		if err == nil {
			err = handle.Get(t.Context(), nil)
		}
		contains(t, fmt.Sprint(err), why)
	}
	genuine, altered := sign(key, ask.ID, ask.Digest, true), sign(key, ask.ID, ask.Digest, false)
	altered.Body = bytes.Replace(altered.Body, []byte(`"approve":false`), []byte(`"approve":true`), 1)
	refused("not signed", task.Signed[task.Decision]{Body: genuine.Body})
	refused("not signed", sign(stranger, ask.ID, ask.Digest, true))
	refused("not signed", altered)
	refused("something other", sign(key, ask.ID, "another digest", true))
	equal(t, "what waits after the bad decisions", s.parked(id, 1), ask)
	s.service.never(t, "")

	s.out("approve", ask.ID)
	_, stderr := s.sluice(1, "deny", ask.ID)
	contains(t, stderr, "already approved")
	// The very same request asks again, and the earlier yes does not answer it.
	again := s.parked(id, 2)
	refused("no longer waiting", genuine)
	s.out("deny", again.ID, "--reason", "one refund is enough")
	s.wait(0, id)
	_, stderr = s.sluice(1, "approve", again.ID)
	contains(t, stderr, "already denied")
	contains(t, s.out("logs", id), "status 200", "one refund is enough\n", "status 403")
	equal(t, "the body", s.service.once(t, "/v1/refunds").body, "amount=5")
}

func TestP5SilenceMeansNo(t *testing.T) {
	parallel(t)
	s := newShell(t)
	s.configure("approvals: {expire: 4s}")
	state := s.run(0, oneStep(`curl -sS -w 'status %{http_code}\n' -d x http://api.test/held`))
	contains(t, s.out("logs", state.ID), "nobody approved it in time\n", "status 403")
	_, stderr := s.sluice(1, "approve", task.AskID(state.ID, 1))
	contains(t, stderr, "expired")
	s.service.never(t, "")
	s.keepHistory(state.ID, "expired")

	equal(t, "the status after an expired start", s.run(3, "approve: [start]"+oneStep("true")).Status, task.Denied)
}

func TestP5AnUnsignedStartRunsNothing(t *testing.T) {
	parallel(t)
	s := newShell(t)
	// All but the signature is as `sluice run` would have left it.
	record, err := s.store().Task(task.NewID())
	must(t, err)
	must(t, record.Create(task.Origin{Config: s.env["SLUICE_CONFIG"], Env: s.command("sluice").Env}))
	start := task.Start{Format: task.Format, ID: record.ID(), Name: "task", FileName: "task.yml", Repo: task.Repo{Location: s.repo, Local: true}}
	start.File, err = record.Put(strings.NewReader(oneStep("true")))
	must(t, err)
	_, err = s.temporal().ExecuteWorkflow(t.Context(), client.StartWorkflowOptions{ID: start.ID, TaskQueue: task.Queue},
		task.Workflow, task.Signed[task.Start]{Body: []byte(encode(t, start))})
	must(t, err)
	contains(t, s.wait(1, start.ID).Error, "not signed by this installation")
	equal(t, "the journal's records of a sandbox", len(s.records(start.ID, journal.KindSandbox)), 0)
}

// atTerminal starts a command on a pseudo-terminal, and returns its screen and keyboard.
func (s *shell) atTerminal(args ...string) (j *job, press func(string)) {
	s.t.Helper()
	outer, err := os.OpenFile("/dev/ptmx", os.O_RDWR|syscall.O_NOCTTY, 0)
	must(s.t, err)
	s.t.Cleanup(func() { _ = outer.Close() })
	must(s.t, unix.IoctlSetPointerInt(int(outer.Fd()), unix.TIOCSPTLCK, 0))
	number, err := unix.IoctlGetUint32(int(outer.Fd()), unix.TIOCGPTN)
	must(s.t, err)
	inner, err := os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|syscall.O_NOCTTY, 0)
	must(s.t, err)
	cmd := s.command("sluice", args...)
	cmd.Env = append(cmd.Env, "NO_COLOR=1")
	cmd.Stdin, cmd.Stdout, cmd.Stderr, cmd.SysProcAttr.Setctty = inner, inner, inner, true
	j = s.spawn(cmd)
	must(s.t, inner.Close())
	go func() { _, _ = io.Copy(&j.stdout, outer) }() // until the command has gone
	return j, func(keys string) {
		_, err := outer.WriteString(keys)
		must(s.t, err)
	}
}

func TestP5AtTheTerminalOnlyAnExplicitYesApproves(t *testing.T) {
	parallel(t)
	s := newShell(t)
	run, press := s.atTerminal("run", s.taskFile(oneStep(`
for path in enter vague yes; do curl -sS -d x http://api.test/$path; done`)))
	press("y\n") // typed ahead, and so no answer
	for i, answer := range []string{"\n", "yeah\n", "n\n", "yes\n"} {
		eventually(t, "a prompt", func() bool { return strings.Count(run.stdout.String(), "[y/N]") > i })
		press(answer)
	}
	run.exits(0)
	s.service.never(t, "/enter", "/vague")
	s.service.once(t, "/yes")
	_, rest, _ := strings.Cut(run.stdout.String(), "Approved ")
	id, _, _ := strings.Cut(rest, "-3")
	equal(t, "decisions", len(s.records(id, journal.KindDecision)), 3)
	s.tornDown(id)
}

func TestGatesAtTheStartAndAtPublishing(t *testing.T) {
	parallel(t)
	s := newShell(t)
	text := "approve: [start, publish]" + oneStep("echo new >new")

	id := s.start(text)
	s.out("deny", s.parked(id, 1).ID, "--reason", "not today")
	contains(t, s.wait(3, id).Error, "not today")
	equal(t, "records of a sandbox after a denied start", len(s.records(id, journal.KindSandbox)), 0)

	id = s.start(text)
	s.out("approve", s.parked(id, 1).ID)
	ask := s.parked(id, 2)
	contains(t, s.out("approvals", ask.ID, "--body"), "+new")
	s.out("deny", ask.ID)
	equal(t, "the status", s.wait(3, id).Status, task.Denied)
	contains(t, s.out("diff", id), "+new")
	equal(t, "branches so far", s.git("branch", "--list", "sluice/*"), "")
	s.keepHistory(id, "denied")

	id = s.start(text)
	s.out("approve", s.parked(id, 1).ID)
	s.out("approve", s.parked(id, 2).ID)
	equal(t, "the published file", s.git("show", s.wait(0, id).Branch+":new"), "new")
}

func TestP4ChangeRulesGuardPublishing(t *testing.T) {
	parallel(t)
	s := newShell(t)
	state := s.run(3, "scope: {deny: [{change: sub/**}]}"+oneStep("mv sub/file moved"))
	contains(t, state.Error, "sub/file", "change: sub/**")

	id := s.start("scope: {ask: [{change: README}]}" + oneStep("echo more >>README"))
	ask := s.parked(id, 1)
	contains(t, ask.Reason, "change: README")
	s.configure("ceiling: {deny: [{change: README}]}")
	s.out("approve", ask.ID)
	state = s.wait(3, id)
	contains(t, state.Error, "operator layer")
	equal(t, "branches", s.git("branch", "--list", "sluice/*"), "")
}
