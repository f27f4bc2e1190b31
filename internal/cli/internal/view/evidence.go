package view

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/sluice-run/sluice/internal/cli/internal/inert"
	"github.com/sluice-run/sluice/internal/control"
	"github.com/sluice-run/sluice/internal/evidence"
	"github.com/sluice-run/sluice/internal/journal"
	"github.com/sluice-run/sluice/internal/task"
)

// Verification writes the outcome of checking a task's record.
func (s *Screen) Verification(v control.Verification) {
	what := "The journal of task " + s.Paint(Bold, v.Task)
	if v.Task == "" {
		what = "The bundle"
	}
	if !v.OK {
		s.Printf("%s %s.\n", what, s.Paint(Red, "cannot be trusted"))
		s.Field("cause", inert.Line(v.Error))
		s.Field("journal", v.JournalDir)
		return
	}
	s.Printf("%s %s.\n", what, s.Paint(Green, "is intact"))
	s.Field("records", fmt.Sprint(v.Head.Seq))
	s.Field("head", v.Head.Hash)
	s.Field("signed by", v.Key)
	if v.Entry > 0 {
		s.Field("ledger", fmt.Sprintf("entry %d", v.Entry))
	}
	checked := "against " + Count(v.Heads, "head") + " in the workflow history"
	if v.Key != "" {
		checked += ", when it was signed"
	}
	s.Field("checked", checked)
	if v.Vouched < v.Head.Seq {
		s.Field("note", fmt.Sprintf("the history vouches for %s; the last %d are only chained", Count(v.Vouched, "record"), v.Head.Seq-v.Vouched))
	}
	for _, tear := range v.Torn {
		s.Field("note", fmt.Sprintf("after record %d, a crash left a torn line of %s; that is not tampering, and its action never happened", tear.After, Count(tear.Bytes, "byte")))
	}
	s.Field("journal", v.JournalDir)
}

// fields writes a value with one line for each item, whatever is in those.
func fields[T any](s *Screen, name string, items []T, text func(T) string) {
	var lines []string
	for _, item := range items {
		lines = append(lines, inert.Line(text(item)))
	}
	s.Field(name, strings.Join(lines, "\n"))
}

func (s *Screen) line(name, value string) { s.Field(name, inert.Line(value)) }

func same(text string) string { return text }

// Bundle writes who asked for a task, who approved it, and what it could reach.
func (s *Screen) Bundle(b evidence.Summary) {
	s.Printf("Task %s, %s: %s\n", s.Paint(Bold, b.Task), inert.Line(cmp.Or(b.Name, "which was never planned")), s.Paint(statusStyle(b.Status), string(b.Status)))
	s.line("error", b.Error)
	s.line("repository", b.Repo)
	if asked := "from the command line"; b.Requester != "" {
		if b.Trigger.Kind != "" {
			asked = "by " + string(b.Trigger.Kind)
		}
		s.line("asked by", b.Requester+", "+asked)
	}
	s.line("issue", b.Issue.URL)
	s.line("parent", b.Parent)
	s.line("ran", clock(b.Started)+" to "+clock(b.Ended))
	fields(s, "inputs", slices.Sorted(maps.Keys(b.Inputs)), func(name string) string { return fmt.Sprintf("%s=%.200s", name, b.Inputs[name]) })
	if fields(s, "approvals", b.Approvals, approvalText); len(b.Approvals) == 0 {
		s.Field("approvals", "none was needed")
	}
	for _, scope := range b.Scopes {
		fields(s, "scope", scopeLines(scope, scope.Layer+":"), same)
	}
	s.ceilings(b.Policies)
	fields(s, "credentials", b.Leases, func(l task.Lease) string { return fmt.Sprintf("%s, %s: %s", l.Credential, l.State, l.Scope) })
	fields(s, "hosts", b.Hosts, useText)
	fields(s, "isolation", b.Placements, func(p task.Placement) string { return p.Isolation + " on " + p.Host })
	fields(s, "images", b.Images, task.Image.String)
	fields(s, "agents", b.Agents, task.Agent.String)
	fields(s, "modules", b.Modules, same)
	fields(s, "models", b.Models, useText)
	fields(s, "answered by", b.Served, same)
	fields(s, "sub-tasks", b.SubTasks, func(t evidence.SubTask) string { return strings.TrimSpace(t.Task + " " + string(t.Status)) })
	s.line("base", b.Base)
	if b.Published != nil {
		s.line("published", b.Published.Commit+" on "+b.Published.Branch)
		s.line("pull request", b.Published.PullRequest)
	} else if b.Change.Commit != "" {
		s.line("change", Count(b.Change.Files, "file")+", not published")
	}
	fields(s, "files", slices.DeleteFunc(slices.Clone(b.Files[min(1, len(b.Files)):]), func(f evidence.File) bool { return f.Omitted != "" }), func(f evidence.File) string { return f.Name })
	if len(b.Abridged) > 0 {
		s.line("note", "only the journal has all the "+strings.Join(b.Abridged, " and "))
	}
}

// ceilings writes each that was in force, once.
func (s *Screen) ceilings(policies []evidence.Policy) {
	if len(policies) == 0 {
		s.Field("ceiling", "not on record")
	}
	var before []string
	for i, p := range policies {
		lines := []string{"none"}
		if p.Ceiling != nil {
			lines = scopeLines(*p.Ceiling, "")[1:]
		}
		switch {
		case i == 0:
			fields(s, "ceiling", lines, strings.TrimSpace)
		case !slices.Equal(lines, before):
			fields(s, "ceiling", append([]string{"from " + clock(p.Time) + ":"}, lines...), same)
		}
		before = lines
	}
}

