package gate

import (
	"fmt"
	"strings"

	"github.com/sluice-run/sluice/internal/journal"
	"github.com/sluice-run/sluice/internal/rules"
	"github.com/sluice-run/sluice/internal/task"
	"github.com/sluice-run/sluice/policy"
)

// question is the ask about a request, but for what has to be stored.
func (j judged) question() task.Ask {
	return task.Ask{
		Kind: task.AskRequest, Step: j.rules.Step, Action: j.action.String(),
		Reason: j.verdict.Reason, Layers: j.verdict.AskedBy, Credential: j.credentialText(),
		Rule: j.offer(), Raises: j.raises, Watch: j.watch, Notes: j.meaning(), Opening: j.opening,
	}
}

// offer returns the rule that would answer for this request for the rest of the
// task. There is none unless the policy asks, and about one thing alone.
func (j judged) offer() string {
	if j.repeated && len(j.reading.Actions) == 0 {
		return rules.ForTask(j.action, j.verdict)
	}
	var asking []policy.Action
	for _, action := range j.actions {
		_, _, isRequest := action.Request()
		named := !isRequest || !j.reading.Implied
		if named && len(j.leaks)+len(j.reading.Asks) > 0 || j.rules.Policy.Judge(action).Effect == policy.Ask {
			asking = append(asking, action)
		}
	}
	// A verdict without a rule is a protocol's question, which no rule answers.
	if len(asking) != 1 || j.verdict.Rule == "" {
		return ""
	}
	return rules.ForTask(asking[0], j.verdict)
}

// underGrants allows a request that asks, if a person has approved its rule for the task.
func (x *exchange) underGrants(j judged) judged {
	ask := j.question()
	if j.grant = x.gate.options.Desk.Granted(ask); j.grant != "" {
		j.verdict = policy.Verdict{Effect: policy.Allow, Reason: fmt.Sprintf(`This request is allowed under the rule "%s" of approval %s.`, ask.Rule, j.grant)}
		return j
	}
	return j.underAccess()
}

// needs lists what a task's scope has to allow for the request to go unasked.
func (j judged) needs() (needs []string) {
	for _, action := range j.actions {
		_, _, isRequest := action.Request()
		switch {
		case action == action.Implied():
		case !isRequest:
			needs = append(needs, action.String())
		case j.verdict.Effect == policy.Allow && strings.HasPrefix(j.verdict.Rule, "packages: "):
			needs = append(needs, j.verdict.Rule)
		default:
			needs = append(needs, journal.NeedsHTTP)
		}
	}
	return needs
}
