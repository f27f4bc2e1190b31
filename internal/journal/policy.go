package journal

import (
	"fmt"

	"github.com/sluice-run/sluice/policy"
)

// The kinds of record about what a task was told and held to.
const (
	KindPolicy Kind = "policy" // the operator's Policy holds from here on
	KindPrompt Kind = "prompt" // the step's agent is about to be given the Prompt, in Turn
)

// Policy is what the operator's file says a task may do, and who answers for it.
type Policy struct {
	// Sluice is the version that enforces it.
	Sluice string `json:"sluice"`
	// Config is the SHA-256 of the file. It is empty if there is none.
	Config  string `json:"config,omitempty"`
	Ceiling *Scope `json:"ceiling,omitempty"`
	// Approvers is empty for the default ones. Self lets a requester be one.
	Approvers string `json:"approvers,omitempty"`
	Self      bool   `json:"self,omitempty"`
	// Hosts are those that may have a private address.
	Hosts []string `json:"hosts,omitempty"`
}

// Scope is one layer's rules, as they are written.
type Scope struct {
	Layer     string   `json:"layer"`
	Allow     []string `json:"allow,omitempty"`
	Ask       []string `json:"ask,omitempty"`
	Deny      []string `json:"deny,omitempty"`
	Otherwise string   `json:"otherwise,omitempty"`
}

// ScopeOf writes a scope out.
func ScopeOf(layer string, s policy.Scope) Scope {
	written := func(rules []policy.Rule) (texts []string) {
		for _, rule := range rules {
			text := rule.String()
			for _, own := range (policy.Scope{Ask: []policy.Rule{rule}}).Approvers() {
				text += fmt.Sprintf(" (answered by %s)", own.Within(policy.Approvers{By: []policy.Approver{{Kind: policy.Person, Name: "the layer's approvers"}}}))
			}
			texts = append(texts, text)
		}
		return texts
	}
	scope := Scope{Layer: layer, Allow: written(s.Allow), Ask: written(s.Ask), Deny: written(s.Deny)}
	if s.Otherwise != nil {
		scope.Otherwise = s.Otherwise.String()
	}
	return scope
}
