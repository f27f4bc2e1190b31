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

// steps runs one step at a time, and reaps every process as PID 1 must.
type steps struct {
	mu      sync.Mutex
	current *step
}

type step struct {
	number int
	pid    int // zero once it has been reaped
	pipe   *os.File
	output *wire.Tape
	exit   chan wire.Exit
	result wire.Exit // set before output is closed
}

func newSteps() *steps {
	s := &steps{}
	children := make(chan os.Signal, 1)
	signal.Notify(children, unix.SIGCHLD)
	go func() {
		for range children {
			s.reap()
		}
	}()
	return s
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
		if s.current == nil || pid != s.current.pid {
			continue
		}
		exit := wire.Exit{Code: status.ExitStatus()}
		if status.Signaled() {
			exit = wire.Exit{Code: 128 + int(status.Signal()), Signal: unix.SignalName(status.Signal())}
		}
		exit.DiskFull = exit.Code != 0 && diskFull()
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
	st, err := start(call)
	if err != nil {
		return nil, err
	}
	s.current = st
	go st.pump()
	return st, nil
}

func start(call wire.Exec) (*step, error) {
	dir := filepath.Join(workspace, call.Dir)
	if info, err := os.Stat(dir); err != nil || !info.IsDir() {
		return nil, fmt.Errorf("dir: there is no folder %q in the workspace", call.Dir)
	}
	// The script is kept in memory, so that a step can start on a full disk.
	script := fmt.Sprintf("/dev/sluice/step-%d", call.Number+1)
	if err := replaceFile(script, call.Script); err != nil {
		return nil, err
	}
	null, err := os.Open(os.DevNull)
	if err != nil {
		return nil, err
	}
	defer null.Close()
	r, w, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer w.Close()
	// Opening /dev/stderr opens the pipe anew, which only its owner may.
	if err := w.Chown(userID, userID); err != nil {
		return nil, errors.Join(err, r.Close())
	}
	pid, err := syscall.ForkExec("/bin/sh", []string{"sh", "-e", script}, &syscall.ProcAttr{
		Dir:   dir,
		Env:   lastWins(slices.Concat(baseEnv, call.Env)),
		Files: []uintptr{null.Fd(), w.Fd(), w.Fd()},
		Sys:   &syscall.SysProcAttr{Setsid: true, Credential: &syscall.Credential{Uid: userID, Gid: userID}},
	})
	if err != nil {
		return nil, errors.Join(fmt.Errorf("start /bin/sh: %w", err), r.Close())
	}
	return &step{number: call.Number, pid: pid, pipe: r, output: wire.NewTape(), exit: make(chan wire.Exit, 1)}, nil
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
	_ = st.pipe.SetReadDeadline(time.Time{})
	_, _ = io.CopyN(st.output, st.pipe, unread(st.pipe))
	st.output.Close()
	_, _ = io.Copy(io.Discard, st.pipe)
}

func unread(pipe *os.File) int64 {
	var n int
	if raw, err := pipe.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { n, _ = unix.IoctlGetInt(int(fd), unix.TIOCINQ) })
	}
	return int64(n)
}

// killAll ends every other process, so that the workspace stands still.
func killAll() { _ = unix.Kill(-1, unix.SIGKILL) } // fails if there is none
