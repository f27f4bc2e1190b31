package packages_test

import (
	"strings"
	"testing"

	"github.com/sluice-run/sluice/internal/packages"
	"github.com/sluice-run/sluice/policy"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func registries(t *testing.T) packages.Registries {
	r := packages.Registries{}
	for line := range strings.Lines(`go https://go.test
		go https://sum.test
		npm https://npm.test/
		pypi https://m.test/pypi/simple
		pypi http://files.test:81/packages
		cargo sparse+https://m.test/cargo/
		cargo https://crates.test
		maven https://m.test/maven
		maven https://npm.test
		apt http://m.test/debian`) {
		if err := r.Add(strings.Fields(line)[0], strings.Fields(line)[1]); err != nil {
			t.Fatal(err)
		}
	}
	return r
}

func rules(kind string, texts ...string) (list []policy.Rule) {
	for _, text := range texts {
		list = append(list, must(policy.ParseRule(kind, text)))
	}
	return list
}

func TestOnlyReadsPass(t *testing.T) {
	r := registries(t)
	judge := func(s policy.Scope, request string) policy.Effect {
		s.Otherwise = new(policy.Deny)
		return policy.New(s).Judge(r.Name(must(policy.ParseAction(request)))).Effect
	}
	for ecosystem, requests := range map[string][]string{
		"go": {"GET https://go.test/example.com/!a/service/rest/@v/v1.0.0+incompatible.zip", "GET https://go.test/example.com/a/@latest",
			"GET https://go.test/sumdb/sum.test/tile/8/0/000.p/1", "GET https://sum.test/lookup/example.com/a@v1.0.0"},
		"npm": {"GET https://npm.test/left-pad", "GET https://npm.test/@a%2fb", "HEAD https://npm.test/@a/b/-/b-1.0.0.tgz", "GET https://npm.test/auth/-/auth-1.0.0.tgz",
			"GET https://npm.test/user/-/user-1.0.0.tgz", "GET https://npm.test/-/package/@a%2fb/dist-tags", "GET https://npm.test/-/v1/search?text=a",
			"POST https://npm.test/-/npm/v1/security/advisories/bulk", "POST https://npm.test/-/npm/v1/security/audits/quick"},
		"pypi":  {"GET https://m.test/pypi/simple/pip/", "GET http://files.test:81/packages/ab/a-1-py3-none-any.whl"},
		"cargo": {"GET https://m.test/cargo/config.json", "GET https://m.test/cargo/me/ta/metal", "GET https://m.test/cargo/3/l/log", "GET https://crates.test/api/v1/crates/log/1.0.0/download"},
		"maven": {"GET https://m.test/maven/org/a/service/rest/1/rest-1.pom"},
		"apt":   {"GET http://m.test/debian/dists/stable/InRelease", "GET http://m.test/debian/pool/main/g/g%2b%2b_1%3a2.deb"},
	} {
		own, other := rules("packages", ecosystem), rules("packages", map[bool]string{true: "apt", false: "go"}[ecosystem == "go"])
		for _, request := range requests {
			got := [...]policy.Effect{
				judge(policy.Scope{Allow: own}, request), judge(policy.Scope{Ask: own}, request), judge(policy.Scope{Allow: other}, request),
				judge(policy.Scope{Deny: own, Allow: rules("http", "* https://*:*", "* http://*:*")}, request),
				judge(policy.Scope{Allow: own, Deny: rules("http", "* https://*")}, request),
			}
			if want := [...]policy.Effect{policy.Allow, policy.Ask, policy.Deny, policy.Deny, policy.Deny}; got != want {
				t.Errorf("%s: got %v, want %v", request, got, want)
			}
		}
	}
	all := rules("packages", policy.Ecosystems()...)
	for _, request := range []string{
		"PUT https://npm.test/left-pad", "DELETE https://npm.test/left-pad/-rev/1", "POST https://npm.test/-/v1/login", "POST https://npm.test/left-pad",
		"GET https://npm.test/-/whoami", "GET https://npm.test/-/npm/v1/tokens", "GET https://npm.test//-/NPM/v1/tokens/", "GET https://npm.test/-%2Fwhoami",
		"GET https://npm.test/-/user/org.couchdb.user:a", "GET https://npm.test/-/org/a/user", "GET https://npm.test/auth/scope", "GET https://npm.test/left-pad?write=true",
		"PUT https://npm.test/-/package/a/dist-tags", "POST https://npm.test/-/npm/v1/security/audits/../../tokens",
		"POST https://m.test/pypi/simple/", "GET https://m.test/pypi/other", "GET http://m.test/pypi/simple/pip/", "GET https://m.test:8443/maven/a",
		"PUT https://crates.test/api/v1/crates/new", "GET https://crates.test/api/v1/me/tokens", "GET https://crates.test/me", "GET https://m.test/cargo/api/v1/me",
		"PUT https://m.test/maven/a/1/a-1.jar", "GET https://m.test/mavenx/a", "GET https://go.test/admin", "GET https://sum.test/artifactory/api/security/apiKey",
	} {
		if judge(policy.Scope{Allow: all}, request) != policy.Deny || judge(policy.Scope{Ask: all}, request) != policy.Deny {
			t.Errorf("a packages rule opens %s", request)
		}
	}
}

func TestACeilingCanAllowOneEcosystem(t *testing.T) {
	p := policy.New(policy.Scope{Allow: append(rules("packages", "go", "npm"), rules("http", "* https://*")...)}).
		Narrow("operator", policy.Scope{Allow: rules("packages", "go"), Otherwise: new(policy.Deny)})
	for request, want := range map[string]policy.Effect{
		"GET https://go.test/a.test/b/@v/list": policy.Allow, "PUT https://go.test/a.test/b/@v/list": policy.Deny, "GET https://npm.test/a": policy.Deny,
	} {
		if v := p.Judge(registries(t).Name(must(policy.ParseAction(request)))); v.Effect != want {
			t.Errorf("%s: %+v", request, v)
		}
	}
}

func TestBadAddresses(t *testing.T) {
	for _, text := range []string{"m.test", "https://me:hunter2@m.test", "https://m.test/?k=hunter2", "https://m.test/*", "https://*.m.test", "https://m.test/a,direct", "file:///srv"} {
		r := packages.Registries{}
		if err := r.Add("go", text); err == nil || strings.Contains(err.Error(), "hunter2") || r.Missing([]string{"go"}) == nil {
			t.Errorf("%s: %v", text, err)
		}
	}
}

func TestATasksOwnVariablesWin(t *testing.T) {
	env := map[string]string{"GOPROXY": "off", "NPM_CONFIG_REGISTRY": "own"}
	registries(t).Settings([]string{"go", "npm", "pypi"}, "/home/a").Under(env)
	for name, want := range map[string]string{
		"GOPROXY": "off", "npm_config_registry": "", "PIP_INDEX_URL": "https://m.test/pypi/simple/", "PIP_TRUSTED_HOST": "files.test:81", "CARGO_HOME": "",
	} {
		if env[name] != want {
			t.Errorf("%s is %q, want %q", name, env[name], want)
		}
	}
}
