//go:build integration && full

package e2e

import (
	"crypto/rand"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

// giteaSettings turns off all by which Gitea would listen widely or call out: SSH,
// its check for updates, avatars, mirrors, migrations, webhooks and Actions.
const giteaSettings = `
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = %s
ROOT_URL = %s/
OFFLINE_MODE = true
DISABLE_SSH = true
LFS_START_SERVER = true
[database]
DB_TYPE = sqlite3
[security]
INSTALL_LOCK = true
DISABLE_WEBHOOKS = true
[repository]
DISABLE_MIGRATIONS = true
[picture]
DISABLE_GRAVATAR = true
ENABLE_FEDERATED_AVATAR = false
[cron.update_checker]
ENABLED = false
[mirror]
ENABLED = false
[actions]
ENABLED = false
[log]
LEVEL = Warn
`

// realGitea is a Gitea on loopback, behind TLS, where ada has a token.
type realGitea struct {
	t         *testing.T
	front     *httptest.Server
	token, ca string
}

func (s *shell) startGitea() *realGitea {
	t := s.t
	program, err := exec.LookPath("gitea")
	if err != nil {
		t.Fatal("this test needs gitea on the PATH; conda-forge has it")
	}
	back := &url.URL{Scheme: "http", Host: freeAddress(t)}
	proxy := httputil.NewSingleHostReverseProxy(back)
	proxy.ErrorLog = log.New(io.Discard, "", 0) // it fails until Gitea is up
	g := &realGitea{t: t, front: httptest.NewTLSServer(proxy), ca: filepath.Join(s.dir, "gitea.pem")}
	t.Cleanup(g.front.Close)
	writeFile(t, g.ca, string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: g.front.Certificate().Raw})), 0o644)

	dir, err := os.MkdirTemp("", "gitea-")
	must(t, err)
	t.Cleanup(func() { must(t, os.RemoveAll(dir)) })
	settings := filepath.Join(dir, "app.ini")
	writeFile(t, settings, fmt.Sprintf(giteaSettings, back.Port(), g.front.URL), 0o600)
	// Gitea does not run as root.
	var user *syscall.Credential
	if os.Getuid() == 0 {
		user = &syscall.Credential{Uid: 65534, Gid: 65534}
		mustBeOpenToAll(t, program)
		mustBeOpenToAll(t, filepath.Dir(dir))
		must(t, os.Chown(dir, 65534, 65534))
		must(t, os.Chown(settings, 65534, 65534))
	}
	gitea := func(args ...string) *job {
		cmd := s.command(program, append([]string{"--work-path", dir, "--config", settings}, args...)...)
		cmd.Dir, cmd.Env, cmd.SysProcAttr.Credential = dir, []string{"PATH=" + os.Getenv("PATH"), "HOME=" + dir, "USER=gitea"}, user
		return s.spawn(cmd)
	}
	gitea("migrate").exits(0)
	for _, name := range []string{"ada", "grace"} {
		gitea("admin", "user", "create", "--username", name, "--email", name+"@example.com", "--password", rand.Text(), "--must-change-password=false").exits(0)
	}
	token, _ := gitea("admin", "user", "generate-access-token", "--username", "ada", "--raw", "--scopes", "write:repository,write:issue,write:user").exits(0)
	g.token = strings.TrimSpace(token)
	server := gitea("web")
	ended := make(chan struct{})
	go func() { _ = server.cmd.Wait(); close(ended) }() // its state is reported below
	t.Cleanup(func() { _ = syscall.Kill(-server.cmd.Process.Pid, syscall.SIGKILL); <-ended })
	status, reply := 0, ""
	poll(func() bool {
		select {
		case <-ended:
			t.Fatalf("Gitea ended before it answered: %s\n%s\n%s", server.cmd.ProcessState, &server.stdout, &server.stderr)
		default:
		}
		status, reply = g.call(http.MethodGet, "version", "")
		return status != http.StatusBadGateway
	})
	if status != http.StatusOK {
		t.Fatalf("asked for its version, Gitea at %s gave status %d: %s\n%s\n%s", back, status, reply, &server.stdout, &server.stderr)
	}
	return g
}

