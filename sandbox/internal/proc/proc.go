// Package proc runs a process that outlives its parent, and finds it again from
// a folder.
package proc

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sluice-run/sluice/internal/store"
)

// Dir is the folder that a process runs in and is known by.
type Dir string

// identity names one process for good. A PID alone is used again.
type identity struct {
	PID     int    `json:"pid"`
	Started string `json:"started"`
	Boot    string `json:"boot"`
}

func (d Dir) path(name string) string { return filepath.Join(string(d), name) }

// Start runs a program in the folder, with an empty environment.
func (d Dir) Start(program string, args ...string) error {
	if err := os.Remove(d.path("exit")); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	output, err := os.Create(d.path("output"))
	if err != nil {
		return err
	}
	defer output.Close()
	// The shell holds the program back until its identity is on disk. If we die
	// before that, it reads the end of the pipe and exits, so none is ever lost.
	const hold = `read -r _ && exec "$@" </dev/null`
	cmd := exec.Command("/bin/sh", append([]string{"-c", hold, "sh", program}, args...)...) //nolint:noctx // it must outlive every context
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = string(d), []string{}, output, output
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	release, err := cmd.StdinPipe()
	if err != nil {
		return err
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	id, err := identify(cmd.Process.Pid)
	if err == nil {
		err = store.WriteJSON(d.path("process.json"), id)
	}
	// Opened now, so that nothing is written into the folder while it is removed.
	var exit *os.File
	if err == nil {
		exit, err = os.Create(d.path("exit"))
	}
	if err == nil {
		_, err = release.Write([]byte("\n"))
	}
	err = errors.Join(err, release.Close())
	go func() {
		_ = cmd.Wait() // the state says the same
		if exit != nil {
			_, _ = exit.WriteString(cmd.ProcessState.String()) // only for Cause
			_ = exit.Close()
		}
	}()
	return err
}

func identify(pid int) (identity, error) {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	if err != nil {
		return identity{}, err
	}
	boot, err := os.ReadFile("/proc/sys/kernel/random/boot_id")
	if err != nil {
		return identity{}, err
	}
	const startTime = 19 // counted from the field after the name
	fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
	if len(fields) <= startTime {
		return identity{}, fmt.Errorf("cannot read /proc/%d/stat", pid)
	}
	return identity{PID: pid, Started: fields[startTime], Boot: strings.TrimSpace(string(boot))}, nil
}

// open returns a pidfd for the folder's process, or -1 if there is none.
func (d Dir) open() (int, error) {
	want, err := store.ReadJSON[identity](d.path("process.json"))
	if errors.Is(err, fs.ErrNotExist) {
		return -1, nil
	}
	if err != nil {
		return -1, err
	}
	fd, openErr := unix.PidfdOpen(want.PID, 0)
	have, err := identify(want.PID)
	if err == nil && have == want && !errors.Is(openErr, unix.ESRCH) {
		return fd, os.NewSyscallError("pidfd_open", openErr)
	}
	if openErr == nil {
		_ = unix.Close(fd)
	}
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, unix.ESRCH) {
		err = nil
	}
	return -1, err
}

func exited(pidfd int, patience time.Duration) bool {
	for {
		n, err := unix.Poll([]unix.PollFd{{Fd: int32(pidfd), Events: unix.POLLIN}}, int(patience.Milliseconds()))
		if !errors.Is(err, unix.EINTR) {
			return n > 0
		}
	}
}

// Alive reports whether the process runs.
func (d Dir) Alive() bool { return !d.Exits(0) }

// Exits reports whether the process is gone, or goes within patience.
func (d Dir) Exits(patience time.Duration) bool {
	fd, err := d.open()
	if fd < 0 {
		return err == nil
	}
	defer unix.Close(fd) //nolint:errcheck // nothing is buffered
	return exited(fd, patience)
}

// Kill returns once the process is gone.
func (d Dir) Kill() error {
	fd, err := d.open()
	if fd < 0 {
		return err
	}
	defer unix.Close(fd) //nolint:errcheck // nothing is buffered
	if err := unix.PidfdSendSignal(fd, unix.SIGKILL, nil, 0); err != nil && !errors.Is(err, unix.ESRCH) {
		return fmt.Errorf("kill the sandbox's process: %w", err)
	}
	if !exited(fd, 30*time.Second) {
		return errors.New("the sandbox's process was killed and is still there; the host's disk may be stuck")
	}
	return nil
}

// Cause says how the process ended and what it printed last. The first is known
// only if its parent was still there.
func (d Dir) Cause() string {
	var exit []byte
	for try := 0; len(exit) == 0 && try < 20; try++ {
		time.Sleep(10 * time.Millisecond) // its parent is just learning of it
		exit, _ = os.ReadFile(d.path("exit"))
	}
	parts := []string{string(exit), Tail(d.path("output"))}
	return strings.Trim(strings.Join(parts, ": "), ": ")
}

// Tail returns the last few lines of a file, as one.
func Tail(path string) string {
	f, err := os.Open(path)
	if err != nil {
		return ""
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return ""
	}
	tail := make([]byte, min(info.Size(), 600))
	n, _ := f.ReadAt(tail, info.Size()-int64(len(tail)))
	return strings.Join(strings.Fields(string(tail[:n])), " ")
}
