package runner

import (
	"fmt"
	"strings"

	"github.com/sluice-run/sluice/integrations/models"
	"github.com/sluice-run/sluice/internal/gate"
	"github.com/sluice-run/sluice/internal/journal"
	"github.com/sluice-run/sluice/internal/rules"
	"github.com/sluice-run/sluice/internal/task"
	"github.com/sluice-run/sluice/internal/wire"
	"github.com/sluice-run/sluice/policy"
)

// maxToolReasons bounds the different reasons for refusing calls that a task remembers.
const maxToolReasons = 4096

// toolVerdicts is what the journal says of the calls that tool rules restricted.
type toolVerdicts struct {
	// reasons has each reason for a refusal, by its models.RefusedTool.
	reasons map[string]string
	// users has the exchange, in this sandbox, that used each approval.
	users map[string]uint64
}

func (b *book) applyToTools(r journal.Record) {
	t := &b.tools
	if t.reasons == nil {
		t.reasons, t.users = map[string]string{}, map[string]uint64{}
	}
	switch {
	case r.Kind == journal.KindExit, r.Kind == journal.KindSandbox && r.Action == journal.SandboxBoot:
		clear(t.users)
	case r.Kind != journal.KindToolVerdict:
	case r.Verdict == policy.Allow.String():
		if e := b.find(r.Approval); e != nil {
			e.spent, t.users[e.ID] = true, r.Exchange
		}
	case len(t.reasons) < maxToolReasons:
		t.reasons[models.RefusedTool(r.Reason)] = r.Reason
	}
}

func (b *book) toolRefusal(tool string) string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.tools.reasons[tool]
}

// ruling is how one call of a reply stands.
type ruling struct {
	call    *models.ToolCall
	verdict policy.Verdict
	ask     task.Ask
}

// reviewTools returns the gate's Review for a step. The agent gets none of a reply's
// calls until each of them is decided.
func (c *setting) reviewTools(step string, p policy.Policy) gate.Review {
	return func(exchange uint64, rest []byte, keep func() error) ([]byte, <-chan struct{}, error) {
		held, err := models.OpenHeld(rest)
		if err != nil {
			return nil, nil, err
		}
		rulings, err := c.judgeTools(step, p, held, keep)
		if err != nil {
			return nil, nil, err
		}
		if wait, err := c.settleTools(exchange, rulings); wait != nil || err != nil {
			return nil, wait, err
		}
		for _, r := range rulings {
			if r.call.Refusal != "" {
				c.refused(r.ask.Action, r.call.Refusal)
			}
		}
		body, err := held.Bytes()
		return body, nil, err
	}
}

// judgedAtTheGate names the tools whose calls pass the gate, so that nobody is asked twice.
func (c *setting) judgedAtTheGate(step string) (tools []string) {
	index := c.file.Index(step)
	for _, tool := range c.hostTools(index) {
		if tool.actions != nil {
			tools = append(tools, wire.ToolsServer+"/"+tool.name)
		}
	}
	for _, server := range c.file.MCP {
		if !server.Remote() {
			continue
		}
		listing, _ := mcpServer{setting: c, MCPServer: server}.trustedListing() // without one, its calls are judged here too
		for _, tool := range listing.Tools {
			tools = append(tools, server.Name+"/"+tool.Name)
		}
	}
	// Only opencode calls a tool SERVER_NAME. To another agent, that may be one of its own.
	if agent := c.file.Steps[index].Agent; agent != nil && agent.Name == "opencode" {
		spelling := strings.NewReplacer("/", "_", ".", "_")
		for _, tool := range tools {
			tools = append(tools, spelling.Replace(tool))
		}
	}
	return tools
}

