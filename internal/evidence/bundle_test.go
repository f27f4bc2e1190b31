package evidence

import (
	"bytes"
	"crypto/ed25519"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sluice-run/sluice/internal/journal"
	"github.com/sluice-run/sluice/internal/store"
	"github.com/sluice-run/sluice/internal/task"
)

const (
	builtCommit     = "1111111111111111111111111111111111111111"
	publishedCommit = "2222222222222222222222222222222222222222"
)

// eventful is a task that did some of everything.
func (s site) eventful() run {
	r := s.begin("fix", "https://github.test/acme/web.git")
	ask := task.Ask{ID: task.AskID(r.ID(), 1), Kind: task.AskRequest, Action: "POST https://api.test/refunds", Credential: "billing (https://api.test/**)",
		Body: r.blob("amount=5"), Rule: "http: POST https://api.test/refunds"}
	decision := must(task.Sign(s.home.SigningKey(), task.Decision{Ask: ask.ID, Approve: true, ForTask: true, By: "bob", With: []string{"cy"}}))
	ceiling := func(deny string) journal.Record {
		return journal.Record{Kind: journal.KindPolicy, Policy: &journal.Policy{Ceiling: &journal.Scope{Layer: "operator", Deny: []string{deny}}}}
	}
	diff := "diff --git a/f b/f\nindex 1..2 100644\n--- a/f\n+++ b/f\n@@ -1 +1 @@\n-old\n+key = %s\n"
	return r.add(
		ceiling("change: a"),
		journal.Record{Kind: journal.KindLease, Lease: &task.Lease{Credential: "billing", Scope: "https://api.test/**", State: task.LeaseLive}},
		journal.Record{Kind: journal.KindPrompt, Step: "fix", Prompt: r.blob("Fix the bug.")},
		journal.Record{Kind: journal.KindModel, Action: "anthropic claude-x"},
		request("deny", "GET https://elsewhere.test/", ""),
		request("ask", ask.Action, ask.Credential),
		journal.Record{Kind: journal.KindAsk, Approval: ask.ID, Ask: &ask},
		ceiling("change: b"),
		journal.Record{Kind: journal.KindDecision, Approval: ask.ID, Verdict: "allow", Decision: &decision},
		journal.Record{Kind: journal.KindSending, Approval: ask.ID, Action: ask.Action},
		journal.Record{Kind: journal.KindLease, Lease: &task.Lease{Credential: "billing", Scope: "https://api.test/**", State: task.LeaseWithdrawn}},
		journal.Record{Kind: journal.KindChange, Change: &task.Change{Commit: builtCommit, Files: 1, Diff: r.blob(fmt.Sprintf(diff, "found-secret"))},
			Review: &task.Review{Shown: r.blob(fmt.Sprintf(diff, "[masked]"))}},
		journal.Record{Kind: journal.KindPublish, Published: &task.Published{Branch: task.Branch(r.ID()), Commit: publishedCommit}},
	).end()
}

func TestP9ABundleTiesTheTaskToItsCommit(t *testing.T) {
	s := newSite(t)
	r := s.eventful().sign()
	files := map[string]*bytes.Buffer{}
	b := must(s.ledger().Verify(t.Context(), r.entry(), Visitor{File: func(f File) io.Writer {
		files[f.Name] = new(bytes.Buffer)
		return files[f.Name]
	}}))
	for _, check := range []struct {
		got  string
		want []string
	}{
		{fmt.Sprint(b.Requester, " ", b.Status, " ", b.commits()), []string{"github:ada-l succeeded [" + publishedCommit + " " + builtCommit + "]"}},
		{fmt.Sprint(b.Scopes), []string{"task [http: GET https://api.test/**] [] [] ask", `step "fix" [] [] [] deny`}},
		{string(must(json.Marshal(b.Policies))), []string{`"record":2,`, `"change: a"`, `"record":9,`, `"change: b"`}},
		{fmt.Sprint(b.Approvals), []string{"POST https://api.test/refunds approved [cy bob]  http: POST https://api.test/refunds"}},
		{fmt.Sprint(b.Hosts, b.Credentials, b.Models), []string{"{api.test 1 0 ", "{elsewhere.test 0 1 ", "{billing 1 0 ", "{anthropic claude-x 1 0 "}},
		{fmt.Sprint(len(b.Leases), " ", b.Leases[0].State), []string{"1 withdrawn"}},
		{fmt.Sprint(files), []string{"task:" + taskFile, "prompts/0-fix:Fix the bug.", "-1/body:amount=5", "+key = [masked]"}},
	} {
		for _, want := range check.want {
			if !strings.Contains(check.got, want) {
				t.Errorf("%q is not in %s", want, check.got)
			}
		}
	}
	if strings.Contains(fmt.Sprint(files), "found-secret") {
		t.Error("the bundle has a secret that the checks found (P3)")
	}
}

