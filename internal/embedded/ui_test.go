//go:build integration

package embedded

import (
	"encoding/base64"
	"io"
	"net/http"
	"net/http/httptest"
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

func send(t *testing.T, c *http.Client, method, target string) reply {
	t.Helper()
	var body io.Reader
	if method != http.MethodGet {
		body = strings.NewReader("{}")
	}
	req, err := http.NewRequestWithContext(testContext(t), method, target, body)
	must(t, err)
	resp, err := c.Do(req)
	must(t, err)
	defer func() { _ = resp.Body.Close() }()
	text, err := io.ReadAll(resp.Body)
	must(t, err)
	return reply{resp.StatusCode, resp.Header, string(text)}
}

func serveUI(t *testing.T) (browser *http.Client, origin string) {
	t.Helper()
	routes, err := shared.UI()
	must(t, err)
	server := httptest.NewServer(routes)
	t.Cleanup(server.Close)
	return server.Client(), server.URL
}

func TestUIReadsButDoesNotWrite(t *testing.T) {
	// With this ID every path looks like a query to the UI's own check.
	const id = "query"
	must(t, startWaiter(testContext(t), shared.Client(), id, time.Second))
	browser, origin := serveUI(t)
	workflow := origin + workflowsAPI + "/" + id

	for path, want := range map[string]int{
		origin + workflowsAPI + "/other/terminate": http.StatusMethodNotAllowed,
		workflow + "/terminate":                    http.StatusForbidden,
		workflow + "/cancel":                       http.StatusForbidden,
		workflow + "/update/answer":                http.StatusForbidden,
	} {
		if got := send(t, browser, http.MethodPost, path); got.status != want {
			t.Errorf("POST %s gave %d, want %d", path, got.status, want)
		}
	}
	payload := func(text string) string { return base64.StdEncoding.EncodeToString([]byte(strconv.Quote(text))) }
	for _, read := range []struct{ method, path, want string }{
		{http.MethodGet, "", payload("A patient workflow")},
		{http.MethodGet, "/history", payload("Fail once")},
		{http.MethodPost, "/query/__temporal_workflow_metadata", "queryResult"},
	} {
		if got := send(t, browser, read.method, workflow+read.path); !strings.Contains(got.body, read.want) {
			t.Errorf("%s %s gave %d without %q: %s", read.method, read.path, got.status, read.want, got.body)
		}
	}
	finishWaiter(t, shared.Client(), id)
}

func TestUICallsNoOtherHost(t *testing.T) {
	browser, origin := serveUI(t)
	settings := send(t, browser, http.MethodGet, origin+"/api/v1/settings").body
	for _, want := range []string{`"DisableNewsFetch":true`, `"NotifyOnNewVersion":false`, `"DisableWriteActions":true`} {
		if !strings.Contains(settings, want) {
			t.Errorf("the settings lack %s: %s", want, settings)
		}
	}
	if policies := send(t, browser, http.MethodGet, origin).header.Values("Content-Security-Policy"); !slices.Contains(policies, contentPolicy) {
		t.Errorf("the page's policies are %q", policies)
	}
}
