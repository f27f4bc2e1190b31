// Package proc runs a process that outlives its parent, and finds it again from
// a folder.
package proc

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sluice-run/sluice/internal/store"
	"github.com/sluice-run/sluice/sandbox/internal/cgroup"
	"github.com/sluice-run/sluice/sandbox/internal/hostfs"
)

// Dir is the folder that a process runs in and is known by.
type Dir string

// identity names one process for good. A PID alone is used again.
type identity struct {
	PID     int    `json:"pid"`
	Started string `json:"started"`
	Boot    string `json:"boot"`
}

// record is the file by which a process is found again.
type record struct {
	identity
	Group cgroup.Group `json:"cgroup,omitzero"`
}

const (
	recordFile = "process.json"
	// OutputFile gets what the process prints.
	OutputFile = "output"
)

// Group returns the process's control group, which may be none.
func (d Dir) Group() cgroup.Group {
	r, _ := store.ReadJSON[record](d.path(recordFile)) // without one, there is no group
	return r.Group
}

func (d Dir) path(name string) string { return filepath.Join(string(d), name) }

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

// read returns the zero record if no process was started.
func (d Dir) read() (record, error) {
	r, err := store.ReadJSON[record](d.path(recordFile))
	if errors.Is(err, fs.ErrNotExist) {
		err = nil
	}
	return r, err
}

// open returns a pidfd for the folder's process, or -1 if there is none.
func (d Dir) open() (int, error) {
	r, err := d.read()
	if err != nil {
		return -1, err
	}
	return r.open()
}

func (want identity) open() (int, error) {
	if want == (identity{}) {
		return -1, nil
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

// Kill returns once the process and its control group are gone.
func (d Dir) Kill() error {
	kill, err := d.Killer()
	if err != nil {
		return err
	}
	return kill()
}

// Killer returns Kill for the folder's present process, which needs the folder no longer.
func (d Dir) Killer() (func() error, error) {
	r, err := d.read()
	return func() error {
		if err := r.kill(); err != nil {
			return err
		}
		return r.Group.Remove()
	}, err
}

func (r record) kill() error {
	fd, err := r.open()
	if fd < 0 {
		return err
	}
	defer unix.Close(fd) //nolint:errcheck // nothing is buffered
	if err := unix.PidfdSendSignal(fd, unix.SIGKILL, nil, 0); err != nil && !errors.Is(err, unix.ESRCH) {
		return fmt.Errorf("kill the sandbox's process: %w", err)
	}
	// Under the first version of control groups, a frozen process cannot die.
	if err := r.Group.Thaw(); err != nil {
		return err
	}
	if !exited(fd, 30*time.Second) {
		return errors.New("the sandbox's process was killed and is still there; the host's disk may be stuck")
	}
	return nil
}

// Cause says how the process ended and what it printed last. The first is known
// only if its parent was still there.
func (d Dir) Cause() string {
	if hostfs.Full(string(d)) {
		return "the host's disk is full; free some room, and run the task again"
	}
	var exit []byte
	for try := 0; len(exit) == 0 && try < 20; try++ {
		time.Sleep(10 * time.Millisecond) // its parent is just learning of it
		exit, _ = os.ReadFile(d.path("exit"))
	}
	parts := []string{string(exit), Tail(d.path(OutputFile))}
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

// Destroy ends the process and removes its folder.
func (d Dir) Destroy() error {
	if err := d.Kill(); err != nil {
		return err
	}
	return os.RemoveAll(string(d))
}

// Reset leaves an empty folder.
func (d Dir) Reset() error {
	if err := d.Destroy(); err != nil {
		return err
	}
	return os.MkdirAll(string(d), 0o700)
}

// Move renames the folder, in place of any at to. Its process does not notice.
func (d Dir) Move(to Dir) error {
	if err := to.Destroy(); err != nil {
		return err
	}
	if err := os.Rename(string(d), string(to)); err != nil {
		return err
	}
	return store.SyncDir(filepath.Dir(string(to)))
}
