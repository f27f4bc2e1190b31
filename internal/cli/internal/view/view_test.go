package view

import (
	"regexp"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/sluice-run/sluice/internal/approval"
	"github.com/sluice-run/sluice/internal/control"
	"github.com/sluice-run/sluice/internal/evidence"
	"github.com/sluice-run/sluice/internal/task"
)

var noon = time.Date(2030, 1, 2, 12, 0, 0, 0, time.UTC)

func render(columns int, draw func(*Screen)) string {
	var b strings.Builder
	draw(&Screen{W: &b, Columns: func() int { return columns }})
	return b.String()
}

func contains(t *testing.T, text string, patterns ...string) {
	t.Helper()
	for _, pattern := range patterns {
		if !regexp.MustCompile("(?m)" + pattern).MatchString(text) {
			t.Errorf("no %q in:\n%s", pattern, text)
		}
	}
}

func TestGuestTextIsInertEverywhere(t *testing.T) {
	const evil = "x\x1b]0;t\a\u202e\r\nFORGED"
	ask := task.Ask{ID: evil, Step: evil, Action: evil, Reason: evil, Layers: []string{evil}, Credential: evil, Notes: []string{evil}, Body: task.Blob{Size: 99}}
	state := task.State{ID: evil, Name: evil, Repo: "/" + evil, Requester: evil, Status: evil, Step: evil, Isolation: evil, Error: evil, Base: evil,
		Warnings: []string{evil}, Approvals: []task.Ask{ask}, Branch: evil, Commit: evil, PullRequest: evil, Leases: []task.Lease{{Credential: evil, Scope: evil}}}
	out := render(80, func(s *Screen) {
		s.Tasks([]task.State{state}, noon)
		s.Outcome(state)
		s.Story(control.Story{State: state, History: []control.Entry{{Summary: evil, Outcome: evil, Error: evil}}}, noon)
		s.Approvals([]task.Ask{ask}, noon)
		s.Question(Question{Card: approval.Card{Ask: ask, Name: evil, Repo: evil, Requester: evil, Votes: []string{evil}}, HeaderText: evil, Content: []byte(evil)}, noon)
		s.Verification(control.Verification{Task: evil, Error: evil})
		outline, uses := evidence.Outline{Task: evil, Name: evil, Repo: evil, Requester: evil, Status: evil, Parent: evil}, []evidence.Use{{Name: evil}}
		s.Provenance(evidence.Provenance{Commit: evil, Notes: []string{evil}, Matches: []evidence.Match{{Bundle: evidence.Summary{
			Outline: outline, Error: evil, Inputs: map[string]string{evil: evil}, Hosts: uses, Models: uses, Served: []string{evil},
			Approvals: []evidence.Approval{{Action: evil, By: []string{evil}, Reason: evil}}, Files: []evidence.File{{}, {Name: evil}}}}}})
		s.Hits([]evidence.Hit{{Outline: outline, Hosts: uses}})
		s.Ledger(evidence.Report{Faults: []evidence.Fault{{Message: evil}}})
		s.Warn(evil)
		p := Progress{Status: s, Output: s}
		for _, kind := range []task.EventKind{task.EventStage, task.EventNote, task.EventWarning} {
			p.Event(task.Event{Kind: kind, Text: evil})
		}
	})
	if strings.ContainsAny(out, "\x1b\a\r\u202e") || strings.Contains(out, "\nFORGED") {
		t.Errorf("active text in %q", out)
	}
}

func TestP5AQuestionShowsAllOrSaysWhatItLeavesOut(t *testing.T) {
	body := strings.Repeat("0123456789", 20) + "\n  credential    none"
	q := Question{HeaderText: "X-One: 1\nX-Two: 2\n", Content: []byte(body), Card: approval.Card{Requester: "ada", Ask: task.Ask{
		ID: "aaaaaaaaaa-1", Kind: task.AskRequest, Step: "refund", Action: "POST https://example.com/r", Reason: "the rule asks",
		Credential: "billing", Notes: []string{"one tunnel is reset"}, Body: task.Blob{Size: int64(len(body))}, Expires: noon.Add(72 * time.Hour),
		Rule: "http: POST https://example.com/**", Read: []string{"example.org"}}}}
	out := render(70, func(s *Screen) { s.Question(q, noon) })
	contains(t, out, `^Approval aaaaaaaaaa-1: POST https://example.com/r$`, `step +refund`, `why +the rule asks`, `^  credential +billing`,
		`requester +ada`, `has read +example.org`, `--for-task +adds http: POST`, `note +one tunnel is reset`, `in 3d00h`, `│ X-One: 1\n  │ X-Two: 2`, `│   credential    none`)
	if !strings.Contains(strings.ReplaceAll(out, "\n  ┆ ", ""), body[:200]) || strings.Contains(out, "NOT SHOWN") {
		t.Errorf("the body is not whole in:\n%s", out)
	}
	for line := range strings.Lines(out) {
		if utf8.RuneCountInString(line) > 71 {
			t.Errorf("the terminal would wrap %q", line)
		}
	}

	q.Body.Size += 5000
	contains(t, render(70, func(s *Screen) { s.Question(q, noon) }), `last 5000 bytes of the body: NOT SHOWN`, `sluice approvals aaaaaaaaaa-1 --body`)
}

