package guest

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sluice-run/sluice/internal/wire"
)

// limitInterval is how often the steps are compared with their limits.
const limitInterval = 200 * time.Millisecond

// steps runs one step at a time, and reaps every process as PID 1 must.
type steps struct {
	spawner  spawner
	keyboard *keyboard
	// checks ticks while there are limits.
	checks *time.Ticker

	mu      sync.Mutex
	pen     pen
	current *step
	// others are the services and their checks, by PID.
	others map[int]*process
	held   bool
	// released is the host's time at the last release.
	released time.Time
	// exceeded is the limit that was reached. No step runs after that.
	exceeded string
	imageEnv []string
	// steady is when a process may first start, so that a checkpoint notices all that it changes.
	steady time.Time
}

type step struct {
	number int
	pid    int // zero once it has been reaped
	pipe   *os.File
	output *wire.Tape
	exit   chan wire.Exit
	result wire.Exit // set before output is closed
	// terminal says that pipe is a pseudo-terminal.
	terminal bool
	// named are the outputs to report.
	named []string
	root  bool
}

func newSteps(sys system) (s *steps, err error) {
	s = &steps{keyboard: newKeyboard(), others: map[int]*process{}, pen: &countingPen{measure: os.Getenv(wire.MemoryVariable)}}
	if sys.container {
		reserveThreads()
	} else {
		group := groupPen{}
		if err := group.build(); err != nil {
			return nil, err
		}
		s.pen = group
	}
	if s.spawner, err = newSpawner(); err != nil {
		return nil, err
	}
	children := make(chan os.Signal, 1)
	signal.Notify(children, unix.SIGCHLD)
	go func() {
		for range children {
			s.reap()
		}
	}()
	s.checks = time.NewTicker(time.Hour)
	s.checks.Stop()
	go func() {
		for range s.checks.C {
			s.mu.Lock()
			s.enforce()
			s.mu.Unlock()
		}
	}()
	return s, nil
}

// limit sets the limits, and from then on ends every process once one is reached.
func (s *steps) limit(call wire.Prepare) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.checks.Reset(limitInterval)
	return s.pen.limit(call)
}

func (s *steps) notBefore(steady time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.steady = steady
}

// forget undoes limit, and lets the steps' numbers begin again.
func (s *steps) forget() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.checks.Stop()
	s.current = nil
}

func (s *steps) enforce() {
	if s.exceeded == "" && !s.held {
		s.exceeded = s.pen.exceeded()
	}
	if s.exceeded != "" {
		killAll()
	}
}

// hold does nothing if a release has overtaken it, since no other would follow.
func (s *steps) hold(asked time.Time) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if asked.Before(s.released) {
		return nil
	}
	s.held = true
	return s.pen.hold(true)
}

func (s *steps) release(asked time.Time) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.released = asked; !s.held {
		return nil
	}
	s.held = false
	return s.pen.hold(false)
}

func (s *steps) reap() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for {
		var status unix.WaitStatus
		pid, _ := unix.Wait4(-1, &status, unix.WNOHANG, nil)
		if pid <= 0 {
			return
		}
		if other := s.others[pid]; other != nil {
			delete(s.others, pid)
			other.reaped <- status
		}
		if s.current == nil || pid != s.current.pid {
			continue
		}
		exit := wire.Exit{Code: status.ExitStatus()}
		if status.Signaled() {
			exit = wire.Exit{Code: 128 + int(status.Signal()), Signal: unix.SignalName(status.Signal())}
		}
		s.enforce()
		if exit.Limit = s.exceeded; exit.Limit == "" && diskFull() {
			exit.Limit = wire.LimitDisk
		}
		s.current.pid = 0
		_ = s.current.pipe.SetReadDeadline(time.Unix(1, 0)) // wakes pump
		s.current.exit <- exit
	}
}

// attach starts the step if it is new, and sends its output and its exit.
func (s *steps) attach(ctx context.Context, call wire.Exec, stream *wire.Stream) error {
	st, err := s.ensure(call)
	if err != nil {
		return err
	}
	body := wire.BodyWriter{W: stream}
	if err := st.output.Play(ctx, body, call.Offset); err != nil {
		return err
	}
	if err := body.Close(); err != nil {
		return err
	}
	return wire.Send(stream, st.result)
}

func (s *steps) ensure(call wire.Exec) (*step, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.current != nil && s.current.number == call.Number {
		return s.current, nil
	}
	if s.current != nil && (s.current.number > call.Number || s.current.pid != 0) {
		return nil, fmt.Errorf("step %d cannot start after step %d", call.Number, s.current.number)
	}
	st, err := s.start(call)
	if err != nil {
		return nil, err
	}
	s.current = st
	go st.pump()
	return st, nil
}

