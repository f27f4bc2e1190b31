package github

import (
	"bytes"
	"fmt"
	"log/slog"
	"net/http"
	"strings"
	"testing"
)

var web = Repo{"acme", "web"}

func TestClassify(t *testing.T) {
	cases := map[Use][]string{
		ReadRepo: {
			"GET WEB/acme/web.git/info/refs?service=git-upload-pack", "GET WEB/Acme/WEB/info/refs?service=git-upload-pack",
			"POST WEB/acme/web.git/git-upload-pack", "POST WEB/acme/web/git-upload-pack",
			"GET REPO/contents", "HEAD REPO/contents/a%20b/c:d.txt?ref=fix/x", "GET REPO/contents/dir%2Ffile", "GET REPO/contents/100%25",
			"GET REPO/contents/git-receive-pack", "GET REPO/readme", "GET REPO/tags?per_page=100&page=2", "GET REPO/branches/fix%2Fx",
			"GET REPO/commits?since=2024-01-01T00:00:00Z", "GET REPO/commits/main", "GET REPO/compare/main...fix/x",
			"GET REPO/git/trees/main?recursive=1", "GET REPO/git/ref/heads/main",
		},
		WriteRepo: {
			"GET WEB/acme/web.git/info/refs?service=git-receive-pack", "POST WEB/acme/web.git/git-receive-pack",
			"GET WEB/acme/web/info/refs?service=git-upload-pack&service=git%2Dreceive%2dpack",
			"POST WEB/ACME/Web.GIT/git-receive-pack/", "POST WEB//acme//web//git-receive-pack", "POST WEB/acme%2fweb.git%2Fgit-receive-pack",
			"POST WEB/acme%252fweb/git-receive-pack", "POST WEB/acme/lib/../web/git-receive-pack", "POST WEB/acme/web;x/git-receive-pack",
			"POST http://github.test/acme/web/git-receive-pack", "POST https://WWW.GitHub.test.:8443/acme/web/git-receive-pack",
			"PUT WEB/acme/web.git/refs/heads/main", "PUT REPO/contents/x", "PUT REPO/pulls/1/merge", "POST REPO/git/refs", "DELETE REPO",
			"PATCH REPO/", "get REPO/contents", "POST API/repos/ACME/web.git/merges", "POST API//repos/acme%2Fweb/merges",
			"POST https://uploads.github.test/repos/acme/web/releases/1/assets",
		},
		Other: {
			"GET WEB/acme/lib.git/info/refs?service=git-upload-pack", "GET WEB/acme/web2/info/refs?service=git-upload-pack",
			"GET WEB/acme/web.wiki.git/info/refs?service=git-upload-pack", "GET WEB/acme/web.git.git/info/refs?service=git-upload-pack",
			"GET WEB/acme/web/info/refs", "GET WEB/acme/web/info/refs?service=git-upload-pack&x=1", "GET WEB/acme/web/git-upload-pack",
			"POST WEB/acme%2fweb/git-upload-pack", "POST WEB/acme/web/git-upload-pack?x", "POST WEB/acme/web.git/info/lfs/objects/batch",
			"POST http://github.test/acme/web/git-upload-pack", "POST https://github.test:8443/acme/web/git-upload-pack",
			"POST https://www.github.test/acme/web/git-upload-pack", "POST https://github.test.other.test/acme/web/git-upload-pack",
			"POST https://me@github.test/acme/web/git-upload-pack", "POST https://notgithub.test/acme/web/git-receive-pack",
			"POST WEB/acme/web2/git-receive-pack", "POST API/repos/acme/web-2/merges", "POST API/graphql", "GET WEB/acme/web",
			"GET REPO", "GET REPO/keys", "GET REPO/actions/secrets", "GET REPO/contentsx", "GET REPO/tags/protection", "GET REPO2/contents",
			"GET REPO/branches/main/protection", "GET REPO/branches/main%2Fprotection", "GET REPO/commits/main/check-runs",
			"GET REPO/contents/../../lib/contents", "GET REPO/contents/%2e%2e%2F%2e%2e%2Flib", "GET REPO/contents/%252e%252e/keys",
			"GET REPO/contents/..%5Ckeys", "GET REPO/contents/..;/keys", "GET REPO/compare/main...other:fork:main", "GET REPO/compare/main...other%3Amain",
			"GET REPO/contents/x?ref=other:main", "GET REPO/contents/x?_method=PUT", "GET REPO/contents/x?ref=a;_method=PUT", "GET ::",
		},
	}
	for _, api := range []string{"https://github.test/api/v3", "https://api.github.test"} {
		expand := strings.NewReplacer(" WEB", " https://github.test", " API", " "+api, " REPO", " "+api+"/repos/acme/web")
		for want, requests := range cases {
			for _, request := range requests {
				method, url, _ := strings.Cut(expand.Replace(request), " ")
				if got := Classify("https://github.test", api, web, method, url); got != want {
					t.Errorf("%s %s: got %d, want %d", method, url, got, want)
				}
			}
		}
	}
}

