//go:build integration

package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/sluice-run/sluice/internal/evidence"
	"github.com/sluice-run/sluice/internal/task"
	"github.com/sluice-run/sluice/test/fakemodel"
)

func (s *shell) bundle(id string) evidence.Summary {
	s.t.Helper()
	return decode[evidence.Summary](s.t, s.out("audit", "show", id, "--json"))
}

func (s *shell) found(args ...string) (ids []string) {
	s.t.Helper()
	for _, hit := range decode[[]evidence.Hit](s.t, s.out(append([]string{"audit", "search", "--json"}, args...)...)) {
		ids = append(ids, hit.Task)
	}
	return ids
}

func TestP9ABundleProvesATaskAcrossARotationAndWithoutItsInstallation(t *testing.T) {
	parallel(t)
	s := newShell(t, ownServer)
	m := s.useModel(func(fakemodel.Request) fakemodel.Turn { return costing(1) }, "ceiling: {deny: [change: first]}")
	keep := func(name, text string) string {
		writeFile(t, filepath.Join(s.dir, name), text, 0o600)
		return filepath.Join(s.dir, name)
	}
	firstKey := keep("first.pem", s.out("keys", "public"))
	collector := s.spawn(s.command("sluice", "audit", "events", "--follow", "--cursor", filepath.Join(s.dir, "cursor")))
	script := modelClient + "claude hi; curl -fsS -d amount=5 https://api.test/v1/held >sub/reply"
	id := s.start("credentials: [billing]\nscope: {allow: [model: anthropic]}\nsteps:\n  - {name: work, prompt: Refund $SLUICE_INPUT_ORDER., agent: {command: "+encode(t, script)+"}}\n",
		"--input", "order=A17")
	ask := s.parked(id, 1)
	_, stderr := s.sluice(1, "audit", "export", id)
	contains(t, stderr, "once it has ended")
	eventually(t, "the ask among the events", func() bool { return strings.Contains(collector.stdout.String(), `"kind":"ask"`) })

	server, token := s.serverPID(), s.store().Token()
	s.out("keys", "rotate")
	s.out("keys", "rotate", "signing")
	config := s.env["SLUICE_CONFIG"]
	writeFile(t, config, strings.Replace(readFile(t, config), "change: first", "change: second", 1), 0o644)
	s.out("approve", ask.ID, "--reason", "it is owed")
	state := s.wait(0, id)
	equal(t, "the same server, with another token", s.serverPID() == server && s.store().Token() != token, true)

	b := s.bundle(id)
	contains(t, s.out("audit", "commit", state.Commit), "Match: exact", "asked by", "approved by "+b.Requester+": POST https://api.test/v1/held (it is owed)",
		"deny change: first", "deny change: second", "billing, withdrawn", "api.test: 1 request", "anthropic m: 1 request", "default@sha256:")
	equal(t, "the model that answered", b.Served, []string{"m"})
	contains(t, s.out("audit", "show", id, "--file", "prompts/0-work"), "Refund A17.")
	equal(t, "the approved body", s.out("audit", "show", id, "--file", "approvals/"+ask.ID+"/body"), "amount=5")
	equal(t, "the diff", s.out("audit", "show", id, "--file", "diff"), s.out("diff", id))
	equal(t, "who used the credential", s.found("--credential", "billing", "--repo", ".", "--since", b.Started.Format("2006-01")), []string{id})
	equal(t, "who called the provider", s.found("--host", "127.0.0.1"), []string{id})
	equal(t, "who used it long ago", s.found("--credential", "billing", "--in", "2020-03"), nil)

	s.commit("Other work", map[string]string{"README": "moved on\n"})
	s.git("merge", "--squash", state.Branch)
	s.git("commit", "-qm", "Squashed")
	contains(t, s.out("audit", "commit", "HEAD"), "Match: same patch", id)
	s.commit("Forged\n\nSluice-Task: "+id, map[string]string{"backdoor": "open\n"})
	stdout, _ := s.sluice(1, "audit", "commit", "HEAD")
	contains(t, stdout, "is not accounted for", "Match: claimed")

	// Each rotation has an entry before the task's.
	eventually(t, "the ledger's event", func() bool { return strings.Contains(collector.stdout.String(), `"id":"ledger/3"`) })
	must(t, collector.cmd.Process.Signal(syscall.SIGTERM))
	events, _ := collector.exits(0)
	equal(t, "the events", int64(strings.Count(events, "\n")), state.Journal.Seq+3)
	equal(t, "what is new after the cursor", s.out("audit", "events", "--cursor", filepath.Join(s.dir, "cursor")), "")

	exported := s.out("audit", "export", id)
	everything := exported + encode(t, b) + events
	for _, f := range b.Files[1:] { // the first has only hashes
		everything += s.out("audit", "show", id, "--file", f.Name)
	}
	equal(t, "a secret is in the evidence (P3)", strings.Contains(everything, s.secret) || strings.Contains(everything, m.Key), false)
	array := s.out("audit", "export", id, "--json")
	equal(t, "the array's length", len(decode[[]json.RawMessage](t, array)), strings.Count(exported, "\n"))
	head := keep("head.json", s.out("audit", "head"))
	s.out("stop")

	copied := filepath.Join(s.dir, "copy")
	must(t, os.CopyFS(filepath.Join(copied, "evidence"), os.DirFS(filepath.Join(s.home, "evidence"))))
	s.env["SLUICE_HOME"] = filepath.Join(s.dir, "nowhere")
	defer func() { s.env["SLUICE_HOME"] = s.home }()
	for _, text := range []string{exported, array} {
		contains(t, s.out("audit", "verify", keep("bundle", text), "--key", firstKey), "is intact")
	}
	stdout, _ = s.sluice(1, "audit", "verify", keep("bundle", strings.Replace(exported, `"verdict":"ask"`, `"verdict":"allow"`, 1)), "--key", firstKey)
	for _, r := range s.records(id, "request") {
		if r.Verdict == "ask" {
			contains(t, stdout, fmt.Sprintf("record %d is not the one that was signed", r.Seq))
		}
	}
	s.out("audit", "ledger", copied, "--key", firstKey, "--head", head)
	for _, dir := range []string{"bundles", "claims", "ledger"} {
		must(t, os.RemoveAll(filepath.Join(copied, "evidence", dir)))
		stdout, _ = s.sluice(1, "audit", "ledger", copied, "--key", firstKey, "--head", head)
		contains(t, stdout, map[bool]string{false: "was deleted", true: "the ledger ends at entry 0"}[dir == "ledger"])
	}
	equal(t, "a state folder was made", exists(s.env["SLUICE_HOME"]), false)
}

