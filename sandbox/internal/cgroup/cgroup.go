// Package cgroup bounds a sandbox's processes from outside, on either version of
// control groups. It needs root.
package cgroup

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sluice-run/sluice/sandbox"
	"github.com/sluice-run/sluice/sandbox/internal/hostfs"
)

// Root is where control groups are mounted.
const Root = "/sys/fs/cgroup"

// Limits are a group's bounds.
type Limits struct {
	CPUs      float64
	Memory    int64
	Processes int
}

// Group is one sandbox's control group. The zero value is none, and its methods
// do nothing.
type Group struct {
	Unified bool `json:"unified,omitempty"`
	// The folder for each controller. They are all one if Unified.
	CPU     string `json:"cpu,omitempty"`
	Memory  string `json:"memory,omitempty"`
	PIDs    string `json:"pids,omitempty"`
	Freezer string `json:"freezer,omitempty"`
}

// Named returns the group of that name, which need not exist.
func Named(name string) (Group, error) {
	if _, err := os.Stat(Root + "/cgroup.controllers"); err == nil {
		// Our own group has processes, so it may not have limited children.
		dir := filepath.Join(Root, "sluice", name)
		return Group{Unified: true, CPU: dir, Memory: dir, PIDs: dir, Freezer: dir}, nil
	}
	own, err := os.ReadFile("/proc/self/cgroup")
	if err != nil {
		return Group{}, err
	}
	var g Group
	dirs := map[string]*string{"cpu": &g.CPU, "memory": &g.Memory, "pids": &g.PIDs, "freezer": &g.Freezer}
	for line := range strings.Lines(string(own)) {
		fields := append(strings.SplitN(strings.TrimSpace(line), ":", 3), "", "")
		for controller := range strings.SplitSeq(fields[1], ",") {
			if dir := dirs[controller]; dir != nil {
				*dir = filepath.Join(Root, controller, fields[2], "sluice-"+name)
			}
		}
	}
	if slices.Contains([]string{g.CPU, g.Memory, g.PIDs, g.Freezer}, "") {
		return Group{}, errors.New("the host lacks one of the cpu, memory, pids and freezer control groups")
	}
	return g, nil
}

func (g Group) dirs() []string {
	if g == (Group{}) {
		return nil
	}
	return slices.Compact([]string{g.CPU, g.Memory, g.PIDs, g.Freezer})
}

func write(dir, name, value string) error {
	f, err := os.OpenFile(filepath.Join(dir, name), os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	_, err = f.WriteString(value)
	return errors.Join(err, f.Close())
}

func optional(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

// Create makes the group.
func (g Group) Create(limits Limits) error {
	const period = 100000
	for _, dir := range g.dirs() {
		if err := os.MkdirAll(dir, 0o755); err != nil {
			return err
		}
	}
	quota, memory := strconv.Itoa(int(limits.CPUs*period)), strconv.FormatInt(limits.Memory, 10)
	if g.Unified {
		const controllers = "+cpu +memory +pids"
		return errors.Join(
			write(Root, "cgroup.subtree_control", controllers),
			write(filepath.Dir(g.CPU), "cgroup.subtree_control", controllers),
			write(g.CPU, "cpu.max", fmt.Sprintf("%s %d", quota, period)),
			write(g.Memory, "memory.max", memory),
			optional(write(g.Memory, "memory.swap.max", "0")),
			write(g.PIDs, "pids.max", strconv.Itoa(limits.Processes)),
		)
	}
	// A quota above the parent's is refused, and then the parent's is the tighter.
	err := write(g.CPU, "cpu.cfs_quota_us", quota)
	if errors.Is(err, unix.EINVAL) {
		err = nil
	}
	return errors.Join(err,
		write(g.Memory, "memory.limit_in_bytes", memory),
		optional(write(g.Memory, "memory.memsw.limit_in_bytes", memory)),
		write(g.PIDs, "pids.max", strconv.Itoa(limits.Processes)),
	)
}

// Add moves a process into the group.
func (g Group) Add(pid int) (err error) {
	for _, dir := range g.dirs() {
		err = errors.Join(err, write(dir, "cgroup.procs", strconv.Itoa(pid)))
	}
	return err
}

// Freeze returns once no process of the group runs.
func (g Group) Freeze(ctx context.Context) error {
	if g.Freezer == "" {
		return nil
	}
	control, value, report, done := "freezer.state", "FROZEN", "freezer.state", "FROZEN"
	if g.Unified {
		control, value, report, done = "cgroup.freeze", "1", "cgroup.events", "frozen 1"
	}
	for {
		if err := write(g.Freezer, control, value); err != nil {
			return err
		}
		state, err := os.ReadFile(filepath.Join(g.Freezer, report))
		if err != nil || strings.Contains(string(state), done) {
			return err
		}
		if err := hostfs.Pause(ctx, 2*time.Millisecond); err != nil {
			return err
		}
	}
}

// Thaw undoes Freeze.
func (g Group) Thaw() error {
	switch {
	case g.Freezer == "":
		return nil
	case g.Unified:
		return optional(write(g.Freezer, "cgroup.freeze", "0"))
	default:
		return optional(write(g.Freezer, "freezer.state", "THAWED"))
	}
}

// Exceeded returns a limit that the kernel has had to enforce, if there is one.
func (g Group) Exceeded() sandbox.Limit {
	memoryEvents := "memory.oom_control"
	if g.Unified {
		memoryEvents = "memory.events"
	}
	switch {
	case g == Group{}:
		return ""
	case counted(filepath.Join(g.PIDs, "pids.events"), "max"):
		return sandbox.Processes
	case counted(filepath.Join(g.Memory, memoryEvents), "oom_kill"):
		return sandbox.Memory
	}
	return ""
}

func counted(path, event string) bool {
	text, _ := os.ReadFile(path)
	for line := range strings.Lines(string(text)) {
		if count, ok := strings.CutPrefix(strings.TrimSpace(line), event+" "); ok {
			return count != "0"
		}
	}
	return false
}

// Remove removes a group whose processes have been killed.
func (g Group) Remove() error {
	for _, dir := range g.dirs() {
		err := unix.Rmdir(dir)
		for try := 0; errors.Is(err, unix.EBUSY) && try < 1000; try++ {
			time.Sleep(5 * time.Millisecond) // the last of them is still exiting
			err = unix.Rmdir(dir)
		}
		if optional(err) != nil {
			return &fs.PathError{Op: "remove", Path: dir, Err: err}
		}
	}
	return nil
}