func TestOutcome(t *testing.T) {
	outcome := func(state task.State) string {
		state.ID, state.Isolation, state.Created, state.Ended = "aaaaaaaaaa", "qemu", noon, noon.Add(75*time.Second)
		return render(0, func(s *Screen) { s.Outcome(state) })
	}
	change := task.Change{Commit: "c0ffee", Files: 2}
	contains(t, outcome(task.State{Status: task.Succeeded, Change: change, Branch: "sluice/aaaaaaaaaa", Commit: "c0ffee",
		PullRequest: "https://example.com/pull/1", Warnings: []string{"no boundary"}}),
		`succeeded after 1m15s\.`, `branch +sluice/aaaaaaaaaa`, `commit +c0ffee`, `pull request +https://example.com/pull/1`,
		`isolation +qemu`, `warning +no boundary`, `sluice diff aaaaaaaaaa`)
	contains(t, outcome(task.State{Status: task.Succeeded}), `with no change\.`)
	contains(t, outcome(task.State{Status: task.Failed, Step: "test", Error: "exit code 2", Change: change}),
		`failed after`, `cause +exit code 2`, `step +test`, `2 files, not published`, `sluice logs aaaaaaaaaa`)
}

func play(p *Progress, end task.Status, events ...task.Event) {
	now := noon
	for _, event := range events {
		event.Time, now = now, now.Add(time.Second)
		p.Event(event)
		p.Tick(now)
	}
	p.End(task.State{Status: end}, now)
}

func stage(name string) task.Event {
	return task.Event{Kind: task.EventStage, Stage: name, Text: "Do " + name}
}

func output(text string) task.Event { return task.Event{Kind: task.EventOutput, Data: []byte(text)} }

func TestPlainProgressKeepsTheStreamsApart(t *testing.T) {
	for exact, want := range map[bool]string{true: "a\x1b[31m\xff\r", false: "a\\xff\n"} {
		var status, out strings.Builder
		play(&Progress{Status: &Screen{W: &status}, Output: &Screen{W: &out}, Exact: exact}, task.Succeeded,
			stage("boot"), stage("boot"), stage("step"), output("a\x1b[31m\xff\r"), task.Event{Kind: task.EventNote, Text: "noted"})
		if status.String() != "[0.0s] Do boot\n[2.0s] Do step\n  noted\n" || out.String() != want {
			t.Errorf("exact %v: status %q, output %q", exact, status.String(), out.String())
		}
	}
}

func TestLiveProgress(t *testing.T) {
	live := func(end task.Status, events ...task.Event) (raw, left string) {
		raw = render(80, func(s *Screen) { play(&Progress{Status: s, Output: s, Live: true, Shared: true}, end, events...) })
		return raw, regexp.MustCompile("(?m)^.*\r\x1b\\[K").ReplaceAllString(raw, "")
	}
	raw, left := live(task.Succeeded, stage("boot"), stage("step"), output("half"), output(" a line"), stage("approval"), stage("publish"))
	if want := "✓ Do boot 1.0s\n▸ Do step\nhalf a line\n· Do step 3.0s\n· Do approval 1.0s\n✓ Do publish 1.0s\n"; left != want {
		t.Errorf("the terminal is left with:\n%s", left)
	}
	contains(t, raw, `⠋ Do boot 1\.0s`)

	_, left = live(task.Failed, stage("boot"), stage("destroy"))
	contains(t, left, `✗ Do boot`, `✓ Do destroy`)
	_, left = live(task.Failed, stage("step"), task.Event{Kind: task.EventWarning, Text: "exit code 1"}, stage("check"), stage("destroy"))
	contains(t, left, `! Do step`, `warning: exit code 1`)
}

func TestTheWaitIsNotCountedAsParking(t *testing.T) {
	out := render(80, func(s *Screen) {
		p := &Progress{Status: s, Output: s, Live: true}
		p.Event(task.Event{Time: noon, Kind: task.EventStage, Stage: "park", Text: "Park"})
		p.Parked(task.State{Approvals: []task.Ask{{}}}, noon.Add(time.Hour))
		p.Parked(task.State{Approvals: []task.Ask{{}}}, noon.Add(2*time.Hour))
		p.Event(task.Event{Time: noon.Add(3 * time.Hour), Kind: task.EventStage, Stage: "restore"})
	})
	if out != "✓ Park\n· Parked until a decision is made 2h00m\n" {
		t.Error(out)
	}
}
