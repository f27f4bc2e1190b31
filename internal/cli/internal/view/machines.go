package view

import (
	"fmt"
	"time"

	"github.com/sluice-run/sluice/internal/control"
)

// Machines writes a table of a cluster's machines.
func (s *Screen) Machines(machines []control.Machine, now time.Time) {
	rows := [][]cell{cells(Dim, "NAME", "ID", "ROLE", "STATE", "TASKS", "HEARD")}
	for _, m := range machines {
		role, state, tasks := "server", string(m.State), "-"
		if m.Worker && m.Server {
			role = "server, worker"
		} else if m.Worker {
			role = "worker"
		}
		if m.Worker && m.State.Lives() {
			tasks = fmt.Sprint(m.Tasks)
		}
		if m.Halted && m.State.Lives() {
			state += ", halted"
		}
		rows = append(rows, append([]cell{{m.Name, Bold}}, cells(Plain, m.Host, role, state, tasks, span(max(0, now.Sub(m.Heard)))+" ago")...))
	}
	s.table("", rows)
}
