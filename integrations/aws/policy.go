package aws

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/sluice-run/sluice/policy"
)

// maxPolicy is STS's limit on a session policy, in characters.
const maxPolicy = 2048

// maxShown bounds what a lease says of its policy.
const maxShown = 200

// SessionPolicy is the most that a session may do. The role may allow less.
type SessionPolicy struct{ statements []statement }

type statement struct {
	Effect           string
	Action, Resource []string
}

// ForRules returns the policy that allows what the aws rules among these do.
func ForRules(allow []policy.Rule) (SessionPolicy, error) {
	var p SessionPolicy
	for _, rule := range allow {
		if action, resource, ok := rule.AWS(); ok {
			p.allow(action, resource)
		}
	}
	if size := len(p.document()); size > maxPolicy {
		return p, fmt.Errorf("the task's aws rules make a session policy of %d characters, and AWS takes %d; join some with wildcards", size, maxPolicy)
	}
	return p, nil
}

var onTheSide = regexp.MustCompile(`(?i)^(kms:.*|iam:PassRole|lambda:GetLayerVersion)$`)

// forCall returns the policy for one approved call. It keeps the task's rules for
// what AWS checks on the side: the key of an encrypted object, a role that is passed, or a function's layers.
func forCall(actions []policy.Action, allow []policy.Rule) (SessionPolicy, error) {
	var p SessionPolicy
	for _, a := range actions {
		action, resource, _ := a.AWS()
		p.allow(action, resource)
	}
	for _, rule := range allow {
		if action, resource, _ := rule.AWS(); onTheSide.MatchString(action) {
			p.allow(action, resource)
		}
	}
	// The keys of one DeleteObjects can be too many to list.
	for i := 0; i < len(p.statements) && len(p.document()) > maxPolicy; i++ {
		if s := &p.statements[i]; len(s.Resource) > 1 {
			s.Resource = []string{commonStart(s.Resource) + "*"}
		}
	}
	if len(p.document()) > maxPolicy {
		return p, fmt.Errorf("the call does not fit in a session policy of %d characters", maxPolicy)
	}
	return p, nil
}

// commonStart ends before any wildcard or escape, and never within a character.
func commonStart(texts []string) string {
	start, _, _ := strings.Cut(strings.ReplaceAll(texts[0], "*", "$"), "$")
	for _, text := range texts {
		for !strings.HasPrefix(text, start) || !utf8.ValidString(start) {
			start = start[:len(start)-1]
		}
	}
	return start
}

func (p *SessionPolicy) allow(action, resource string) {
	i := slices.IndexFunc(p.statements, func(s statement) bool { return s.Action[0] == action })
	if i < 0 {
		p.statements = append(p.statements, statement{"Allow", []string{action}, []string{resource}})
	} else if s := &p.statements[i]; !slices.Contains(s.Resource, resource) {
		s.Resource = append(s.Resource, resource)
	}
}

// joined puts together the actions that have the same resources.
func (p SessionPolicy) joined() (all []statement) {
	for _, s := range p.statements {
		if i := slices.IndexFunc(all, func(o statement) bool { return slices.Equal(o.Resource, s.Resource) }); i >= 0 {
			all[i].Action = slices.Concat(all[i].Action, s.Action)
		} else {
			all = append(all, s)
		}
	}
	return all
}

// String says what the policy allows. Policies that differ give different texts.
func (p SessionPolicy) String() string {
	var parts []string
	for _, s := range p.joined() {
		parts = append(parts, fmt.Sprintf("%s on %+q", strings.Join(s.Action, " "), s.Resource))
	}
	if parts == nil {
		return "nothing"
	}
	text := strings.Join(parts, ", ")
	if len(text) > maxShown {
		return fmt.Sprintf("%.*s… (policy %x)", maxShown, text, sha256.Sum256([]byte(text)))
	}
	return text
}

// document is in ASCII, as STS takes little else.
func (p SessionPolicy) document() string {
	statements := p.joined()
	if statements == nil { // a session with no policy would have all that the role has
		statements = []statement{{"Deny", []string{"*"}, []string{"*"}}}
	}
	encoded, _ := json.Marshal(struct { // strings always can be
		Version   string
		Statement []statement
	}{"2012-10-17", statements})
	var text []byte
	for _, unit := range utf16.Encode([]rune(string(encoded))) {
		if unit < utf8.RuneSelf {
			text = append(text, byte(unit))
		} else {
			text = fmt.Appendf(text, `\u%04x`, unit)
		}
	}
	return string(text)
}
