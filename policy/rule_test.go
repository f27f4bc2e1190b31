package policy_test

import (
	"strings"
	"testing"

	"github.com/sluice-run/sluice/policy"
)

func rules(t testing.TB, texts ...string) []policy.Rule {
	t.Helper()
	var all []policy.Rule
	for _, text := range texts {
		kind, rest, _ := strings.Cut(text, ": ")
		rule, err := policy.ParseRule(kind, rest)
		if err != nil {
			t.Fatalf("rule %q: %v", text, err)
		}
		all = append(all, rule)
	}
	return all
}

func action(t testing.TB, text string) policy.Action {
	t.Helper()
	a, err := policy.ParseAction(text)
	if err != nil {
		t.Fatalf("action %q: %v", text, err)
	}
	return a
}

// fit is how an action stands to a rule.
type fit string

const (
	inside  fit = "inside"  // matched by the rule in any list
	unsure  fit = "unsure"  // matched by it only as a deny or ask rule
	outside fit = "outside" // never matched
)

func checkFits(t *testing.T, ruleText, prefix string, cases map[fit][]string) {
	t.Helper()
	list := rules(t, ruleText)
	for want, texts := range cases {
		for _, text := range texts {
			a := action(t, prefix+text)
			matched := func(s policy.Scope) bool { return policy.New(s).Judge(a).Rule == list[0].String() }
			allow, ask, deny := matched(policy.Scope{Allow: list}), matched(policy.Scope{Ask: list}), matched(policy.Scope{Deny: list})
			if allow != (want == inside) || ask != (want != outside) || deny != ask {
				t.Errorf("%.80s should be %s for %.80q; matched as allow %t, ask %t, deny %t", a, want, ruleText, allow, ask, deny)
			}
		}
	}
}

func TestPathRules(t *testing.T) {
	for pattern, cases := range map[string]map[fit][]string{
		"":  {inside: {"/", "/a/b?c"}},
		"/": {inside: {"/", "/?a"}, unsure: {"//"}, outside: {"/a"}},
		"/v1/**": {
			inside:  {"/v1", "/v1/", "/v1/a/b", "/v1//a", "/v1/projects/a%2Fb/issues;x", "/v1/a%3Fb", "/x/../v1/a"},
			unsure:  {"/V1/a", "//v1/a", "/v1%2Fa", "/v1%252Fa", "/v1%5Ca", "/v1;x/a", "/;/v1/a", "/%2Fv1", "/v1./a", "/v1%20/a", "/ｖ1/a", "/%25761"},
			outside: {"/", "/v10", "/v1/../admin", "/a/v1", "/?/v1/"},
		},
		"/v1/refunds": {
			inside:  {"/v1/refunds", "/v1/%72efunds?a=b"},
			unsure:  {"/v1/refunds/", "/v1//refunds", "/v1/refunds;a=b", "/v1/refunds%3Ba", "/v1/refunds%3Fa", "/v1/refunds%23", "/v1/refunds%2F", "/v1/REFUNDſ"},
			outside: {"/v1/refunds/1", "/v1/refund"},
		},
		"/admin/": {inside: {"/admin/"}, unsure: {"/admin"}},
		"/users/*/name": {
			inside:  {"/users/a/name", "/users/a%20b/name", "/users/a;b/name", "/users/%2A/name"},
			unsure:  {"/users/a%2Fkeys/name", "/users/a%252Fb/name", "/users//name", "/users/;/name", "/users/a%3F/name", "/users/a%2Fname"},
			outside: {"/users/name", "/users/a/b/name"},
		},
		"/*": {
			inside:  {"/left-pad", "/@scope%2fname", "/%40scope%2Fname.js"},
			unsure:  {"/", "/scope%2Fname", "/@scope%2Fname%2Fmore"},
			outside: {"/@scope/name"},
		},
		"/@scope%2f*":        {inside: {"/@scope%2Fname"}, unsure: {"/@scope/name", "/%40scope%2Fname"}, outside: {"/@other%2Fname"}},
		"/projects/a%2Fb/**": {inside: {"/projects/a%2fb/issues"}, unsure: {"/projects/a/b/issues"}, outside: {"/projects/a%2Fc"}},
		"/projects/*/**":     {inside: {"/projects/a%2Fb/issues"}},
		"/m/*:run":           {inside: {"/m/a:run"}, unsure: {"/m/a%3Arun", "/m/a;:run"}, outside: {"/m/a:stop"}},
		"/**/*.json":         {inside: {"/a.json", "/a/b/c.json"}, unsure: {"/key;.json", "/key%3F.json"}, outside: {"/a.json/b"}},
		"/%2A":               {inside: {"/%2a"}, unsure: {"/*"}, outside: {"/a"}},
		"/café":              {inside: {"/caf%C3%A9"}, unsure: {"/CAFÉ", "/cafe%CC%81"}, outside: {"/cafe"}},
		"/refs?service=git-*&v=2": {
			inside:  {"/refs?service=git-a&v=2", "/refs?v=2&service=git-b"},
			unsure:  {"/refs?service=git-a&v=2&x", "/refs?service=git-a&service=b&v=2", "/refs?SERVICE=GIT-a;v[]=2", "/refs?service=git-a;x=1&v=2"},
			outside: {"/refs", "/refs?v=2", "/refs?service=git-a&v=3"},
		},
		"/b?acl": {inside: {"/b?acl", "/b?acl="}, unsure: {"/b?acl=1"}, outside: {"/b?x=acl"}},
	} {
		checkFits(t, "http: GET https://h.example"+pattern, "GET https://h.example", cases)
	}
}

