//go:build integration

package e2e

import (
	"bytes"
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"go.temporal.io/sdk/client"

	"github.com/sluice-run/sluice/test/fakegithub"
)

// shell is a user's made-up environment, with a repository, an operator's file
// and a service to call.
type shell struct {
	t *testing.T
	// dir is the user's folder. Commands run in repo, and home is the state folder.
	dir, repo, home, bin string
	env                  map[string]string
	user                 *syscall.Credential
	driver               driver
	// capacity and minimum are those keys under sandbox.
	capacity, minimum string
	// secret is that of the credential "billing", for api.test/v1.
	secret  string
	service *service
	// credentials are further entries under that key.
	credentials string
	// github is nil until useGitHub, which also fills githubConfig.
	github       *fakegithub.Server
	githubConfig string
	// moreHosts holds further lines under hosts.
	moreHosts string
	// external is nil unless Temporal is not the embedded one.
	external client.Client
}

type option func(*shell)

// aboutTheVM marks a test whose subject is the VM, whichever driver the others use.
func aboutTheVM(s *shell) { s.driver = qemu }

func under(d driver) option { return func(s *shell) { s.driver = d } }

// ownServer gives the test a state folder of its own, and so a server to stop or kill.
func ownServer(s *shell) { s.home = filepath.Join(s.dir, "state") }

func stateIn(dir string) option { return func(s *shell) { s.home = dir } }

func newShell(t *testing.T, options ...option) *shell {
	t.Helper()
	dir, err := os.MkdirTemp(scratch, "user-")
	must(t, err)
	s := &shell{t: t, dir: dir, repo: filepath.Join(dir, "repo"), home: sharedHome(), bin: binDir, driver: container, secret: "secret" + rand.Text()}
	s.capacity, s.minimum = "{cpus: 1000, memory: 1TiB, disk: 1TiB}", "{}"
	for _, apply := range options {
		apply(s)
	}
	s.env = map[string]string{
		"PATH": os.Getenv("PATH"), "HOME": dir, "GIT_CONFIG_NOSYSTEM": "1", "BILLING_TOKEN": s.secret,
		"SLUICE_HOME": s.home, "SLUICE_CACHE": cacheDir, "SLUICE_CONFIG": filepath.Join(dir, "sluice.yml"),
	}
	s.provideDriver()
	watch(s.home)
	s.service = startService(t, dir)
	s.configure("")
	must(t, os.Mkdir(s.repo, 0o755))
	s.git("init", "-q", "-b", "main")
	s.commit("First commit", map[string]string{"README": "hello\n", ".gitignore": "*.log\n"})
	s.commit("Second commit", map[string]string{"sub/file": "below\n"})
	if s.home == sharedHome() {
		must(t, serveShared())
		return s
	}
	t.Cleanup(func() {
		s.sluice(0, "stop")
		equal(t, "processes under the state folder", processesUnder(s.home), nil)
		if log, _ := os.ReadFile(filepath.Join(s.home, "server.log")); t.Failed() {
			t.Logf("the server's log:\n%.6000s", log)
		}
	})
	return s
}

// configure writes sluice.yml, with more at its end.
func (s *shell) configure(more string) {
	s.t.Helper()
	hosts := s.service.hosts() + s.moreHosts
	if s.github != nil {
		hosts += fmt.Sprintf("  %s: {address: %q, ca: %q}\n", fakegithub.Host, s.github.Addr, s.github.CAFile)
	}
	text := fmt.Sprintf(`sandbox: {%s, capacity: %s, minimum: %s}
hosts:
%scredentials:
  billing:
    from: {env: BILLING_TOKEN}
    for: ["http://api.test/v1/**", "https://api.test/v1/**"]
%s%s
%s
`, s.driver.config(), s.capacity, s.minimum, hosts, s.credentials, s.githubConfig, more)
	// A task may read it at any moment.
	path := s.env["SLUICE_CONFIG"]
	writeFile(s.t, path+".new", text, 0o644)
	must(s.t, os.Rename(path+".new", path))
}

func (s *shell) command(program string, args ...string) *exec.Cmd {
	// Not the test's context, which is over by the time of its cleanups.
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	s.t.Cleanup(cancel)
	if program == "sluice" {
		program = filepath.Join(s.bin, program)
	}
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Dir, cmd.WaitDelay = s.repo, 10*time.Second
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Credential: s.user}
	for name, value := range s.env {
		cmd.Env = append(cmd.Env, name+"="+value)
	}
	return cmd
}

// transcript is what a command has printed so far.
type transcript struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (o *transcript) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.Write(p)
}

func (o *transcript) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.String()
}

// job is a command that has been started.
type job struct {
	t              *testing.T
	cmd            *exec.Cmd
	stdout, stderr transcript
}

func (s *shell) spawn(cmd *exec.Cmd) *job {
	s.t.Helper()
	j := &job{t: s.t, cmd: cmd}
	if cmd.Stdout == nil {
		cmd.Stdout, cmd.Stderr = &j.stdout, &j.stderr
	}
	must(s.t, cmd.Start())
	return j
}

// exits waits for the command, which must exit with code, and returns its output.
func (j *job) exits(code int) (stdout, stderr string) {
	j.t.Helper()
	if err := j.cmd.Wait(); j.cmd.ProcessState.ExitCode() != code {
		j.t.Fatalf("%q: %v, want exit status %d\n%s\n%s", j.cmd.Args[1:], err, code, &j.stdout, &j.stderr)
	}
	return j.stdout.String(), j.stderr.String()
}

// sluice runs a command that must exit with code.
func (s *shell) sluice(code int, args ...string) (stdout, stderr string) {
	s.t.Helper()
	return s.spawn(s.command("sluice", args...)).exits(code)
}

// out returns the standard output of a command that must succeed.
func (s *shell) out(args ...string) string {
	s.t.Helper()
	stdout, _ := s.sluice(0, args...)
	return stdout
}

// git returns git's output, less its last newline.
func (s *shell) git(args ...string) string {
	s.t.Helper()
	args = append([]string{"-c", "user.name=Test", "-c", "user.email=test@localhost"}, args...)
	stdout, _ := s.spawn(s.command("git", args...)).exits(0)
	return strings.TrimSuffix(stdout, "\n")
}

func (s *shell) commit(message string, files map[string]string) {
	s.t.Helper()
	for name, content := range files {
		writeFile(s.t, filepath.Join(s.repo, name), content, 0o644)
	}
	s.git("add", "-A")
	s.git("commit", "-q", "-m", message)
}

// onlyOnPath leaves the shell a PATH with just these programs, and returns its folder.
func (s *shell) onlyOnPath(programs ...string) string {
	s.t.Helper()
	dir, err := os.MkdirTemp(s.dir, "path-")
	must(s.t, err)
	for _, program := range programs {
		path, err := exec.LookPath(program)
		must(s.t, err)
		must(s.t, os.Symlink(path, filepath.Join(dir, program)))
	}
	s.env["PATH"] = dir
	return dir
}

// stop ends a server in good order. A killed one would leave its spare sandbox.
func (j *job) stop() {
	if j.cmd.ProcessState == nil {
		_ = j.cmd.Process.Signal(syscall.SIGTERM) // it may have ended
		_ = j.cmd.Wait()
	}
}
