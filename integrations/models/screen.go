package models

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"time"

	"github.com/sluice-run/sluice/integrations/models/internal/dialect"
	"github.com/sluice-run/sluice/internal/gate"
	"github.com/sluice-run/sluice/policy"
)

// A reply without its refused call would end the agent's turn, and an error would
// have it try again. So that call becomes one of a tool that does not exist. Every
// agent tells the model so in its next request, where the gate puts the reason instead.

const (
	// maxHeld bounds what is held back of a reply.
	maxHeld = 32 << 20
	// quiet is how long a stream that is held back goes without a sign of life.
	quiet = 5 * time.Second
	// maxComplaint is more than any agent says of a tool that it does not have.
	maxComplaint = 8 << 10
)

var refusedTool = regexp.MustCompile(`sluice_refused_[0-9a-f]{12}`)

// RefusedTool returns the name of the tool that stands for calls refused with a reason.
func RefusedTool(reason string) string {
	sum := sha256.Sum256([]byte(reason))
	return fmt.Sprintf("sluice_refused_%x", sum[:6])
}

func refusalText(reason string) string {
	return "Sluice refused this call, so it did not run. " + reason + " Do not try it again or get round the rule. Go on without it, or say what is left undone."
}

// explainRefusals replaces what an agent says of a refused call.
func explainRefusals(request *dialect.Request, reasonOf func(tool string) string) {
	request.Reword(func(result dialect.Tool) string {
		if len(result.Content) > maxComplaint {
			return ""
		}
		if reason := reasonOf(refusedTool.FindString(result.Name + " " + result.Content)); reason != "" {
			return refusalText(reason)
		}
		return ""
	})
}

// sift passes on the events before a reply's first call, and holds the rest.
func (c *call) sift(p []byte) (err error) {
	c.held = append(c.held, p...)
	switch free := c.reply.Harmless - (c.received - int64(len(c.held))); {
	case free > 0:
		_, err = c.to.Write(c.held[:free])
		c.held, c.spoke = c.held[free:], time.Now()
	case len(c.held) > maxHeld:
		err = fmt.Errorf("the model's tool calls take more than the %d MiB that can be held for the tool rules", maxHeld>>20)
	case time.Since(c.spoke) > quiet && c.reply.Harmless > 0:
		_, err = c.to.Write(c.request.KeepAlive())
		c.spoke = time.Now()
	}
	return err
}

// withhold returns a gate.Withheld if what is held has a call for the agent.
func (c *call) withhold() error {
	if !c.screened || !c.succeeded() || !c.reply.Calling {
		return nil
	}
	return gate.Withheld{Rest: append([]byte{byte(c.request.Route())}, c.held...)}
}

// Held is the rest of a reply, from its first tool call on.
type Held struct {
	// Calls are those that the agent would run.
	Calls []ToolCall

	route dialect.Route
	rest  []byte
}

// ToolCall is a call that a model has made.
type ToolCall struct {
	ID, Name, Arguments string
	// Cut says that the reply ended before the call did.
	Cut bool
	// Refusal, if the reader sets it, keeps the call from the agent.
	Refusal string

	key string
}

// Action names the call for the policy.
func (t ToolCall) Action() policy.Action { return policy.Tool(t.Name, t.Arguments) }

// OpenHeld reads the Rest of a gate.Withheld.
func OpenHeld(data []byte) (*Held, error) {
	if len(data) == 0 {
		return nil, errors.New("the reply that was held is empty")
	}
	h := &Held{route: dialect.Route(data[0]), rest: data[1:]}
	calls, err := dialect.Calls(h.route, h.rest)
	for _, t := range calls {
		h.Calls = append(h.Calls, ToolCall{ID: label(t.ID), Name: t.Name, Arguments: t.Content, Cut: t.Failed, key: t.Key})
	}
	return h, err
}

// Bytes returns what the agent gets: the model's own bytes, unless a call is refused.
func (h *Held) Bytes() ([]byte, error) {
	swaps := map[string]dialect.Swap{}
	for _, t := range h.Calls {
		if t.Refusal != "" {
			// The model sees this as its own call, and can tell from it which one failed.
			arguments, _ := json.Marshal(map[string]string{"refused": t.Action().String(), "reason": t.Refusal}) // strings always can be
			swaps[t.key] = dialect.Swap{Name: RefusedTool(t.Refusal), Arguments: string(arguments)}
		}
	}
	if len(swaps) == 0 {
		return h.rest, nil
	}
	return dialect.Rewrite(h.route, h.rest, swaps)
}
