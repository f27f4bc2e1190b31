package rules

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/sluice-run/sluice/internal/packages"
	"github.com/sluice-run/sluice/internal/task"
	"github.com/sluice-run/sluice/policy"
)

// MaxRequested bounds a rule that a step asks for, so that any card shows it whole.
const MaxRequested = 500

// requestable are the kinds of rule that the gate judges as a request goes.
var requestable = []string{"http", "github", "aws", "packages", "model", "model-tool", "tcp"}

// ParseRequested reads a rule that a step asks for, written as "kind: text".
func ParseRequested(text string) (policy.Rule, error) {
	kind, rest, found := strings.Cut(strings.TrimSpace(text), ": ")
	switch {
	case len(text) > MaxRequested:
		return policy.Rule{}, fmt.Errorf("the rule has %d bytes, and the limit is %d", len(text), MaxRequested)
	case kind == "change", kind == "tool":
		return policy.Rule{}, fmt.Errorf("a %s rule cannot be asked for ahead; go on, and a person is asked if one is needed", kind)
	case !found || !slices.Contains(requestable, kind):
		return policy.Rule{}, fmt.Errorf("a rule starts with its kind, as in `http: GET https://example.com/v1/**`; the kinds are %s", strings.Join(requestable, ", "))
	}
	rule, err := policy.ParseRule(kind, strings.TrimSpace(rest))
	if err == nil && len(rule.String()) > MaxRequested {
		err = fmt.Errorf("the rule has %d bytes once it is escaped, and the limit is %d", len(rule.String()), MaxRequested)
	}
	return rule, err
}

// Setting is what gives rules their meaning in one task.
type Setting struct {
	Registries packages.Registries
	// Own is the task's repository on GitHub, in lower case, or empty.
	Own string
}

// Weighed is what a policy says of a rule as a whole.
type Weighed struct {
	// Grant would let the part that asks go unasked, and Layers must approve it. It
	// has no grounds if nothing asks.
	Grant  task.Grant
	Layers []string
	// Asking are examples of that part.
	Asking []policy.Action
	// Denials say why parts are denied, and Allowed that some part is allowed.
	Denials []string
	Allowed bool
}

// Weigh judges examples of what a rule holds. They are the most general ones, so they
// pass by the policy's narrower rules. Those still apply under a grant: see Covers.
func (s Setting) Weigh(p policy.Policy, rule policy.Rule) (Weighed, error) {
	w := Weighed{Grant: task.Grant{Rule: rule.String()}}
	examples, err := s.examples(rule)
	for _, action := range examples {
		switch verdict := p.Judge(action); verdict.Effect {
		case policy.Allow:
			w.Allowed = true
		case policy.Ask:
			w.Asking = append(w.Asking, action)
			w.Grant.Grounds, w.Layers = append(w.Grant.Grounds, p.Grounds(action)...), append(w.Layers, verdict.AskedBy...)
		default:
			w.Denials = append(w.Denials, denial(verdict))
		}
	}
	for _, list := range []*[]string{&w.Grant.Grounds, &w.Layers, &w.Denials} {
		slices.Sort(*list)
		*list = slices.Compact(*list)
	}
	return w, err
}

// denial does without the example, which nobody asked for.
func denial(v policy.Verdict) string {
	if v.Rule == "" {
		return "no rule of the task's scope opens the way to it"
	}
	if strings.HasPrefix(v.Rule, "otherwise") {
		return fmt.Sprintf(`the %s layer has "%s"`, v.Layer, v.Rule)
	}
	return fmt.Sprintf(`the %s layer denies "%s"`, v.Layer, v.Rule)
}

// Covers reports whether an approved ask for access answers an action that asks. It
// does only if its card named every ground, and its approvers were all that are needed.
func Covers(ask task.Ask, p policy.Policy, action policy.Action) bool {
	if ask.Grant == nil {
		return false
	}
	grounds := p.Grounds(action)
	return len(grounds) > 0 && within(grounds, ask.Grant.Grounds) && within(p.Judge(action).AskedBy, ask.Layers) && holds(ask.Grant.Rule, action)
}

