//go:build integration

package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/sluice-run/sluice/internal/journal"
	"github.com/sluice-run/sluice/internal/task"
)

// object is JSON as a script sees it, with no Go type to paper over a renamed key.
type object map[string]json.RawMessage

// has checks keys, each with its value in JSON or, given "", with any.
func (o object) has(t *testing.T, want map[string]string) {
	t.Helper()
	for key, value := range want {
		if got, ok := o[key]; !ok || value != "" && string(got) != value {
			t.Errorf("%q is %s, want %s, in %s", key, got, value, encode(t, o))
		}
	}
}

func quoted(text string) string { return fmt.Sprintf("%q", text) }

func (s *shell) listed(id string, args ...string) object {
	s.t.Helper()
	for _, o := range decode[[]object](s.t, s.out(args...)) {
		if string(o["id"]) == quoted(id) {
			return o
		}
	}
	s.t.Fatalf("%q does not list %s", args, id)
	return nil
}

func TestCommandsPrintJSONAndExitAsDocumented(t *testing.T) {
	parallel(t)
	s := newShell(t)
	one := func(code int, args ...string) object {
		t.Helper()
		stdout, _ := s.sluice(code, append(args, "--json")...)
		return decode[object](t, stdout)
	}
	text := oneStep("echo before; curl -fsS -d x http://api.test/held >reply; echo after")
	id := s.start(text)
	follower := s.spawn(s.command("sluice", "logs", id, "-f", "--json"))
	ask := s.parked(id, 1)

	waiting := map[string]string{"id": quoted(id), "status": `"waiting"`, "parked": "true", "isolation": "", "error": `""`}
	s.listed(id, "ls", "--json").has(t, waiting)
	one(0, "show", id).has(t, waiting)
	approval := map[string]string{"id": quoted(ask.ID), "task": quoted(id), "action": `"POST http://api.test/held"`}
	s.listed(ask.ID, "approvals", "--json").has(t, approval)
	one(1, "diff", id).has(t, map[string]string{"error": "", "kind": `"conflict"`})
	eventually(t, "live output", func() bool { return strings.Contains(follower.stdout.String(), "before") })
	one(0, "approve", ask.ID).has(t, approval)

	one(0, "wait", id).has(t, map[string]string{"status": `"succeeded"`, "parked": "false", "branch": quoted("sluice/" + id), "commit": ""})
	s.tornDown(id)
	stdout, _ := follower.exits(0)
	var output []byte
	for _, event := range decode[[]task.Event](t, stdout) {
		output = append(output, event.Data...)
	}
	equal(t, "the followed output", string(output), "before\nafter\n")
	one(0, "diff", id).has(t, map[string]string{"task": quoted(id), "files": "1", "diff": ""})
	one(1, "cancel", id).has(t, map[string]string{"kind": `"conflict"`})
	one(2, "show", "aaaaaaaaaa").has(t, map[string]string{"kind": `"not_found"`})
	one(2, "run", s.taskFile("stesp: []")).has(t, map[string]string{"kind": `"invalid"`})

	parked := s.start(text)
	s.parked(parked, 1)
	one(0, "cancel", parked).has(t, map[string]string{"status": `"cancelled"`, "parked": "false"})
	equal(t, "the status", s.wait(1, parked).Status, task.Cancelled)
	lacks(t, s.out("approvals"), parked)
	s.service.once(t, "/held")
}

func TestP9TheJournalIsWholeAndAChangeToItIsDetected(t *testing.T) {
	parallel(t)
	s := newShell(t)
	id := s.start(`
credentials: [billing]
scope:
  allow: [{http: GET http://api.test/v1/**}]
  deny: [{http: GET http://api.test/no}]
steps:
  - {name: one, run: "curl -s http://api.test/v1/yes http://api.test/no >a"}
  - {name: two, run: "curl -s -d x http://api.test/v1/held >b; rm README"}
`)
	s.out("approve", s.parked(id, 1).ID)
	state := s.wait(0, id)

	var story []string
	for _, r := range s.records(id, "") {
		line := fmt.Sprintln(r.Kind, r.Step, r.Verdict, r.Action, r.Command, strings.Join(r.Paths, ","))
		if r.Lease != nil {
			line = fmt.Sprintln(r.Kind, r.Lease.Credential, r.Lease.State)
		}
		story = append(story, strings.Join(strings.Fields(line), " "))
	}
	rest := story
	for _, want := range []string{
		"start", "place", "lease billing intended", "lease billing live", "sandbox boot",
		"command one curl -s http://api.test/v1/yes http://api.test/no >a",
		"request one allow GET http://api.test/v1/yes", "reply one GET http://api.test/v1/yes",
		"request one deny GET http://api.test/no", "exit one a",
		"request two ask POST http://api.test/v1/held", "ask two", "sandbox park", "lease billing withdrawn",
		"decision two allow POST http://api.test/v1/held", "sandbox restore", "sending two POST http://api.test/v1/held",
		"reply two POST http://api.test/v1/held", "exit two README,b", "change allow README,a,b",
		"sandbox destroy", "publish", "lease billing withdrawn", "end",
	} {
		at := slices.Index(rest, want)
		if at < 0 {
			t.Fatalf("%q is not in its place in:\n%s", want, strings.Join(story, "\n"))
		}
		rest = rest[at+1:]
	}
	sending := s.records(id, journal.KindSending)[0]
	equal(t, "the record came before the request", sending.Time.Before(s.service.once(t, "/held").at), true)
	equal(t, "the head in the result", state.Journal.Seq, int64(len(story)))
	contains(t, s.historyText(id), state.Journal.Hash)
	s.out("audit", "verify", id)

	segments, err := filepath.Glob(filepath.Join(s.journalDir(id), "*.jsonl"))
	must(t, err)
	first, last := segments[0], segments[len(segments)-1]
	for name, change := range map[string]struct {
		file string
		edit func(string) string
	}{
		"a verdict":       {first, func(text string) string { return strings.Replace(text, `"verdict":"deny"`, `"verdict":"allow"`, 1) }},
		"the last record": {last, func(text string) string { return strings.Replace(text, `"succeeded"`, `"failed"`, 1) }},
		"a cut end":       {last, func(text string) string { return text[:strings.LastIndex(text[:len(text)-1], "\n")+1] }},
	} {
		original := readFile(t, change.file)
		must(t, os.WriteFile(change.file, []byte(change.edit(original)), 0o600))
		t.Log("changing", name)
		stdout, stderr := s.sluice(1, "audit", "verify", id)
		contains(t, stdout+stderr, "the journal was changed")
		must(t, os.WriteFile(change.file, []byte(original), 0o600))
	}
	s.out("audit", "verify", id)
}
