//go:build integration

package e2e

import (
	"bytes"
	"fmt"
	"io"
	"maps"
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/getkin/kin-openapi/openapi3filter"
	"github.com/getkin/kin-openapi/routers/legacy"

	"github.com/sluice-run/sluice/internal/control"
	"github.com/sluice-run/sluice/internal/journal"
	"github.com/sluice-run/sluice/internal/task"
)

// member returns the shell of someone who has only the server's address and a token.
func (s *shell) member(address, person string, flags ...string) *shell {
	s.t.Helper()
	other := *s
	other.env = maps.Clone(s.env)
	other.home = filepath.Join(s.dir, person+"-has-no-state")
	other.env["SLUICE_HOME"], other.env["SLUICE_SERVER"] = other.home, "http://"+address
	other.env["SLUICE_TOKEN"] = strings.TrimSpace(s.out(append([]string{"tokens", "create", person}, flags...)...))
	return &other
}

type fetched struct {
	request *http.Request
	status  int
	header  http.Header
	text    string
}

// fetch makes a request of a server of the test's own.
func fetch(t *testing.T, method, url, token, body string) fetched {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), method, url, strings.NewReader(body))
	must(t, err)
	request.Header.Set("Authorization", "Bearer "+token)
	reply, err := http.DefaultClient.Do(request)
	must(t, err)
	defer reply.Body.Close()
	text, err := io.ReadAll(reply.Body)
	must(t, err)
	return fetched{request, reply.StatusCode, reply.Header, string(text)}
}

// call makes a request as the member, and holds the reply to the server's own description.
func (s *shell) call(status int, method, path, body string) string {
	s.t.Helper()
	description := fetch(s.t, http.MethodGet, s.env["SLUICE_SERVER"]+"/v1/openapi.yaml", "", "").text
	doc, err := openapi3.NewLoader().LoadFromData([]byte(description))
	must(s.t, err)
	router, err := legacy.NewRouter(doc)
	must(s.t, err)
	reply := fetch(s.t, method, s.env["SLUICE_SERVER"]+path, s.env["SLUICE_TOKEN"], body)
	request, text := reply.request, reply.text
	equal(s.t, method+" "+path+" "+text, reply.status, status)
	route, parameters, err := router.FindRoute(request)
	must(s.t, err)
	must(s.t, openapi3filter.ValidateResponse(s.t.Context(), &openapi3filter.ResponseValidationInput{
		RequestValidationInput: &openapi3filter.RequestValidationInput{Request: request, Route: route, PathParams: parameters},
		Status:                 reply.status, Header: reply.header, Body: io.NopCloser(bytes.NewBufferString(text)),
	}))
	return text
}

func TestATeamSharesAServerAndNobodyIsTheOperator(t *testing.T) {
	parallel(t)
	s := newShell(t, ownServer)
	address := freeAddress(t)
	s.useTriggers("  poll: 1h\napi: "+address+"\npeople: {ada: {github: ada}, grace: {github: grace}, eve: {github: eve}}\n", map[string]string{
		"pay":  strings.TrimPrefix(oneStep(`curl -fsS -d "$SLUICE_INPUT_ORDER" https://api.test/v1/refunds >paid; echo paid`), "\n"),
		"wait": "approve: [start]" + oneStep("true"),
	})
	s.serve()
	ada, grace, eve := s.member(address, "ada"), s.member(address, "grace"), s.member(address, "eve")
	reader := s.member(address, "grace", "--read-only")
	refused := func(who *shell, code int, why string, args ...string) {
		t.Helper()
		_, stderr := who.sluice(code, args...)
		contains(t, stderr, why)
	}

	refused(eve, 1, "write permission", "run", "pay", "--repo", repoName)
	refused(reader, 1, "may only read", "run", "pay", "--repo", repoName)
	refused(ada, 2, "default branch", "run", s.taskFile(oneStep("true")), "--repo", repoName)
	refused(ada, 2, "only on repositories at", "run", "pay", "--repo", "https://other.test/"+repoName)
	refused(ada, 2, "unset SLUICE_SERVER", "halt")
	following := ada.spawn(ada.command("sluice", "run", "pay", "--repo", repoURL, "--input", "order=7", "--json"))
	eventually(t, "the task", func() bool { return len(reader.tasks()) == 1 })
	id := reader.tasks()[0].ID
	ask := s.parked(id, 1)

	for _, path := range []string{"me", "tasks?status=waiting&repo=acme/web", "tasks/" + id, "tasks/" + id + "/history", "tasks/" + id + "/verify",
		"approvals", "approvals/" + ask.ID, "approvals/" + ask.ID + "/card"} {
		if text := reader.call(http.StatusOK, http.MethodGet, "/v1/"+path, ""); path != "me" {
			contains(t, text, id)
		}
	}
	equal(t, "the held body", reader.call(http.StatusOK, http.MethodGet, "/v1/approvals/"+ask.ID+"/body", ""), "7")
	refused(ada, 1, "somebody else must approve", "approve", ask.ID)
	refused(eve, 1, "not one of its approvers", "approve", ask.ID)
	refused(eve, 1, "write permission", "cancel", id)
	reader.call(http.StatusForbidden, http.MethodPost, "/v1/approvals/"+ask.ID+"/decision", `{"approve":true}`)
	s.service.never(t, "/v1/refunds")
	contains(t, grace.call(http.StatusOK, http.MethodPost, "/v1/approvals/"+ask.ID+"/decision", `{"approve":true}`), `"by":"grace"`)
	stdout, _ := following.exits(0)
	state := decode[task.State](t, stdout)
	equal(t, "who asked, and how", fmt.Sprint(state.Requester, " ", state.Trigger), "github:ada api")
	contains(t, eve.out("diff", id), "+++ b/paid")
	equal(t, "refused answers on record", len(s.records(id, journal.KindAttempt)), 2)

	order := `{"task":"wait","repo":"acme/web","key":"once"}`
	first := decode[control.Started](t, ada.call(http.StatusOK, http.MethodPost, "/v1/tasks", order)).State.ID
	contains(t, ada.call(http.StatusOK, http.MethodPost, "/v1/tasks", order), first)
	ada.call(http.StatusBadRequest, http.MethodPost, "/v1/tasks", `{"task":"wait","repo":"acme/web","env":["PATH=/x"]}`)
	grace.call(http.StatusOK, http.MethodPost, "/v1/tasks/"+first+"/cancel", "")
	equal(t, "the cancelled task", s.wait(1, first).Status, task.Cancelled)
	for _, path := range []string{"/v1/server/stop", "/v1/server/reload", "/v1/ui"} {
		text := fetch(t, http.MethodPost, "http://"+address+path, ada.env["SLUICE_TOKEN"], "").text
		contains(t, text, "does not offer")
	}

	s.out("tokens", "revoke", strings.Split(ada.env["SLUICE_TOKEN"], "_")[1])
	refused(ada, 1, "revoked", "ls")
	config := s.env["SLUICE_CONFIG"]
	writeFile(t, config, strings.Replace(readFile(t, config), ", eve: {github: eve}", "", 1), 0o600)
	refused(eve, 1, "no longer under `people`", "ls")
	ada.env["SLUICE_TOKEN"] = s.store().Token()
	ada.call(http.StatusUnauthorized, http.MethodGet, "/v1/tasks", "")
	equal(t, "a member has a state folder", exists(ada.home), false)
}
