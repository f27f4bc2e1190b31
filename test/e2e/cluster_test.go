//go:build integration && full

package e2e

import (
	"bufio"
	"crypto/ed25519"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/converter"

	"github.com/sluice-run/sluice/internal/control"
	"github.com/sluice-run/sluice/internal/journal"
	"github.com/sluice-run/sluice/internal/task"
	"github.com/sluice-run/sluice/test/fakegithub"
)

// sink is sink.test. It counts the lines that each secret brings, and never answers.
type sink struct {
	mu    sync.Mutex
	lines map[string]int
}

func (s *shell) startSink() *sink {
	k := &sink{lines: map[string]int{}}
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		for lines := bufio.NewScanner(r.Body); lines.Scan(); {
			k.mu.Lock()
			k.lines[r.URL.Path+" "+strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer "+s.secret+"-")]++
			k.mu.Unlock()
		}
		_, _ = io.Copy(io.Discard, r.Body)
		<-r.Context().Done()
	}))
	s.t.Cleanup(func() { server.CloseClientConnections(); server.Close() })
	s.moreHosts += fmt.Sprintf("  sink.test: {address: %q}\n", server.Listener.Addr())
	s.credentials += "  sink: {from: {env: BILLING_TOKEN}, for: [\"http://sink.test/**\"]}\n"
	return k
}

func (k *sink) got(path string, from *machine) int {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.lines[path+" "+from.name]
}

// sentBy counts the requests that the service has had from a machine.
func (s *shell) sentBy(m *machine) int {
	return len(slices.DeleteFunc(s.service.got(""), func(c call) bool { return !strings.HasSuffix(c.authorization, m.name) }))
}

const (
	mayDoAll = "credentials: [billing, sink]\nscope: {allow: [{http: GET http://api.test/**}, {http: \"* http://sink.test/**\"}]}\n"
	// awaitOwnFlag polls with a credential.
	awaitOwnFlag = "until curl -fs http://api.test/v1/flag; do sleep 0.5; done"
)

// twoSteps is a task whose first step leaves a file that its second needs.
func twoSteps(second string) string {
	return mayDoAll + "steps:\n  - name: first\n    run: echo first on the way; echo kept >kept\n  - name: second\n    run: |\n      test -f kept\n      " + second + "\n"
}

// ends waits for a task of a cluster, and checks its record on this machine.
func (m *machine) ends(code int, id string) task.State {
	m.t.Helper()
	stdout, _ := m.sluice(code, "wait", id, "--json")
	m.sluice(0, "audit", "verify", id)
	m.sluice(0, "logs", id) // which brings its copy of the journal up to date
	return decode[task.State](m.t, stdout)
}

func (m *machine) hostsOf(id string) (hosts []string) {
	for _, r := range m.records(id, journal.KindPlace) {
		hosts = append(hosts, r.Placement.Host)
	}
	return hosts
}

func (m *machine) waits(id string) task.Ask {
	m.t.Helper()
	m.asked(id, 1)
	return m.until(id, "parking", func(s task.State) bool { return s.Parked && len(s.Approvals) > 0 }).Approvals[0]
}

func (m *machine) states() (states []string) {
	for _, other := range decode[[]control.Machine](m.t, m.out("machines", "--json")) {
		states = append(states, other.Name+" "+string(other.State))
	}
	return states
}

// rig is a cluster on its way through the test.
type rig struct {
	*site
	slack                     *workspace
	sink                      *sink
	one, two                  *machine
	worker1, worker2, worker3 *machine
}