// judgeTools returns a ruling for each call that is not simply allowed.
func (c *setting) judgeTools(step string, p policy.Policy, held *models.Held, keep func() error) (rulings []ruling, err error) {
	alike, atTheGate := map[string]int{}, c.judgedAtTheGate(step)
	for i, call := range held.Calls {
		action := call.Action().Without(atTheGate...)
		v := p.Judge(action)
		if v.Effect == policy.Allow {
			continue
		}
		r := ruling{&held.Calls[i], v, task.Ask{Kind: task.AskTool, Step: step, Action: action.String(), Reason: v.Reason, Layers: v.AskedBy}}
		if v.Effect == policy.Ask && call.Cut {
			r.verdict = policy.Verdict{Reason: "The model's reply ended before this call was complete."}
		}
		if r.verdict.Effect == policy.Ask {
			if err := keep(); err != nil {
				return nil, err
			}
			if r.ask.Body, err = c.store.Put(strings.NewReader(call.Arguments)); err != nil {
				return nil, err
			}
			// An approval is for one call, even if the reply makes it twice.
			digest := digestOf("tool", step, call.Name, r.ask.Body.SHA256)
			alike[digest]++
			r.ask.Digest, r.ask.Rule = digestOf(digest, fmt.Sprint(alike[digest])), rules.ForTask(action, v)
		}
		rulings = append(rulings, r)
	}
	return rulings, nil
}

// settleTools asks what has not been asked. Once all is decided, and the step runs, it
// records the verdicts and marks the refused calls. Until then it returns what to wait for.
func (c *setting) settleTools(exchange uint64, rulings []ruling) (wait <-chan struct{}, err error) {
	b := c.book
	b.mu.Lock()
	defer b.mu.Unlock()
	var records []journal.Record
	waiting := false
	for _, r := range rulings {
		record := journal.Record{
			Kind: journal.KindToolVerdict, Step: r.ask.Step, Exchange: exchange, Action: r.ask.Action,
			Verdict: policy.Deny.String(), Reason: r.verdict.Reason, Tool: &journal.Tool{ID: r.call.ID},
		}
		if r.verdict.Effect == policy.Ask {
			e, unasked := c.toolAsk(exchange, r.ask)
			switch {
			case unasked != nil:
				record.Reason += fmt.Sprintf(" Nobody could be asked: %v.", unasked)
			case !e.closed || !b.awake:
				waiting = true
			case e.approved():
				record.Verdict, record.Approval = policy.Allow.String(), e.ID
			default:
				record.Approval, record.Reason = e.ID, fmt.Sprintf("%s It did not get that (approval %s: %s).", record.Reason, e.ID, e.refusal)
			}
		}
		records = append(records, record)
	}
	if waiting {
		return b.changed, nil
	}
	for i, record := range records {
		if err := b.recordLocked(record); err != nil {
			return nil, err
		}
		if record.Verdict != policy.Allow.String() {
			rulings[i].call.Refusal = record.Reason
		}
	}
	return nil, nil
}

// toolAsk returns the ask that stands for a call, with the book's mutex held. A person
// is troubled only if there is no earlier no, no approval left to use and no open ask.
func (c *setting) toolAsk(exchange uint64, ask task.Ask) (*askEntry, error) {
	b := c.book
	for _, stands := range []func(*askEntry) bool{
		func(e *askEntry) bool { return e.Digest == ask.Digest && e.refusal != "" },
		func(e *askEntry) bool { return e.Kind == task.AskTool && e.covers(ask) },
		func(e *askEntry) bool {
			user, used := b.tools.users[e.ID]
			return e.Digest == ask.Digest && e.Reason == ask.Reason && e.answers(ask) && !e.withdrawn && (!e.spent || used && user == exchange)
		},
	} {
		if e := b.findLast(stands); e != nil {
			return e, nil
		}
	}
	if p := b.known.placement; p != nil && !p.Snapshots {
		ask.Notes = []string{"the sandbox's clock runs while it waits, so the agent may give up on this reply and call the model again"}
	}
	id, err := c.holdLocked(exchange, ask)
	if err != nil {
		return nil, err
	}
	return b.find(id), nil
}