func (s *steps) start(call wire.Exec) (*step, error) {
	time.Sleep(time.Until(s.steady))
	dir := filepath.Join(wire.Workspace, call.Dir)
	if info, err := os.Stat(dir); err != nil || !info.IsDir() {
		return nil, fmt.Errorf("dir: there is no folder %q in the workspace", call.Dir)
	}
	if err := handOver(call); err != nil {
		return nil, err
	}
	// The script is kept in memory, so that a step can start on a full disk.
	script := fmt.Sprintf("%s/step-%d", wire.RunDir, call.Number+1)
	// The shell waits to be put in the pen, on the script's own first line, so
	// that its messages have the right line numbers.
	if err := replaceFile(script, "read -r _ <&3 || :; exec 3<&-; "+call.Script); err != nil {
		return nil, err
	}
	wait, release, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer wait.Close()
	defer release.Close()
	std, err := s.openStreams(call.Console, script)
	if err != nil {
		return nil, err
	}
	defer std.handed()
	r := std.output
	user, own := identity(call.Root)
	pid, err := s.spawner.start([]string{"/bin/sh", "-e", script}, &syscall.ProcAttr{
		Dir:   dir,
		Env:   withCommand(lastWins(slices.Concat(baseEnv, own, s.imageEnv, call.Env))),
		Files: []uintptr{std.in.Fd(), std.out.Fd(), std.out.Fd(), wait.Fd()},
		Sys:   &syscall.SysProcAttr{Setsid: true, Setctty: std.terminal, Credential: user},
	})
	if err != nil {
		return nil, errors.Join(fmt.Errorf("start /bin/sh: %w", err), r.Close())
	}
	if err := s.pen.admit(pid); err != nil && !errors.Is(err, unix.ESRCH) {
		return nil, errors.Join(err, unix.Kill(pid, unix.SIGKILL), r.Close())
	}
	s.keyboard.session.Store(int64(pid))
	return &step{number: call.Number, pid: pid, pipe: r, terminal: std.terminal, output: wire.NewTape(), exit: make(chan wire.Exit, 1), named: call.Outputs, root: call.Root}, nil
}

// outputPipe makes a pipe that belongs to the steps' user, who opens it anew by
// writing to /dev/stderr. gVisor lets only a named pipe change hands.
func outputPipe(path string) (r, w *os.File, err error) {
	if err := errors.Join(os.RemoveAll(path), unix.Mkfifo(path, 0o600), os.Chown(path, wire.UserID, wire.UserID)); err != nil {
		return nil, nil, err
	}
	if r, err = os.OpenFile(path, os.O_RDONLY|unix.O_NONBLOCK, 0); err != nil {
		return nil, nil, err
	}
	if w, err = os.OpenFile(path, os.O_WRONLY, 0); err != nil {
		return nil, nil, errors.Join(err, r.Close())
	}
	return r, w, nil
}

func lastWins(env []string) []string {
	place := map[string]int{}
	var unique []string
	for _, entry := range env {
		name, _, _ := strings.Cut(entry, "=")
		if i, seen := place[name]; seen {
			unique[i] = entry
			continue
		}
		place[name] = len(unique)
		unique = append(unique, entry)
	}
	return unique
}

// pump records output until the shell has ended and the pipe holds no more of
// what was written by then. A process that the step left in the background
// lives on, and what it writes later is dropped.
func (st *step) pump() {
	defer st.pipe.Close()
	_, _ = io.Copy(st.output, st.pipe) // ends with the last writer, or when reap wakes it
	st.result = <-st.exit
	st.handBack()
	st.result.Outputs = readOutputs(st.named)
	if _ = st.pipe.SetReadDeadline(time.Time{}); st.terminal {
		drainTerminal(st.output, st.pipe)
	} else {
		_, _ = io.CopyN(st.output, st.pipe, unread(st.pipe))
	}
	st.output.Close()
	_, _ = io.Copy(io.Discard, st.pipe)
}

func unread(pipe *os.File) int64 {
	var n int
	_ = control(pipe, func(fd int) (err error) {
		n, err = unix.IoctlGetInt(fd, unix.TIOCINQ)
		return err
	})
	return int64(n)
}

// killAll ends every other process, so that the workspace stands still.
func killAll() { signalAll(unix.SIGKILL) }
