package gate

import (
	"errors"
	"slices"
	"sync/atomic"

	"github.com/sluice-run/sluice/policy"
)

// Flow watches what a task has read, and what it sends.
type Flow interface {
	// Leaks says which sensitive data a request could carry to where it is not trusted.
	Leaks(Target) []Leak
	// Touch is told, before a request is sent, so that its reply counts as read.
	Touch(Target) error
	// Send counts bytes before they leave, and fails past the task's limit.
	Send(bytes int64) error
}

// Target is where a request goes.
type Target struct {
	// URL is the true address, where the guest's is made up.
	URL     policy.URL
	Actions []policy.Action
	// Tunnel says that URL is only a server, of which anything may be asked.
	Tunnel bool
	// Credentials names those that are added.
	Credentials []string
}

// MayMatch reports whether the target may be inside a pattern.
func (t Target) MayMatch(p policy.Pattern) bool {
	return t.Tunnel && p.MayMatchServer(t.URL) || p.MayMatch(t.URL)
}

// Match reports whether the target is surely inside a pattern.
func (t Target) Match(p policy.Pattern) bool {
	if t.Tunnel {
		return p.MatchServer(t.URL)
	}
	return p.Match(t.URL)
}

// Leak is a reason to ask, with an entry for Verdict.AskedBy.
type Leak struct{ Layer, Reason string }

// These stand for the rule in a verdict that asks because of a leak, or for a protocol.
const (
	ruleSensitive = "sensitive"
	ruleAccess    = "access"
)

func (j judged) target() Target {
	t := Target{URL: j.url, Actions: j.actions, Tunnel: j.isTunnel()}
	if j.rerouted() {
		t.URL = j.reading.Upstream
	}
	for _, c := range j.credentials {
		t.Credentials = append(t.Credentials, c.Name)
	}
	return t
}

// minding makes a request ask that could leak, whatever allowed it.
func (j judged) minding() judged {
	if j.rules.Flow == nil || j.verdict.Effect == policy.Deny {
		return j
	}
	j.leaks = j.rules.Flow.Leaks(j.target())
	return j.asking(ruleSensitive, j.leaks)
}

// asking adds reasons to ask to any verdict but a denial.
func (j judged) asking(rule string, reasons []Leak) judged {
	for _, leak := range reasons {
		switch j.verdict.Effect {
		case policy.Allow:
			j.verdict = policy.Verdict{Effect: policy.Ask, Rule: rule, Reason: leak.Reason}
		case policy.Ask:
			j.verdict.Rule, j.verdict.Reason = rule, leak.Reason+" "+j.verdict.Reason
		default:
			return j
		}
		j.verdict.AskedBy = append(j.verdict.AskedBy, leak.Layer)
	}
	return j
}

var errOvertaken = errors.New("the task read something sensitive while this request was on its way; send it again, and a person will be asked")

// outflow is a request's body on its way out. A guest can hold that back until it
// has read something sensitive, so each piece is checked once it has arrived.
type outflow struct {
	j    judged
	sent *atomic.Int64
}

func (o outflow) Read(p []byte) (int, error) {
	n, err := o.j.body.Read(p)
	if n == 0 {
		return n, err
	}
	if err := o.pass(int64(n)); err != nil {
		return 0, err
	}
	return n, err
}

func (o outflow) pass(bytes int64) error {
	flow := o.j.rules.Flow
	if flow == nil {
		return nil
	}
	if slices.ContainsFunc(flow.Leaks(o.j.target()), func(l Leak) bool { return !slices.Contains(o.j.leaks, l) }) {
		return errOvertaken
	}
	if watch := o.j.rules.Watch; watch != nil {
		if err := watch.Sent(o.j.action.String(), bytes); err != nil {
			return err
		}
	}
	if err := flow.Send(bytes); err != nil {
		return err
	}
	o.sent.Add(bytes)
	return nil
}

// open lets the request's head go.
func (o outflow) open() error {
	if err := o.pass(int64(len(o.j.action.String()) + len(headerText(o.j.header)))); err != nil || o.j.rules.Flow == nil {
		return err
	}
	return o.j.rules.Flow.Touch(o.j.target())
}
