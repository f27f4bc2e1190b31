package policy

import (
	"fmt"
	"slices"
)

// Grounds names every rule, and every layer's Otherwise, under which an action asks.
// A verdict names only the first. There are none unless the verdict is Ask.
func (p Policy) Grounds(action Action) (grounds []string) {
	if p.Judge(action).Effect != Ask {
		return nil
	}
	judged := newSubject(action)
	for i, l := range p.layers {
		found := l.judge(judged)
		if action.kind == kindTCP && !l.builtIn {
			found = l.tunnelled(found, i == 0)
		}
		switch {
		case found.effect != Ask:
		case found.ground == byRule:
			for _, rule := range l.scope.Ask {
				if rule.String() == found.rule.String() || rule.possibly(judged) {
					grounds = append(grounds, fmt.Sprintf(`the %s layer's ask rule "%s"`, l.name, rule))
				}
			}
		case found.ground == byOtherwise:
			grounds = append(grounds, fmt.Sprintf(`the %s layer's "otherwise: ask"`, l.name))
		default:
			grounds = append(grounds, fmt.Sprintf("the %s layer", l.name))
		}
	}
	slices.Sort(grounds)
	return slices.Compact(grounds)
}
