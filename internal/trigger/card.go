package trigger

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/sluice-run/sluice/internal/approval"
	"github.com/sluice-run/sluice/internal/inert"
	"github.com/sluice-run/sluice/internal/markdown"
	"github.com/sluice-run/sluice/internal/task"
	"github.com/sluice-run/sluice/internal/tracker"
	"github.com/sluice-run/sluice/policy"
)

const (
	// maxShown is the largest body that is put in comments, and maxParts how many it may take.
	maxShown = 256 << 10
	maxParts = 8
	// maxPiece is the most text in one block. With the longest fences, it fits a page.
	maxPiece = 16 << 10
	// maxPage leaves a comment room for a card's first and last lines.
	maxPage = tracker.MaxComment - 12000

	fromGuest = " *(from the sandbox, not checked)*"
)

var subjects = map[task.AskKind]string{
	task.AskStart: "start", task.AskStep: "run a step", task.AskRequest: "make a request", task.AskPublish: "publish its change",
	task.AskReport: "post its answer", task.AskTool: "call a tool", task.AskWatch: "go on",
	task.AskAccess: "be given access", task.AskQuestion: "be told how to go on", task.AskPin: "trust an MCP server's tools",
}

// renderCard returns a card's comment, and those that go before it if one is too small.
func renderCard(card approval.Card, public bool) (text string, parts []string, err error) {
	subject, known := subjects[card.Kind]
	if !known {
		subject = "go on"
	}
	if public { // after a slash come the names that the sandbox gave its sub-tasks
		card.Name, _, _ = strings.Cut(card.Name, "/")
	}
	standing := card.Status()
	if public && card.Decision != nil {
		// A reason may have been given in private.
		decision := *card.Decision
		decision.Reason, card.Decision = "", &decision
		standing = card.Status()
	}
	head := fmt.Sprintf("### %s: the task asks to %s\n\n%s.\n\n", strings.Replace(card.Title(), card.ID, "`"+card.ID+"`", 1), subject, prose(strings.TrimSuffix(standing, ".")))
	elsewhere := fmt.Sprintf("`sluice approvals %s` on Sluice's server shows the whole", card.ID)
	sections := facts(card, public)
	if public && !card.Public {
		sections = append(sections, "This repository is public, so the action and its contents are not shown here. "+elsewhere+
			", and so does its card in Slack, where that is set up. **Read it before you answer.**\n")
		return head + strings.Join(sections, "\n") + answers(card, public), nil, nil
	}
	for _, content := range []struct {
		name string
		blob task.Blob
	}{{"headers", card.Headers}, {card.BodyName(), card.Body}} {
		more, err := quote(card, content.name, content.blob, elsewhere)
		if err != nil {
			return "", nil, err
		}
		if len(paginate(slices.Concat(sections, more))) > maxParts {
			more = []string{tooLarge(content.name, content.blob, elsewhere)}
		}
		sections = append(sections, more...)
	}
	pages := paginate(sections)
	if len(pages) == 1 {
		return head + pages[0] + answers(card, public), nil, nil
	}
	for i, page := range pages {
		parts = append(parts, fmt.Sprintf("Approval `%s`, part %d of %d\n\n%s", card.ID, i+1, len(pages), page))
	}
	return head + fmt.Sprintf("It is too long for one comment. **Read its %d parts, above, before you answer.**\n", len(pages)) + answers(card, public), parts, nil
}

func facts(card approval.Card, public bool) (sections []string) {
	list := ""
	for _, fact := range card.Facts() {
		if public && (fact.Private || fact.Guest) {
			continue
		}
		label := "**" + strings.ToUpper(fact.Label[:1]) + fact.Label[1:] + "**"
		if fact.Guest {
			label += fromGuest
		}
		text := strings.Join(fact.Lines, "\n")
		if len(fact.Lines) == 1 && len(text) <= 200 {
			list += "- " + label + ": " + markdown.Span(text) + "\n"
			continue
		}
		if list != "" {
			sections, list = append(sections, list), ""
		}
		sections = append(sections, blocks(label, text)...)
	}
	if list != "" {
		sections = append(sections, list)
	}
	return sections
}

// quote shows a blob whole, or says that it does not.
func quote(card approval.Card, name string, blob task.Blob, elsewhere string) ([]string, error) {
	if blob.Size == 0 {
		return nil, nil
	}
	if blob.Size > maxShown {
		return []string{tooLarge(name, blob, elsewhere)}, nil
	}
	r, err := card.Open(blob)
	if err != nil {
		return nil, err
	}
	defer r.Close()
	data, err := io.ReadAll(r)
	label := fmt.Sprintf("**%s**, %d bytes", strings.ToUpper(name[:1])+name[1:], blob.Size)
	if card.Kind != task.AskStart && card.Kind != task.AskStep {
		label += fromGuest
	}
	return blocks(label, inert.Text(string(data))), err
}

func tooLarge(name string, blob task.Blob, elsewhere string) string {
	return fmt.Sprintf("**The %s is not shown here**: %d bytes are too many for comments. %s. Its SHA-256 is `%s`.\n", name, blob.Size, elsewhere, blob.SHA256)
}

// blocks breaks text after a line where it can.
func blocks(label, text string) (sections []string) {
	for heading := label; text != ""; heading = label + ", continued" {
		end := len(text)
		if end > maxPiece {
			for end = maxPiece; !utf8.RuneStart(text[end]); {
				end--
			}
			if line := strings.LastIndexByte(text[:end], '\n'); line > maxPiece/2 {
				end = line + 1
			}
		}
		sections, text = append(sections, heading+":\n\n"+markdown.Block(text[:end])), text[end:]
	}
	return sections
}

func paginate(sections []string) (pages []string) {
	for _, section := range sections {
		if last := len(pages) - 1; last >= 0 && len(pages[last])+len(section) < maxPage {
			pages[last] += "\n" + section
		} else {
			pages = append(pages, section)
		}
	}
	return pages
}

func answers(card approval.Card, public bool) string {
	if card.Outcome != approval.Waiting {
		return ""
	}
	yes := "approve %s` approves it once"
	switch card.Kind {
	case task.AskQuestion:
		yes = "answer %s TEXT` answers it"
	case task.AskAccess:
		yes = "approve %s` allows the rule until the task ends"
	default:
	}
	text := fmt.Sprintf("\nAnswer in a new comment:\n\n- `/sluice "+yes+".\n", card.ID)
	if card.Rule != "" {
		text += fmt.Sprintf("- `/sluice approve %s for this task` also allows its rule until the task ends.\n", card.ID)
	}
	return text + fmt.Sprintf("- `/sluice deny %s REASON` refuses it, and the task is told the reason.\n", card.ID) + summon(card, public)
}

// summon mentions the users and teams that are named as approvers.
func summon(card approval.Card, public bool) string {
	const most = 20
	var names []string
	for _, need := range card.Needs {
		for _, who := range need.By {
			named := who.Kind == policy.GitHubUser || who.Kind == policy.GitHubTeam
			if named && !public && len(names) < most && !slices.Contains(names, "@"+who.Name) {
				names = append(names, "@"+who.Name)
			}
		}
	}
	if len(names) == 0 {
		return ""
	}
	return "\ncc " + strings.Join(names, " ") + "\n"
}

func reminder(card approval.Card, link string, public bool) string {
	return fmt.Sprintf("[Approval `%s`](%s) still waits. It expires at %s UTC, which counts as a no.\n",
		card.ID, link, card.Expires.UTC().Format(time.DateTime)) + summon(card, public)
}