func TestP9EveryTaskHasOneBundleHoweverItEnded(t *testing.T) {
	parallel(t)
	s := newShell(t, ownServer)
	gated := func() string {
		id := s.start("approve: [start]" + oneStep("true"))
		s.parked(id, 1)
		return id
	}
	denied, cancelled, terminated, changed := gated(), gated(), gated(), gated()
	s.out("deny", task.AskID(denied, 1))
	s.out("cancel", cancelled)
	must(t, s.temporal().TerminateWorkflow(t.Context(), terminated, "", "a test"))
	s.wait(3, denied)
	s.wait(1, cancelled)
	eventually(t, "the janitor", func() bool { return !exists(s.live(terminated)) })
	want := map[string]task.Status{denied: task.Denied, cancelled: task.Cancelled, terminated: task.Cancelled}
	// A step that fails leaves a change that is not published.
	failed := s.run(1, oneStep("sluice delegate --name task --run true; echo x >new; false"))
	unpublished, child := failed.ID, failed.Children[0].ID
	atOnce := s.start("credentials: [billing]\napprove: [start]" + oneStep("true"))
	s.out("cancel", atOnce)
	s.wait(1, atOnce)
	want[unpublished], want[child], want[atOnce] = task.Failed, task.Succeeded, task.Cancelled
	check := func() {
		t.Helper()
		for id, status := range want {
			b := s.bundle(id)
			equal(t, "the status and the name of "+id, fmt.Sprint(b.Status, " ", path.Base(b.Name)), fmt.Sprint(status, " task"))
		}
		report := decode[evidence.Report](t, s.out("audit", "ledger", "--json"))
		equal(t, "entries and bundles", fmt.Sprint(report.Entries, report.Bundles), fmt.Sprint(len(want), len(want)))
	}
	for id := range want {
		equal(t, "task "+id+" was signed as it ended", exists(filepath.Join(s.home, "tasks", id, "ledger-entry")), true)
	}
	check()
	contains(t, s.out("audit", "show", unpublished, "--file", "diff"), "+x")
	contains(t, s.out("audit", "commit", failed.Change.Commit), "1 file, not published", "Task "+child)

	// As an earlier Sluice leaves its finished tasks.
	s.killServer()
	must(t, os.RemoveAll(filepath.Join(s.home, "evidence")))
	for id := range want {
		must(t, os.Remove(filepath.Join(s.home, "tasks", id, "ledger-entry")))
	}
	check()

	must(t, os.RemoveAll(filepath.Join(s.home, "tasks", denied)))
	s.out("audit", "verify", denied)

	// Its chain still holds, and only the history knows better.
	s.out("stop")
	segment := filepath.Join(s.journalDir(changed), "000001.jsonl")
	writeFile(t, segment, strings.Replace(readFile(t, segment), "the task has `approve: [start]`", "for no reason", 1), 0o600)
	s.out("cancel", changed)
	s.wait(1, changed)
	stdout, _ := s.sluice(1, "audit", "verify", changed)
	contains(t, stdout, "before the bundle was signed", "does not have the hash in the workflow history")
}
