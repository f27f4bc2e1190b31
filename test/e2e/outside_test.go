//go:build integration

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/sluice-run/sluice/internal/store"
)

// This file looks at sandboxes from the host's side, through /proc and /sys.

// process names one process for good. A PID alone is used again.
type process struct {
	pid     int
	started string
}

type processState struct {
	process
	parent int
	state  string
}

// procFile is empty for a process that has gone.
func procFile(pid int, name string) string {
	text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/%s", pid, name))
	return string(text)
}

func procLink(pid int, name string) string {
	target, _ := os.Readlink(fmt.Sprintf("/proc/%d/%s", pid, name))
	return strings.TrimSuffix(target, " (deleted)")
}

// status returns a field of /proc/PID/status.
func status(pid int, name string) string {
	_, rest, _ := strings.Cut(procFile(pid, "status"), "\n"+name+":")
	line, _, _ := strings.Cut(rest, "\n")
	return strings.Join(strings.Fields(line), " ")
}

// allProcesses leaves out those that have ended and wait to be reaped.
func allProcesses() (all []processState) {
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil {
			continue
		}
		stat := procFile(pid, "stat")
		if fields := strings.Fields(stat[strings.LastIndexByte(stat, ')')+1:]); len(fields) > 19 && fields[0] != "Z" {
			parent, _ := strconv.Atoi(fields[1])
			all = append(all, processState{process{pid, fields[19]}, parent, fields[0]})
		}
	}
	return all
}

// family returns the chosen processes and all that descend from them.
func family(all []processState, chosen func(pid int) bool) (members []processState) {
	members = slices.DeleteFunc(slices.Clone(all), func(p processState) bool { return !chosen(p.pid) })
	for i := 0; i < len(members); i++ {
		for _, p := range all {
			if p.parent == members[i].pid && !slices.Contains(members, p) {
				members = append(members, p)
			}
		}
	}
	return members
}

// processesUnder lists the processes of the sandboxes in dir, even if that has
// been removed. A VMM or a runtime has its standard error in its sandbox's folder.
func processesUnder(dir string) (pids []int) {
	for _, p := range family(allProcesses(), func(pid int) bool {
		stderr := procLink(pid, "fd/2")
		folder := filepath.Dir(stderr)
		isSandbox := filepath.Base(folder) == "sandbox" || filepath.Base(filepath.Dir(folder)) == store.SparesDir
		return strings.HasPrefix(procLink(pid, "cwd")+"/", dir+"/") || strings.HasPrefix(stderr, dir+"/") && isSandbox
	}) {
		pids = append(pids, p.pid)
	}
	slices.Sort(pids)
	return pids
}

// processRecord is a sandbox's process.json.
type processRecord struct {
	PID     int    `json:"pid"`
	Started string `json:"started"`
	Group   struct {
		Unified bool   `json:"unified"`
		CPU     string `json:"cpu"`
		Memory  string `json:"memory"`
		PIDs    string `json:"pids"`
		Freezer string `json:"freezer"`
	} `json:"cgroup"`
}

func (s *shell) process(id string) processRecord {
	s.t.Helper()
	return decode[processRecord](s.t, readFile(s.t, filepath.Join(s.live(id), "sandbox", "process.json")))
}

// seen holds the processes and control groups that each task has had, since
// nothing leads to an orphan or a group once the task's folder is gone.
var seen = struct {
	sync.Mutex
	homes     map[string]bool
	processes map[process]string
	groups    map[string]string
}{homes: map[string]bool{}, processes: map[process]string{}, groups: map[string]string{}}

func watch(home string) {
	seen.Lock()
	defer seen.Unlock()
	seen.homes[home] = true
}

func watchSandboxes() {
	for range time.Tick(time.Duration(slowness) * 200 * time.Millisecond) {
		noteSandboxes()
	}
}

func noteSandboxes() {
	seen.Lock()
	defer seen.Unlock()
	all := sync.OnceValue(allProcesses)
	for home := range seen.homes {
		tasks, _ := os.ReadDir(filepath.Join(home, "live"))
		for _, entry := range tasks {
			id := entry.Name()
			r, err := store.ReadJSON[processRecord](filepath.Join(home, "live", id, "sandbox", "process.json"))
			if err != nil {
				continue
			}
			for _, dir := range []string{r.Group.CPU, r.Group.Memory, r.Group.PIDs, r.Group.Freezer} {
				seen.groups[dir] = id
			}
			if members := family(all(), func(pid int) bool { return pid == r.PID }); len(members) > 0 && members[0].started == r.Started {
				for _, p := range members {
					seen.processes[p.process] = id
				}
			}
		}
	}
}

// footprint lists the processes, control groups, mounts and loop devices that a
// task has on the host.
func (s *shell) footprint(id string) (things []string) {
	noteSandboxes()
	seen.Lock()
	defer seen.Unlock()
	own := processesUnder(s.live(id))
	for _, p := range allProcesses() {
		if seen.processes[p.process] == id || slices.Contains(own, p.pid) {
			things = append(things, fmt.Sprint("process ", p.pid, " ", strings.TrimSpace(procFile(p.pid, "comm"))))
		}
	}
	for dir, owner := range seen.groups {
		if owner == id && exists(dir) {
			things = append(things, "cgroup "+dir)
		}
	}
	for line := range strings.Lines(procFile(os.Getpid(), "mountinfo")) {
		if strings.Contains(line, "/"+id+"/") {
			things = append(things, "mount "+line)
		}
	}
	loops, _ := filepath.Glob("/sys/block/loop*/loop/backing_file")
	for _, path := range loops {
		if file, _ := os.ReadFile(path); strings.Contains(string(file), "/"+id+"/") {
			things = append(things, "loop device "+path)
		}
	}
	return things
}

// remains is the footprint of a sandbox that has been ended. Only a loop device
// gets time to go, because the kernel releases that in the background.
func (s *shell) remains(id string) (things []string) {
	poll(func() bool {
		things = s.footprint(id)
		return len(things) == 0 || !strings.HasPrefix(things[0], "loop device")
	})
	return things
}

// atRest checks that a parked VM has nothing but files, and that a parked
// container is held still.
func (s *shell) atRest(id string) {
	s.t.Helper()
	switch {
	case s.driver.isVM() || !exists(filepath.Join(s.live(id), "sandbox")): // there is none at the start and at publishing
		equal(s.t, "what a parked task has on the host", s.remains(id), nil)
	case asRoot:
		group := s.process(id).Group
		if group.Unified {
			contains(s.t, readFile(s.t, filepath.Join(group.Freezer, "cgroup.events")), "frozen 1")
		} else {
			contains(s.t, readFile(s.t, filepath.Join(group.Freezer, "freezer.state")), "FROZEN")
		}
	case s.driver.sharesKernel():
		own := processesUnder(s.live(id))
		stopped := func(p processState) bool { return p.state == "T" && slices.Contains(own, p.pid) }
		equal(s.t, "a parked container's steps are stopped", slices.ContainsFunc(allProcesses(), stopped), true)
	}
}
