package view

import (
	"fmt"
	"strings"
	"time"

	"github.com/sluice-run/sluice/internal/control"
	"github.com/sluice-run/sluice/internal/task"
)

// Tasks writes a list of tasks.
func (s *Screen) Tasks(states []task.State, now time.Time) {
	rows := [][]cell{cells(Dim, "ID", "STATUS", "NAME", "AGE", "REPOSITORY", "DETAIL")}
	for _, t := range states {
		rows = append(rows, []cell{
			{t.ID, Bold}, {string(t.Status), statusStyle(t.Status)}, {shorten(t.Name, 30), Plain},
			{span(now.Sub(t.Created)), Plain}, {lastRunes(t.Repo, 40), Plain}, {shorten(relation(t)+detail(t), 70), Plain},
		})
	}
	s.table("", rows)
}

// relation comes before the detail of a sub-task.
func relation(t task.State) string {
	if t.Parent == "" {
		return ""
	}
	return "for " + t.Parent + " "
}

// detail is the one thing to know about a task besides its status.
func detail(t task.State) string {
	switch {
	case len(t.Approvals) > 0:
		return t.Approvals[0].ID + ": " + t.Approvals[0].Action
	case t.Queued != "":
		return t.Queued
	case t.Error != "":
		line, _, _ := strings.Cut(t.Error, "\n")
		return line
	case t.PullRequest != "":
		return t.PullRequest
	case t.Branch != "":
		return t.Branch
	case t.Parent != "":
		return ""
	case t.Status == task.Succeeded:
		return "no change"
	case len(unfinished(t.Children)) > 0:
		return "waits for " + strings.Join(unfinished(t.Children), ", ")
	case t.Step != "" && !t.Status.Final():
		return "step " + t.Step
	}
	return ""
}

func unfinished(children []task.Child) (ids []string) {
	for _, child := range children {
		if !child.Status.Final() {
			ids = append(ids, child.ID)
		}
	}
	return ids
}

func shorten(text string, most int) string {
	if runes := []rune(text); len(runes) > most {
		return string(runes[:most-1]) + "…"
	}
	return text
}

func lastRunes(text string, most int) string {
	if runes := []rune(text); len(runes) > most {
		return "…" + string(runes[len(runes)-most+1:])
	}
	return text
}

// Outcome writes how a task ended, and what to type next.
func (s *Screen) Outcome(t task.State) {
	verb := string(t.Status)
	if t.Status == task.Denied || t.Status == task.Cancelled {
		verb = "was " + verb
	}
	rest := "."
	if !t.Ended.IsZero() {
		rest = " after " + span(t.Ended.Sub(t.Created)) + "."
	}
	if t.Status == task.Succeeded && t.Change == (task.Change{}) && t.Branch == "" {
		rest = strings.TrimSuffix(rest, ".") + ", with no change."
	}
	s.Printf("Task %s %s%s\n", s.Paint(Bold, t.ID), s.Paint(statusStyle(t.Status), verb), rest)
	s.result(t)

	var hints []Hint
	if t.Change != (task.Change{}) {
		hints = append(hints, Hint{"sluice diff " + t.ID, "read the change"})
	}
	if t.Branch != "" && strings.HasPrefix(t.Repo, "/") {
		hints = append(hints, Hint{"git merge " + t.Branch, "take it, in " + t.Repo})
	}
	if t.Status == task.Failed {
		hints = append(hints, Hint{"sluice logs " + t.ID, "read its output"})
	}
	s.Printf("\n")
	s.Hints(append(hints, Hint{"sluice show " + t.ID, "see all that happened"})...)
}

func (s *Screen) result(t task.State) {
	s.Field("queued", t.Queued)
	s.Field("cause", t.Error)
	if t.Status != task.Succeeded {
		s.Field("step", t.Step)
	}
	if t.Change != (task.Change{}) {
		files := Count(t.Change.Files, "file")
		if t.Branch == "" {
			files += ", not published"
		}
		s.Field("change", files)
	}
	s.Field("branch", t.Branch)
	s.Field("commit", t.Commit)
	s.Field("pull request", t.PullRequest)
	s.Field("image", t.Image.String())
	for _, image := range t.Services {
		s.Field("service", image.Service+": "+image.String())
	}
	if t.Setup.Cache != "" {
		s.Field("setup", t.Setup.String())
	}
	s.Field("agent", strings.Join(t.Agents, ", "))
	if t.Usage != nil {
		s.Field("models", t.Usage.String())
	}
	for _, child := range t.Children {
		s.Field("sub-task", fmt.Sprintf("%s %s (%s)", child.ID, child.Status, child.Name))
	}
	s.Field("isolation", t.Isolation)
	for _, warning := range t.Warnings {
		s.Field("warning", warning)
	}
	if t.Branch == "" {
		s.Field("answer", t.Answer)
	}
}