func TestParseRepo(t *testing.T) {
	for _, location := range []string{
		"https://github.test/acme/web", "https://GitHub.TEST/acme/web.git", "https://www.github.test:443/acme/web.git/", "https://me@github.test/acme/web",
		"ssh://git@github.test/acme/web.git", "ssh://git@github.test:22/acme/web", "git@GITHUB.test:acme/web.git", "github.test:/acme/web",
	} {
		if got, ok := ParseRepo("https://github.test", location); got != web || !ok {
			t.Errorf("%s: got %v, %v", location, got, ok)
		}
	}
	for _, location := range []string{
		"", "/acme/web", "github.test/acme/web", "https://other.test/acme/web", "https://github.test@other.test/acme/web", "git@other.test:acme/web",
		"https://github.test:8443/acme/web", "http://github.test/acme/web", "file://github.test/acme/web", "https://github.test/acme",
		"https://github.test/acme/web/pull/1", "https://github.test/acme/..", "https://github.test/acme%2fweb", "https://github.test/acme/web?x",
	} {
		if got, ok := ParseRepo("https://github.test", location); ok {
			t.Errorf("%s: got %v", location, got)
		}
	}
}

func TestP3ATokenNeverShowsItsValue(t *testing.T) {
	token := Token{Value: "ghs_SECRET", Scope: "acme/web contents:read"}
	var b bytes.Buffer
	fmt.Fprintf(&b, "%v %+v %#v %q", token, &token, token, []Token{token})
	slog.New(slog.NewJSONHandler(&b, nil)).Info("minted", "token", token)
	if text := b.String(); strings.Contains(text, "SECRET") || strings.Count(text, token.Scope) != 5 {
		t.Errorf("got %s", text)
	}
}

func TestNewRefusesBadOptions(t *testing.T) {
	for says, change := range map[string]func(*Options){
		"HTTP client": func(o *Options) { o.HTTP = nil },
		"web URL":     func(o *Options) { o.URL = "" },
		"API URL":     func(o *Options) { o.API = "https://me:SECRET@github.test" },
		"both":        func(o *Options) { o.App = 1 },
		"RSA":         func(o *Options) { o.App, o.Key = 1, []byte("SECRET") },
	} {
		opts := Options{URL: "https://github.test", API: "https://api.github.test", HTTP: &http.Client{}}
		change(&opts)
		_, err := New(opts)
		wantPermanent(t, err, says)
	}
}

func wantPermanent(t *testing.T, err error, says string) {
	t.Helper()
	if !Permanent(err) || !strings.Contains(err.Error(), says) || strings.Contains(err.Error(), "SECRET") {
		t.Errorf("got %v (permanent: %v), want a permanent error with %q", err, Permanent(err), says)
	}
}