func TestP9TheFirstWrongRecordIsNamed(t *testing.T) {
	s := newSite(t)
	r := s.eventful().sign()
	whole := r.bundle()
	b := must(s.verify(whole))
	all, count := slices.Collect(strings.Lines(string(whole))), b.Journal.Head.Seq
	before, records := strings.Join(all[:len(all)-int(count)], ""), all[len(all)-int(count):]
	// rechain makes the chain hold again, as anyone can.
	rechain := func(lines []string) []string {
		prev := ""
		for i, line := range lines {
			record := journal.Record{}
			must(0, json.Unmarshal([]byte(line), &record))
			record.Seq, record.Prev = int64(i+1), prev
			text := must(json.Marshal(record))
			lines[i], prev = string(text)+"\n", digestOf(text)
		}
		return lines
	}
	allow := func(l []string) []string { l[5] = strings.Replace(l[5], "deny", "allow", 1); return l }
	for name, c := range map[string]struct {
		spoil  func([]string) []string
		kind   FaultKind
		record int64
	}{
		"changed":            {allow, Changed, 6},
		"changed, rechained": {func(l []string) []string { return rechain(allow(l)) }, Changed, 6},
		"the last changed": {func(l []string) []string {
			l[count-1] = strings.Replace(l[count-1], "succeeded", "failed", 1)
			return l
		}, Changed, count},
		"dropped":           {func(l []string) []string { return slices.Delete(l, 5, 8) }, Dropped, 6},
		"the first dropped": {func(l []string) []string { return l[1:] }, Dropped, 1},
		"swapped":           {func(l []string) []string { l[3], l[9] = l[9], l[3]; return l }, Reordered, 4},
		"repeated":          {func(l []string) []string { return slices.Insert(l, 4, l[2]) }, Added, 5},
		"appended":          {func(l []string) []string { return append(l, "{}\n") }, Added, count + 1},
		"cut off":           {func(l []string) []string { return l[:9] }, CutOff, 10},
		"all cut off":       {func(l []string) []string { return l[:0] }, CutOff, 1},
	} {
		t.Run(name, func(t *testing.T) {
			spoilt := strings.Join(c.spoil(slices.Clone(records)), "")
			_, err := s.verify([]byte(before + spoilt))
			wantFault(t, err, c.kind, c.record)
			must(0, os.WriteFile(r.segment(), []byte(spoilt), 0o600))
			wantFault(t, b.Compare(r.JournalDir()), c.kind, c.record)
		})
	}
	// A signed record that ends early is no tear.
	_, err := s.verify(whole[:len(whole)-20])
	wantFault(t, err, CutOff, count)
	must(0, os.WriteFile(r.segment(), whole[len(before):len(whole)-20], 0o600))
	wantFault(t, b.Compare(r.JournalDir()), CutOff, count)
}

func TestP9NoByteOfABundleChangesUnseen(t *testing.T) {
	s := newSite(t)
	whole := s.finished(request("allow", "GET https://api.test/", "")).bundle()
	for i := range whole {
		flipped := slices.Clone(whole)
		flipped[i] ^= 1 << (i % 7)
		for _, spoilt := range [][]byte{flipped, whole[:i]} {
			if _, err := s.verify(spoilt); !errors.As(err, new(*Fault)) {
				t.Fatalf("at byte %d of %d: %v", i, len(whole), err)
			}
		}
	}
}

