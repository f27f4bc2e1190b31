//go:build integration && full

package e2e

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestTheShellsProxyServesTheGateAndGit(t *testing.T) {
	parallel(t)
	s := newShell(t)
	s.serveRepo("app.git")
	const password = "pr0xy-passw0rd"
	login := base64.StdEncoding.EncodeToString([]byte("me:" + password))
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Proxy-Authorization") != "Basic "+login {
			w.Header().Set("Proxy-Authenticate", `Basic realm="proxy"`)
			w.WriteHeader(http.StatusProxyAuthRequired)
			return
		}
		s.service.plain.Config.Handler.ServeHTTP(w, r)
	}))
	defer proxy.Close()
	// The entry spares the gate its own look-up of the name.
	path := s.env["SLUICE_CONFIG"]
	text, err := os.ReadFile(path)
	must(t, err)
	writeFile(t, path, strings.Replace(string(text), "hosts:\n", "hosts:\n  far.test: {}\n", 1), 0o644)
	s.env["HTTP_PROXY"] = fmt.Sprintf("http://me:%s@%s", password, proxy.Listener.Addr())

	for i, repo := range []string{s.repo, "http://far.test/git/app.git"} {
		state := s.run(0, "scope: {allow: [http: GET http://far.test/**]}"+oneStep(fmt.Sprintf("curl -fsS http://far.test/page%d; env", i)), "--repo", repo)
		s.service.once(t, fmt.Sprint("page", i))
		segments, _ := filepath.Glob(s.journalDir(state.ID) + "/*")
		shown := s.rawOutput(state.ID) + s.out("show", state.ID, "--json")
		for _, segment := range segments {
			data, err := os.ReadFile(segment)
			must(t, err)
			shown += string(data)
		}
		equal(t, "the password is shown", strings.Contains(shown, password) || strings.Contains(shown, login), false)
	}
}