// Story writes all that is known of a task.
func (s *Screen) Story(story control.Story, now time.Time) {
	t := story.State
	status := string(t.Status)
	if t.Parked {
		status += " (parked)"
	}
	s.Printf("Task %s: %s\n", s.Paint(Bold, t.ID), s.Paint(statusStyle(t.Status), status))
	s.Field("name", t.Name)
	s.Field("parent", t.Parent)
	s.Field("repository", t.Repo)
	s.Field("base", t.Base)
	s.Field("started", clock(t.Created)+" by "+t.Requester)
	if !t.Ended.IsZero() {
		s.Field("ended", clock(t.Ended)+", after "+span(t.Ended.Sub(t.Created)))
	}
	if t.Status == task.Succeeded && t.Branch == "" && t.Change == (task.Change{}) {
		s.Field("change", "none")
	}
	s.result(t)
	s.Field("journal", story.JournalDir)

	for _, ask := range t.Approvals {
		s.Printf("\n")
		s.Waiting(ask)
	}
	s.usage(t.Usage)
	if len(t.Leases) > 0 {
		s.Printf("\n%s\n", s.Paint(Bold, "Leases"))
		var rows [][]cell
		for _, lease := range t.Leases {
			scope := lease.Scope
			if lease.State == task.LeaseLive && !lease.Expires.IsZero() {
				scope += ", until " + clock(lease.Expires)
			}
			rows = append(rows, cells(Plain, lease.Credential, string(lease.State), scope))
		}
		s.table("  ", rows)
	}
	if len(story.History) > 0 {
		s.Printf("\n%s\n", s.Paint(Bold, "History"))
		s.history(story.History, now)
	}
}

func (s *Screen) history(entries []control.Entry, now time.Time) {
	layout := time.TimeOnly
	if entries[0].Time.Local().Format(time.DateOnly) != entries[len(entries)-1].Time.Local().Format(time.DateOnly) {
		layout = time.DateTime
	}
	var rows [][]cell
	for _, e := range entries {
		took := time.Duration(e.Seconds * float64(time.Second))
		outcome, style, summary := e.Outcome, Plain, e.Summary
		switch outcome {
		case "pending":
			took, style = now.Sub(e.Time), Cyan
		case "done", "approved", "answered":
			style = Green
		case "failed", "refused", "denied", "timed out":
			style = Red
		case "asked":
			style = Yellow
		case "cancelled":
			if e.Kind == "timer" {
				outcome, style = "not needed", Dim
			}
		}
		if e.Attempts > 1 {
			summary += fmt.Sprintf(" (attempt %d)", e.Attempts)
		}
		if e.Error != "" {
			summary += ": " + e.Error
		}
		rows = append(rows, []cell{{e.Time.Local().Format(layout), Dim}, {fmt.Sprintf("%6s", span(took)), Dim}, {outcome, style}, {summary, Plain}})
	}
	s.table("  ", rows)
}

// Report writes the outcome of checking a file.
func (s *Screen) Report(r control.Report) {
	for _, problem := range r.Problems {
		place := problem.File
		if problem.Line > 0 {
			place = fmt.Sprintf("%s:%d:%d", place, problem.Line, problem.Column)
		}
		s.Say(Red, place+":", problem.Message)
	}
	if r.OK {
		s.Printf("%s: %s\n", s.Paint(Plain, r.File), s.Paint(Green, "valid "+r.Kind))
	}
	for _, warning := range r.Warnings {
		s.Warn(warning)
	}
}

// Explanation writes a verdict and what is behind it.
func (s *Screen) Explanation(e control.Explanation) {
	effect := e.Effect.String()
	s.Say(map[string]Style{"allow": Green, "ask": Yellow, "deny": Red}[effect], effect+":", e.Action)
	s.Field("reason", e.Reason)
	s.Field("rule", e.Rule)
	s.Field("layer", e.Layer)
	if len(e.AskedBy) > 1 {
		s.Field("asked by", strings.Join(e.AskedBy, ", "))
	}
	s.Field("step", e.Step)
	s.Field("credential", e.Credential)
	for _, note := range e.Notes {
		s.Field("note", note)
	}
}
