package web

import (
	"bytes"
	"encoding/base64"
	"io"
	"log/slog"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sluice-run/sluice/internal/config"
)

type headers = map[string][]string

type reply struct {
	status int
	header http.Header
	body   string
}

// send follows no redirect.
func send(t *testing.T, target string, header headers) reply {
	t.Helper()
	req, err := http.NewRequestWithContext(t.Context(), http.MethodGet, target, nil)
	must(t, err)
	maps.Copy(req.Header, header)
	req.Host = req.Header.Get("Host")
	resp, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(req)
	must(t, err)
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	must(t, err)
	return reply{resp.StatusCode, resp.Header, string(body)}
}

func start(t *testing.T, opts Options) *Server {
	t.Helper()
	s, err := Start(t.Context(), opts)
	must(t, err)
	t.Cleanup(func() { must(t, s.Close()) })
	return s
}

// guarded has a path of each kind.
var guarded = []string{"/tasks", "/tasks/" + taskID, "/static/v/sluice.css", "/namespaces/sluice/workflows", "/api/v1/settings"}

func TestOnLoopbackOnlyATicketLetsIn(t *testing.T) {
	s := start(t, newWorld(t).options())
	link, err := s.Link(t.Context(), taskID)
	must(t, err)
	origin, _, _ := strings.Cut(link, "/sign-in")
	first := send(t, link, nil)
	cookie, err := http.ParseSetCookie(first.header.Get("Set-Cookie"))
	must(t, err)
	if first.header.Get("Location") != origin+"/tasks/"+taskID || !cookie.HttpOnly || cookie.SameSite != http.SameSiteLaxMode {
		t.Fatalf("the link gave %d and %v", first.status, first.header)
	}
	for _, target := range []string{link, origin + "/sign-in", origin + "/sign-in?ticket=guess"} {
		if got := send(t, target, nil); got.status != http.StatusUnauthorized {
			t.Errorf("%s gave %d", target, got.status)
		}
	}
	good := []string{cookie.Name + "=" + cookie.Value}
	for name, c := range map[string]struct {
		header headers
		want   int
	}{
		"signed in":       {headers{"Cookie": good}, 200},
		"followed link":   {headers{"Cookie": good, "Sec-Fetch-Site": {"cross-site"}, "Sec-Fetch-Dest": {"document"}}, 200},
		"no cookie":       {nil, 401},
		"empty cookie":    {headers{"Cookie": {cookie.Name + "="}}, 401},
		"wrong cookie":    {headers{"Cookie": {good[0] + "A"}}, 401},
		"a proxy's word":  {headers{"X-Forwarded-User": {"operator"}}, 401},
		"rebound name":    {headers{"Cookie": good, "Host": {"rebound.test" + origin[strings.LastIndex(origin, ":"):]}}, 403},
		"other origin":    {headers{"Cookie": good, "Origin": {"http://127.0.0.1:1"}}, 403},
		"embedded nearby": {headers{"Cookie": good, "Sec-Fetch-Site": {"same-site"}, "Sec-Fetch-Dest": {"script"}}, 403},
	} {
		for _, path := range guarded {
			if got := send(t, origin+path, c.header); got.status != c.want || got.header.Get("Cache-Control") != "no-store" {
				t.Errorf("%s: %s gave %d and %v", name, path, got.status, got.header)
			}
		}
	}
	page := send(t, origin+"/tasks", headers{"Cookie": good})
	contains(t, page.header.Get("Content-Security-Policy"), "default-src 'none'", "frame-ancestors 'none'")
	if again := send(t, origin+"/tasks", headers{"Cookie": good, "If-None-Match": page.header["Etag"]}); again.status != http.StatusNotModified {
		t.Errorf("a page that has not changed gave %d", again.status)
	}
	if _, err := s.Link(t.Context(), "../x"); err == nil {
		t.Error("a link leads elsewhere than to a task")
	}
}

func freeAddress() string {
	lender := httptest.NewServer(nil)
	defer lender.Close()
	return lender.Listener.Addr().String()
}