// mustBeOpenToAll fails unless any user can reach a path.
func mustBeOpenToAll(t *testing.T, path string) {
	t.Helper()
	path, err := filepath.EvalSymlinks(path)
	must(t, err)
	for part := path; part != filepath.Dir(part); part = filepath.Dir(part) {
		info, err := os.Stat(part)
		must(t, err)
		if info.Mode()&0o001 == 0 {
			t.Fatalf("Gitea runs as nobody, who cannot reach %s: %s has mode %04o; run chmod o+x on it", path, part, info.Mode().Perm())
		}
	}
}

func (g *realGitea) call(method, path, body string) (status int, reply string) {
	g.t.Helper()
	request, err := http.NewRequestWithContext(g.t.Context(), method, g.front.URL+"/api/v1/"+path, strings.NewReader(body))
	must(g.t, err)
	request.Header = http.Header{"Authorization": {"token " + g.token}, "Content-Type": {"application/json"}}
	answer, err := g.front.Client().Do(request)
	must(g.t, err)
	defer answer.Body.Close()
	data, err := io.ReadAll(answer.Body)
	must(g.t, err)
	return answer.StatusCode, string(data)
}

func (g *realGitea) do(method, path, body string) string {
	g.t.Helper()
	status, reply := g.call(method, path, body)
	if status/100 != 2 {
		g.t.Fatalf("%s %s: %d %s", method, path, status, reply)
	}
	return reply
}

func TestGiteaGetsABranchAndAPullRequest(t *testing.T) {
	parallel(t)
	s := newShell(t)
	g := s.startGitea()
	const repo = "repos/ada/web/"
	location := g.front.URL + "/ada/web"
	g.do(http.MethodPost, "user/repos", `{"name": "web", "private": true, "default_branch": "main"}`)
	g.do(http.MethodPost, repo+"labels", `{"name": "bot", "color": "#ededed"}`)
	g.do(http.MethodPut, repo+"collaborators/grace", `{"permission": "write"}`)
	s.commit("Use LFS", map[string]string{".gitattributes": "*.bin filter=lfs -text\n", ".gitea/pull_request_template.md": "## Summary\n"})
	s.git("-c", "http.sslCAInfo="+g.ca, "-c", "http.extraHeader=Authorization: token "+g.token, "push", "-q", location, "main")
	s.env["GITEA_TOKEN"] = g.token
	s.configure(fmt.Sprintf("ca: %q\ngitea: {url: %q, token: {env: GITEA_TOKEN}}", g.ca, g.front.URL))

	text := "publish: {title: Add things, body: Because., labels: [bot], reviewers: [grace, nobody]}" + oneStep("date +%N >new; printf large >a.bin")
	state := s.run(0, text, "--repo", location)
	type pull struct {
		URL         string `json:"html_url"`
		Title, Body string
		Draft       bool
		Head        struct{ Ref, SHA string }
		Labels      []struct{ Name string }
		Reviewers   []struct{ Login string } `json:"requested_reviewers"`
	}
	pulls := decode[[]pull](t, g.do(http.MethodGet, repo+"pulls", ""))
	if len(pulls) != 1 {
		t.Fatalf("the pull requests are %+v", pulls)
	}
	p := pulls[0]
	equal(t, "the pull request", fmt.Sprintln(p.URL, p.Title, p.Draft, p.Head, p.Labels, p.Reviewers),
		fmt.Sprintf("%s WIP: Add things true {%s %s} [{bot}] [{grace}]\n", state.PullRequest, state.Branch, state.Commit))
	contains(t, p.Body, "## Summary\n\nBecause.", state.ID)
	contains(t, strings.Join(state.Warnings, "\n"), "lacks the reviewer nobody")
	equal(t, "the large file", g.do(http.MethodGet, repo+"media/a.bin?ref="+state.Commit, ""), "large")
	contains(t, g.do(http.MethodGet, repo+"raw/a.bin?ref="+state.Commit, ""), "oid sha256:")
	equal(t, "files with the token", filesHolding(t, filepath.Join(s.home, "tasks", state.ID), g.token), nil)

	next := s.run(0, text, "--repo", location, "--onto", state.Branch)
	equal(t, "the follow-up's pull request", next.PullRequest, state.PullRequest)
	contains(t, g.do(http.MethodGet, repo+"pulls/1", ""), state.ID, next.ID, "Follow-up")

	s.env["GITEA_TOKEN"] = strings.Repeat("0", 40)
	contains(t, s.run(1, text, "--repo", location).Error, "credentials")
}
