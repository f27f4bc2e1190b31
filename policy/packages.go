package policy

import (
	"fmt"
	"slices"
	"strings"
)

const kindPackages = "packages"

// Ecosystems lists what a "packages" rule may name.
func Ecosystems() []string { return []string{"go", "npm", "pypi", "cargo", "maven", "apt"} }

// ecosystems is a set, with a bit for each of Ecosystems.
type ecosystems uint16

func ecosystemNamed(name string) ecosystems {
	if i := slices.Index(Ecosystems(), name); i >= 0 {
		return 1 << i
	}
	return 0
}

func parsePackages(text string) (Rule, error) {
	name := strings.ToLower(strings.TrimSpace(text))
	if ecosystemNamed(name) == 0 {
		return Rule{}, fmt.Errorf("%.40q is not an ecosystem; use one of %s", text, strings.Join(Ecosystems(), ", "))
	}
	return Rule{kind: kindPackages, ecosystem: name}, nil
}

// Ecosystem returns what a "packages" rule names, and "" for any other rule.
func (r Rule) Ecosystem() string { return r.ecosystem }

// AtRegistry returns a copy of a request that may reach the ecosystem's registry,
// so that deny and ask rules for the ecosystem restrict it. With read, it surely
// does no more than read packages there, and only then does such a rule let it
// pass, at once or after approval. Rules for http apply as before.
func (a Action) AtRegistry(ecosystem string, read bool) Action {
	if a.kind == kindHTTP {
		a.reaches |= ecosystemNamed(ecosystem)
		if read {
			a.reads |= ecosystemNamed(ecosystem)
		}
	}
	return a
}

// onlyRestricts reports whether the rule, in an ask list, covers an action for
// which it must not open a way: one that may be more than a read of packages.
func (r Rule) onlyRestricts(a subject) bool { return r.kind == kindPackages && !r.surely(a) }
