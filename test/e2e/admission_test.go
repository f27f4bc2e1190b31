//go:build integration

package e2e

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sluice-run/sluice/internal/journal"
	"github.com/sluice-run/sluice/internal/task"
)

// queued waits until the task waits for memory.
func (s *shell) queued(id string) {
	s.t.Helper()
	state := s.until(id, "a place in the queue", func(state task.State) bool { return state.Queued != "" })
	equal(s.t, "a queued task's status", state.Status, task.Queued)
	contains(s.t, state.Queued, "256MiB of memory")
}

func TestP10AWorkerAdmitsOnlyWhatItCanHold(t *testing.T) {
	eachDriver(t, func(t *testing.T, s *shell) {
		s.capacity = "{memory: 300MiB}"
		s.configure("")
		contains(t, s.run(1, "limits: {memory: 1GiB}"+oneStep("true")).Error, "1GiB of memory", "sandbox.capacity")

		const billing = "credentials: [billing]"
		first := s.start(billing + mayPoll + oneStep("echo begun; "+awaitFlag+"; curl -fsS -d x http://api.test/held"))
		s.printed(first, "begun")
		second := s.start(billing + oneStep("echo begun; sleep 1000"))
		s.queued(second)
		s.listed(second, "ls", "--json").has(t, map[string]string{"status": `"queued"`, "queued": ""})
		contains(t, s.out("ls"), "queued", "256MiB of memory")
		contains(t, s.out("show", second), "256MiB of memory")

		// The next server knows that the room is taken.
		s.out("stop")
		third := s.start(billing + oneStep("true"))
		s.queued(third)
		s.out("cancel", third)
		equal(t, "a task cancelled in the queue", s.wait(1, third).Status, task.Cancelled)
		for _, id := range []string{second, third} {
			equal(t, "a queued task's leases and sandboxes", len(s.records(id, journal.KindLease))+len(s.records(id, journal.KindSandbox)), 0)
		}

		s.service.flag.Store(true)
		ask := s.parked(first, 1)
		if s.driver.isVM() { // which gives up its room, and must queue to go on
			s.printed(second, "begun")
			leases := s.leaseStates(first, "billing")
			s.out("approve", ask.ID)
			s.queued(first)
			equal(t, "leases after queueing again", s.leaseStates(first, "billing"), leases)
			s.service.never(t, "/held")
			s.out("cancel", second)
			s.wait(0, first)
			s.keepHistory(first, "queued")
		} else {
			s.queued(second)
			s.out("approve", ask.ID)
			s.wait(0, first)
			s.printed(second, "begun")
			equal(t, "its reason once it runs", s.show(second).Queued, "")
			s.out("cancel", second)
		}
		s.tornDown(second)
		s.service.once(t, "/held")
	}, ownServer)
}

func TestIsolationIsRaisedOrRefusedAndNeverLowered(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		driver        driver
		minimum, task string
		// One of these: how the isolation begins, or why the task is refused.
		gets, refusal string
		hideRunsc     bool
	}{
		"the task raises":           {driver: container, task: "gvisor", gets: "gvisor"},
		"the task cannot lower":     {driver: gvisor, task: "container", gets: "gvisor"},
		"the minimum raises":        {driver: container, minimum: "isolation: gvisor", task: "container", gets: "gvisor"},
		"the task wants too much":   {driver: container, task: "gvisor", hideRunsc: true, refusal: "the task asks for the isolation gvisor"},
		"the minimum is too much":   {driver: container, minimum: "isolation: gvisor", hideRunsc: true, refusal: "sandbox.minimum.isolation is"},
		"the runtime is new enough": {driver: container, minimum: "runc: 1.0.0, jailed: true", gets: "container"},
		"the runtime is too old":    {driver: container, minimum: "runc: 999", refusal: "older than sandbox.minimum.runc"},
		"the kernel is too old":     {driver: qemu, minimum: "kernel: 999", refusal: "older than sandbox.minimum.kernel"},
	} {
		t.Run(name, func(t *testing.T) {
			parallel(t)
			s := newShell(t, under(c.driver))
			s.minimum = "{" + c.minimum + "}"
			s.configure("")
			if c.hideRunsc {
				s.onlyOnPath("git")
			}
			text := oneStep("true")
			if c.task != "" {
				text += "isolation: " + c.task
			}
			if c.refusal != "" {
				s.refused(text, c.refusal)
			} else if got := s.run(0, text).Isolation; !strings.HasPrefix(got, c.gets) {
				t.Errorf("the isolation is %s, want %s", got, c.gets)
			}
		})
	}
}

// refused runs a task that must fail before it has a sandbox.
func (s *shell) refused(text, cause string) {
	s.t.Helper()
	state := s.run(1, text)
	contains(s.t, state.Error, cause)
	equal(s.t, "records of a sandbox", len(s.records(state.ID, journal.KindSandbox)), 0)
}

func TestAMinimumRefusesAVMMThatCannotBeJailed(t *testing.T) {
	parallel(t)
	s := newShell(t, aboutTheVM, ownServer)
	// A cache of its own, so that what is learnt of this host stays here.
	cache := filepath.Join(s.dir, "cache")
	s.bin, s.env["SLUICE_CACHE"], s.minimum = filepath.Join(s.dir, "bin"), cache, "{jailed: true}"
	s.configure("")
	writeFile(t, filepath.Join(s.bin, "sluice-jail"), "#!/bin/sh\necho no namespaces here; exit 1\n", 0o755)
	writeFile(t, filepath.Join(s.bin, "sluice-guest"), "", 0o755)
	must(t, errors.Join(install(binDir+"/sluice", s.bin+"/sluice"), os.Mkdir(cache, 0o700)))
	for _, name := range []string{"kit.json", "kernels", "images"} {
		must(t, os.Symlink(filepath.Join(cacheDir, name), filepath.Join(cache, name)))
	}
	s.refused(oneStep("true"), "sandbox.minimum.jailed is set")
}
