package timeline

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/sluice-run/sluice/internal/journal"
	"github.com/sluice-run/sluice/internal/task"
)

// maxText bounds each text of a row, in bytes. Its record has the rest.
const maxText = 400

// Tone is how a badge reads at a glance.
type Tone string

// The tones. The zero Tone is neutral.
const (
	Good Tone = "good"
	Warn Tone = "warn"
	Bad  Tone = "bad"
)

// Row is one entry of a timeline. Any of its texts may be the guest's.
type Row struct {
	// Seq is the record that began it.
	Seq  int64
	Time time.Time
	// Icon names the family that it belongs to.
	Icon string
	// Title says what happened, and Code to what: an action, a command or an input.
	Title, Code string
	// Aside follows Code, and Note goes under it.
	Aside, Note string
	Badge       string
	Tone        Tone
	// Outcome is what a later record added, such as a reply's status.
	Outcome string
	// Result is what a tool gave, and ResultSeq the record that has it.
	Result    string
	ResultSeq int64
	// Task is the ID of another task that the row is about.
	Task string
	// Quiet marks Sluice's own housekeeping.
	Quiet bool
	// Folded counts the requests that the row stands for, if it is a fold.
	// Hosts has the first few that they went to.
	Folded int64
	Hosts  [4]Count
}

// Count is how many requests went to a host.
type Count struct {
	Host     string
	Requests int64
}

// clip returns a copy, so that a row never keeps a large record alive.
func clip(text string) string {
	if len(text) <= maxText {
		return text
	}
	return strings.ToValidUTF8(text[:maxText], "") + "…"
}

func join(parts ...string) string {
	var kept []string
	for _, part := range parts {
		if part != "" {
			kept = append(kept, part)
		}
	}
	return strings.Join(kept, " · ")
}

// labelled is empty if text is.
func labelled(label, text string) string {
	if text == "" {
		return ""
	}
	return label + " " + text
}

// Counted returns "1 file" or "1,200 files".
func Counted(n int64, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return task.Thousands(n) + " " + noun
}

func some(items []string) string {
	const most = 5
	if len(items) <= most {
		return strings.Join(items, ", ")
	}
	return fmt.Sprintf("%s and %s more", strings.Join(items[:most], ", "), task.Thousands(int64(len(items)-most)))
}

// rowOf words a record. A kind that it does not know shows what all records have.
func rowOf(r *journal.Record) Row {
	row := Row{Seq: r.Seq, Time: r.Time, Icon: "other", Code: r.Action, Note: r.Reason}
	row.Badge, row.Tone = verdict(r.Verdict)
	for _, word := range wordings {
		if word(&row, r); row.Title != "" {
			break
		}
	}
	if row.Title == "" {
		kind := cmp.Or(strings.ReplaceAll(string(r.Kind), "_", " "), "record")
		row.Title = strings.ToUpper(kind[:1]) + kind[1:]
	}
	row.Title, row.Code, row.Note, row.Badge = clip(row.Title), clip(row.Code), clip(row.Note), clip(row.Badge)
	row.Outcome, row.Result = clip(row.Outcome), clip(row.Result)
	return row
}

func verdict(effect string) (string, Tone) {
	switch effect {
	case "allow":
		return "allowed", Good
	case "ask":
		return "held", Warn
	case "deny":
		return "refused", Bad
	}
	return effect, ""
}

// StatusTone returns the tone of a task's status.
func StatusTone(status task.Status) Tone {
	return map[task.Status]Tone{task.Succeeded: Good, task.Waiting: Warn, task.Failed: Bad, task.Denied: Bad}[status]
}
