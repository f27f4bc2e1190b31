// Package packages knows how each ecosystem's registry is read, and how its tools
// are pointed at one. It does no I/O, and knows no registry's address.
package packages

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/sluice-run/sluice/policy"
)

// MaxAddresses is how many addresses one ecosystem may have.
const MaxAddresses = 32

// Registries holds the addresses of each ecosystem that is configured: its index,
// then further places to download from.
type Registries map[string][]Address

// Address is a URL below which packages are read.
type Address struct {
	base string
	all  policy.Pattern
	// accounts is never read. reads is what else is, and posts is read by POST.
	accounts, reads, posts []policy.Pattern
	// open is read although accounts covers it.
	open []policy.Pattern
}

// String returns the canonical URL, without a trailing slash.
func (a Address) String() string { return a.base }

// accountRoutes sign in, publish or hand out tokens on some registry, and do so
// even for a GET. One server often holds several ecosystems, so all apply to all,
// from the address and from its server's root.
var accountRoutes = []string{
	"/**/-/user/**", "/**/-/whoami", "/**/-/v1/login/**", "/**/-/v1/done/**", "/**/-/npm/v1/tokens/**", "/**/-/npm/v1/user/**", "/**/-/npm/v1/oidc/**",
	"/api/v1/me/**", "/api/v1/tokens/**", "/api/private/**", "/_/oidc/**", "/+login",
	"/**/api/npm/auth", "/**/api/npm/*/auth/*", "/api/security/**", "/artifactory/api/security/**", "/access/api/**",
	"/service/rest/**", "/nexus/service/rest/**",
}

// routes lists what is and is not a read below an index, by paths from there.
type routes struct{ reads, posts, accounts, open []string }

var indexRoutes = map[string]routes{
	"go": {reads: []string{"/**/@v/*", "/**/@latest", "/sumdb/*/supported", "/sumdb/*/latest", "/sumdb/*/lookup/**", "/sumdb/*/tile/**"}},
	"npm": {
		reads:    []string{"/**"},
		posts:    []string{"/-/npm/v1/security/advisories/bulk", "/-/npm/v1/security/audits", "/-/npm/v1/security/audits/quick"},
		accounts: []string{"/-/**", "/_session", "/_users/**", "/auth/*", "/**?write"},
		open:     []string{"/-/ping", "/-/v1/search", "/-/npm/v1/keys", "/-/npm/v1/attestations/*", "/-/package/*/dist-tags"},
	},
	"pypi":  {reads: []string{"/**"}},
	"cargo": {reads: []string{"/config.json", "/1/*", "/2/*", "/*/*/*"}},
	"maven": {reads: []string{"/**"}},
	"apt":   {reads: []string{"/dists/**", "/pool/**"}},
}

// downloadRoutes is for every address but the first.
var downloadRoutes = routes{reads: []string{"/**"}, accounts: []string{"/-/**", "/me", "/account/**", "/manage/**", "/legacy", "/login"}}

// Add appends an address to an ecosystem's. Its error never quotes a password.
func (r Registries) Add(ecosystem, text string) error {
	own, known := indexRoutes[ecosystem]
	if !known {
		return fmt.Errorf("%.40q is not an ecosystem; use one of %s", ecosystem, strings.Join(policy.Ecosystems(), ", "))
	}
	if ecosystem == "cargo" {
		text = strings.TrimPrefix(text, "sparse+")
	}
	u, err := policy.ParseURL(text)
	switch {
	case err != nil:
		return err
	case u.Query() != "" || strings.ContainsAny(u.Path(), "*,$"):
		return errors.New("the address has a query, a wildcard, a comma or a $; write the plain URL below which the packages are")
	case len(r[ecosystem]) == MaxAddresses:
		return fmt.Errorf("%s has more than %d addresses; name a folder that holds several", ecosystem, MaxAddresses)
	case len(r[ecosystem]) > 0:
		own = downloadRoutes
	}
	below := func(base string, paths ...string) (patterns []policy.Pattern) {
		for _, path := range paths {
			pattern, fault := policy.ParsePattern(base + path)
			if patterns = append(patterns, pattern); fault != nil {
				err = fault
			}
		}
		return patterns
	}
	base, origin := strings.TrimRight(u.String(), "/"), u.Scheme()+"://"+u.Authority()
	address := Address{
		base: base, all: below(base, "/**")[0],
		reads: below(base, own.reads...), posts: below(base, own.posts...), open: below(base, own.open...),
		accounts: slices.Concat(below(base, own.accounts...), below(base, accountRoutes...), below(origin, accountRoutes...)),
	}
	if err == nil {
		r[ecosystem] = append(r[ecosystem], address)
	}
	return err
}

// Name tells the policy which registries a request may reach, and which it only reads.
func (r Registries) Name(action policy.Action) policy.Action {
	method, u, ok := action.Request()
	if !ok {
		return action
	}
	var reached []Address
	for ecosystem, addresses := range r {
		for _, address := range addresses {
			if address.all.MayMatch(u) {
				action, reached = action.AtRegistry(ecosystem, false), append(reached, address)
			}
		}
	}
	// One address may lie below another, whose rule must not open its accounts.
	if slices.ContainsFunc(reached, func(a Address) bool { return a.guards(u) }) && !slices.ContainsFunc(reached, func(a Address) bool { return a.opens(u) }) {
		return action
	}
	for ecosystem, addresses := range r {
		if slices.ContainsFunc(addresses, func(a Address) bool { return a.serves(method, u) }) {
			action = action.AtRegistry(ecosystem, true)
		}
	}
	return action
}

func (a Address) serves(method string, u policy.URL) bool {
	if method == http.MethodPost {
		return surely(a.posts, u)
	}
	return (method == http.MethodGet || method == http.MethodHead) && surely(a.reads, u)
}

// guards reports whether the request may be for an account at this address.
func (a Address) guards(u policy.URL) bool {
	return slices.ContainsFunc(a.accounts, func(p policy.Pattern) bool { return p.MayMatch(u) })
}

// opens reports whether the request is for one of the routes among the accounts
// that are known to be reads.
func (a Address) opens(u policy.URL) bool { return surely(a.open, u) || surely(a.posts, u) }

func surely(patterns []policy.Pattern, u policy.URL) bool {
	return slices.ContainsFunc(patterns, func(p policy.Pattern) bool { return p.Match(u) })
}

// Missing returns an error for the first of the ecosystems that has no address.
func (r Registries) Missing(ecosystems []string) error {
	for _, name := range ecosystems {
		if len(r[name]) == 0 {
			return fmt.Errorf("the task uses `packages: %s`, which has no address; run `sluice setup`, or add `packages: {%[1]s: [URL]}` to sluice.yml", name)
		}
	}
	return nil
}
