//go:build integration

package fakegithub

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v4"
)

// start returns a server whose acme/web has main, and fix one commit ahead.
func start(t testing.TB) *Server {
	s := Start(t)
	dir := t.TempDir()
	commit := []string{"-c", "user.name=Test", "-c", "user.email=test@example.com", "commit", "--allow-empty", "-m", "Change"}
	for _, args := range [][]string{
		{"init", "-b", "main"}, commit, {"branch", "same"}, {"switch", "-c", "fix"}, commit, {"switch", "main"},
	} {
		if _, err := s.runGit(t.Context(), dir, args...); err != nil {
			t.Fatal(err)
		}
	}
	s.AddRepo("acme/web", dir)
	s.AddRepo("acme/lib", dir)
	return s
}

// call sends a request to a REST path, or with a git token to a git path.
func call(t *testing.T, s *Server, token, route, body string) (int, string) {
	t.Helper()
	method, path, _ := strings.Cut(route, " ")
	isGit := strings.Contains(path, ".git/")
	if !isGit {
		path = apiPath + path
	}
	req, err := http.NewRequestWithContext(t.Context(), method, s.URL+path, strings.NewReader(body))
	if err != nil {
		t.Fatal(err)
	}
	req.Header.Set("Content-Type", "application/json")
	if isGit {
		req.SetBasicAuth("x-access-token", token)
	} else if token != "" {
		req.Header.Set("Authorization", "Bearer "+token)
	}
	resp, err := s.Client().Do(req)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = resp.Body.Close() }()
	text, err := io.ReadAll(resp.Body)
	if err != nil {
		t.Fatal(err)
	}
	return resp.StatusCode, string(text)
}

func expect(t *testing.T, s *Server, token, route, body string, status int, says string) {
	t.Helper()
	if got, text := call(t, s, token, route, body); got != status || !strings.Contains(text, says) {
		t.Errorf("%s %.80s: got %d %.200s, want %d with %q", route, body, got, text, status, says)
	}
}

func sign(t *testing.T, method jwt.SigningMethod, issuer int64, from, until time.Duration) string {
	t.Helper()
	key, err := appKey()
	if err != nil {
		t.Fatal(err)
	}
	proof, err := jwt.NewWithClaims(method, jwt.RegisteredClaims{
		Issuer: fmt.Sprint(issuer), IssuedAt: jwt.NewNumericDate(time.Now().Add(from)), ExpiresAt: jwt.NewNumericDate(time.Now().Add(until)),
	}).SignedString(key)
	if err != nil {
		t.Fatal(err)
	}
	return proof
}

const mintRoute = "POST /app/installations/1/access_tokens"

func goodJWT(t *testing.T, s *Server) string {
	return sign(t, jwt.SigningMethodRS256, s.AppID, -time.Minute, 5*time.Minute)
}

func mint(t *testing.T, s *Server, body string) string {
	t.Helper()
	var got struct{ Token string }
	status, text := call(t, s, goodJWT(t, s), mintRoute, body)
	if err := json.Unmarshal([]byte(text), &got); err != nil || status != http.StatusCreated {
		t.Fatalf("mint: %d %s", status, text)
	}
	return got.Token
}

func TestJWTsAreChecked(t *testing.T) {
	s := start(t)
	const route = "GET /repos/acme/web/installation"
	expect(t, s, goodJWT(t, s), route, "", 200, `"app_id":4242`)
	for _, proof := range []string{
		"", s.PersonalToken(), goodJWT(t, s) + "x",
		sign(t, jwt.SigningMethodRS512, s.AppID, -time.Minute, 5*time.Minute),
		sign(t, jwt.SigningMethodRS256, s.AppID+1, -time.Minute, 5*time.Minute),
		sign(t, jwt.SigningMethodRS256, s.AppID, -time.Minute, 20*time.Minute),
		sign(t, jwt.SigningMethodRS256, s.AppID, -5*time.Minute, -time.Minute),
		sign(t, jwt.SigningMethodRS256, s.AppID, 5*time.Minute, 8*time.Minute),
	} {
		expect(t, s, proof, route, "", 401, "")
		expect(t, s, proof, mintRoute, "{}", 401, "")
	}
}

