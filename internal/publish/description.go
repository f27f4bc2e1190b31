package publish

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/sluice-run/sluice/internal/inert"
	"github.com/sluice-run/sluice/internal/task"
)

const (
	// maxRows and maxList bound each list, in items and in bytes.
	maxRows = 40
	maxList = 4 << 10
	// maxWords bounds the task's body and the summary together, in bytes.
	maxWords = 32 << 10
)

// Description is what a pull request says. Only Template, Body and CI are Markdown.
// The rest is shown as text.
type Description struct {
	Template, Body string
	// Summary is the guest's own account.
	Summary string
	// Issue is linked to. Closes has merging close it.
	Issue  task.Issue
	Closes bool

	// Page is the address of the task's page, or "".
	Page string

	Task, Name, Requester string
	Steps                 []Step
	// Failed says that the change is published although a step failed.
	Failed bool
	// Approvals, Refused, Dependencies and Findings have a thing and a remark on it.
	Approvals, Refused, Dependencies, Findings []Row
	// Facts are the isolation, the cost and the like.
	Facts []Row
	// CI says how to start CI, if it is held.
	CI string
}

// Step is how one step came out.
type Step struct{ Name, Command, Result string }

// Row is a line of a list.
type Row struct{ Name, Text string }

func (d Description) mark() string { return "<!-- sluice task " + d.Task + " -->" }

func code(text string) string { return task.Code(text, 300) }

// Markdown returns the whole description, which fits GitHub's limit.
func (d Description) Markdown() string {
	template, before, after := d.Template, "", ""
	for _, part := range []struct {
		heading *regexp.Regexp
		text    string
		rest    *string
	}{{testsHeading, d.steps(), &after}, {issueHeading, d.link(), &before}, {summaryHeading, d.words(), &before}} {
		if strings.TrimSpace(part.text) == "" {
			continue
		}
		var placed bool
		if template, placed = fill(template, part.heading, part.text); !placed {
			*part.rest = paragraphs(part.text, *part.rest)
		}
	}
	return paragraphs(d.mark(), d.notices(), before, template, "---", d.made(), after, d.record())
}

// after returns the description of a pull request that this task has added to.
func (d Description) after(earlier string) string {
	return paragraphs(earlier, "---", d.mark(), "### Follow-up", d.notices(), d.words(), d.made(), d.steps(), d.record())
}

func (d Description) notices() string {
	var failed, held string
	if d.Failed {
		failed = "> [!WARNING]\n> A step failed, so this change may be unfinished."
	}
	if d.CI != "" {
		held = "> [!NOTE]\n> CI is held, as it would run this code outside the sandbox. " + d.CI
	}
	return paragraphs(failed, held)
}

func (d Description) words() string {
	body, summary := d.Body, ""
	if len(body) > maxWords {
		body = strings.ToValidUTF8(body[:maxWords], "") + "…"
	}
	if room := maxWords - len(body); d.Summary != "" && room > 0 {
		summary = inert.Markdown(d.Summary, room)
	}
	return paragraphs(body, summary)
}

func (d Description) link() string {
	switch {
	case d.Issue.Number == 0:
		return ""
	case d.Closes && !d.Failed:
		return "Closes " + d.Issue.String() + "."
	}
	return "For " + d.Issue.String() + "."
}

func (d Description) made() string {
	text := fmt.Sprintf("Made by Sluice, as task %s (%s), for %s.", code(d.Task), code(d.Name), code(d.Requester))
	if d.Page != "" {
		text += " [Its page](" + d.Page + ") shows all that it did."
	}
	return text
}

func (d Description) steps() string {
	cell := func(text string) string {
		if text == "" {
			return ""
		}
		// In a table, a bar ends the cell even inside code.
		return task.Code(strings.ReplaceAll(text, "|", "¦"), 100)
	}
	var lines []string
	for _, s := range d.Steps {
		lines = append(lines, fmt.Sprintf("| %s | %s | %s |", cell(s.Name), cell(s.Command), s.Result))
	}
	return "| Step | Ran | Result |\n|---|---|---|\n" + bounded(lines, "| and %d more | | |")
}

func (d Description) record() string {
	var lines []string
	for _, fact := range d.Facts {
		lines = append(lines, "- "+fact.Name+": "+code(fact.Text))
	}
	for _, list := range []struct {
		name string
		rows []Row
		// always says that it matters that there are none.
		always bool
	}{{"Approvals", d.Approvals, true}, {"Refused hosts", d.Refused, true}, {"Dependencies", d.Dependencies, false}, {"Found by the checks", d.Findings, false}} {
		var items []string
		for _, row := range list.rows {
			items = append(items, "  - "+code(row.Name)+": "+code(row.Text))
		}
		if items != nil {
			lines = append(lines, "- "+list.name+":\n"+bounded(items, "  - and %d more"))
		} else if list.always {
			lines = append(lines, "- "+list.name+": none")
		}
	}
	return strings.Join(lines, "\n")
}

func bounded(lines []string, more string) string {
	size := 0
	for i, line := range lines {
		if size += len(line) + 1; i == maxRows || size > maxList {
			lines = append(lines[:i:i], fmt.Sprintf(more, len(lines)-i))
			break
		}
	}
	return strings.Join(lines, "\n")
}
