// Package githubrules says what a request to GitHub would do, to which repository,
// and which permissions that takes. It does no I/O.
//
// A request that it names may be given a token, so only exact, known forms have a
// name. Whatever else is policy.GitHubUnknown, or is refused.
package githubrules

import (
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/sluice-run/sluice/policy"
)

const unknown = policy.GitHubUnknown

// MaxBody is how much of a request's body is needed to name it.
const MaxBody = 1 << 20

// Use is one thing that a request does, in the terms of policy.GitHub.
type Use struct {
	Operation, Repo, Ref string
	// Node is the GraphQL ID that stands for a repository which is unknown.
	Node string
}

// Request is what a request to GitHub means.
type Request struct {
	// Refusal says why it must not be sent.
	Refusal string
	// Uses is empty for a page that belongs to no repository.
	Uses []Use
	// Permissions are those of the token that it takes, as in "contents:read". With
	// none, it is given no token.
	Permissions []string
	// Basic says that the token goes as a password, and GraphQL that even a public
	// repository takes one.
	Basic, GraphQL bool
	// Schema says that it asks only what the server can do, and who is asking.
	Schema bool
	// CloneToken says that the reply may hold a credential, as temp_clone_token.
	CloneToken bool
}

// Route names requests to one URL.
type Route struct {
	// NeedsBody says that Name looks at the body, and Whole that its first MaxBody bytes will not do.
	NeedsBody, Whole bool
	// Name is nil if the URL is not GitHub's.
	Name func(header http.Header, body []byte) Request
}

func always(r Request) Route { return Route{Name: func(http.Header, []byte) Request { return r }} }

func refused(why string) Request { return Request{Refusal: why} }

func does(operation, repo string, permissions ...string) Request {
	return Request{Uses: []Use{{Operation: operation, Repo: repo}}, Permissions: permissions}
}

// Site is one GitHub: the bases of its pages and of its REST API, with no trailing slash.
type Site struct{ URL, API string }

// GraphQL returns the URL of the GraphQL API.
func (s Site) GraphQL() string { return strings.TrimSuffix(s.API, "/v3") + "/graphql" }

// root is where one of GitHub's services begins.
type root struct {
	base  string
	route func(target) Route
}

// roots lists the longer of two bases first.
func (s Site) roots() []root {
	scheme, host, _ := strings.Cut(s.URL, "://")
	host = strings.TrimPrefix(host, "www.")
	below := func(name string) string { return scheme + "://" + name + "." + host }
	roots := []root{
		{s.GraphQL(), graphRoute}, {s.API, restRoute}, {s.URL + "/api/uploads", restRoute}, {below("uploads"), restRoute},
		{s.URL + "/raw", fileRoute}, {s.URL + "/codeload", fileRoute}, {s.URL + "/_codeload", fileRoute},
		{below("raw"), fileRoute}, {below("codeload"), fileRoute}, {s.URL + "/api", strayRoute},
		{scheme + "://" + host, webRoute}, {below("www"), webRoute},
	}
	if host == "github.com" {
		roots = append(roots, root{"https://raw.githubusercontent.com", fileRoute})
	}
	return roots
}

// Hosts are the only ones at which Route finds anything.
func (s Site) Hosts() (hosts []string) {
	for _, root := range s.roots() {
		if base, err := policy.ParseURL(root.base); err == nil {
			hosts = append(hosts, base.Host())
		}
	}
	return hosts
}

// target is a request below a root.
type target struct {
	method string
	// path is in lower case, and still escaped. It has no slash at either end.
	path  string
	query url.Values
}

func (t target) reads() bool { return t.method == http.MethodGet || t.method == http.MethodHead }

// Route finds what a request is for.
func (s Site) Route(method string, u policy.URL) Route {
	address, _, _ := strings.Cut(strings.ToLower(u.String()), "?")
	query, err := url.ParseQuery(u.Query())
	t, onHost := target{method: method, query: query}, false
	for _, root := range s.roots() {
		base, bad := policy.ParseURL(root.base)
		if bad != nil || base.Host() != u.Host() || !slices.Contains([]int{base.Port(), 80, 443}, u.Port()) {
			continue
		}
		onHost = true
		rest, under := strings.CutPrefix(address+"/", strings.ToLower(root.base)+"/")
		t.path = strings.TrimRight(rest, "/")
		switch {
		case bringsCredential(u.Query()):
			return always(refused("the query holds a credential, and a task cannot bring its own to GitHub; leave it out, and the gate adds one"))
		case under && err == nil && plain(t.path):
			return root.route(t)
		case under:
			return strayRoute(t)
		}
	}
	if onHost {
		return strayRoute(t)
	}
	return Route{}
}

