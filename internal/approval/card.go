package approval

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/sluice-run/sluice/internal/inert"
	"github.com/sluice-run/sluice/internal/task"
)

// Outcome is what became of an ask.
type Outcome string

// The outcomes.
const (
	Waiting  Outcome = "waiting"
	Approved Outcome = "approved"
	Denied   Outcome = "denied"
	Expired  Outcome = "expired"
	// Withdrawn means that its step or its task ended first.
	Withdrawn Outcome = "withdrawn"
)

// Card is all that a person is shown of an ask, in any place (P5). Its fields are
// as they were given. Facts and Status have them in a form that is safe to show.
type Card struct {
	task.Ask
	// Name is the task's, and Repo its repository's path or URL.
	Name      string `json:"name"`
	Repo      string `json:"repo"`
	Requester string `json:"requester"`
	// Needs says who may decide. Each must be met.
	Needs []Need `json:"needs"`
	// Votes names those who have approved an ask that waits for more.
	Votes   []string `json:"votes,omitempty"`
	Outcome Outcome  `json:"outcome"`
	// Decision is set if the outcome is Approved or Denied.
	Decision *task.Decision `json:"decision,omitempty"`
	// Open reads Headers or Body, whole. They are the guest's bytes, and may be
	// hundreds of megabytes.
	Open func(task.Blob) (io.ReadCloser, error) `json:"-"`
}

// Fact is one labelled part of a card.
type Fact struct {
	Label string
	// Lines have no control or invisible character, and nothing is left out of them.
	// A place must still keep them from being read as its own markup.
	Lines []string
	// Guest says that the sandbox may have chosen some of the text.
	Guest bool
	// Private says that it may name a host, a path or a credential.
	Private bool
}

// The labels of the facts that a place may want to set apart.
const (
	LabelAction  = "action"
	LabelRule    = "for this task"
	LabelExpires = "expires"
)

// ownNotes are the kinds of ask whose notes hold nothing from the sandbox.
var ownNotes = []task.AskKind{task.AskStart, task.AskAccess, task.AskQuestion}

var cautions = map[task.AskKind]string{
	task.AskAccess: "Approving lets any number of requests inside the rule go unseen, with any body. " +
		"Other ask rules and every deny still hold. The reason is the task's own word, and nobody has checked it.",
	task.AskQuestion: "The question is the task's own word, and nobody has checked it. " +
		"An answer allows nothing. It stays on record and the task may repeat it, so put no secret in it.",
}

var bodyNames = map[task.AskKind]string{
	task.AskStart: "task file", task.AskStep: "script", task.AskPublish: "diff", task.AskReport: "answer",
	task.AskTool: "arguments", task.AskPin: "tools", task.AskAccess: "reason", task.AskQuestion: "question",
}

// Facts returns what every place shows beside the headers and the body.
func (c Card) Facts() []Fact {
	var facts []Fact
	add := func(f Fact, lines ...string) {
		for _, line := range lines {
			if line != "" {
				f.Lines = append(f.Lines, inert.Line(line))
			}
		}
		if len(f.Lines) > 0 {
			facts = append(facts, f)
		}
	}
	var needs []string
	for _, need := range c.Needs {
		needs = append(needs, need.String())
	}
	add(Fact{Label: LabelAction, Guest: c.Kind != task.AskStart && c.Kind != task.AskStep && c.Kind != task.AskQuestion, Private: true}, c.Action)
	add(Fact{Label: "task"}, fmt.Sprintf("%s (%s)", c.Name, c.Task))
	add(Fact{Label: "repository", Private: true}, c.Repo)
	add(Fact{Label: "requester"}, c.Requester)
	add(Fact{Label: "step"}, c.Step)
	add(Fact{Label: "why", Guest: c.Kind == task.AskPublish, Private: true}, c.Reason)
	if c.Kind != task.AskQuestion {
		add(Fact{Label: "credential", Private: true}, cmp.Or(c.Credential, "none"))
	}
	var raises []string
	for _, raise := range c.Raises {
		if raise.To.Cost > 0 {
			raises = append(raises, fmt.Sprintf("the %s budget, to %s", raise.Budget, raise.To.Cost))
		}
		if raise.To.Tokens > 0 {
			raises = append(raises, fmt.Sprintf("the %s budget, to %d tokens", raise.Budget, raise.To.Tokens))
		}
	}
	add(Fact{Label: "raises"}, raises...)
	if len(c.Read) == 0 {
		add(Fact{Label: "has read"}, "nothing through the gate")
	}
	add(Fact{Label: "has read", Guest: true, Private: true}, c.Read...)
	add(Fact{Label: LabelRule, Guest: true, Private: true}, c.Rule)
	add(Fact{Label: "note", Guest: !slices.Contains(ownNotes, c.Kind), Private: true}, c.Notes...)
	add(Fact{Label: "take care"}, cautions[c.Kind])
	add(Fact{Label: "approvers", Private: true}, needs...)
	add(Fact{Label: LabelExpires}, c.Expires.UTC().Format(time.DateTime)+" UTC")
	return facts
}

// BodyName says what the card's Body is.
func (c Card) BodyName() string {
	return cmp.Or(bodyNames[c.Kind], "body")
}

// Status says in one line where the ask stands, and who decided it. Like a Fact's
// lines it is inert, but for a place's own markup.
func (c Card) Status() string {
	switch {
	case c.Decision != nil:
		text := c.Decision.Text()
		return inert.Line(strings.ToUpper(text[:1]) + text[1:])
	case c.Outcome == Expired && c.Kind == task.AskQuestion:
		return "Expired: nobody answered in time, and the task was told so"
	case c.Outcome == Waiting && c.Kind == task.AskQuestion:
		return "Waiting for an answer"
	case c.Outcome == Expired:
		return "Expired: nobody approved it in time, which counts as a no"
	case c.Outcome == Withdrawn:
		return "Withdrawn: its step or its task ended before anyone decided"
	case len(c.Votes) > 0:
		return inert.Line("Waiting for more approvals; so far " + strings.Join(c.Votes, ", "))
	}
	return "Waiting for a decision"
}
