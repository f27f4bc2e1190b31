package policy_test

import (
	"flag"
	"net/url"
	"os"
	"path"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/sluice-run/sluice/policy"
)

// TestMain fixes the seed. Flags on the command line still override it.
func TestMain(m *testing.M) {
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": "1000", "rapid.nofailfile": "true"} {
		if err := flag.Set(name, value); err != nil {
			panic(err)
		}
	}
	os.Exit(m.Run())
}

func oneOf(options ...string) *rapid.Generator[string] { return rapid.SampledFrom(options) }

func joined(most int, parts ...string) *rapid.Generator[string] {
	return rapid.Map(rapid.SliceOfN(oneOf(parts...), 0, most), func(s []string) string { return strings.Join(s, "") })
}

// The vocabulary is small, so that rules and actions often meet.
var (
	origins      = oneOf("https://a.example", "https://b.example")
	anyEcosystem = oneOf("go", "npm")

	anyRule = rapid.Custom(func(t *rapid.T) policy.Rule {
		glob := joined(2, "/a", "/b", "/*", "/**").Draw(t, "glob")
		kind, text := "change", "a"+glob
		if rapid.IntRange(0, 3).Draw(t, "kind") < 3 {
			kind, text = "http", oneOf("* ", "GET ", "POST ").Draw(t, "method")+origins.Draw(t, "origin")+glob
		}
		if rapid.IntRange(0, 3).Draw(t, "packages") == 3 {
			kind, text = "packages", anyEcosystem.Draw(t, "ecosystem")
		}
		rule, err := policy.ParseRule(kind, text)
		if err != nil {
			t.Fatal(err)
		}
		return rule
	})
	anyScope = rapid.Custom(func(t *rapid.T) policy.Scope {
		return policy.Scope{
			Allow:     rapid.SliceOfN(anyRule, 0, 4).Draw(t, "allow"),
			Ask:       rapid.SliceOfN(anyRule, 0, 2).Draw(t, "ask"),
			Deny:      rapid.SliceOfN(anyRule, 0, 1).Draw(t, "deny"),
			Otherwise: rapid.SampledFrom([]*policy.Effect{nil, new(policy.Allow), new(policy.Ask), new(policy.Deny)}).Draw(t, "otherwise"),
		}
	})
	anyAction = rapid.Custom(func(t *rapid.T) policy.Action {
		name := joined(3, "/a", "/b", "/A", "/a%2Fb", "/").Draw(t, "path")
		if rapid.IntRange(0, 3).Draw(t, "kind") == 3 {
			return policy.Change("a" + name)
		}
		a, err := policy.ParseAction(oneOf("GET ", "HEAD ", "POST ").Draw(t, "method") + origins.Draw(t, "origin") + name)
		if err != nil {
			t.Fatal(err)
		}
		for _, ecosystem := range rapid.SliceOfN(anyEcosystem, 0, 2).Draw(t, "registries") {
			a = a.AtRegistry(ecosystem, rapid.Bool().Draw(t, "read"))
		}
		if rapid.Bool().Draw(t, "implied") {
			return a.Implied()
		}
		return a
	})
)

func stack(scopes []policy.Scope) policy.Policy {
	p := policy.New(scopes[0])
	for i, scope := range scopes[1:] {
		p = p.Narrow(string(rune('a'+i)), scope)
	}
	return p
}

func TestP4AddingALayerNeverWidens(t *testing.T) {
	narrowed := 0
	rapid.Check(t, func(t *rapid.T) {
		p := stack(rapid.SliceOfN(anyScope, 1, 3).Draw(t, "layers"))
		actions := rapid.SliceOfN(anyAction, 1, 2).Draw(t, "actions")
		before, after := p.Judge(actions...), p.Narrow("new", anyScope.Draw(t, "added")).Judge(actions...)
		if after.Effect > before.Effect {
			t.Fatalf("%+v became %+v", before, after)
		}
		if after.Effect < before.Effect {
			narrowed++
		}
		for _, layer := range before.AskedBy {
			if after.Effect == policy.Ask && !slices.Contains(after.AskedBy, layer) {
				t.Fatalf("the layer %s is no longer asked: %+v", layer, after)
			}
		}
	})
	if narrowed == 0 {
		t.Error("no added layer had any effect")
	}
}

