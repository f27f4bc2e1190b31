package git

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"
)

// Versions of git, as 100 × major + minor.
const (
	minVersion        = 232 // has GIT_CONFIG_GLOBAL
	minConnectVersion = 237 // has http.curloptResolve
)

// maxOutput bounds what is kept in memory of one run's standard output.
const maxOutput = 64 << 20

// program is the git program with an environment to run it in. Its methods
// return changed copies.
type program struct {
	path    string
	version int
	dir     string
	env     []string
	config  []setting
	secrets []string
}

// setting is one line of git's configuration. Settings travel in the
// environment, which unlike arguments is hidden from other users.
type setting struct{ key, value string }

// keptVariables are the GIT_ variables that say how the user reaches servers.
// The others choose a repository, switch off checks or trace secrets.
var keptVariables = []string{
	"GIT_SSH", "GIT_SSH_COMMAND", "GIT_SSH_VARIANT", "GIT_EXEC_PATH",
	"GIT_SSL_CAINFO", "GIT_SSL_CAPATH", "GIT_SSL_CERT", "GIT_SSL_KEY", "GIT_PROXY_SSL_CAINFO",
	"GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM", "GIT_CONFIG_NOSYSTEM",
}

// findProgram finds git on env's PATH. The result runs with the user's
// configuration, but never prompts, runs a hook or starts background work.
func findProgram(ctx context.Context, env []string) (program, error) {
	vars := map[string]string{"PATH": "/usr/local/bin:/usr/bin:/bin"}
	for _, pair := range env {
		name, value, _ := strings.Cut(pair, "=")
		vars[name] = value
	}
	p := program{dir: "/"}
	for name, value := range vars {
		if !strings.HasPrefix(name, "GIT_") || slices.Contains(keptVariables, name) {
			p.env = append(p.env, name+"="+value)
		}
	}
	count, _ := strconv.Atoi(vars["GIT_CONFIG_COUNT"])
	for i := range min(count, len(vars)) {
		n := strconv.Itoa(i)
		p = p.set(vars["GIT_CONFIG_KEY_"+n], vars["GIT_CONFIG_VALUE_"+n])
	}
	var file string
	for _, dir := range filepath.SplitList(vars["PATH"]) {
		path := filepath.Join(dir, "git")
		if info, err := os.Stat(path); filepath.IsAbs(path) && err == nil && info.Mode().IsRegular() && info.Mode()&0o111 != 0 {
			p.path, file = path, fmt.Sprint(path, info.Size(), info.ModTime())
			break
		}
	}
	if p.path == "" {
		return p, permanent("git is not on the PATH; install git 2.32 or later")
	}
	p = p.with("LC_ALL=C", "LANGUAGE=", "GIT_TERMINAL_PROMPT=0", "GIT_ASKPASS=", "SSH_ASKPASS_REQUIRE=never",
		"GCM_INTERACTIVE=never", "GIT_OPTIONAL_LOCKS=0", "GIT_NO_REPLACE_OBJECTS=1", "GIT_NO_LAZY_FETCH=1")

	if known, ok := versions.Load(file); ok {
		p.version = known.(int)
		return p, nil
	}
	out, err := p.output(ctx, "version")
	if err != nil {
		return p, err
	}
	var major, minor int
	_, err = fmt.Sscanf(out, "git version %d.%d", &major, &minor)
	if p.version = 100*major + minor; err != nil || p.version < minVersion {
		return p, permanent("%s is %.40q; install git 2.32 or later", p.path, out)
	}
	versions.Store(file, p.version)
	return p, nil
}

// versions has that of each usable git, by its path, size and time.
var versions sync.Map

// guards come after every other setting, so that they always hold.
var guards = []setting{
	{"core.hooksPath", os.DevNull},
	{"core.fsmonitor", "false"},
	{"core.packedGitLimit", "128m"},
	{"core.packedGitWindowSize", "16m"},
	{"gc.auto", "0"},
	{"maintenance.auto", "false"},
	{"protocol.ext.allow", "never"},
	{"http.lowSpeedLimit", "1"},
	{"http.lowSpeedTime", "300"},
}

func (p program) with(env ...string) program {
	p.env = slices.Concat(p.env, env)
	return p
}

func (p program) set(key, value string) program {
	p.config = append(slices.Clip(p.config), setting{key, value})
	return p
}

func (p program) in(dir string) program {
	p.dir = dir
	return p
}

// isolated leaves out the user's and the system's configuration and attributes.
func (p program) isolated() program {
	p.config = nil
	return p.with("GIT_CONFIG_GLOBAL="+os.DevNull, "GIT_CONFIG_SYSTEM="+os.DevNull, "GIT_ATTR_NOSYSTEM=1",
		"HOME="+os.DevNull, "XDG_CONFIG_HOME="+os.DevNull)
}

// run runs git to its end. Either of stdin and stdout may be nil.
func (p program) run(ctx context.Context, stdin io.Reader, stdout io.Writer, args ...string) error {
	cmd := p.command(ctx, args)
	stderr := &capture{limit: maxCaptured}
	cmd.Stdin, cmd.Stdout, cmd.Stderr = stdin, stdout, stderr
	return p.explain(ctx, args[0], cmd.Run(), stderr.String())
}

// output runs git and returns what it printed, less the last newline.
func (p program) output(ctx context.Context, args ...string) (string, error) {
	stdout := &capture{limit: maxOutput}
	if err := p.run(ctx, nil, stdout, args...); err != nil {
		return "", err
	}
	if stdout.over {
		return "", permanent("git %s printed over %d MiB", args[0], maxOutput>>20)
	}
	return strings.TrimSuffix(stdout.String(), "\n"), nil
}

func (p program) command(ctx context.Context, args []string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, p.path, append([]string{"-C", p.dir}, args...)...)
	config := slices.Concat(p.config, guards)
	cmd.Env = append(slices.Clone(p.env), "GIT_CONFIG_COUNT="+strconv.Itoa(len(config)))
	for i, s := range config {
		cmd.Env = append(cmd.Env, fmt.Sprintf("GIT_CONFIG_KEY_%d=%s", i, s.key), fmt.Sprintf("GIT_CONFIG_VALUE_%d=%s", i, s.value))
	}
	// In a session of its own git has no terminal for ssh to prompt on, and can
	// be stopped together with its helpers. On SIGTERM it removes its locks.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGTERM) }
	cmd.WaitDelay = 10 * time.Second
	return cmd
}

func (p program) explain(ctx context.Context, verb string, err error, said string) error {
	switch {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return fmt.Errorf("git %s: %w", verb, ctx.Err())
	}
	return failure(verb, err, said, p.secrets)
}

// capture keeps the start of what is written to it.
type capture struct {
	kept  bytes.Buffer
	limit int
	over  bool
}

func (c *capture) Write(p []byte) (int, error) {
	room := c.limit - c.kept.Len()
	c.over = c.over || len(p) > room
	c.kept.Write(p[:min(len(p), room)])
	return len(p), nil
}

func (c *capture) String() string { return c.kept.String() }
