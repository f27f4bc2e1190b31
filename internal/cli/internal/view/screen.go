// Package view lays out tasks, approvals and progress for a person. Whatever it
// is given may come from a guest, so it passes all of it through package inert.
package view

import (
	"fmt"
	"io"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/sluice-run/sluice/internal/cli/internal/inert"
	"github.com/sluice-run/sluice/internal/task"
)

// Style is how text looks on a screen that has colour.
type Style string

// The styles.
const (
	Plain  Style = ""
	Bold   Style = "1"
	Dim    Style = "2"
	Red    Style = "31"
	Green  Style = "32"
	Yellow Style = "33"
	Cyan   Style = "36"
)

// Screen is a stream that a person may be reading.
type Screen struct {
	W                io.Writer
	Terminal, Colour bool
	// Columns returns the terminal's present width. It is nil for any other stream.
	Columns func() int

	err error
}

// Write writes p as it is, and remembers a failure for Err.
func (s *Screen) Write(p []byte) (int, error) {
	n, err := s.W.Write(p)
	if s.err == nil {
		s.err = err
	}
	return n, err
}

// Err returns the first error in writing.
func (s *Screen) Err() error { return s.err }

// Printf writes text that is already inert.
func (s *Screen) Printf(format string, args ...any) { _, _ = fmt.Fprintf(s, format, args...) }

// Paint returns text as one inert line, in a style.
func (s *Screen) Paint(style Style, text string) string {
	text = inert.Line(text)
	if !s.Colour || style == Plain || text == "" {
		return text
	}
	return "\x1b[" + string(style) + "m" + text + "\x1b[0m"
}

// Say writes a labelled message. Its further lines are indented, so that none can
// pass for a message of its own.
func (s *Screen) Say(style Style, label, message string) {
	s.Printf("%s %s\n", s.Paint(style, label), indented(message, "  "))
}

// Warn writes a warning.
func (s *Screen) Warn(message string) { s.Say(Yellow, "warning:", message) }

func indented(text, indent string) string {
	return strings.ReplaceAll(inert.Text(strings.TrimRight(text, "\n")), "\n", "\n"+indent)
}

func (s *Screen) columns() int {
	if s.Columns != nil {
		if n := s.Columns(); n >= 20 {
			return n
		}
	}
	return 0
}

// Field writes a named value, unless it is empty.
func (s *Screen) Field(name, value string) {
	const width = 12
	if value != "" {
		s.Printf("  %s  %s\n", s.Paint(Dim, fmt.Sprintf("%-*s", width, name)), indented(value, strings.Repeat(" ", width+4)))
	}
}

type cell struct {
	text  string
	style Style
}

func cells(style Style, texts ...string) []cell {
	row := make([]cell, len(texts))
	for i, text := range texts {
		row[i] = cell{text, style}
	}
	return row
}

// table aligns every column but the last.
func (s *Screen) table(indent string, rows [][]cell) {
	length := func(c cell) int { return utf8.RuneCountInString(inert.Line(c.text)) }
	widths := map[int]int{}
	for _, row := range rows {
		for i, c := range row {
			widths[i] = max(widths[i], length(c))
		}
	}
	for _, row := range rows {
		var line strings.Builder
		for i, c := range row {
			line.WriteString(s.Paint(c.style, c.text) + strings.Repeat(" ", widths[i]-length(c)+2))
		}
		s.Printf("%s%s\n", indent, strings.TrimRight(line.String(), " "))
	}
}

// Hint is a command to type next, and what for.
type Hint struct{ Command, Purpose string }

// Hints writes commands to type next.
func (s *Screen) Hints(hints ...Hint) {
	var rows [][]cell
	for _, hint := range hints {
		rows = append(rows, []cell{{hint.Command, Cyan}, {"# " + hint.Purpose, Dim}})
	}
	s.table("  ", rows)
}

func statusStyle(status task.Status) Style {
	return map[task.Status]Style{
		task.Succeeded: Green, task.Failed: Red, task.Denied: Red, task.Waiting: Yellow, task.Running: Cyan,
	}[status]
}

// span words a length of time with two or three digits.
func span(d time.Duration) string {
	switch d = max(d, 0); {
	case d < 9950*time.Millisecond:
		return fmt.Sprintf("%.1fs", d.Seconds())
	case d < time.Minute:
		return fmt.Sprintf("%ds", max(10, d/time.Second))
	case d < time.Hour:
		return fmt.Sprintf("%dm%02ds", d/time.Minute, d/time.Second%60)
	case d < 24*time.Hour:
		return fmt.Sprintf("%dh%02dm", d/time.Hour, d/time.Minute%60)
	}
	return fmt.Sprintf("%dd%02dh", d/(24*time.Hour), d/time.Hour%24)
}

func clock(t time.Time) string { return t.Local().Format("2006-01-02 15:04:05 MST") }

// Count returns a number with its noun, as in "2 files".
func Count[N int | int64](n N, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