func TestP9ATornTailIsNotTampering(t *testing.T) {
	s := newSite(t)
	r := s.begin("fix", "/repo").add(request("allow", "GET https://api.test/", ""))
	must(0, r.journal.Close())
	must(0, os.WriteFile(r.segment(), append(must(os.ReadFile(r.segment())), `{"format":1,"se`...), 0o600))
	b, err := s.verify(r.end().sign().bundle())
	if err != nil || !slices.Equal(b.Journal.Torn, []journal.Tear{{After: 2, Bytes: 15}}) || b.Compare(r.JournalDir()) != nil {
		t.Errorf("got %+v and %v", b.Journal, err)
	}
}

func TestP9ASignatureHidesNoEarlierChange(t *testing.T) {
	for want, spoil := range map[string]func(run){
		"the chain breaks between records 6 and 7": func(r run) { replaceIn(r.segment(), `"verdict":"deny"`, `"verdict":"allow"`) },
		"does not have the hash in the workflow":   func(r run) { replaceIn(r.segment(), "succeeded", "failed") },
		"the journal is missing":                   func(r run) { must(0, os.RemoveAll(r.JournalDir())) },
		"the file task was changed or removed":     func(r run) { replaceIn(r.Path("blobs", digestOf([]byte(taskFile))), "deny", "ask") },
	} {
		s := newSite(t)
		r := s.eventful()
		spoil(r)
		if _, err := s.verify(r.sign(r.journal.Head()).bundle()); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestP9ATaskThatWasNeverPlannedHasABundle(t *testing.T) {
	s := newSite(t)
	r := run{site: s, Task: must(s.home.Task(task.NewID()))}
	must(0, r.Create(task.Origin{}))
	start := task.Start{ID: r.ID(), Requester: "ada", At: time.Now(), File: r.blob("not a task")}
	must(0, Sign(t.Context(), s.home, r.Task, History{Start: &start, Ending: task.Ending{Status: task.Cancelled}}))
	if b := must(s.verify(r.bundle())); b.Requester != "ada" || b.Status != task.Cancelled || b.Ended.IsZero() {
		t.Errorf("got %+v", b.Outline)
	}
}

func TestP9BundlesOutliveARotation(t *testing.T) {
	s := newSite(t)
	first, leaked := s.home.PublicKeys(), s.home.SigningKey()
	old, waiting := s.finished(), s.begin("fix", "/repo")
	must(0, s.home.Rotate(store.Rotation{Signing: true}))
	must(0, s.home.Rotate(store.Rotation{Signing: true}))
	var pem string
	for _, key := range KeysOf(s.home) {
		pem += key.PEM
	}
	for _, bundle := range [][]byte{old.bundle(), waiting.end().sign().bundle()} {
		for _, trusted := range [][]ed25519.PublicKey{first, must(ParseKeys([]byte(pem)))} {
			if _, err := Verify(bytes.NewReader(bundle), trusted, Visitor{}); err != nil {
				t.Error(err)
			}
		}
		_, err := newSite(t).verify(bundle)
		wantFault(t, err, Unsigned, 0)
	}
	if report := must(Ledger{Objects: s.home.Objects(), Keys: first}.Check(t.Context(), nil)); !report.OK || report.Bundles != 2 {
		t.Errorf("under the first key: %+v", report)
	}

	thief := newSite(t).home
	forged := Summary{Format: Format, Successions: []task.Succession{task.Succeed(leaked, thief.PublicKey(), time.Now())}}
	_, line, err := sign(thief.SigningKey(), statementPayload, forged.statement(""))
	must(0, err)
	_, err = s.verify(line)
	wantFault(t, err, Unsigned, 0)
}

func TestANewerBundleIsRefusedAndNotCalledChanged(t *testing.T) {
	s := newSite(t)
	_, line, err := sign(s.home.SigningKey(), statementPayload, (&Summary{Format: Format + 1}).statement(""))
	must(0, err)
	if _, err := s.verify(line); errors.As(err, new(*Fault)) || !strings.Contains(fmt.Sprint(err), "upgrade Sluice") {
		t.Errorf("got %v", err)
	}
}