// strayRoute is for a spelling that a server may read in a way of its own.
func strayRoute(t target) Route {
	if t.reads() {
		return always(does(policy.GitHubRead, unknown))
	}
	return always(refused("the gate cannot tell which repository this would change; name it in the usual form of GitHub's URLs, as OWNER/NAME"))
}

var (
	escape     = regexp.MustCompile(`%[0-9A-Fa-f]{2}`)
	repoPrefix = regexp.MustCompile(`^([a-z0-9][\w-]{0,99}/[\w.-]{1,100}?)(?:\.git)?(?:/(.*))?$`)
)

// plain reports whether every server finds the same segments in a path.
func plain(path string) bool {
	text, err := url.PathUnescape(path)
	return err == nil && !escape.MatchString(text) && !strings.ContainsAny(text, `\;`) && !strings.ContainsFunc(text, unicode.IsControl) &&
		(path == "" || !slices.ContainsFunc(strings.Split(text, "/"), func(segment string) bool { return strings.Trim(segment, ". ") == "" }))
}

// cutRepo splits "owner/name/rest".
func cutRepo(path string) (repo, rest string, ok bool) {
	m := repoPrefix.FindStringSubmatch(path)
	if m == nil || strings.HasSuffix(m[1], ".git") {
		return "", "", false
	}
	return m[1], m[2], true
}

func bringsCredential(query string) bool {
	return slices.ContainsFunc(strings.FieldsFunc(query, func(r rune) bool { return r == '&' || r == ';' }), func(field string) bool {
		name, _, _ := strings.Cut(field, "=")
		name, _ = url.QueryUnescape(name) // a name that does not decode makes the URL a stray one
		name, _, _ = strings.Cut(strings.Trim(name, "[] "), "[")
		return slices.Contains([]string{"access_token", "oauth_token", "bearer_token", "client_secret"}, strings.ToLower(name))
	})
}

// WithoutCredentials removes all by which a guest could sign in as someone else.
func WithoutCredentials(header http.Header) http.Header {
	for name := range header {
		if slices.Contains([]string{"authorization", "x-authorization", "cookie", "x-github-otp"}, strings.ToLower(strings.ReplaceAll(name, "_", "-"))) {
			delete(header, name)
		}
	}
	return header
}

// fileRoute is for raw files and archives.
func fileRoute(t target) Route {
	repo, rest, ok := cutRepo(t.path)
	if !ok || !t.reads() || namesFork(rest) {
		return strayRoute(t)
	}
	return always(does(policy.GitHubRead, repo, contentsRead))
}

// namesFork reports whether a ref may be "owner:branch", which reaches into a fork.
func namesFork(text string) bool { return strings.Contains(text, ":") || strings.Contains(text, "%3a") }

// notOwners start pages that belong to no repository.
var notOwners = strings.Fields(`about advisories apps assets collections enterprise enterprises features login marketplace
	orgs organizations resources search security settings site solutions sponsors topics trending user-attachments users`)

func webRoute(t target) Route {
	repo, rest, ok := cutRepo(t.path)
	owner, _, _ := strings.Cut(t.path, "/")
	switch {
	case !ok && t.query.Has("go-get"):
		// Go tries each prefix of a module's path, and nobody should be asked about those.
		return always(refused("no module is there, as the path names no repository"))
	case strings.HasPrefix(owner, "_") || slices.Contains(notOwners, owner) || t.reads() && !strings.Contains(t.path, "/") && !escape.MatchString(t.path):
		if strings.Contains(t.path, "git-receive-pack") {
			return strayRoute(t)
		}
		return always(Request{})
	case !ok:
		return strayRoute(t)
	}
	return gitRoute(t, repo, rest)
}
