package rules_test

import (
	"strings"
	"testing"

	"github.com/sluice-run/sluice/internal/rules"
	"github.com/sluice-run/sluice/policy"
)

func TestExamplesTellAWiderRuleFromANarrower(t *testing.T) {
	parse := func(text string) policy.Rule {
		kind, rest, _ := strings.Cut(text, ": ")
		rule, err := policy.ParseRule(kind, rest)
		if err != nil {
			t.Fatal(err)
		}
		return rule
	}
	covers := func(outer, inner string) bool {
		examples := rules.Examples(parse(inner))
		if len(examples) == 0 {
			t.Fatalf("%s has no example", inner)
		}
		return policy.New(policy.Scope{Allow: []policy.Rule{parse(outer)}}).Judge(examples...).Effect == policy.Allow
	}
	for wide, narrow := range map[string]string{
		"http: GET https://a.test/**":         "http: GET https://a.test/v1/**",
		"http: GET https://b.test/**":         "http: GET https://b.test/*",
		"http: * https://a.test/x":            "http: GET https://a.test/x",
		"http: GET https://*.a.test/x":        "http: GET https://b.a.test/x",
		"http: GET https://a.test:*/x":        "http: GET https://a.test/x",
		"github: * acme/lib":                  "github: read acme/lib",
		"github: read *":                      "github: read acme/*",
		"aws: *":                              "aws: s3:*",
		"aws: s3:Get* arn:aws:s3:::reports/*": "aws: s3:GetObject arn:aws:s3:::reports/a",
		"aws: s3:GetObject arn:aws:s3:::rep*": "aws: s3:GetObject arn:aws:s3:::reports/*",
		"model: *":                            "model: anthropic",
		"model: anthropic claude-*":           "model: anthropic claude-haiku-*",
	} {
		if !covers(wide, narrow) || covers(narrow, wide) {
			t.Errorf("%s does not seem wider than %s: %v", wide, narrow, rules.Examples(parse(wide)))
		}
	}
	if !covers("packages: go", "packages: go") || covers("packages: go", "packages: npm") {
		t.Error("ecosystems are not told apart")
	}
}
