// Package schema reads the parts that a task file and the operator's file have
// in common.
package schema

import (
	"slices"

	"github.com/sluice-run/sluice/internal/yamlfile"
	"github.com/sluice-run/sluice/policy"
)

const maxRules = 1000

// Scope reads allow, ask, deny and otherwise. An empty node gives nil.
func Scope(n yamlfile.Node) *policy.Scope {
	if n.IsEmpty() {
		return nil
	}
	var s policy.Scope
	n.Fields(yamlfile.Fields{
		"allow": func(n yamlfile.Node) { s.Allow = rules(n, false) },
		"ask":   func(n yamlfile.Node) { s.Ask = rules(n, true) },
		"deny":  func(n yamlfile.Node) { s.Deny = rules(n, false) },
		"otherwise": func(n yamlfile.Node) {
			s.Otherwise = new(policy.Deny)
			if n.Choice("ask", "deny") == "ask" {
				*s.Otherwise = policy.Ask
			}
		},
	})
	return &s
}

func rules(n yamlfile.Node, asks bool) []policy.Rule {
	items := n.List()
	if len(items) > maxRules {
		n.Failf("%s has more than %d rules; join some with wildcards", n.Name(), maxRules)
		return nil
	}
	var all []policy.Rule
	for _, item := range items {
		if rule, ok := rule(item, asks); ok {
			all = append(all, rule)
		}
	}
	return all
}

func rule(n yamlfile.Node, asks bool) (policy.Rule, bool) {
	kinds := []string{"aws", "change", "github", "http", "model", "model-tool", "packages", "tcp", "tool"}
	entries, approvers := ruleEntries(n, kinds, asks)
	if len(entries) != 1 {
		n.Failf(`a rule is one kind with its text; write each as "- http: GET https://example.com/**" or "- change: docs/**", without the quotes`)
		return policy.Rule{}, false
	}
	entry := entries[0]
	if !slices.Contains(kinds, entry.Name) {
		entry.Unknown(kinds...)
		return policy.Rule{}, false
	}
	text, ok := entry.Value.Word()
	if ok && entry.Name == "packages" {
		ok = entry.Value.Choice(policy.Ecosystems()...) != ""
	}
	if !ok {
		return policy.Rule{}, false
	}
	parsed, err := policy.ParseRule(entry.Name, text)
	if err != nil {
		entry.Value.Failf("%v", err)
	}
	if len(approvers.By) > 0 || approvers.Quorum > 0 {
		parsed = parsed.AnsweredBy(approvers)
	}
	return parsed, err == nil
}
