package schema

import (
	"github.com/sluice-run/sluice/internal/task"
	"github.com/sluice-run/sluice/internal/yamlfile"
)

// Watch reads how much of each symptom pauses a task.
func Watch(n yamlfile.Node) task.Watch {
	watch := task.Watch{}
	fields := yamlfile.Fields{string(task.SymptomSent): func(n yamlfile.Node) { watch[task.SymptomSent] = n.Size(1<<10, 1<<40) }}
	for _, symptom := range []task.Symptom{task.SymptomCalls, task.SymptomRequests, task.SymptomRefusals} {
		fields[string(symptom)] = func(n yamlfile.Node) { watch[symptom] = n.Int(2, 1_000_000_000) }
	}
	n.Fields(fields)
	return watch
}
