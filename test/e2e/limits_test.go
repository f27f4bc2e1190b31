//go:build integration

package e2e

import (
	"fmt"
	"slices"
	"testing"
)

// hog is a script that wants more than its limit.
type hog struct {
	name, script string
	// limits are beyond those of a small task, and cause is in the error.
	limits []string
	cause  string
	// quick lists the drivers that try it without the tag "full".
	quick []driver
}

// Only the fork bomb would not stop by itself.
const forkBomb = "bomb() { bomb | bomb & }; bomb 2>/dev/null; exec sleep 1000"

func hogs() []hog {
	const (
		processes = "process limit of 100; raise limits.processes"
		memory    = "memory limit of 256MiB; raise limits.memory"
	)
	return []hog{
		{"fork bomb", forkBomb, nil, processes, []driver{qemu, firecracker, gvisor, container}},
		{"threads", `python3 -c '
import threading, time
for _ in range(300):
    try: threading.Thread(target=time.sleep, args=[1000]).start()
    except RuntimeError: break'`, nil, processes, nil},
		{"memory hog", `python3 -c '
import time
kept = [b"x" * (1 << 20) for _ in range(1024)]
time.sleep(1000)'`, nil, memory, []driver{qemu, firecracker, gvisor, container}},
		{"small memory hogs", `for n in $(seq 24); do dd if=/dev/zero bs=24M 2>/dev/null | sleep 1000 & done; wait`, nil, memory, nil},
		{"disk filler", "head -c 1G /dev/zero >/tmp/full", nil, "disk limit of 384MiB; raise limits.disk", []driver{qemu, firecracker, container}},
		{"log flood", "yes", []string{"output: 1MiB"}, "output limit of 1MiB; raise limits.output", []driver{container}},
		{"busy loop", "while :; do :; done", []string{fmt.Sprintf("time: %ds", 8*slowness)}, "s; raise limits.time", []driver{container}},
	}
}

func TestP10AHogEndsAtItsLimitWhileItsNeighbourFinishes(t *testing.T) {
	t.Parallel()
	for _, d := range drivers(t) {
		for _, h := range hogs() {
			if full || slices.Contains(h.quick, d) {
				t.Run(string(d)+"/"+h.name, func(t *testing.T) {
					parallel(t)
					newShell(t, under(d)).tryHog(h)
				})
			}
		}
	}
}

func (s *shell) tryHog(h hog) {
	if h.script == forkBomb && !asRoot && !s.driver.isVM() {
		// Nothing outside bounds this sandbox.
		h.script = "for n in $(seq 300); do (sleep 1000 &) 2>/dev/null || break; done; exec sleep 1000"
	}
	neighbour := s.start(mayPoll + oneStep("echo ready; "+awaitFlag+"; sleep 1; echo done >done"))
	s.printed(neighbour, "ready")
	id := s.start(mayPoll + small(append(h.limits, "processes: 100")...) + oneStep("echo kept >kept; echo ready; "+awaitFlag+"\n"+h.script))
	s.printed(id, "ready")
	if asRoot {
		if s.checkGroup(id); s.t.Failed() {
			s.t.FailNow() // before the hog is let loose
		}
	}
	s.service.flag.Store(true)
	equal(s.t, "the neighbour's work", s.git("show", s.wait(0, neighbour).Branch+":done"), "done")
	contains(s.t, s.wait(1, id).Error, h.cause)
	contains(s.t, s.out("diff", id), "+kept")
}

func TestP10WhatTheHostKeepsForATaskCountsAgainstItsDisk(t *testing.T) {
	t.Parallel()
	const tiny, held = "limits: {disk: 64MiB}", "curl -d x http://api.test/held"
	for name, c := range map[string]struct {
		driver      driver
		text, cause string
	}{
		"log": {container, tiny + oneStep("head -c 100M /dev/zero; sleep 1000"), "disk limit of 64MiB"},
		"spool": {container, tiny + "\nscope: {allow: [{http: GET http://api.test/bulk}]}" + oneStep(`
curl -s http://api.test/bulk | (head -c 1 >/tmp/begun; sleep 1000) &
until [ -s /tmp/begun ]; do sleep 0.1; done; `+held), "parked, with its snapshot and spool"},
		"snapshot": {qemu, oneStep("dd if=/dev/zero of=/tmp/most bs=4M count=80 oflag=direct; " + held), "parked, with its snapshot and spool"},
	} {
		t.Run(name, func(t *testing.T) {
			parallel(t)
			s := newShell(t, under(c.driver))
			contains(t, s.wait(1, s.start(c.text)).Error, c.cause, "raise limits.disk")
			s.service.never(t, "/held")
		})
	}
}
