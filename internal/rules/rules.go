// Package rules works back from actions to the rules that allow them: the one that
// an approval for the whole task adds, and the scope that a finished task needed.
package rules

import (
	"net/http"
	"strings"

	"github.com/sluice-run/sluice/policy"
)

// ForTask returns the rule to offer with an ask about an action, or "" if none
// would surely cover it. Actions that share a rule share its approval.
//
// It is the action's method and path. Only a read that no rule speaks of is
// offered its whole host, since those come by the hundred. A tool's call is
// offered the rule that asks about it, since its arguments seldom recur.
func ForTask(action policy.Action, verdict policy.Verdict) string {
	if server, name, isTool := action.Tool(); isTool {
		if strings.HasPrefix(verdict.Rule, "tool: ") {
			return verdict.Rule
		}
		return firstCovering([]policy.Action{action}, "tool: "+strings.TrimPrefix(server+"/"+strings.NewReplacer("*", "?", " ", "?").Replace(name), "/"))
	}
	method, u, isRequest := action.Request()
	if !isRequest {
		return firstCovering([]policy.Action{action}, action.String())
	}
	path := literal(u.Path())
	if method = ruleMethod(method); method == http.MethodGet && strings.HasPrefix(verdict.Rule, "otherwise") {
		path = "/**"
	}
	return firstCovering([]policy.Action{action}, "http: "+method+" "+origin(u)+path)
}

func origin(u policy.URL) string { return u.Scheme() + "://" + u.Authority() }

func ruleMethod(method string) string {
	if method == http.MethodHead {
		return http.MethodGet
	}
	return method
}

// literal keeps an asterisk in a URL from being read as a wildcard.
func literal(text string) string { return strings.ReplaceAll(text, "*", "%2A") }

// firstCovering returns the first candidate that is a rule and allows every
// action, in canonical form, or "".
func firstCovering(actions []policy.Action, candidates ...string) string {
	for _, candidate := range candidates {
		kind, text, _ := strings.Cut(candidate, ": ")
		rule, err := policy.ParseRule(kind, text)
		if err == nil && policy.New(policy.Scope{Allow: []policy.Rule{rule}}).Judge(actions...).Effect == policy.Allow {
			return rule.String()
		}
	}
	return ""
}
