package view

import (
	"regexp"
	"strconv"
	"strings"

	"github.com/sluice-run/sluice/internal/control"
)

// plainYAML matches text that YAML reads as itself without quotes.
var plainYAML = regexp.MustCompile(`^\w[\w ./=&?%*@+~-]*(:[\w/*][\w ./=&?%*@+~-]*)*$`)

// rule writes one rule as a task file has it.
func (s *Screen) rule(rule, comment string) {
	kind, text, _ := strings.Cut(rule, ": ")
	if !plainYAML.MatchString(text) {
		text = strconv.Quote(text)
	}
	s.Printf("    - %s: %s%s\n", kind, text, comment)
}

func (s *Screen) rules(list string, rules []string) {
	if len(rules) > 0 {
		s.Printf("  %s:\n", list)
	}
	for _, rule := range rules {
		s.rule(rule, "")
	}
}

// Suggestion writes a scope as YAML.
func (s *Screen) Suggestion(suggestion control.Suggestion) {
	s.Printf("scope:\n")
	if len(suggestion.Allow) > 0 {
		s.Printf("  allow:\n")
	}
	for _, use := range suggestion.Allow {
		comment := "  # " + Count(use.Requests, "request")
		if use.Approved {
			comment += ", approved by a person"
		}
		s.rule(use.Rule, comment)
	}
	s.rules("ask", suggestion.Ask)
	s.rules("deny", suggestion.Deny)
	s.Printf("  otherwise: deny\n")
	for _, note := range suggestion.Notes {
		s.Printf("# %s\n", note)
	}
}

// Expansion writes a scope as YAML.
func (s *Screen) Expansion(e control.Expansion) {
	if e.Mode != "" {
		s.Printf("# mode: %s\n", e.Mode)
	}
	s.Printf("scope:\n")
	s.rules("allow", e.Allow)
	s.rules("ask", e.Ask)
	s.rules("deny", e.Deny)
	s.Printf("  otherwise: %s\n", e.Otherwise)
	if len(e.Approve) > 0 {
		s.Printf("approve: [%s]\n", strings.Join(e.Approve, ", "))
	}
	if e.Publishes == "answer" {
		s.Printf("# Only the task's answer is published, never a change.\n")
	}
}
