package runner

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"strings"

	"github.com/sluice-run/sluice/integrations/agents"
	"github.com/sluice-run/sluice/internal/taskfile"
	"github.com/sluice-run/sluice/policy"
)

// briefedRules is how many rules of one list an agent's prompt has.
const briefedRules = 30

func (c *setting) scopeTool() hostTool {
	return hostTool{
		name:        "show_scope",
		description: "Show what this step may do, what needs a person's approval, and what is denied.",
		schema:      `{"type": "object", "properties": {}}`,
		run: func(_ context.Context, call toolCall) (string, error) {
			return c.describeScope(call.step, math.MaxInt), call.decode(new(struct{}))
		},
	}
}

// describeScope leaves out the operator's ceiling, which is not the task's to read.
func (c *setting) describeScope(step, most int) string {
	whole := c.file.WholeScope()
	whole.Otherwise = cmp.Or(whole.Otherwise, new(policy.Ask))
	text := describeLayer("The task's scope", whole, most)
	for _, above := range c.file.Above {
		text += describeLayer("The step that delegated narrows it", above.Scope, most)
	}
	if own := c.file.Steps[step].Scope; own != nil {
		text += describeLayer("This step narrows it", *own, most)
	}
	if len(c.file.Credentials) > 0 {
		text += "Sluice adds these credentials to the requests that they are for, so you need no secret: " + strings.Join(c.file.Credentials, ", ") + ".\n"
	}
	return text + "Reading the task's own repository needs no rule. Deny beats ask, and ask beats allow. Rules that are not shown here may narrow this further.\n"
}

func describeLayer(title string, scope policy.Scope, most int) string {
	text := title + ":\n"
	for _, list := range []struct {
		effect policy.Effect
		rules  []policy.Rule
	}{{policy.Allow, scope.Allow}, {policy.Ask, scope.Ask}, {policy.Deny, scope.Deny}} {
		for _, rule := range list.rules[:min(most, len(list.rules))] {
			text += fmt.Sprintf("- %s %s\n", list.effect, rule)
		}
		if more := len(list.rules) - most; more > 0 {
			text += fmt.Sprintf("- and %d more, which show_scope lists\n", more)
		}
	}
	if scope.Otherwise != nil {
		text += fmt.Sprintf("- otherwise %s\n", scope.Otherwise)
	}
	return text
}

// briefing is what a step's agent is told of its surroundings.
func (c *setting) briefing(step taskfile.Step) agents.Briefing {
	index := c.file.Index(step.Name)
	b := agents.Briefing{ReadOnly: c.file.Mode == taskfile.ReadOnly, Scope: c.describeScope(index, briefedRules)}
	for _, tool := range c.hostTools(index) {
		b.Tools = append(b.Tools, agents.Tool{Name: tool.name, Description: tool.description})
	}
	return b
}
