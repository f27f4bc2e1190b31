package policy_test

import (
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/sluice-run/sluice/policy"
)

func withoutPackages(scopes []policy.Scope) (bare []policy.Scope) {
	drop := func(rules []policy.Rule) []policy.Rule {
		return slices.DeleteFunc(slices.Clone(rules), func(r policy.Rule) bool { return r.Ecosystem() != "" })
	}
	for _, s := range scopes {
		bare = append(bare, policy.Scope{Allow: drop(s.Allow), Ask: drop(s.Ask), Deny: drop(s.Deny), Otherwise: s.Otherwise})
	}
	return bare
}

func TestPackagesRulesOpenNothingButReads(t *testing.T) {
	narrowed, opened := 0, 0
	rapid.Check(t, func(t *rapid.T) {
		request, err := policy.ParseAction(oneOf("GET ", "POST ").Draw(t, "method") + origins.Draw(t, "origin") + "/a")
		if err != nil {
			t.Fatal(err)
		}
		scopes, ecosystem := rapid.SliceOfN(anyScope, 1, 3).Draw(t, "layers"), anyEcosystem.Draw(t, "ecosystem")
		without, with := stack(withoutPackages(scopes)).Judge(request), stack(scopes)
		if v := with.Judge(request); v.Effect != without.Effect {
			t.Fatalf("away from every registry, %+v became %+v", without, v)
		}
		switch v := with.Judge(request.AtRegistry(ecosystem, false)); {
		case v.Effect > without.Effect:
			t.Fatalf("for what is no read, %+v became %+v", without, v)
		case v.Effect < without.Effect:
			narrowed++
		}
		if with.Judge(request.AtRegistry(ecosystem, true)).Effect > without.Effect {
			opened++
		}
	})
	if narrowed == 0 || opened == 0 {
		t.Errorf("packages rules narrowed %d verdicts and opened %d", narrowed, opened)
	}
}
