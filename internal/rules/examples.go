package rules

import (
	"slices"
	"strings"

	"github.com/sluice-run/sluice/policy"
)

// Examples returns a few actions that a rule covers, with made-up words for its
// wildcards. A policy that refuses one does not cover the rule. The reverse does not follow.
func Examples(rule policy.Rule) (examples []policy.Action) {
	if ecosystem := rule.Ecosystem(); ecosystem != "" {
		action, _ := policy.ParseAction("GET https://registry.invalid/") // which is one
		return []policy.Action{action.AtRegistry(ecosystem, true)}
	}
	alone := policy.New(policy.Scope{Allow: []policy.Rule{rule}})
	madeUp := strings.NewReplacer("/**", "/anything/at-all", "**", "anything.at-all", "*", "anything")
	for _, text := range spellings(rule.String()) {
		action, err := policy.ParseAction(madeUp.Replace(text))
		if err == nil && alone.Judge(action).Effect == policy.Allow && !slices.Contains(examples, action) {
			examples = append(examples, action)
		}
	}
	return examples
}

// spellings fills in the wildcards for which a made-up word will not do.
func spellings(rule string) []string {
	texts := []string{rule}
	for _, wild := range []struct {
		text  string
		words []string
	}{
		{"http: * ", []string{"http: GET ", "http: POST ", "http: DELETE "}},
		{"github: * ", []string{"github: read ", "github: comment ", "github: push "}},
		{"aws: *", []string{"aws: anything:Anything"}},
		{" *://", []string{" https://"}},
		{":*", []string{":4444"}},
		{" *", []string{" anything/at-all"}},
	} {
		for _, text := range texts {
			for _, word := range wild.words {
				if strings.Contains(text, wild.text) {
					texts = append(texts, strings.Replace(text, wild.text, word, 1))
				}
			}
		}
	}
	return texts
}
