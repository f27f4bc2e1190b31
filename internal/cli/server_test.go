package cli

import (
	"bufio"
	"encoding/json"
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/sluice-run/sluice/internal/api"
	"github.com/sluice-run/sluice/internal/cli/internal/daemon"
	"github.com/sluice-run/sluice/internal/store"
)

// machine is a home folder in which the program runs with the traced backend.
type machine struct {
	*testing.T
	dir  string
	home *store.Home
}

func newMachine(t *testing.T) *machine {
	t.Parallel()
	m := &machine{T: t, dir: t.TempDir()}
	var err error
	// The path is too long for a socket's address.
	if m.home, err = store.Open(filepath.Join(m.dir, strings.Repeat("x", 120))); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { m.run("stop") })
	return m
}

func (m *machine) command(args ...string) *exec.Cmd {
	cmd := exec.Command("sluice", args...) //nolint:noctx // It also runs in a cleanup, after the test's context.
	cmd.Env = []string{"HOME=" + m.dir, "SLUICE_HOME=" + m.home.Path(), "SHELL_SECRET=hunter2"}
	return cmd
}

func (m *machine) run(args ...string) (output string, code int) {
	cmd := m.command(args...)
	out, _ := cmd.CombinedOutput()
	return string(out), cmd.ProcessState.ExitCode()
}

// hold starts a command that stays, and returns once it has printed a line.
func (m *machine) hold(args ...string) *exec.Cmd {
	cmd := m.command(args...)
	stdout, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err == nil {
		_, err = bufio.NewReader(stdout).ReadString('\n')
	}
	if err != nil {
		m.Errorf("sluice %s: %v", args[0], err)
	}
	return cmd
}

func (m *machine) server() api.Info {
	info, err := api.NewClient(m.home).Info(m.Context())
	if err != nil {
		m.Fatal(err)
	}
	return info
}

func (m *machine) trace() string {
	data, _ := os.ReadFile(filepath.Join(m.dir, "trace"))
	return string(data)
}

const oneBackgroundLife = `temporal started in / with secret=""` + "\nworker started\nworker stopped\ntemporal closed\n"

func TestRacingCommandsStartOneServerThatStopsInOrder(t *testing.T) {
	m := newMachine(t)
	var racing sync.WaitGroup
	holders := make([]*exec.Cmd, 4)
	for i := range holders {
		racing.Go(func() { holders[i] = m.hold("ui") })
	}
	racing.Wait()

	out, code := m.run("stop", "--json")
	var result struct{ Stopped bool }
	if err := json.Unmarshal([]byte(out), &result); err != nil || code != 0 || !result.Stopped {
		t.Errorf("stop: exit code %d, %s", code, out)
	}
	if m.trace() != oneBackgroundLife {
		t.Errorf("when stop returned, the trace was:\n%s", m.trace())
	}
	for _, holder := range holders {
		if _ = holder.Wait(); holder.ProcessState.ExitCode() != 1 {
			t.Errorf("ui after a stop: %v", holder.ProcessState)
		}
	}
	if err := daemon.Resume(t.Context(), m.home); !errors.Is(err, daemon.ErrStopped) {
		t.Errorf("a follower after a stop got %v", err)
	}
}

func TestServerKeepsNoDescriptorOfItsStarter(t *testing.T) {
	m := newMachine(t)
	r, w, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer r.Close()
	cmd := m.command("ui")
	cmd.Stdout, cmd.ExtraFiles = w, []*os.File{w}
	if err := errors.Join(cmd.Start(), w.Close()); err != nil {
		t.Fatal(err)
	}
	if _, err := r.Read(make([]byte, 1)); err != nil {
		t.Fatal(err)
	}
	if err := errors.Join(cmd.Process.Signal(os.Interrupt), cmd.Wait()); err != nil {
		t.Fatal(err)
	}
	// The pipe ends only when no process holds it, and the server must outlive that.
	if _, err := io.ReadAll(r); err != nil {
		t.Fatal(err)
	}
	m.server()
}

func TestForegroundTakesOverAndRefusesASecond(t *testing.T) {
	m := newMachine(t)
	holder := m.hold("ui")
	serve := m.hold("serve", "--json")
	_ = holder.Wait()
	if info := m.server(); info.Background || info.PID != serve.Process.Pid || !strings.HasPrefix(m.trace(), oneBackgroundLife) {
		t.Errorf("the server is %+v, after:\n%s", info, m.trace())
	}
	if err := daemon.Resume(t.Context(), m.home); err != nil {
		t.Errorf("a follower after a takeover got %v", err)
	}
	if out, code := m.run("serve"); code != 1 || !strings.Contains(out, "already running") {
		t.Errorf("a second serve: exit code %d, %s", code, out)
	}
	if err := errors.Join(serve.Process.Signal(syscall.SIGTERM), serve.Wait()); err != nil {
		t.Errorf("serve after SIGTERM: %v", err)
	}
	if !strings.HasSuffix(m.trace(), "worker stopped\ntemporal closed\n") {
		t.Errorf("the trace is:\n%s", m.trace())
	}
	if err := daemon.Resume(t.Context(), m.home); !errors.Is(err, daemon.ErrStopped) {
		t.Errorf("a follower after SIGTERM got %v", err)
	}
}

func TestACrashedServerIsStartedAgain(t *testing.T) {
	m := newMachine(t)
	holder := m.hold("ui")
	first := m.server().PID
	if err := syscall.Kill(first, syscall.SIGKILL); err != nil {
		t.Fatal(err)
	}
	_ = holder.Wait()
	holder = m.hold("ui")
	if m.server().PID == first {
		t.Error("the server is still the one that was killed")
	}
	m.run("stop")
	_ = holder.Wait()
}

func TestAFailedStartNamesItsCause(t *testing.T) {
	m := newMachine(t)
	if err := os.WriteFile(filepath.Join(m.dir, "broken"), nil, 0o600); err != nil {
		t.Fatal(err)
	}
	if out, code := m.run("ui"); code != 1 || !strings.Contains(out, "did not start: start Temporal: the database is damaged") {
		t.Errorf("exit code %d, %s", code, out)
	}
}
