package view

import (
	"fmt"
	"strings"
	"time"

	"github.com/sluice-run/sluice/internal/approval"
	"github.com/sluice-run/sluice/internal/cli/internal/inert"
	"github.com/sluice-run/sluice/internal/task"
)

// Question is a card with its content.
type Question struct {
	approval.Card
	HeaderText string
	// Content is the body, or only its beginning if it is shorter than Body.Size.
	Content []byte
}

// Approvals writes a list of asks. Actions are never shortened.
func (s *Screen) Approvals(asks []task.Ask, now time.Time) {
	rows := [][]cell{cells(Dim, "ID", "WAITING", "EXPIRES IN", "STEP", "ACTION")}
	for _, ask := range asks {
		rows = append(rows, []cell{
			{ask.ID, Bold}, {span(now.Sub(ask.Asked)), Plain}, {span(ask.Expires.Sub(now)), Plain}, {shorten(ask.Step, 30), Plain}, {ask.Headline(), Plain},
		})
	}
	s.table("", rows)
}

// Waiting says that an ask waits, and how to answer it.
func (s *Screen) Waiting(ask task.Ask) {
	s.Printf("%s %s\n", s.Paint(Yellow, ask.Title()+" is waiting:"), s.Paint(Bold, ask.Action))
	s.Hints(append([]Hint{{"sluice approvals " + ask.ID, "read all of it"}}, Answers(ask)...)...)
}

// Answers returns the commands that decide an ask.
func Answers(ask task.Ask) []Hint {
	if ask.Kind == task.AskQuestion {
		return []Hint{{"sluice answer " + ask.ID + " TEXT", "answer it"}, {"sluice deny " + ask.ID, "give no answer"}}
	}
	hints := []Hint{{"sluice approve " + ask.ID, "say yes"}}
	if ask.Rule != "" {
		hints = append(hints, Hint{"sluice approve " + ask.ID + " --for-task", "say yes to its rule, until the task ends"})
	}
	return append(hints, Hint{"sluice deny " + ask.ID, "say no"})
}

// Question writes all that an approval would cover (P5). Whatever it leaves out,
// it says so.
func (s *Screen) Question(q Question, now time.Time) {
	s.Printf("%s %s\n", s.Paint(Yellow, q.Title()+":"), s.Paint(Bold, q.Action))
	for _, fact := range q.Facts() {
		switch value := strings.Join(fact.Lines, "\n"); fact.Label {
		case approval.LabelAction:
		case approval.LabelExpires:
			s.Field(fact.Label, clock(q.Expires)+", in "+span(q.Expires.Sub(now)))
		case approval.LabelRule:
			s.Field("--for-task", "adds "+value)
		default:
			s.Field(fact.Label, value)
		}
	}
	if len(q.Votes) > 0 {
		s.Field("so far", "approved by "+inert.Line(strings.Join(q.Votes, ", ")))
	}
	if q.HeaderText != "" {
		s.Field("headers", Count(int64(strings.Count(strings.TrimSuffix(q.HeaderText, "\n"), "\n")+1), "line"))
		s.quote(q.HeaderText)
	}
	name := q.BodyName()
	if q.Body.Size == 0 {
		s.Field(name, "none")
		return
	}
	size := Count(q.Body.Size, "byte")
	if text := string(q.Content); inert.Text(text) != text {
		size += `; what cannot be shown is spelled out, as in \x1b`
	}
	s.Field(name, size)
	s.quote(string(q.Content))
	if rest := q.Body.Size - int64(len(q.Content)); rest > 0 {
		s.Printf("  %s\n", s.Paint(Yellow, fmt.Sprintf("The last %s of the %s: NOT SHOWN.", Count(rest, "byte"), name)))
		s.Hints(Hint{"sluice approvals " + q.ID + " --body", "read all of it"})
	}
}

// quote writes text behind a bar, so that no line of it can pass for Sluice's own.
// It breaks long lines itself, since the terminal would start them at the margin.
func (s *Screen) quote(text string) {
	const margin, tab = 4, 4
	room := s.columns() - margin
	for line := range strings.SplitSeq(inert.Text(strings.TrimSuffix(text, "\n")), "\n") {
		bar := "│"
		if room > 0 {
			line = strings.ReplaceAll(line, "\t", strings.Repeat(" ", tab))
			for n := fit(line, room); n < len(line); n = fit(line, room) {
				s.Printf("  %s %s\n", s.Paint(Dim, bar), line[:n])
				line, bar = line[n:], "┆"
			}
		}
		s.Printf("  %s %s\n", s.Paint(Dim, bar), line)
	}
}

// fit returns how many bytes of text are sure to fit in so many columns. Terminals
// differ on the width of later characters, so each of those counts as two.
func fit(text string, columns int) int {
	const firstWide = 0x1100
	for i, r := range text {
		if columns--; r >= firstWide {
			columns--
		}
		if columns < 0 {
			return i
		}
	}
	return len(text)
}
