// Package policy decides whether a task may do something. It does no I/O.
//
// A policy is a stack of layers, each a Scope. Every layer judges every action
// and the strictest verdict wins, so another layer can only narrow. Within a
// layer, deny beats ask and ask beats allow.
//
// Servers differ on how they read a path: whether %2F is a slash, whether case
// or a trailing slash matters, and more. A deny or ask rule matches if any
// reading is inside it, and an allow rule only if every reading is.
//
// All values are immutable, and every zero value denies.
package policy

import (
	"fmt"
	"slices"
)

// Scope is the rules of one layer.
type Scope struct {
	Allow, Ask, Deny []Rule
	// Otherwise is for network actions that no rule of this layer matches.
	// When it is nil, they are left to the other layers.
	Otherwise *Effect
}

// Policy judges actions. The zero value denies them all, however it is narrowed.
type Policy struct {
	layers []layer
}

// New returns a policy with one layer, named "task". Its Otherwise defaults to Ask.
func New(task Scope) Policy {
	if task.Otherwise == nil {
		task.Otherwise = new(Ask)
	}
	return Policy{[]layer{newLayer("task", task)}}
}

// Narrow returns a copy of the policy with one more layer. The name appears in verdicts.
func (p Policy) Narrow(layer string, s Scope) Policy {
	if len(p.layers) == 0 {
		return p
	}
	return Policy{append(slices.Clone(p.layers), newLayer(layer, s))}
}

// Judge returns the strictest verdict of any layer on any of the actions. Among
// equally strict ones it names a rule before an Otherwise, then the first.
func (p Policy) Judge(actions ...Action) Verdict {
	if len(p.layers) == 0 {
		return Verdict{Reason: "No policy is in force, so everything is denied."}
	}
	if len(actions) == 0 || slices.ContainsFunc(actions, func(a Action) bool { return a.kind == "" }) {
		return Verdict{Reason: "The action could not be named, so it is denied."}
	}
	decisive := finding{effect: Allow, action: actions[0]}
	asked := make([][]string, len(p.layers))
	for _, action := range actions {
		judged := newSubject(action)
		for i, l := range p.layers {
			found := l.judge(judged)
			if i == 0 && action.kind == kindModelTool && found.ground != byRule {
				found = finding{effect: Deny, ground: byOmission, layer: l.name, action: action}
			}
			if action.kind == kindTCP && !l.builtIn {
				found = l.tunnelled(found, i == 0)
			}
			if found.effect == Ask {
				asked[i] = append(asked[i], l.askers(judged, found)...)
			}
			if found.effect < decisive.effect || found.effect == decisive.effect && found.ground > decisive.ground {
				decisive = found
			}
		}
	}
	verdict := decisive.verdict()
	if decisive.action.kind == kindTool && verdict.Effect != Allow {
		verdict.Reason += p.toolNotes(verdict, newSubject(decisive.action))
	}
	for _, names := range asked {
		if verdict.Effect == Ask {
			slices.Sort(names)
			verdict.AskedBy = append(verdict.AskedBy, slices.Compact(names)...)
		}
	}
	return verdict
}

type layer struct {
	name  string
	scope Scope
	// builtIn marks the layer that Checked adds, which has waivers and no scope.
	builtIn bool
	waivers []Rule
}

// newLayer copies the scope, so that its owner cannot change the policy later.
func newLayer(name string, s Scope) layer {
	own := Scope{Allow: slices.Clone(s.Allow), Ask: slices.Clone(s.Ask), Deny: slices.Clone(s.Deny)}
	if s.Otherwise != nil {
		own.Otherwise = new(Deny)
		if *s.Otherwise == Ask || *s.Otherwise == Allow {
			*own.Otherwise = *s.Otherwise
		}
	}
	return layer{name: name, scope: own}
}

func (l layer) judge(a subject) finding {
	if l.builtIn {
		return l.check(a)
	}
	found := l.match(a)
	if found.effect == Allow {
		for _, rule := range l.scope.Ask {
			if rule.onlyRestricts(a) && rule.possibly(a) {
				return finding{effect: Ask, ground: byRule, layer: l.name, rule: rule, action: a.Action}
			}
		}
	}
	return found
}

func (l layer) match(a subject) finding {
	for _, list := range []struct {
		effect  Effect
		rules   []Rule
		matches func(Rule, subject) bool
	}{
		{Deny, l.scope.Deny, Rule.possibly},
		{Ask, l.scope.Ask, func(r Rule, a subject) bool { return !r.onlyRestricts(a) && r.possibly(a) }},
		{Allow, l.scope.Allow, Rule.surely},
	} {
		for _, rule := range list.rules {
			if list.matches(rule, a) {
				return finding{effect: list.effect, ground: byRule, layer: l.name, rule: rule, action: a.Action}
			}
		}
	}
	if a.kind != kindChange && !a.implied && l.scope.Otherwise != nil {
		return finding{effect: *l.scope.Otherwise, ground: byOtherwise, layer: l.name, action: a.Action}
	}
	return finding{effect: Allow, action: a.Action}
}

// ground is why a layer found as it did. A greater one tells a reader more.
type ground int

const (
	byDefault ground = iota
	byOtherwise
	byOmission
	byCheck
	byRule
)

// finding is what one layer says about one action.
type finding struct {
	effect Effect
	ground ground
	layer  string
	rule   Rule
	action Action
	// why is what the built-in layer has against a change.
	why string
}

func (f finding) verdict() Verdict {
	v := Verdict{Effect: f.effect, Layer: f.layer}
	// A request's URL stays out of the reason: it can be long, and its query private.
	what := "This request"
	if f.action.kind == kindChange {
		what = fmt.Sprintf("The change to %q", f.action.path)
	}
	if f.action.provider != "" || f.action.kind == kindGitHub {
		what = fmt.Sprintf("%q", f.action)
	}
	if f.action.kind == kindTool {
		what = "This tool call"
	}
	outcome := map[Effect]string{Deny: "is denied", Ask: "needs approval", Allow: "is allowed"}[f.effect]
	switch {
	case f.ground == byRule:
		v.Rule = f.rule.String()
		v.Reason = fmt.Sprintf(`%s %s under the %s layer's %s rule "%s".`, what, outcome, f.layer, f.effect, v.Rule)
	case f.ground == byOtherwise:
		v.Rule = "otherwise: " + f.effect.String()
		v.Reason = fmt.Sprintf(`%s %s under the %s layer's "%s", as none of its rules covers it.`, what, outcome, f.layer, v.Rule)
	case f.ground == byCheck:
		v.Reason = fmt.Sprintf("%s %s, as it %s.", what, outcome, f.why)
	case f.ground == byOmission:
		v.Reason = what + " is denied, as the provider would act where the gate cannot see; to permit it, add that rule to the task's scope."
	case f.action.implied && f.action.kind != kindTool:
		v.Reason = what + " is allowed, as the task implies it and no rule restricts it."
	default:
		v.Reason = what + " is allowed, as no rule restricts it."
	}
	if f.action.kind == kindTCP {
		v.Reason = f.tunnelReason(v.Reason)
	}
	return v
}