func TestBehindAProxyAnIdentityNeedsItsSecret(t *testing.T) {
	const secret = "0123456789abcdef0123456789abcdef"
	file := filepath.Join(t.TempDir(), "secret")
	must(t, os.WriteFile(file, []byte(secret), 0o600))
	var log bytes.Buffer
	opts := newWorld(t).options()
	opts.Logger = slog.New(slog.NewTextHandler(&log, nil))
	opts.Pages = config.Pages{Listen: config.Listen{Address: freeAddress(), URL: "https://sluice.test"},
		Proxy: &config.SignInProxy{Secret: config.Secret{File: file}, Identity: "x-forwarded-user"}}
	s := start(t, opts)
	basic := func(text string) []string {
		return []string{"Basic " + base64.StdEncoding.EncodeToString([]byte(text))}
	}
	via := func(path string, change headers) reply {
		header := headers{"Host": {"sluice.test"}, "X-Forwarded-User": {"auditor"}, "Authorization": basic("idp:auditor:" + secret)}
		maps.Copy(header, change)
		return send(t, "http://"+opts.Pages.Address+path, header)
	}
	for name, c := range map[string]struct {
		change headers
		want   int
	}{
		"a password":       {nil, 200},
		"a header":         {headers{"Authorization": nil, "Sluice-Proxy-Secret": {secret}}, 200},
		"no secret":        {headers{"Authorization": nil}, 403},
		"a wrong password": {headers{"Authorization": basic("auditor:x" + secret)}, 403},
		"a wrong header":   {headers{"Authorization": nil, "Sluice-Proxy-Secret": {secret[1:]}}, 403},
		"nobody":           {headers{"X-Forwarded-User": nil}, 403},
		"an empty name":    {headers{"X-Forwarded-User": {""}}, 403},
		"two people":       {headers{"X-Forwarded-User": {"forged", "auditor"}}, 403},
		"another name":     {headers{"Host": {"rebound.test"}, "X-Forwarded-Host": {"sluice.test"}}, 403},
		"another origin":   {headers{"Origin": {"https://other.test"}}, 403},
	} {
		for _, path := range guarded {
			got := via(path, c.change)
			if lacks(t, got.body, secret, "Basic "); got.status != c.want {
				t.Errorf("%s: %s gave %d: %s", name, path, got.status, got.body)
			}
		}
	}
	contains(t, via("/tasks", nil).body, "<bdi>auditor</bdi>")

	must(t, os.WriteFile(file, []byte("new"+secret), 0o600))
	apply, err := s.Reload(t.Context(), opts.Pages)
	must(t, err)
	apply()
	if old, renewed := via("/tasks", nil), via("/tasks", headers{"Authorization": basic(":new" + secret)}); old.status != 403 || renewed.status != 200 {
		t.Errorf("after a reload the old secret gave %d, and the new one %d", old.status, renewed.status)
	}
	if _, err := s.Reload(t.Context(), config.Pages{Listen: opts.Pages.Listen}); err == nil {
		t.Error("a reload took the proxy away")
	}
	must(t, s.Close())
	if n := strings.Count(log.String(), "visitor=auditor path=/tasks/"+taskID); n != 1 {
		t.Errorf("the visit is in the log %d times:\n%s", n, &log)
	}
}

func TestItRefusesToStartUnguarded(t *testing.T) {
	opts := newWorld(t).options()
	opts.Env = config.Env{"SHORT=guessable"}
	behind := func(variable string) config.Pages {
		return config.Pages{Listen: config.Listen{Address: freeAddress(), URL: "https://sluice.test"}, Proxy: &config.SignInProxy{Secret: config.Secret{Env: variable}}}
	}
	for want, pages := range map[string]config.Pages{"is not set": behind("UNSET"), "at least 24 characters": behind("SHORT")} {
		opts.Pages = pages
		if _, err := Start(t.Context(), opts); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%v, want %q", err, want)
		}
	}
}
