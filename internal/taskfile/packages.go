package taskfile

import (
	"slices"

	"github.com/sluice-run/sluice/policy"
)

// Ecosystems lists those that the task or a step allows or asks for.
func (f *File) Ecosystems() []string {
	rules := slices.Concat(f.Scope.Allow, f.Scope.Ask)
	for _, step := range f.Steps {
		if step.Scope != nil {
			rules = append(append(rules, step.Scope.Allow...), step.Scope.Ask...)
		}
	}
	return slices.DeleteFunc(policy.Ecosystems(), func(name string) bool {
		return !slices.ContainsFunc(rules, func(r policy.Rule) bool { return r.Ecosystem() == name })
	})
}
