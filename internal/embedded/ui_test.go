//go:build integration

package embedded

import (
	"encoding/base64"
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"
)

const workflowsAPI = "/api/v1/namespaces/sluice/workflows"

type reply struct {
	status int
	header http.Header
	body   string
}

func send(t *testing.T, c *http.Client, method, target string, header map[string]string) reply {
	t.Helper()
	var body io.Reader
	if method != http.MethodGet {
		body = strings.NewReader("{}")
	}
	req, err := http.NewRequestWithContext(testContext(t), method, target, body)
	must(t, err)
	for name, value := range header {
		req.Header.Set(name, value)
	}
	req.Host = header["Host"]
	resp, err := c.Do(req)
	must(t, err)
	defer func() { _ = resp.Body.Close() }()
	text, err := io.ReadAll(resp.Body)
	must(t, err)
	return reply{resp.StatusCode, resp.Header, string(text)}
}

// newBrowser keeps cookies and does not follow redirects.
func newBrowser(t *testing.T) *http.Client {
	t.Helper()
	jar, err := cookiejar.New(nil)
	must(t, err)
	return &http.Client{Jar: jar, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
}

func signedInBrowser(t *testing.T) (browser *http.Client, origin string) {
	t.Helper()
	link, err := shared.UI("")
	must(t, err)
	browser = newBrowser(t)
	send(t, browser, http.MethodGet, link, nil)
	return browser, shared.ui.guard.origin()
}

func TestUILinkSignsInOnce(t *testing.T) {
	for path, landing := range map[string]string{
		"":                                     "/namespaces/sluice/workflows",
		"/namespaces/sluice/workflows/a%2Fb?x": "/namespaces/sluice/workflows/a%2Fb?x",
		"namespaces/sluice":                    "/namespaces/sluice",
	} {
		link, err := shared.UI(path)
		must(t, err)
		browser := newBrowser(t)
		got := send(t, browser, http.MethodGet, link, nil)
		location := got.header.Get("Location")
		if got.status != http.StatusSeeOther || location != shared.ui.guard.origin()+landing {
			t.Fatalf("the link for %q gave %d to %q", path, got.status, location)
		}
		cookie, err := http.ParseSetCookie(got.header.Get("Set-Cookie"))
		must(t, err)
		if !cookie.HttpOnly || cookie.SameSite != http.SameSiteLaxMode {
			t.Errorf("the cookie has HttpOnly %v and SameSite %v", cookie.HttpOnly, cookie.SameSite)
		}
		if strings.Contains(link+cookie.Value, readFile(t, shared.dir, tokenFile)) {
			t.Error("the token left the state folder")
		}
		if page := send(t, browser, http.MethodGet, location, nil); page.status != http.StatusOK || !strings.Contains(page.body, "/_app/") {
			t.Errorf("%s gave %d", location, page.status)
		}
		if again := send(t, newBrowser(t), http.MethodGet, link, nil); again.status != http.StatusUnauthorized {
			t.Errorf("a used link gave %d", again.status)
		}
	}
}

func TestUITicketsRunOut(t *testing.T) {
	g := newGuard("127.0.0.1:1", []byte("token"), nil)
	works := func(link string) bool {
		u, err := url.Parse(link)
		must(t, err)
		_, ok := g.redeem(u.Query().Get("ticket"))
		return ok
	}
	expired := g.invite("/")
	g.tickets[0].expires = time.Now().Add(-time.Second)
	if works(expired) {
		t.Error("an expired ticket works")
	}
	links := make([]string, maxTickets+1)
	for i := range links {
		links[i] = g.invite("/")
	}
	if works(links[0]) || !works(links[1]) {
		t.Error("past the limit, the oldest ticket and no other must stop working")
	}
}

func TestUIPathStaysOnTheUI(t *testing.T) {
	for _, path := range []string{"https://example.com/", "//example.com", "/a\r\nb", "/%zz", strings.Repeat("/a", maxPathBytes)} {
		if _, err := shared.UI(path); err == nil {
			t.Errorf("%.40q was accepted", path)
		}
	}
}

func TestUIRefusesStrangers(t *testing.T) {
	browser, origin := signedInBrowser(t)
	cookie := shared.ui.guard.cookie.Name
	port := origin[strings.LastIndex(origin, ":"):]
	for name, tc := range map[string]struct {
		client *http.Client
		header map[string]string
		want   int
	}{
		"signed in":       {browser, nil, http.StatusOK},
		"followed link":   {browser, map[string]string{"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"}, http.StatusOK},
		"no cookie":       {http.DefaultClient, nil, http.StatusUnauthorized},
		"empty cookie":    {http.DefaultClient, map[string]string{"Cookie": cookie + "="}, http.StatusUnauthorized},
		"wrong cookie":    {http.DefaultClient, map[string]string{"Cookie": cookie + "=" + strings.Repeat("0", 64)}, http.StatusUnauthorized},
		"rebound name":    {http.DefaultClient, map[string]string{"Cookie": cookie + "=" + shared.ui.guard.cookie.Value, "Host": "example.com" + port}, http.StatusForbidden},
		"other origin":    {browser, map[string]string{"Origin": "http://127.0.0.1:1"}, http.StatusForbidden},
		"embedded nearby": {browser, map[string]string{"Sec-Fetch-Site": "same-site", "Sec-Fetch-Dest": "script"}, http.StatusForbidden},
	} {
		for _, path := range []string{"/", "/render?content=x", "/api/v1/settings", workflowsAPI} {
			if got := send(t, tc.client, http.MethodGet, origin+path, tc.header); got.status != tc.want {
				t.Errorf("%s: %s gave %d, want %d", name, path, got.status, tc.want)
			}
		}
	}
	for _, query := range []string{"", "?ticket=", "?ticket=guess"} {
		if got := send(t, newBrowser(t), http.MethodGet, origin+signInPath+query, nil); got.status != http.StatusUnauthorized {
			t.Errorf("signing in with %q gave %d", query, got.status)
		}
	}
}

func TestUIReadsButDoesNotWrite(t *testing.T) {
	// With this ID every path looks like a query to the UI's own check.
	const id = "query"
	must(t, startWaiter(testContext(t), shared.Client(), id, time.Second))
	browser, origin := signedInBrowser(t)
	workflow := origin + workflowsAPI + "/" + id

	for path, want := range map[string]int{
		origin + workflowsAPI + "/other/terminate": http.StatusMethodNotAllowed,
		workflow + "/terminate":                    http.StatusForbidden,
		workflow + "/cancel":                       http.StatusForbidden,
		workflow + "/update/answer":                http.StatusForbidden,
	} {
		if got := send(t, browser, http.MethodPost, path, nil); got.status != want {
			t.Errorf("POST %s gave %d, want %d", path, got.status, want)
		}
	}
	payload := func(text string) string { return base64.StdEncoding.EncodeToString([]byte(strconv.Quote(text))) }
	for _, read := range []struct{ method, path, want string }{
		{http.MethodGet, "", payload("A patient workflow")},
		{http.MethodGet, "/history", payload("Fail once")},
		{http.MethodPost, "/query/__temporal_workflow_metadata", "queryResult"},
	} {
		if got := send(t, browser, read.method, workflow+read.path, nil); !strings.Contains(got.body, read.want) {
			t.Errorf("%s %s gave %d without %q: %s", read.method, read.path, got.status, read.want, got.body)
		}
	}
	finishWaiter(t, shared.Client(), id)
}

func TestUICallsNoOtherHost(t *testing.T) {
	browser, origin := signedInBrowser(t)
	settings := send(t, browser, http.MethodGet, origin+"/api/v1/settings", nil).body
	for _, want := range []string{`"DisableNewsFetch":true`, `"NotifyOnNewVersion":false`, `"DisableWriteActions":true`} {
		if !strings.Contains(settings, want) {
			t.Errorf("the settings lack %s: %s", want, settings)
		}
	}
	if policies := send(t, browser, http.MethodGet, origin, nil).header.Values("Content-Security-Policy"); !slices.Contains(policies, contentPolicy) {
		t.Errorf("the page's policies are %q", policies)
	}
}