// Each part goes on from the last. A worker starts only when a part needs another, so
// that it is known where each task runs.
func TestP7AClusterOutlivesItsMachines(t *testing.T) {
	parallel(t)
	s := newShell(t, ownServer)
	r := &rig{sink: s.startSink()}
	s.useTriggers("  poll: 1s\n", map[string]string{
		"fix": "on: {issue: {label: sluice}}\napprove: [publish]\napprovals: {by: [{slack: S0DEV}], quorum: 2}" + oneStep("echo mended >mended"),
	})
	r.slack = s.useSlack("")
	r.slack.SetGroup("S0DEV", inSlack.ada.ID, inSlack.bob.ID)
	r.site = s.startSite()
	s.configure(strings.NewReplacer("U0ADA}", "U0ADA, github: ada}", "U0BOB}", "U0BOB, github: bob}").Replace(r.slack.settings) + r.settings)
	r.one, r.two, r.worker1 = r.boot("server-1"), r.boot("server-2"), r.boot("worker-1")
	for _, part := range []struct {
		name string
		run  func()
	}{
		{"mistakes", r.mistakes}, {"an intruder in Temporal", r.intrusion}, {"a worker is killed", r.killed},
		{"a worker is stopped and continued", r.stopped}, {"a halt", r.halted}, {"a worker drains", r.drained}, {"a server is killed", r.serverKilled},
	} {
		began := time.Now()
		part.run()
		t.Logf("%s: %s", part.name, time.Since(began).Round(time.Second))
	}
	equal(t, "files of MinIO's that can be read", filesHolding(t, r.data, append(s.secrets(), "first on the way", "mended", "signing_seed", "sink.test")...), nil)
	for dir, kept := range map[string]bool{"tasks": true, "secrets": false, "live": false, "open": false} {
		found, _ := filepath.Glob(filepath.Join(r.data, "*", dir, "*"))
		equal(t, "the bucket has something under "+dir, len(found) > 0, kept)
	}
}

func (r *rig) mistakes() {
	for variable, want := range map[string]string{
		"TEMPORAL_KEY": "check the API key", "SLUICE_STORAGE_KEY": "not the key of the cluster", "MINIO_ROOT_PASSWORD": "cannot be used",
	} {
		m := r.prepare("worker-3")
		m.env[variable] = strings.Repeat("wrong", 8)
		_, said := m.sluice(1, "worker")
		contains(r.t, said, want)
	}
	_, said := r.one.sluice(2, "run", r.taskFile(oneStep("true")))
	contains(r.t, said, "give the repository's URL")
	_, said = r.prepare("worker-3").sluice(1, "ls")
	contains(r.t, said, "sluice serve")
}

func (r *rig) intrusion() {
	t, temporal := r.t, r.intruder()
	id := r.one.start("credentials: [billing]"+oneStep("curl -sS -d x http://api.test/v1/real"), "--repo", repoURL)
	ask := r.two.waits(id)
	_, stranger, err := ed25519.GenerateKey(nil)
	must(t, err)

	approval, err := task.Sign(stranger, task.Decision{Format: task.Format, Ask: ask.ID, Digest: ask.Digest, Approve: true, By: "root", At: time.Now()})
	must(t, err)
	handle, err := temporal.UpdateWorkflow(t.Context(), client.UpdateWorkflowOptions{
		WorkflowID: id, UpdateName: task.UpdateDecide, Args: []any{approval}, WaitForStage: client.WorkflowUpdateStageCompleted})
	if err == nil {
		err = handle.Get(t.Context(), nil)
	}
	contains(t, fmt.Sprint(err), "not signed by this installation")

	first, err := temporal.GetWorkflowHistory(t.Context(), id, "", false, 0).Next()
	must(t, err)
	var signedStart task.Signed[task.Start]
	must(t, converter.GetDefaultDataConverter().FromPayloads(first.GetWorkflowExecutionStartedEventAttributes().GetInput(), &signedStart))
	start, err := signedStart.Unverified()
	must(t, err)
	minted := len(r.github.Tokens())
	begin := func(id string, signed task.Signed[task.Start], queue string, shown task.State) client.WorkflowRun {
		run, err := temporal.ExecuteWorkflow(t.Context(), client.StartWorkflowOptions{ID: id, TaskQueue: queue, Memo: map[string]any{task.MemoState: shown}}, task.Workflow, signed)
		must(t, err)
		return run
	}
	for _, inCluster := range []bool{true, false} {
		start.ID, start.Cluster = task.NewID(), inCluster
		forged, err := task.Sign(stranger, start)
		must(t, err)
		contains(t, fmt.Sprint(begin(start.ID, forged, task.Queue, start.State()).Get(t.Context(), nil)), "no such task")
	}
	contains(t, fmt.Sprint(begin(task.NewID(), signedStart, task.Queue, start.State()).Get(t.Context(), nil)), "no such task")

	// A workflow that nobody runs shows what it likes: here, other words for the real ask.
	decoy, shown := task.NewID(), start.State()
	shown.Status, shown.Approvals = task.Waiting, []task.Ask{ask}
	shown.Approvals[0].Action = "GET http://api.test/harmless"
	begin(decoy, signedStart, "nobody", shown)
	equal(t, "the asks that the decoy shows", len(r.one.show(decoy).Approvals), 0)
	equal(t, "what the real task shows", r.one.show(id).Approvals[0].Action, ask.Action)
	must(t, temporal.TerminateWorkflow(t.Context(), decoy, "", ""))

	equal(t, "the tasks' tokens", len(slices.DeleteFunc(r.github.Tokens()[minted:], func(k fakegithub.Token) bool { return k.Permissions["issues"] != "" || k.Permissions["contents"] == "" })), 0)
	r.one.sluice(0, "deny", ask.ID)
	r.two.ends(0, id)
	r.service.never(t, "/v1/real")
}

