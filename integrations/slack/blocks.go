package slack

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/slack-go/slack"

	"github.com/sluice-run/sluice/internal/approval"
	"github.com/sluice-run/sluice/internal/inert"
	"github.com/sluice-run/sluice/internal/task"
	"github.com/sluice-run/sluice/policy"
)

// The IDs of the buttons, and of the forms that ask why and for an answer.
const (
	actionOnce    = "approve"
	actionForTask = "approve_for_task"
	actionDeny    = "deny"
	actionAnswer  = "answer"
	formDeny      = "deny"
	formAnswer    = "answer"
	fieldReason   = "reason"
)

// Slack refuses a message with more than about 12,000 characters in all, so each
// fact has room for so many bytes, and less if all of them would not fit in cardRoom.
const (
	cardRoom    = 7000
	factRoom    = 350
	statusRoom  = 600
	maxMentions = 20
)

var rooms = map[string]int{approval.LabelAction: 1200, approval.LabelRule: 600, "note": 800, "has read": 800, "why": 600}

// message has a text for notifications, which holds only Sluice's own words.
type message struct {
	text   string
	blocks []slack.Block
}

func (m message) option() slack.MsgOption {
	return slack.MsgOptionCompose(slack.MsgOptionText(m.text, true), slack.MsgOptionBlocks(m.blocks...), slack.MsgOptionParse(false),
		slack.MsgOptionDisableMarkdown(), slack.MsgOptionDisableLinkUnfurl(), slack.MsgOptionDisableMediaUnfurl())
}

type span = slack.RichTextSectionElement

func plain(text string) span { return slack.NewRichTextSectionTextElement(text, nil) }

func bold(text string) span {
	return slack.NewRichTextSectionTextElement(text, &slack.RichTextSectionTextStyle{Bold: true})
}

func paragraph(spans ...span) slack.RichTextElement { return slack.NewRichTextSection(spans...) }

func quoted(text string) slack.RichTextElement {
	return &slack.RichTextPreformatted{Type: slack.RTEPreformatted, Elements: []span{plain(text)}}
}

func caption(text string) *slack.TextBlockObject {
	return slack.NewTextBlockObject(slack.PlainTextType, text, false, false)
}

func label(name string, guest bool) string {
	if name = strings.ToUpper(name[:1]) + name[1:]; guest {
		return name + " (may hold text from the sandbox)"
	}
	return name
}

// clip returns as much of text as fits in so many bytes.
func clip(text string, room int) (kept string, cut bool) {
	if len(text) <= room {
		return text, false
	}
	return strings.ToValidUTF8(text[:room], ""), true
}

// brief is for a text whose whole nobody needs in order to decide.
func brief(text string, room int) string {
	if kept, cut := clip(inert.Line(text), room); cut {
		return kept + "… (cut short)"
	}
	return inert.Line(text)
}

// heading is the first message of a task's thread.
func (c *channel) heading(t task.State) message {
	status := "asks for approval in this thread"
	if t.Trigger == task.TriggerSlack {
		status = "is " + string(t.Status)
	}
	if t.Status.Final() {
		status = "has ended: " + string(t.Status)
	}
	about := fmt.Sprintf("\n%s on %s, for %s", brief(t.Name, factRoom), brief(t.Repo, factRoom), brief(t.Requester, factRoom))
	spans := []span{bold("Task " + t.ID + " " + status), plain(about)}
	if t.PullRequest != "" {
		spans = append(spans, plain("\n"), slack.NewRichTextSectionLinkElement(t.PullRequest, t.PullRequest, nil))
	}
	spans = append(spans, c.toPage("")...)
	return message{"Task " + t.ID + " " + status, []slack.Block{slack.NewRichTextBlock(threadMark(t.ID), paragraph(spans...))}}
}

// toPage is a line that links to the task's page, if it has one.
func (c *channel) toPage(query string) []span {
	if c.link == "" {
		return nil
	}
	return []span{plain("\n"), slack.NewRichTextSectionLinkElement(c.link+query, "Open the task's page", nil)}
}

// item is a fact, the headers or the body, with the room that it has on a card.
type item struct {
	label, text string
	room        int
	// apart sets the text in a box of its own, and file is where all of it would be attached.
	apart bool
	file  string
}

func items(card approval.Card, content []part) []item {
	var all []item
	for _, fact := range card.Facts() {
		name := fact.Label
		if name == approval.LabelRule {
			name = "approving for this task adds the rule"
		}
		all = append(all, item{label(name, fact.Guest), strings.Join(fact.Lines, "\n"), cmp.Or(rooms[fact.Label], factRoom), fact.Guest, textName(card)})
	}
	for _, p := range content {
		all = append(all, item{p.label(), p.start, p.room, true, p.file})
	}
	if card.Body.Size == 0 {
		all = append(all, item{label: label(card.BodyName(), false), text: "none", room: factRoom})
	}
	total := 0
	for _, it := range all {
		total += min(len(it.text), it.room)
	}
	for i := range all {
		all[i].room = all[i].room * cardRoom / max(total, cardRoom)
	}
	return all
}

