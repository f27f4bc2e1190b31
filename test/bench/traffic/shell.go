package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"time"

	"github.com/sluice-run/sluice/test/bench/internal/rig"
	"github.com/sluice-run/sluice/test/toolchain"
)

// shell is sh in a container, whose working folder has the stage's project.
type shell struct {
	in  io.Writer
	out *bufio.Reader
	// log is the path of its standard error.
	log string
}

func (s *stage) startShell(name string, cmd *exec.Cmd) (*shell, error) {
	stderr, err := os.Create(s.path(name + ".log"))
	if err != nil {
		return nil, err
	}
	defer stderr.Close()
	cmd.Stderr = stderr
	in, noInput := cmd.StdinPipe()
	out, noOutput := cmd.StdoutPipe()
	if err := errors.Join(noInput, noOutput, cmd.Start()); err != nil {
		return nil, err
	}
	// At the end of its input, the shell takes its container with it.
	s.later(func() error { return errors.Join(in.Close(), cmd.Wait()) })
	sh := &shell{in, bufio.NewReader(out), stderr.Name()}
	_, _, err = sh.run("true")
	return sh, err
}

// run returns what a command printed, and how long it took by the container's clock.
func (sh *shell) run(command string) (output string, took time.Duration, err error) {
	const mark = "finished:"
	_, err = fmt.Fprintf(sh.in, "began=$(date +%%s%%N); (%s) </dev/null 2>&1; echo \"%s $? $(($(date +%%s%%N)-began))\"\n", command, mark)
	for err == nil {
		var line string
		line, err = sh.out.ReadString('\n')
		text, result, finished := strings.Cut(line, mark)
		if output += text; !finished {
			continue
		}
		var status int
		if _, err = fmt.Sscan(result, &status, &took); err == nil && status == 0 {
			return strings.TrimSpace(output), took, nil
		}
		err = errors.Join(err, fmt.Errorf("exit status %d", status))
	}
	logged, _ := os.ReadFile(sh.log) // it only words the error
	return "", 0, fmt.Errorf("%s: %w\n%s%s", command, err, output, logged)
}

// sandboxed starts a shell in a task under the container driver. The two texts are
// added to the operator's file and the task's.
func (s *stage) sandboxed(ctx context.Context, image, config, task string) (*shell, error) {
	site, err := rig.NewSite(ctx, s.Options, fmt.Sprintf("sandbox: {driver: container, runtime: runc}\nimages: {toolchain: %q}\nhosts: {%s: {address: 127.0.0.1, ca: %q}}\n%s\n",
		image, serverName, s.path(certificateFile), config), "BENCH_TOKEN="+token)
	if err != nil {
		return nil, err
	}
	s.later(site.Close)
	file, err := site.Write("traffic.yml", "image: toolchain\nsteps: [{run: 'true'}]\n"+task+"\n")
	if err == nil {
		_, err = toolchain.OnHost(ctx, site.Repo, "sh", "-ec",
			`cp -R "$0"/. .; git add .; git -c user.name=bench -c user.email=bench@localhost -c commit.gpgsign=false commit -qm Project`, s.path("project"))
	}
	if err != nil {
		return nil, err
	}
	return s.startShell("sandboxed", site.Command(ctx, "shell", file))
}

// both starts a shell on each side, from the same image.
func (s *stage) both(ctx context.Context, tools, config, task string) (sandboxed, plain *shell, err error) {
	image, err := toolchain.Image(ctx, tools)
	if err == nil {
		sandboxed, err = s.sandboxed(ctx, image, config, task)
	}
	if err == nil {
		plain, err = s.plain(ctx, image)
	}
	return sandboxed, plain, err
}