func TestP4DenyIsNeverOverridden(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		denied := anyAction.Draw(t, "denied")
		kind, text := "http", denied.String()
		if name, ok := strings.CutPrefix(text, "change: "); ok {
			kind, text = "change", name
		}
		rule, err := policy.ParseRule(kind, text)
		if err != nil {
			t.Fatal(err)
		}
		scopes := rapid.SliceOfN(anyScope, 1, 4).Draw(t, "layers")
		for i := range scopes {
			scopes[i].Allow = append(scopes[i].Allow, rule)
		}
		denying := &scopes[rapid.IntRange(0, len(scopes)-1).Draw(t, "layer")]
		denying.Deny = append(denying.Deny, rule)
		actions := rapid.Permutation(append(rapid.SliceOfN(anyAction, 0, 2).Draw(t, "others"), denied)).Draw(t, "actions")
		if v := stack(scopes).Judge(actions...); v.Effect != policy.Deny || v.AskedBy != nil {
			t.Fatalf("got %+v", v)
		}
	})
}

var oddText = joined(8, "/", "/", "/a", "a", "b", "A", ".", "..", ";", "%2e", "%2f", "%5c", "%25", "2f", "%3b", "%3f", "%61", "%20", "é", "%e9", "?", "[", "|", "*")

func TestCanonicalFormIsStable(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		host := oneOf("H.example", "bücher.example.", "ß.example", "xn--bcher-kva.example", "[2001:DB8:0::1]", "[::ffff:c000:201]").Draw(t, "host")
		u, err := policy.ParseURL(oneOf("http://", "HTTPS://").Draw(t, "scheme") + host + oneOf("", ":80", ":0443").Draw(t, "port") + "/" + oddText.Draw(t, "rest"))
		if err != nil {
			t.Skip("refused")
		}
		if again, err := policy.ParseURL(u.String()); err != nil || again != u {
			t.Fatalf("%s became %s, %v", u, again, err)
		}
		if strings.ContainsFunc(u.String(), func(r rune) bool { return r <= ' ' || r > '~' }) {
			t.Fatalf("%q is not printable ASCII", u)
		}
		// What is judged must be what net/http sends.
		if sent, err := url.Parse(u.String()); err != nil || sent.RequestURI() != u.RequestURI() || sent.Host != u.Authority() {
			t.Fatalf("net/url reads %s as %v, %v", u, sent, err)
		}
	})
}

// serve routes a path as some server would, with none of the package's own code.
func serve(t *rapid.T, escaped string) string {
	for range rapid.IntRange(0, 2).Draw(t, "hops") {
		if rapid.Bool().Draw(t, "drops parameters") {
			segments := strings.Split(escaped, "/")
			for i := range segments {
				segments[i], _, _ = strings.Cut(segments[i], ";")
			}
			escaped = strings.Join(segments, "/")
		}
		if decoded, err := url.PathUnescape(escaped); err == nil {
			escaped = decoded
		}
		if rapid.Bool().Draw(t, "runs on Windows") {
			escaped = strings.ToLower(strings.ReplaceAll(escaped, `\`, "/"))
		}
	}
	return path.Clean(escaped)
}

func TestNoReadingSlipsPastARule(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		target := "https://h.example/" + joined(5, "a", "a/", "/", "b", "A", "%2f", "%252f", "%5c", ";", "%3b", ".", "%2e").Draw(t, "path")
		a, err := policy.ParseAction("GET " + target)
		if err != nil {
			t.Skip("refused")
		}
		_, u, _ := a.Request()
		served := serve(t, u.Path())
		for _, glob := range []string{"/a", "/a/b", "/a/*", "/*/b", "/a/*/*"} {
			rule, err := policy.ParseRule("http", "GET https://h.example"+glob)
			if err != nil {
				t.Fatal(err)
			}
			list := []policy.Rule{rule}
			reached, _ := path.Match(glob, served)
			if reached && policy.New(policy.Scope{Deny: list}).Judge(a).Effect != policy.Deny {
				t.Fatalf("%s reaches %s past the deny rule %s", u, served, glob)
			}
			if !reached && policy.New(policy.Scope{Allow: list}).Judge(a).Effect == policy.Allow {
				t.Fatalf("%s reaches %s under the allow rule %s", u, served, glob)
			}
		}
	})
}