func scopeLines(scope journal.Scope, heading string) []string {
	lines := []string{heading}
	for i, rules := range [][]string{scope.Allow, scope.Ask, scope.Deny} {
		for _, rule := range rules {
			lines = append(lines, "  "+[]string{"allow ", "ask ", "deny "}[i]+rule)
		}
	}
	if scope.Otherwise != "" {
		lines = append(lines, "  otherwise "+scope.Otherwise)
	}
	return lines
}

func approvalText(a evidence.Approval) string {
	text := a.Outcome
	if len(a.By) > 0 {
		text += " by " + strings.Join(a.By, " and ")
	}
	if text += ": " + a.Action; a.Rule != "" {
		text += ", and for the task " + a.Rule
	}
	if a.Reason != "" {
		text += " (" + a.Reason + ")"
	}
	return text
}

func useText(use evidence.Use) string {
	text := use.Name + ": " + Count(use.Requests, "request")
	if use.Refused > 0 {
		text += fmt.Sprintf(", and %d refused", use.Refused)
	}
	return text
}

// Provenance writes where a commit comes from, and how sure that is.
func (s *Screen) Provenance(p evidence.Provenance) {
	commit := s.Paint(Bold, fmt.Sprintf("%.12s", p.Commit))
	switch {
	case p.OK:
		s.Printf("Commit %s %s by signed evidence.\n", commit, s.Paint(Green, "is accounted for"))
	case p.Unexplained == 0 && p.Lines > 0:
		s.Printf("Commit %s %s: it leaves out some of what its tasks did.\n", commit, s.Paint(Yellow, "is accounted for only in part"))
	case p.Unexplained < p.Lines:
		s.Printf("Commit %s %s: no task here made %d of its %s.\n", commit, s.Paint(Yellow, "is accounted for only in part"), p.Unexplained, Count(p.Lines, "changed line"))
	default:
		s.Printf("Commit %s %s by any task's evidence.\n", commit, s.Paint(Red, "is not accounted for"))
	}
	fields(s, "note", p.Notes, same)
	for _, m := range p.Matches {
		s.Printf("\nMatch: %s. %s\n", s.Paint(Bold, string(m.Certainty)), map[evidence.Certainty]string{
			evidence.Exact:     "This task made this very commit.",
			evidence.SamePatch: "It is another commit with this task's change and nothing else, as after a squash or a rebase.",
			evidence.SameLines: "It adds and removes the same lines as this task, but the lines around them differ.",
			evidence.Part:      fmt.Sprintf("This task made %d of its %s.", m.Lines, Count(p.Lines, "changed line")),
			evidence.Claimed:   "It names this task, but none of the task's change was found in it. Anyone can write a trailer.",
		}[m.Certainty])
		s.Bundle(m.Bundle)
		for _, child := range m.SubTasks {
			s.Printf("\n")
			s.Bundle(child)
		}
	}
}

// Hits writes the tasks that a search found.
func (s *Screen) Hits(hits []evidence.Hit) {
	const most = 3
	if len(hits) == 0 {
		return
	}
	rows := [][]cell{cells(Dim, "ID", "ENDED", "STATUS", "TASK", "REQUESTER", "REPOSITORY", "")}
	for _, hit := range hits {
		var used []string
		for _, use := range slices.Concat(hit.Credentials, hit.Hosts) {
			used, rows[0][6].text = append(used, useText(use)), "USED"
		}
		if len(used) > most {
			used = append(used[:most], fmt.Sprintf("%d more", len(used)-most))
		}
		row := cells(Plain, hit.Task, clock(hit.Ended), string(hit.Status), hit.Name, hit.Requester, task.RepoName(hit.Repo), strings.Join(used, "; "))
		row[2].style = statusStyle(hit.Status)
		rows = append(rows, row)
	}
	s.table("", rows)
}

// Ledger writes the outcome of checking a ledger.
func (s *Screen) Ledger(r evidence.Report) {
	if r.OK {
		s.Printf("The ledger %s.\n", s.Paint(Green, "is intact"))
	} else {
		s.Printf("The ledger %s.\n", s.Paint(Red, "cannot be trusted"))
	}
	fields(s, "cause", r.Faults, func(f evidence.Fault) string { return f.Message })
	s.Field("entries", fmt.Sprint(r.Entries))
	s.Field("bundles", fmt.Sprintf("%d intact, %d expired", r.Bundles, r.Expired))
	if r.Vouched > 0 {
		s.Field("head", fmt.Sprintf("it vouches for the entries up to %d", r.Vouched))
	} else if r.OK {
		s.Field("note", "the newest entries could have been removed unseen; keep `sluice audit head` elsewhere, and give it to --head")
	}
	fields(s, "note", r.Notes, same)
}

// Keys writes the signing keys.
func (s *Screen) Keys(keys []evidence.Key) {
	rows := [][]cell{cells(Dim, "SIGNING KEY", "STATE")}
	for _, key := range keys {
		state := "in use"
		if !key.Replaced.IsZero() {
			state = "replaced " + clock(key.Replaced)
		}
		rows = append(rows, cells(Plain, key.ID, state))
	}
	s.table("", rows)
}
