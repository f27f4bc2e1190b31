//go:build integration

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/sluice-run/sluice/internal/store"
	"github.com/sluice-run/sluice/sandbox/image"
	"github.com/sluice-run/sluice/test/testimage"
)

// servePlainly starts `sluice serve`.
func (s *shell) servePlainly() {
	s.t.Helper()
	j := s.spawn(s.command("sluice", "serve"))
	s.t.Cleanup(j.stop)
	eventually(s.t, "the server", func() bool { return strings.Contains(j.stderr.String(), "msg=serving") })
}

// spares returns the process of each spare that is ready.
func (s *shell) spares() (all []processRecord) {
	records, _ := filepath.Glob(filepath.Join(s.home, store.SparesDir, "[^.]*", "process.json"))
	for _, path := range records {
		if r, err := store.ReadJSON[processRecord](path); err == nil { // it may just have been taken
			all = append(all, r)
		}
	}
	return all
}

// nextSpare waits for the one spare, which is to be none of the earlier ones.
func (s *shell) nextSpare(earlier ...int) (pid int) {
	s.t.Helper()
	eventually(s.t, "a spare", func() bool {
		all := s.spares()
		if len(all) != 1 || slices.Contains(earlier, all[0].PID) {
			return false
		}
		pid = all[0].PID
		return true
	})
	return pid
}

// sandboxOf runs a task, and returns its output and the process that its sandbox had.
func (s *shell) sandboxOf(keys, script string) (pid int, output string) {
	s.t.Helper()
	s.service.flag.Store(false)
	id := s.start(keys + mayPoll + oneStep(script+"\necho looked; "+awaitFlag))
	s.printed(id, "looked")
	pid = s.process(id).PID
	s.service.flag.Store(true)
	s.wait(0, id)
	s.tornDown(id)
	return pid, s.out("logs", id)
}

func TestP1ASpareServesOneTaskAndHasSeenNoOther(t *testing.T) {
	eachDriver(t, func(t *testing.T, s *shell) {
		s.servePlainly()
		const look = `
echo "workspace" * .[!.]*
echo "own $(head -c 16 /dev/urandom | base64) $(cat /etc/machine-id) $(cksum </etc/ssl/certs/ca-certificates.crt | tr ' ' -)"
[ "$(uname -n)" = "$(cat /etc/hostname)" ] || echo "found two names"
for f in /tmp/left "$HOME/left" /dev/shm/left; do [ ! -e "$f" ] || echo "found $f"; touch "$f"; done`
		var used []int
		own := map[string]bool{}
		for spare := 0; len(used) < 3; spare = s.nextSpare(used...) {
			pid, output := s.sandboxOf("", look)
			if spare != 0 {
				equal(t, "the task's sandbox", pid, spare)
			}
			contains(t, output, "workspace README sub .git .gitignore\n")
			lacks(t, output, "found")
			for _, value := range strings.Fields(strings.Split(output, "\n")[1])[1:] {
				own[value] = true
			}
			used = append(used, pid)
		}
		equal(t, "different random numbers, machine IDs and authorities", len(own), 3*len(used))

		// In a spare, a task parks, goes on and publishes like any other.
		spare := s.nextSpare(used...)
		id := s.start("credentials: [billing]" + oneStep("echo more >>README; curl -fsS -d 1 https://api.test/v1/refunds"))
		ask := s.parked(id, 1)
		equal(t, "the parked task's sandbox", s.process(id).PID, spare)
		s.atRest(id)
		s.out("approve", ask.ID)
		state := s.wait(0, id)
		equal(t, "its change and its resumes", []int{state.Change.Files, state.Resumes}, []int{1, 0})
		s.tornDown(id)
	}, ownServer)
}

func TestASpareThatCannotServeIsReplaced(t *testing.T) {
	parallel(t)
	s := newShell(t, ownServer)
	s.servePlainly()
	s.sandboxOf("", "true")
	spare := s.nextSpare()

	pid, _ := s.sandboxOf("limits: {cpus: 1, memory: 300MiB, disk: 384MiB}\n", "true")
	equal(t, "a task with other limits took the spare", pid == spare, false)
	other := s.nextSpare(spare)
	equal(t, "the first spare still runs", exists(fmt.Sprint("/proc/", spare)), false)

	group := s.spares()[0].Group
	must(t, syscall.Kill(other, syscall.SIGKILL))
	if group.Freezer != "" && !group.Unified { // there, a frozen process cannot die
		must(t, os.WriteFile(filepath.Join(group.Freezer, "freezer.state"), []byte("THAWED"), 0))
	}
	eventually(t, "the spare's end", func() bool { return !exists(fmt.Sprint("/proc/", other)) })
	id := s.start("limits: {cpus: 1, memory: 300MiB, disk: 384MiB}" + oneStep("true"))
	equal(t, "resumes after the spare had died", s.wait(0, id).Resumes, 0)
	s.nextSpare(other)

	// The next server, which a command starts, removes what a crash left and keeps none.
	s.killServer()
	s.run(0, oneStep("true"))
	eventually(t, "no sandbox", func() bool { return len(processesUnder(s.home)) == 0 })
	left, err := os.ReadDir(filepath.Join(s.home, store.SparesDir))
	must(t, err)
	equal(t, "spares of a background server", len(left), 0)
}

func TestASpareGoesWithItsStateFolder(t *testing.T) {
	parallel(t)
	s := newShell(t, ownServer)
	s.servePlainly()
	s.run(0, oneStep("true"))
	s.nextSpare()
	group := s.spares()[0].Group
	must(t, os.RemoveAll(s.home))
	eventually(t, "the spare's end", func() bool { return len(processesUnder(s.home)) == 0 && !exists(group.Freezer) })
}

func TestAContainerFindsItsOwnNameAfterAResume(t *testing.T) {
	parallel(t)
	s := newShell(t, ownServer)
	s.servePlainly()
	s.run(0, oneStep("true"))
	s.nextSpare()
	id := s.start(mayPoll + `
steps:
  - {root: true, run: 'echo 127.0.0.9 added >>/etc/hosts'}
  - run: 'echo waiting; ` + awaitFlag + `; getent hosts added; getent ahostsv4 "$(uname -n)"'
`)
	s.printed(id, "waiting")
	equal(t, "the sandbox was killed", s.killSandbox(id), true)
	eventually(t, "the resume", func() bool { return s.show(id).Resumes == 1 })
	s.service.flag.Store(true)
	s.wait(0, id)
	contains(t, s.out("logs", id), "127.0.0.9 ", "127.0.1.1 ")
}

func TestASpareOfAPrunedImageIsNotUsed(t *testing.T) {
	parallel(t)
	s := newShell(t, ownServer)
	s.ownCache()
	s.servePlainly()
	s.configure(fmt.Sprintf("images: {tools: %q}", testimage.Layout(t, testimage.New(t, "amd64", nil, glibcLayer(t)))))
	run := func() (pid int) {
		id := s.start("image: tools\nsteps: [{approve: true, run: 'true'}]")
		ask := s.parked(id, 1)
		pid = s.process(id).PID
		s.out("approve", ask.ID)
		s.wait(0, id)
		return pid
	}
	run()
	spare := s.nextSpare()
	equal(t, "the sandbox of a task with the same image", run(), spare)
	spare = s.nextSpare(spare)
	equal(t, "images that a prune removes", len(decode[image.Pruned](t, s.out("prune", "--all", "--json")).Removed), 1)
	equal(t, "the task took the spare", run() == spare, false)
}