func TestOriginAndMethodRules(t *testing.T) {
	for rule, cases := range map[string]map[fit][]string{
		"GET https://H.Example": {
			inside:  {"GET https://h.example.:443/", "HEAD https://h.example/"},
			unsure:  {"GET https://h.example:8443/", "GET http://h.example/"},
			outside: {"POST https://h.example/", "GET https://a.h.example/", "GET https://h.example.org/"},
		},
		"HEAD http://h.example":  {inside: {"HEAD http://h.example/"}, outside: {"GET http://h.example/", "HEAD https://h.example/"}},
		"* http://h.example:81":  {inside: {"BREW http://h.example:81/"}, outside: {"GET http://h.example/"}},
		"* https://*.h.example":  {inside: {"GET https://a.h.example/", "GET https://a.b.h.example/"}, outside: {"GET https://h.example/", "GET https://ah.example/"}},
		"* https://*:*":          {inside: {"GET https://a.example:1/", "GET https://[2001:db8::1]/"}},
		"* http://[2001:db8::1]": {inside: {"GET http://[2001:db8:0::1]/"}, outside: {"GET http://[2001:db8::2]/"}},
	} {
		checkFits(t, "http: "+rule, "", cases)
	}
}

func TestChangeRules(t *testing.T) {
	for glob, cases := range map[string]map[fit][]string{
		"migrations/**":   {inside: {"migrations", "migrations/a/b.sql", "./migrations/.a", `"migrations/a\nb"`}, unsure: {"Migrations/a", "migra\u200ctions/a"}, outside: {"a/migrations/b", "migrations2"}},
		"db*/**":          {inside: {"db2/a"}, unsure: {"DB"}},
		"/docs/":          {inside: {"docs/a/b"}},
		".github":         {inside: {".github"}, unsure: {".github/a/b.yml", ".GitHub/a"}, outside: {".github2/a"}},
		"docs/*":          {inside: {"docs/a"}, outside: {"docs/a/b"}},
		"**/*.{pem,key}":  {inside: {"a.pem", "a/b/.key"}, unsure: {"a/B.PEM"}, outside: {"a.pem.txt"}},
		"café/**":         {inside: {"café/a"}, unsure: {"cafe\u0301/a", "CAFÉ/a"}},
		"[!a-z]*":         {inside: {"Makefile"}, outside: {"main.go"}},
		`pages/\[id\].js`: {inside: {"pages/[id].js"}, outside: {"pages/i.js"}},
	} {
		checkFits(t, "change: "+glob, "change: ", cases)
	}
}

// A matcher that backtracks freely would not finish these.
func TestManyWildcards(t *testing.T) {
	deep, long := strings.Repeat("/**/a", 40)+"/b", "/"+strings.Repeat("*a", 40)+"b"
	cases := map[fit][]string{outside: {strings.Repeat("/a", 400), "/" + strings.Repeat("a", 4000)}}
	for _, pattern := range []string{deep, long} {
		checkFits(t, "http: GET https://h.example"+pattern, "GET https://h.example", cases)
		checkFits(t, "change: x"+pattern, "change: x", cases)
	}
}