func (r *rig) killed() {
	t := r.t
	// One event, seen by two servers, and a change that waits for two people.
	i := r.openIssue("It crashes", "Mend it.")
	i.label("grace", "sluice")
	fix := i.task(1)
	publish := r.one.waits(fix)
	card := r.slack.card(publish.ID, "Waiting")
	contains(t, r.slack.answer(inSlack.eve, card, "approve"), "not one of its approvers")
	contains(t, r.slack.answer(inSlack.ada, card, "approve"), "waits for more")

	parked := r.two.start(twoSteps("curl -fsS -d x http://api.test/v1/refund"), "--repo", repoURL)
	refund := r.one.waits(parked)
	running := r.one.start(twoSteps("curl -sS -m 600 -d x http://sink.test/pay; echo done >second"), "--repo", repoURL)
	terminated := r.two.start(mayDoAll+oneStep("echo begun; sleep 600"), "--repo", repoURL)
	r.one.printed(terminated, "begun")
	eventually(t, "the payment", func() bool { return r.sink.got("/pay", r.worker1) == 1 })
	equal(t, "tokens in use", r.goodTokens(), 2)
	contains(t, r.two.out("leases"), running, terminated)

	r.worker2 = r.boot("worker-2")
	r.worker1.die()
	died := time.Now()
	must(t, r.intruder().TerminateWorkflow(t.Context(), terminated, "", ""))
	eventually(t, "the tokens to be revoked", func() bool { return r.goodTokens() == 0 })
	t.Logf("its tokens were revoked after %s", time.Since(died).Round(time.Second))

	again := r.two.waits(running)
	t.Logf("its step had run again after %s", time.Since(died).Round(time.Second))
	contains(t, again.Reason, "already sent")
	r.two.sluice(0, "deny", again.ID)
	state := r.two.ends(0, running)
	contains(t, strings.Join(state.Warnings, "\n"), "its host worker-1 was lost", "outcome is unknown of POST http://sink.test/pay")
	equal(t, "runs of its first step", strings.Count(r.two.rawOutput(running), "first on the way"), 1)
	equal(t, "its hosts", r.two.hostsOf(running), []string{"worker-1", "worker-2"})
	equal(t, "payments by the second", r.sink.got("/pay", r.worker2), 0)
	contains(t, r.one.out("diff", running), "+kept", "+done")

	r.two.sluice(0, "approve", refund.ID)
	r.one.ends(0, parked)
	contains(t, r.service.once(t, "/v1/refund").authorization, "worker-2")

	equal(t, "the status of the task that was terminated", r.one.ends(1, terminated).Status, task.Cancelled)
	contains(t, r.one.leaseStates(terminated, "github"), "revoked")

	contains(t, r.slack.answer(inSlack.bob, card, "approve"), "approved by ada and bob")
	state = r.two.ends(0, fix)
	equal(t, "the commit that was published", state.Commit, state.Change.Commit)
	equal(t, "answers that did not count", len(r.two.records(fix, journal.KindAttempt)), 1)
	i.shows("status "+fix, state.PullRequest)
	r.slack.card(publish.ID, "Approved")
	equal(t, "status comments, cards on the issue, and cards in Slack",
		[]int{len(i.marked("status ")), len(i.marked("card ")), len(r.slack.holding("Approval " + publish.ID + "\n"))}, []int{1, 1, 1})
	equal(t, "tasks from the label", len(slices.DeleteFunc(r.one.tasks(), func(s task.State) bool { return s.Trigger == "" })), 1)
	r.tokensRefused()
}