// draw lays a card out, and reports whether any of it did not fit. Whatever is cut
// says so, and where the rest is (P5).
func (c *channel) draw(card approval.Card, content []part, enclosed enclosure) (m message, anyCut bool) {
	var elements []slack.RichTextElement
	for _, it := range items(card, content) {
		kept, cut := clip(it.text, it.room)
		if it.apart {
			elements = append(elements, paragraph(bold(it.label)), quoted(kept))
		} else {
			elements = append(elements, paragraph(bold(it.label+": "), plain(kept)))
		}
		where := "`sluice approvals " + card.ID + "` shows all of it."
		if enclosed == attached {
			where = "All of it is in " + it.file + ", in this thread."
		}
		if anyCut = anyCut || cut; cut {
			elements = append(elements, paragraph(bold("The rest is NOT SHOWN here. "), plain(where)))
		}
	}
	status := []span{bold(brief(card.Status(), statusRoom))}
	waits := card.Outcome == approval.Waiting
	unreadable := anyCut && enclosed == refused
	if waits {
		status = append(status, c.mentions(card)...)
	}
	if waits && unreadable {
		status = append(status, plain("\nSlack did not take the attachment, so this cannot be approved here."))
	}
	status = append(status, c.toPage("?ask="+card.ID)...)
	m = message{text: fmt.Sprintf("%s: %s", card.Title(), card.Outcome), blocks: []slack.Block{
		slack.NewHeaderBlock(caption(card.Title()), slack.HeaderBlockOptionBlockID(cardMark(card.ID)+string(enclosed))),
		slack.NewRichTextBlock("facts", elements...),
		slack.NewRichTextBlock("status", paragraph(status...)),
	}}
	if waits {
		m.blocks = append(m.blocks, buttons(card, !unreadable))
	}
	return m, anyCut
}

func buttons(card approval.Card, approvable bool) slack.Block {
	button := func(action, text string) *slack.ButtonBlockElement {
		return slack.NewButtonBlockElement(action, card.ID+" "+card.Digest, caption(text))
	}
	var row []slack.BlockElement
	if approvable {
		yes := button(actionOnce, "Approve once")
		switch card.Kind {
		case task.AskQuestion:
			yes = button(actionAnswer, "Answer…")
		case task.AskAccess:
			yes = button(actionOnce, "Allow until the task ends")
		default:
		}
		row = append(row, yes.WithStyle(slack.StylePrimary))
	}
	if approvable && card.Rule != "" {
		row = append(row, button(actionForTask, "Approve for this task").WithConfirm(slack.NewConfirmationBlockObject(
			caption("Approve for this task?"),
			caption("Until the task ends, whatever matches the rule on the card goes ahead without asking, whatever its body."),
			caption("Approve"), caption("Go back"))))
	}
	return slack.NewActionBlock("answers", append(row, button(actionDeny, "Deny…").WithStyle(slack.StyleDanger))...)
}

// mentions notifies the approvers that Slack knows. They come from files, never from the guest.
func (c *channel) mentions(card approval.Card) []span {
	var (
		spans []span
		seen  []string
	)
	add := func(id string, mention span) {
		if len(seen) < maxMentions && !slices.Contains(seen, id) {
			seen, spans = append(seen, id), append(spans, plain(" "), mention)
		}
	}
	for _, need := range card.Needs {
		for _, by := range need.By {
			switch by.Kind {
			case policy.SlackGroup:
				add(by.Name, slack.NewRichTextSectionUserGroupElement(by.Name))
			case policy.SlackUser:
				add(by.Name, slack.NewRichTextSectionUserElement(by.Name, nil))
			case policy.Person:
				for _, account := range c.people[by.Name] {
					if account.Service() == task.Slack {
						add(account.Name(), slack.NewRichTextSectionUserElement(account.Name(), nil))
					}
				}
			default:
			}
		}
	}
	return spans
}

func (c *channel) reminder(card approval.Card) message {
	text := fmt.Sprintf("Approval %s still waits. It expires at %s UTC, which counts as a no.", card.ID, card.Expires.UTC().Format(time.DateTime))
	return message{text, []slack.Block{slack.NewRichTextBlock("", paragraph(append([]span{plain(text)}, c.mentions(card)...)...))}}
}

// notice answers a person. The text may hold a name from the operator's file.
func notice(text string) message {
	return message{"Sluice has answered you", []slack.Block{slack.NewRichTextBlock("", paragraph(plain(brief(text, 2000))))}}
}

// answerForm keeps inside control's limit as denyForm does.
func answerForm(askID, state string) slack.ModalViewRequest {
	input := slack.NewPlainTextInputBlockElement(nil, fieldReason).WithMultiline(true).WithMaxLength(task.MaxAnswer / 4)
	return slack.ModalViewRequest{
		Type: slack.VTModal, CallbackID: formAnswer, PrivateMetadata: state,
		Title: caption("Answer " + askID), Submit: caption("Answer"), Close: caption("Go back"),
		Blocks: slack.Blocks{BlockSet: []slack.Block{
			slack.NewInputBlock(fieldReason, caption("Your answer"), caption("The task is told this, and it stays on record. Put no secret in it."), input),
		}},
	}
}

// denyForm asks for a reason. Four bytes for each character keep it inside control's limit.
func denyForm(askID, state string) slack.ModalViewRequest {
	input := slack.NewPlainTextInputBlockElement(nil, fieldReason).WithMultiline(true).WithMaxLength(500)
	return slack.ModalViewRequest{
		Type: slack.VTModal, CallbackID: formDeny, PrivateMetadata: state,
		Title: caption("Deny " + askID), Submit: caption("Deny"), Close: caption("Go back"),
		Blocks: slack.Blocks{BlockSet: []slack.Block{
			slack.NewInputBlock(fieldReason, caption("Why?"), caption("The step is told this, and may try another way."), input).WithOptional(true),
		}},
	}
}