func TestTokensAreEnforced(t *testing.T) {
	s := start(t)
	const (
		narrow = `{"repositories":["web"],"permissions":{"contents":"read"}}`
		rest   = "GET /repos/ACME/web/branches"
		fetch  = "GET /acme/web.git/info/refs?service=git-upload-pack"
	)
	token := mint(t, s, narrow)
	expect(t, s, token, rest, "", 200, `"name":"fix"`)
	expect(t, s, token, fetch, "", 200, "refs/heads/fix")
	expect(t, s, "", rest, "", 404, "")
	expect(t, s, "", fetch, "", 401, "")
	expect(t, s, token, "GET /repos/acme/lib/branches", "", 404, "")
	expect(t, s, token, "GET /acme/lib.git/info/refs?service=git-upload-pack", "", 404, "")
	expect(t, s, token, "GET /repos/acme/web/pulls", "", 403, "")
	expect(t, s, token, "GET /acme/web.git/info/refs?service=git-receive-pack", "", 403, "")
	expect(t, s, token, "POST /acme/web.git/git-receive-pack", "0000", 403, "")

	expect(t, s, token, "DELETE /installation/token", "", 204, "")
	expect(t, s, token, rest, "", 401, "")
	expect(t, s, token, fetch, "", 401, "")
	token = mint(t, s, narrow)
	s.Advance(time.Hour)
	expect(t, s, token, rest, "", 401, "")
	expect(t, s, token, fetch, "", 401, "")

	expect(t, s, mint(t, s, "{}"), "GET /repos/acme/lib/pulls", "", 200, "[]")
	expect(t, s, goodJWT(t, s), mintRoute, `{"permissions":{"workflows":"write"}}`, 422, "permissions")
	expect(t, s, goodJWT(t, s), mintRoute, `{"repositories":["gone"]}`, 422, "repository")
}

func TestPullRequestsAreRefusedAsOnGitHub(t *testing.T) {
	s := start(t)
	open := func(head, base, body string, status int, says string) {
		t.Helper()
		expect(t, s, s.PersonalToken(), "POST /repos/acme/web/pulls",
			fmt.Sprintf(`{"title":"Fix","head":%q,"base":%q,"body":%q}`, head, base, body), status, says)
	}
	open("gone", "main", "", 422, `"head"`)
	open("fix", "gone", "", 422, `"base"`)
	open("same", "main", "", 422, "No commits between")
	open("fix", "main", strings.Repeat("é", 65537), 422, "too long")
	open("fix", "main", strings.Repeat("é", 65536), 201, "/acme/web/pull/1")
	open("fix", "main", "", 422, "already exists")
	s.ClosePullRequest("acme/web", 1)
	open("fix", "main", "", 201, "/acme/web/pull/2")
}

// witness takes the failures that a server reports.
type witness struct {
	testing.TB
	mu     sync.Mutex
	errors string
}

func (w *witness) Errorf(format string, args ...any) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.errors += fmt.Sprintf(format, args...)
}

func (w *witness) take() (errors string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	errors, w.errors = w.errors, ""
	return errors
}

func TestAMismatchWithTheDescriptionFailsTheTest(t *testing.T) {
	w := &witness{TB: t}
	s := start(w)
	for _, c := range []struct{ route, body, want string }{
		{"POST /repos/acme/web/pulls", `{"title":"Fix","head":"fix"}`, `"base" is missing`},
		{"POST /repos/acme/web/pulls", `{"title":"Fix","head":"fix","base":"main","draft":"yes"}`, "boolean"},
		{mintRoute, `{"permissions":{"contents":"all"}}`, "allowed values"},
		{"GET /repos/acme/web/pulls?state=any", "", "state"},
		{"GET /repos/acme/web/pulls?branch=fix", "", `no parameter "branch"`},
		{"GET /repos/acme/web/pull-requests", "", "not a route"},
	} {
		call(t, s, s.PersonalToken(), c.route, c.body)
		if got := w.take(); !strings.Contains(got, c.want) {
			t.Errorf("%s %s: the server reported %q, want %q", c.route, c.body, got, c.want)
		}
	}

	spec, err := description()
	if err != nil {
		t.Fatal(err)
	}
	for want, bad := range map[string]reply{
		`"commit" is missing`:     answer(http.StatusOK, []object{{"name": "main", "protected": false}}),
		"status is not supported": answer(http.StatusCreated, []object{}),
	} {
		mux := http.NewServeMux()
		mux.Handle(patternOf(RouteBranches), s.checked(spec, RouteBranches, func(*Server, *http.Request) reply { return bad }))
		mux.ServeHTTP(httptest.NewRecorder(), httptest.NewRequestWithContext(t.Context(), http.MethodGet, s.API+"/repos/acme/web/branches", nil))
		if got := w.take(); !strings.Contains(got, "the reply to") || !strings.Contains(got, want) {
			t.Errorf("the server reported %q, want a reply with %q", got, want)
		}
	}
}