func (r *rig) stopped() {
	t := r.t
	id := r.one.start(twoSteps("(while echo line; do sleep 0.1; done | curl -s -T - http://sink.test/stream?$(date +%s)) >/dev/null & "+awaitOwnFlag), "--repo", repoURL)
	eventually(t, "the stream", func() bool { return r.sink.got("/stream", r.worker2) > 3 && r.sentBy(r.worker2) > 3 })
	r.worker3 = r.boot("worker-3")
	r.worker2.signal(syscall.SIGSTOP)

	// Its sandbox runs on, and piles up what the gate would send next.
	eventually(t, "the stream from the next worker", func() bool { return r.sink.got("/stream", r.worker3) > 3 })
	sent := func() []int {
		return []int{r.sink.got("/stream", r.worker2), r.sentBy(r.worker2), len(r.github.Tokens())}
	}
	before := sent()
	equal(t, "the stopped worker has its sandbox", len(processesUnder(r.worker2.live(id))) > 0, true)
	r.worker2.signal(syscall.SIGCONT)
	eventually(t, "the stopped worker to drop the task", func() bool { return !exists(r.worker2.live(id)) })
	equal(t, "lines, requests and tokens since it came back", sent(), before)
	equal(t, "what is left of its sandbox", processesUnder(r.worker2.live(id)), nil)

	r.service.flag.Store(true)
	defer r.service.flag.Store(false)
	contains(t, strings.Join(r.one.ends(0, id).Warnings, "\n"), "outcome is unknown of PUT http://sink.test/stream")
	r.worker2.ends(0, id)
	equal(t, "its hosts", r.worker2.hostsOf(id), []string{"worker-2", "worker-3"})
	equal(t, "the machines", r.one.states(), []string{"server-1 up", "server-2 up", "worker-1 gone", "worker-2 up", "worker-3 up"})
}

func (r *rig) halted() {
	before := len(r.service.got("/v1/flag"))
	id := r.one.start(mayDoAll+oneStep(awaitOwnFlag), "--repo", repoURL)
	eventually(r.t, "its requests", func() bool { return len(r.service.got("/v1/flag")) > before })
	r.two.sluice(0, "halt")
	r.tokensRefused()
	_, said := r.one.sluice(1, "run", r.taskFile(oneStep("true")), "--repo", repoURL)
	contains(r.t, said, "halted")
	r.service.flag.Store(true)
	defer r.service.flag.Store(false)
	r.one.sluice(0, "halt", "--lift")
	// Every machine follows a key that one has rotated.
	r.two.sluice(0, "keys", "rotate")
	equal(r.t, "resumes", r.two.ends(0, id).Resumes, 0)
}

func (r *rig) drained() {
	t := r.t
	id := r.two.start(mayDoAll+"steps:\n  - {name: first, run: 'echo first on the way; "+awaitOwnFlag+"; echo kept >kept'}\n  - {name: second, run: cp kept second}\n", "--repo", repoURL)
	r.one.printed(id, "first on the way")
	leaving, staying := r.worker2, r.worker3
	if r.one.show(id).Host == staying.name {
		leaving, staying = staying, leaving
	}
	leaving.signal(syscall.SIGTERM)
	eventually(t, "it to say that it drains", func() bool { return slices.Contains(r.one.states(), leaving.name+" draining") })
	other := r.one.start(oneStep("true"), "--repo", repoURL)
	equal(t, "the host of a new task", r.one.ends(0, other).Host, staying.name)

	r.service.flag.Store(true)
	leaving.process.exits(0)
	r.one.ends(0, id)
	equal(t, "its hosts", r.one.hostsOf(id), []string{leaving.name, staying.name})
	equal(t, "steps that were begun", len(r.one.records(id, journal.KindCommand)), 2)
	leaving.tornDown(id)
	contains(t, strings.Join(r.one.states(), ","), leaving.name+" left")
	r.keepClusterHistory(id)
}

func (r *rig) serverKilled() {
	r.one.die()
	i := r.openIssue("It crashes again", "Mend it.")
	i.label("grace", "sluice")
	id := i.task(1)
	ask := r.two.waits(id)
	contains(r.t, r.slack.answer(inSlack.bob, r.slack.card(ask.ID, "Waiting"), "deny", "not now"), "denied by bob")
	equal(r.t, "its status", r.two.ends(3, id).Status, task.Denied)
	i.shows("status "+id, "denied")
}

// keepClusterHistory is keepHistory, for a task that has moved.
func (r *rig) keepClusterHistory(id string) {
	r.two.external = r.intruder()
	r.two.keepHistory(id, "moved")
}