func within(some, all []string) bool {
	return !slices.ContainsFunc(some, func(one string) bool { return !slices.Contains(all, one) })
}

// holds reports whether an action is surely inside a rule. An implied one would pass
// whatever the rule, so the verdict must name it.
func holds(text string, action policy.Action) bool {
	kind, rest, _ := strings.Cut(text, ": ")
	rule, err := policy.ParseRule(kind, rest)
	verdict := policy.New(policy.Scope{Allow: []policy.Rule{rule}}).Judge(action)
	return err == nil && verdict.Effect == policy.Allow && verdict.Rule == rule.String()
}

// filler stands in for a wildcard. No rule is likely to name it.
const filler = "q7x9z"

func (s Setting) examples(rule policy.Rule) (actions []policy.Action, err error) {
	kind, text, _ := strings.Cut(rule.String(), ": ")
	words := strings.Fields(text)
	var texts []string
	switch kind {
	case "packages":
		if actions = s.Registries.Examples(text); len(actions) == 0 {
			return nil, fmt.Errorf("the operator has set up no registry for %s", text)
		}
		return actions, nil
	case "github":
		actions = s.onGitHub(words)
	case "http":
		target := strings.NewReplacer("://*/", "://"+filler+".example/", ":*/", ":49999/", "**", filler+"/"+filler).Replace(words[1])
		for _, method := range choices(words[0], http.MethodGet, http.MethodPost, http.MethodPut, http.MethodPatch, http.MethodDelete) {
			texts = append(texts, method+" "+fill(target))
		}
	case "aws":
		// Without an ARN, the resource is one that is not known.
		words[0] = choices(words[0], filler+":"+filler)[0]
		texts = []string{fill(strings.Join(words, " "))}
	case "tcp":
		if strings.Contains(text, "*") {
			return nil, errors.New("a tunnel is asked for by its host and port, with no wildcard")
		}
		texts = []string{text}
	default:
		names := words[1:]
		if len(names) == 0 || names[0] == "except" {
			names = []string{filler}
		}
		for _, name := range names {
			texts = append(texts, fill(words[0]+" "+name))
		}
	}
	for _, text := range texts {
		if action, err := policy.ParseAction(kind + ": " + text); err == nil {
			actions = append(actions, s.Registries.Name(action))
		}
	}
	if actions = slices.DeleteFunc(actions, func(a policy.Action) bool { return !holds(rule.String(), a) }); len(actions) == 0 {
		return nil, errors.New("it is not clear what the rule would hold; write a plainer one, or just send the request")
	}
	return actions, nil
}

func (s Setting) onGitHub(words []string) (actions []policy.Action) {
	repo, refs := fill(choices(words[1], filler+"/"+filler)[0]), words[2:]
	if repo == "self" && s.Own != "" {
		repo = s.Own
	}
	if len(refs) == 0 {
		refs = []string{"refs/heads/*"}
	}
	for _, operation := range choices(words[0], policy.GitHubRead, policy.GitHubComment, policy.GitHubIssue, policy.GitHubPullRequest,
		policy.GitHubReview, policy.GitHubPush, policy.GitHubMerge, policy.GitHubRelease, policy.GitHubWorkflow) {
		for _, ref := range refs {
			if operation != policy.GitHubPush {
				ref = ""
			}
			actions = append(actions, policy.GitHub(operation, repo, repo == s.Own, fill(ref)))
		}
	}
	return actions
}

// choices returns all that a word stands for, if it is just a wildcard.
func choices(word string, all ...string) []string {
	if word == "*" {
		return all
	}
	return []string{word}
}

func fill(text string) string { return strings.ReplaceAll(text, "*", filler) }