func TestRuleString(t *testing.T) {
	for text, want := range map[string]string{
		"http: get  HTTPS://H.Example:443":         "http: GET https://h.example/**",
		"http: * http://*.Bücher.example:*/%2a/*":  "http: * http://*.xn--bcher-kva.example:*/%2A/*",
		"http: PUT https://[2001:db8::1]:*/a?b=*c": "http: PUT https://[2001:db8::1]:*/a?b=*c",
		"change: ./docs/":                          "change: docs/**",
	} {
		if got := rules(t, text)[0]; got.String() != want || got != rules(t, want)[0] {
			t.Errorf("%q is %q, want %q", text, got, want)
		}
	}
}

func TestRefusedRule(t *testing.T) {
	for _, c := range []struct{ kind, text, cause string }{
		{"http", "https://h.example/", "one method and one URL"},
		{"http", "GTE https://h.example/", "not a known HTTP method"},
		{"http", "GET h.example", "https://"},
		{"http", "GET https://api-*.example/", "stands alone or first"},
		{"http", "GET https://*.192.0.2.1/", "no subdomains"},
		{"http", "GET https://h.example/a**", "whole segments"},
		{"http", "GET https://h.example/*/../a", ".. segment"},
		{"http", "GET https://h.example/users/{id}", "braces"},
		{"http", "GET https://h.example/?*", "needs a name"},
		{"http", "GET https://h.example/?a=1;b=2", "with &"},
		{"change", "", "empty"},
		{"change", "../a", ".. segment"},
		{"change", "!a", "negated"},
		{"change", "a[", "unclosed"},
		{"change", "**.sql", "whole segments"},
		{"change", `docs\**`, "backslash"},
		{"change", `docs\a.md`, "backslash"},
		{"change", "a\nb", "control character"},
		{"change", strings.Repeat("{a,b}", 9), "combinations"},
		{"change", strings.Repeat("a", 1025), "longer than"},
		{"packages", "gems", "not an ecosystem"},
		{"tcp", "h.example", "a host and a port"},
		{"htp", "GET https://h.example/", "not a kind"},
	} {
		if _, err := policy.ParseRule(c.kind, c.text); err == nil || !strings.Contains(err.Error(), c.cause) {
			t.Errorf("ParseRule(%q, %.80q): %v; want an error about %q", c.kind, c.text, err, c.cause)
		}
	}
}

func TestPatternMatchesStrictly(t *testing.T) {
	p, err := policy.ParsePattern("https://h.example/v1/**")
	if err != nil {
		t.Fatal(err)
	}
	for raw, want := range map[string]bool{
		"https://h.example/v1/a%2Fb": true,
		"https://h.example/v1%2Fa":   false,
		"https://h.example/V1/a":     false,
		"https://h.example:444/v1/a": false,
		"http://h.example/v1/a":      false,
	} {
		if got := p.Match(mustURL(t, raw)); got != want {
			t.Errorf("Match(%s) = %t", raw, got)
		}
	}
	if (policy.Pattern{}).Match(policy.URL{}) || p.Match(policy.URL{}) {
		t.Error("a zero value matched")
	}
}

func TestAction(t *testing.T) {
	for text, want := range map[string]string{
		" get https://H.example ":     "GET https://h.example/",
		"http: PUT http://h.example/": "PUT http://h.example/",
		"change: ./a b/c":             "change: a b/c",
		"change: a\x1b[2Jb":           `change: "a\x1b[2Jb"`,
		`change: " a"`:                `change: " a"`,
	} {
		if got := action(t, text); got.String() != want || got != action(t, want) {
			t.Errorf("%q is %q, want %q", text, got, want)
		}
	}
	for _, text := range []string{"", "https://h.example/", "* https://h.example/", "CONNECT https://h.example/", "change:", "change: ../a", "change: /a", "tool:", "tool: *"} {
		if a, err := policy.ParseAction(text); err == nil {
			t.Errorf("ParseAction(%q) = %q, want an error", text, a)
		}
	}
	u := mustURL(t, "https://h.example/")
	if _, err := policy.HTTP("delete", u); err == nil {
		t.Error("a lower-case method was taken")
	}
	if _, err := policy.HTTP("GET", policy.URL{}); err == nil {
		t.Error("the zero URL was taken")
	}
	if method, got, ok := action(t, "PUT https://h.example").Implied().Request(); !ok || method != "PUT" || got != u {
		t.Errorf("Request() = %q, %q, %t", method, got, ok)
	}
	if _, _, ok := policy.Change("a").Request(); ok {
		t.Error("a change is a request")
	}
}
