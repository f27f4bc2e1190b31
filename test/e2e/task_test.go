//go:build integration

package e2e

import (
	"crypto/rand"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/sluice-run/sluice/internal/journal"
	"github.com/sluice-run/sluice/internal/task"
)

// oneStep returns the steps of a task that only runs script.
func oneStep(script string) string {
	return "\nsteps:\n  - name: only\n    run: |\n      " + strings.ReplaceAll(strings.TrimSpace(script), "\n", "\n      ") + "\n"
}

// The size of every sandbox here, since each size of VM costs a boot.
const smallMemory, smallDisk = 256 << 20, 384 << 20

// small returns the limits of a task of that size, with more.
func small(more ...string) string {
	size := fmt.Sprintf("cpus: 1, memory: %dMiB, disk: %dMiB", smallMemory>>20, smallDisk>>20)
	return "\nlimits: {" + strings.Join(append(more, size), ", ") + "}\n"
}

// taskFile writes a task outside the repository. Without limits, it is small.
func (s *shell) taskFile(text string) string {
	s.t.Helper()
	if !strings.Contains(text, "limits:") {
		text += small()
	}
	path := filepath.Join(s.dir, rand.Text(), "task.yml")
	writeFile(s.t, path, text, 0o644)
	return path
}

// run follows a task to its end, which must have the exit code and leave nothing.
func (s *shell) run(code int, text string, args ...string) task.State {
	s.t.Helper()
	stdout, _ := s.sluice(code, append([]string{"run", s.taskFile(text), "--json"}, args...)...)
	state := decode[task.State](s.t, stdout)
	s.tornDown(state.ID)
	return state
}

// start starts a task and returns its ID.
func (s *shell) start(text string, args ...string) string {
	s.t.Helper()
	id := strings.TrimSpace(s.out(append([]string{"run", s.taskFile(text), "--detach"}, args...)...))
	s.logOnFailure(id)
	return id
}

// logOnFailure has a test that fails show the task's log, and cancel it.
func (s *shell) logOnFailure(id string) {
	s.t.Cleanup(func() {
		if s.t.Failed() {
			log, _ := s.command("sluice", "logs", id).CombinedOutput()
			s.t.Logf("the log of task %s:\n%.6000s", id, log)
			_ = s.command("sluice", "cancel", id).Run() // it may have ended
		}
	})
}

// wait is run for a task that has been started.
func (s *shell) wait(code int, id string) task.State {
	s.t.Helper()
	stdout, _ := s.sluice(code, "wait", id, "--json")
	s.tornDown(id)
	return decode[task.State](s.t, stdout)
}

func (s *shell) show(id string) task.State {
	s.t.Helper()
	return decode[task.State](s.t, s.out("show", id, "--json"))
}

// until waits for a state, and fails at once if the task ends first.
func (s *shell) until(id, what string, reached func(task.State) bool) (state task.State) {
	s.t.Helper()
	eventually(s.t, what, func() bool {
		state = s.show(id)
		if !reached(state) && state.Status.Final() {
			s.t.Fatalf("the task ended before %s: %s %s", what, state.Status, state.Error)
		}
		return reached(state)
	})
	return state
}

// parked waits until the task has parked for its nth approval, and returns that.
// A parked task must run nothing and have no good token (P6, P8).
func (s *shell) parked(id string, n int) task.Ask {
	s.t.Helper()
	state := s.until(id, fmt.Sprint("parking for approval ", n), func(state task.State) bool {
		return state.Parked && len(state.Approvals) > 0 && state.Approvals[0].ID == task.AskID(id, n)
	})
	equal(s.t, "a parked task's status", state.Status, task.Waiting)
	s.atRest(id)
	s.tokensRefused()
	return state.Approvals[0]
}

// printed waits until the task's steps have printed text.
func (s *shell) printed(id, text string) {
	s.t.Helper()
	s.until(id, "the output "+text, func(task.State) bool { return strings.Contains(s.out("logs", id), text) })
}

func (s *shell) live(id string) string { return filepath.Join(s.home, "live", id) }

func (s *shell) journalDir(id string) string { return filepath.Join(s.home, "tasks", id, "journal") }

// tornDown checks that nothing is left of a task that has ended (P1, P6).
func (s *shell) tornDown(id string) {
	s.t.Helper()
	equal(s.t, "what is left of the sandbox", s.remains(id), nil)
	equal(s.t, "the task still has a live folder", exists(s.live(id)), false)
	s.tokensRefused()
}

// records returns the journal's records of a kind or, with "", all of them.
func (s *shell) records(id string, kind journal.Kind) (records []journal.Record) {
	s.t.Helper()
	_, err := journal.Read(s.journalDir(id), func(r journal.Record, _ task.Head) error {
		if kind == "" || r.Kind == kind {
			records = append(records, r)
		}
		return nil
	})
	must(s.t, err)
	return records
}

// leaseStates lists the states that the journal gives a credential's leases.
func (s *shell) leaseStates(id, credential string) string {
	s.t.Helper()
	var states []string
	for _, r := range s.records(id, journal.KindLease) {
		if r.Lease.Credential == credential {
			states = append(states, string(r.Lease.State))
		}
	}
	return strings.Join(states, " ")
}

// rawOutput returns what the task's steps printed, byte for byte.
func (s *shell) rawOutput(id string) string {
	s.t.Helper()
	var output []byte
	for _, event := range decode[[]task.Event](s.t, s.out("logs", id, "--json")) {
		output = append(output, event.Data...)
	}
	return string(output)
}
