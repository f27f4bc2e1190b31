package github

import (
	"net/http"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strings"
	"unicode"
)

// Use is what a request would do to one repository.
type Use int

const (
	// Other is a request that is not known to be either of the two below.
	Other Use = iota
	// ReadRepo reads the repository's files and history, and nothing else.
	ReadRepo
	// WriteRepo may change the repository.
	WriteRepo
)

// Classify says what a request would do to repo, on the GitHub whose bases are
// webURL and apiURL.
//
// A ReadRepo request is given a token that may open much more than repo, so
// only exact, known forms count as one. A WriteRepo request is refused, so
// every spelling that a server might take for one counts. GraphQL is Other.
func Classify(webURL, apiURL string, repo Repo, method, canonicalURL string) Use {
	web, webErr := parseBase(webURL)
	api, apiErr := parseBase(apiURL)
	u, err := url.Parse(canonicalURL)
	switch {
	case webErr != nil || apiErr != nil || err != nil || repo.check() != nil:
		return Other
	case writes(web, api, repo, method, u):
		return WriteRepo
	case fetches(web, repo, method, u), readsREST(api, repo, method, u):
		return ReadRepo
	}
	return Other
}

func writes(web, api *url.URL, repo Repo, method string, u *url.URL) bool {
	host := strings.TrimRight(strings.ToLower(u.Hostname()), ".")
	if !slices.ContainsFunc([]*url.URL{web, api}, func(base *url.URL) bool {
		return strings.HasSuffix("."+host, "."+strings.TrimPrefix(lower(base.Hostname()), "www."))
	}) {
		return false
	}
	loose := path.Clean("/" + pathParameter.ReplaceAllString(strings.ReplaceAll(loosen(u.EscapedPath()), `\`, "/"), ""))
	below := func(prefix string) (string, bool) {
		rest, ok := strings.CutPrefix(loose+"/", lower(prefix+"/"+repo.String()))
		rest = strings.TrimPrefix(strings.TrimPrefix(rest, ".git"), ".json")
		return strings.Trim(rest, "/"), ok && strings.HasPrefix(rest, "/")
	}
	changes := method != http.MethodGet && method != http.MethodHead
	for _, base := range []string{api.Path, "", "/api/v3", "/api/uploads"} {
		if _, ok := below(base + "/repos"); ok && changes {
			return true
		}
	}
	rest, ok := below(web.Path)
	switch {
	case !ok:
		return false
	case rest == "git-receive-pack", rest == "info/refs" && strings.Contains(loosen(u.RawQuery), "receive-pack"):
		return true
	}
	// Fetching posts too, and so does Git LFS to ask for a download.
	return changes && (method != http.MethodPost || rest != "git-upload-pack" && rest != "info/lfs/objects/batch")
}

var (
	escape        = regexp.MustCompile(`%[0-9A-Fa-f]{2}`)
	pathParameter = regexp.MustCompile(`;[^/]*`)
)

// loosen undoes case, and more layers of escapes than a chain of servers would.
func loosen(text string) string {
	for range 4 {
		text = escape.ReplaceAllStringFunc(text, func(e string) string {
			c, _ := url.PathUnescape(e)
			return c
		})
	}
	return strings.ToLower(text)
}

// under returns the rest of u's path, still escaped, if u is on base's origin
// and its path goes on with prefix and then repo. GitHub ignores case in a
// repository's name.
func under(base *url.URL, prefix string, repo Repo, u *url.URL) (string, bool) {
	if u.Scheme != base.Scheme || lower(u.Hostname()) != lower(base.Hostname()) || port(u) != port(base) || u.User != nil || u.Fragment != "" {
		return "", false
	}
	rest, ok := strings.CutPrefix(u.EscapedPath(), base.Path+prefix)
	name := lower(repo.String())
	if !ok || !strings.HasPrefix(lower(rest), name) {
		return "", false
	}
	return rest[len(name):], true
}

func fetches(web *url.URL, repo Repo, method string, u *url.URL) bool {
	rest, _ := under(web, "/", repo, u)
	switch strings.TrimPrefix(rest, ".git") {
	case "/info/refs":
		return method == http.MethodGet && u.RawQuery == "service=git-upload-pack"
	case "/git-upload-pack":
		return method == http.MethodPost && u.RawQuery == ""
	}
	return false
}

var (
	// readRoute leaves out what hangs below a commit or a branch, such as checks
	// and protection rules, which contents:read does not cover. It leaves out
	// the repository's own route too, whose reply can hold a clone token.
	readRoute = regexp.MustCompile(`^/(tags|(contents|readme)(/.*)?|(commits|branches)(/[^/]+)?|compare/.+|` +
		`git/(refs|(blobs|commits|matching-refs|ref|refs|tags|trees)/.+))$`)
	// belowRef finds those routes behind an escaped slash.
	belowRef   = regexp.MustCompile(`^/(commits|branches)/.*/(protection|check-runs|check-suites|comments|pulls|status|statuses)(/|$)`)
	readParams = []string{"ref", "sha", "path", "author", "committer", "since", "until", "protected", "recursive", "page", "per_page"}
)

func readsREST(api *url.URL, repo Repo, method string, u *url.URL) bool {
	rest, ok := under(api, "/repos/", repo, u)
	if !ok || method != http.MethodGet && method != http.MethodHead || !readRoute.MatchString(rest) {
		return false
	}
	loose := loosen(rest)
	if belowRef.MatchString(loose) || strings.ContainsAny(loose, `\;`) || strings.ContainsFunc(loose, unicode.IsControl) ||
		escape.MatchString(loose) || strings.Contains(loose+"/", "/../") || strings.Contains(loose+"/", "/./") {
		return false
	}
	// As a ref, "owner:branch" reaches into someone else's fork.
	if !strings.HasPrefix(rest, "/contents/") && strings.Contains(loose, ":") {
		return false
	}
	query, err := url.ParseQuery(u.RawQuery)
	for name, values := range query {
		if !slices.Contains(readParams, name) || (name == "ref" || name == "sha") && strings.Contains(loosen(strings.Join(values, "")), ":") {
			return false
		}
	}
	return err == nil
}
