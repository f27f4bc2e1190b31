package view

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/sluice-run/sluice/internal/cli/internal/inert"
	"github.com/sluice-run/sluice/internal/task"
)

const (
	clearLine = "\r\x1b[K"
	// A live line that wrapped could not be cleared.
	wrapOff, wrapOn = "\x1b[?7l", "\x1b[?7h"
)

var spinner = []rune("⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏")

// Progress shows a task's log as it grows.
type Progress struct {
	// Status gets the stages and remarks, and Output the steps' output.
	Status, Output *Screen
	// Live keeps a line for the current stage up to date, in place of plain lines.
	Live bool
	// Shared says that Status and Output end up in the same place.
	Shared bool
	// Exact passes the output on byte for byte.
	Exact bool

	filter inert.Output
	began  time.Time
	// stage began the current stage. It is zero before the first.
	stage     task.Event
	announced bool
	warned    bool
	drawn     bool
	midLine   bool
}

// Event shows the next event.
func (p *Progress) Event(e task.Event) {
	if p.began.IsZero() {
		p.began = e.Time
	}
	switch e.Kind {
	case task.EventOutput:
		p.output(e.Data)
	case task.EventStage:
		// A stage that is tried again, or goes on after a restart, is still one stage.
		if e.Stage == p.stage.Stage && e.Step == p.stage.Step && e.Text == p.stage.Text {
			return
		}
		ended := e.Time
		if p.parking() && e.Stage != "revoke" {
			ended = time.Time{}
		}
		p.endStage(p.markBefore(e), ended)
		p.stage = e
		if !p.Live {
			p.Pause()
			p.Status.Printf("%s %s\n", p.Status.Paint(Dim, "["+span(e.Time.Sub(p.began))+"]"), p.Status.Paint(Plain, p.title()))
		}
	case task.EventWarning:
		p.warned = true
		p.announce()
		p.Pause()
		p.Status.Warn(e.Text)
	default:
		p.announce()
		p.Pause()
		p.Status.Printf("  %s\n", p.Status.Paint(Dim, e.Text))
	}
}

// parking says that the wait for a person may lie between the current stage and the next.
func (p *Progress) parking() bool { return p.stage.Stage == "park" || p.stage.Stage == "revoke" }

// Parked moves the live line on from the last stage of parking, which no event does.
func (p *Progress) Parked(t task.State, now time.Time) {
	text, below := "Parked until a decision is made", unfinished(t.Children)
	if len(below) > 0 {
		text = "Parked while sub-tasks run: " + strings.Join(below, ", ")
	}
	if p.Live && p.parking() && len(below)+len(t.Approvals) > 0 {
		p.Event(task.Event{Time: now, Kind: task.EventStage, Stage: "approval", Text: text})
	}
}

func (p *Progress) title() string { return cmp.Or(p.stage.Text, p.stage.Stage) }

func (p *Progress) output(data []byte) {
	if p.Exact {
		p.show(string(data))
		return
	}
	p.filter.Colour = p.Output.Colour
	p.show(p.filter.Next(data))
}

func (p *Progress) show(text string) {
	if text == "" {
		return
	}
	p.announce()
	p.erase()
	p.Output.Printf("%s", text)
	p.midLine = p.Shared && !strings.HasSuffix(text, "\n")
}

// announce puts a heading over what a stage prints, since its own line comes last.
func (p *Progress) announce() {
	if p.Live && !p.announced && p.stage.Kind != "" {
		p.Pause()
		p.Status.Printf("%s %s\n", p.Status.Paint(Cyan, "▸"), p.Status.Paint(Bold, p.title()))
		p.announced = true
	}
}

var (
	markDone    = cell{"✓", Green}
	markWarned  = cell{"!", Yellow}
	markBroken  = cell{"✗", Red}
	markPending = cell{"·", Dim}
)

// markBefore judges the current stage by the one that follows it. The log does not
// say how a stage ended.
func (p *Progress) markBefore(next task.Event) cell {
	leadsOn := []string{"plan", "place", "mint", "fetch", "boot", "step", "restore"}
	switch {
	case p.stage.Stage == "step" && (next.Stage == "approval" || next.Stage == "park"),
		p.stage.Stage == "approval":
		return markPending
	case isTeardown(next) && slices.Contains(leadsOn, p.stage.Stage):
		return markBroken
	case p.warned:
		return markWarned
	}
	return markDone
}

func isTeardown(e task.Event) bool { return e.Stage == "destroy" || e.Stage == "revoke" }

// endStage leaves the duration out if at is zero.
func (p *Progress) endStage(mark cell, at time.Time) {
	// A step that is held goes on later, maybe in the middle of a character.
	if mark != markPending {
		p.show(p.filter.Flush())
	}
	if p.Live && p.stage.Kind != "" {
		p.Pause()
		took := ""
		if !at.IsZero() {
			took = " " + p.Status.Paint(Dim, span(at.Sub(p.stage.Time)))
		}
		p.Status.Printf("%s %s%s\n", p.Status.Paint(mark.style, mark.text), p.Status.Paint(Plain, p.title()), took)
	}
	p.stage, p.announced, p.warned = task.Event{}, false, false
}

// End closes the last stage, given the task's last known state.
func (p *Progress) End(state task.State, now time.Time) {
	p.show(p.filter.Flush())
	mark := markDone
	switch {
	case !state.Status.Final():
		mark = markPending
	case state.Status != task.Succeeded && !isTeardown(p.stage):
		mark = markBroken
	case p.warned:
		mark = markWarned
	}
	if !state.Ended.IsZero() {
		now = state.Ended
	}
	p.endStage(mark, now)
	p.Pause()
}

// Tick draws the live line.
func (p *Progress) Tick(now time.Time) {
	if !p.Live || p.midLine || p.stage.Kind == "" {
		return
	}
	elapsed := max(0, now.Sub(p.stage.Time))
	took, title := span(elapsed), inert.Line(p.title())
	if columns := p.Status.columns(); columns > 0 {
		if n := fit(title, columns-len(took)-5); n < len(title) {
			title = title[:n] + "…"
		}
	}
	frame := string(spinner[int(elapsed/(100*time.Millisecond))%len(spinner)])
	p.Status.Printf("%s%s%s %s %s%s", clearLine, wrapOff, p.Status.Paint(Cyan, frame), title, p.Status.Paint(Dim, took), wrapOn)
	p.drawn = true
}

// Pause leaves the cursor at the start of an empty line, for something else to be
// written to Status.
func (p *Progress) Pause() {
	p.erase()
	if p.midLine {
		p.Status.Printf("\n")
		p.midLine = false
	}
}

func (p *Progress) erase() {
	if p.drawn {
		p.Status.Printf("%s", clearLine)
		p.drawn = false
	}
}
