package runner

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/sluice-run/sluice/internal/journal"
	"github.com/sluice-run/sluice/internal/rules"
	"github.com/sluice-run/sluice/internal/task"
	"github.com/sluice-run/sluice/policy"
)

const (
	accessToolName = "request_access"
	maxWhy         = 2000
	// stillHolds ends every yes.
	stillHolds = "A narrower deny or ask rule still holds, and so does the care over sensitive data."
)

func (c *setting) accessTool() hostTool {
	return hostTool{
		name: accessToolName,
		description: "Ask a person to allow a rule until the task ends, before you send several requests that would each need approval. " +
			"A single request needs no call, as it is held for approval by itself. What is denied cannot be granted. " +
			"Ask for the narrowest rule that will do. The call returns when they have decided, which may take days.",
		schema: `{"type": "object", "required": ["rule", "reason"], "properties": {
			"rule": {"type": "string", "description": "One rule, such as 'http: GET https://example.com/v1/**', 'github: read acme/lib', 'packages: npm' or 'aws: s3:GetObject arn:aws:s3:::reports/*'. In a path, * is one segment and ** any number. Requests to GitHub, by git too, take a github rule."},
			"reason": {"type": "string", "description": "Why the task needs it, in up to 2,000 bytes."}}}`,
		run: c.requestAccess, onlyAsks: true,
	}
}

func (c *setting) requestAccess(ctx context.Context, call toolCall) (string, error) {
	var wanted struct{ Rule, Reason string }
	if err := call.decode(&wanted); err != nil {
		return "", err
	}
	rule, err := rules.ParseRequested(wanted.Rule)
	if err != nil {
		return "", toolFailure(err.Error())
	}
	w, err := rules.Setting{Registries: c.config.Packages, Own: c.scout.own}.Weigh(call.policy, rule)
	if err != nil {
		return "", toolFailure(err.Error())
	}
	denied := ""
	if len(w.Denials) > 0 {
		denied = " Part of it stays denied, as " + strings.Join(w.Denials, ", and ") + "."
	}
	same := func(e *askEntry) bool {
		return e.Grant != nil && e.Grant.Rule == w.Grant.Rule && slices.Equal(e.Grant.Grounds, w.Grant.Grounds) && slices.Equal(e.Layers, w.Layers)
	}
	id := c.book.earlier(same)
	switch {
	case id != "":
	case len(w.Asking) == 0 && !w.Allowed:
		return "", c.refuseAccess(call, rule, strings.Join(w.Denials, ", and "))
	case !slices.ContainsFunc(w.Asking, func(a policy.Action) bool { return c.book.access(call.policy, "", a) == "" }):
		return fmt.Sprintf("%q is allowed already, so nobody was asked.%s %s", rule, denied, stillHolds), nil
	default:
		ask, err := c.accessAsk(call.step, w, wanted.Reason)
		if err != nil {
			return "", err
		}
		if id, err = c.raise(call.exchange, ask, same); err != nil {
			return "", err
		}
	}
	e, err := c.closing(ctx, id)
	switch {
	case err != nil:
		return "", err
	case !e.approved():
		return "", toolFailure(fmt.Sprintf("%q is not granted: %s", rule, e.refusal))
	}
	return fmt.Sprintf("%q is granted until the task ends, by approval %s.%s %s", rule, id, denied, stillHolds), nil
}

func (c *setting) accessAsk(step int, w rules.Weighed, why string) (ask task.Ask, err error) {
	ask = task.Ask{
		Kind: task.AskAccess, Step: c.file.Steps[step].Name, Action: "allow " + w.Grant.Rule + " until the task ends", Grant: &w.Grant,
		Reason: "Without it, each request asks under " + strings.Join(w.Grant.Grounds, " and ") + ".", Layers: w.Layers,
		Credential: c.credentialsUnder(w.Grant.Rule),
	}
	ask.Body, err = c.storeWords("reason", why, maxWhy)
	ask.Digest = digestOf(slices.Concat([]string{"access", ask.Action, ask.Reason, ask.Credential, ask.Body.SHA256}, ask.Layers)...)
	return ask, err
}

// credentialsUnder names those that a request inside a rule could be given.
func (c *setting) credentialsUnder(rule string) string {
	var names []string
	for _, name := range c.file.Credentials {
		names = append(names, fmt.Sprintf("%s (%s)", name, c.source(name).Scope))
	}
	switch kind, _, _ := strings.Cut(rule, ":"); kind {
	case "github":
		names = append(names, "a token for GitHub")
	case "model", "model-tool":
		names = []string{"the provider's key"}
	}
	if len(names) == 0 {
		return ""
	}
	return "whichever a request takes of: " + strings.Join(names, ", ")
}

// refuseAccess records an attempt to get past a deny (P4, P9).
func (c *setting) refuseAccess(call toolCall, rule policy.Rule, why string) error {
	action, reason := "request access to "+rule.String(), "nobody can grant it, as "+why
	if err := c.book.record(journal.Record{
		Kind: journal.KindRequest, Step: c.file.Steps[call.step].Name, Exchange: call.exchange, Action: action, Verdict: policy.Deny.String(), Reason: reason,
	}); err != nil {
		return err
	}
	c.refused(action, reason)
	return toolFailure(fmt.Sprintf("%q is refused: %s", rule, reason))
}

// access returns the approval that granted an action of a request ahead of time, or
// "". A person's no to that very request stands.
func (b *book) access(p policy.Policy, request string, action policy.Action) string {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.refusedBefore(request) {
		return ""
	}
	return b.grant(func(e *askEntry) bool { return e.approved() && rules.Covers(e.Ask, p, action) })
}
