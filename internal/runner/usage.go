package runner

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/sluice-run/sluice/internal/journal"
	"github.com/sluice-run/sluice/internal/task"
)

// maxInline is the longest input or result of a tool that its record holds.
const maxInline = 2 << 10

// modelUse is what the journal says of a task's model calls.
type modelUse struct {
	steps []task.StepUsage
	// delegated is what each sub-task that has ended used. The budget has that from the family.
	delegated []task.StepUsage
	// results has the key of each tool result.
	results map[string]bool
	// stopped says which budget has run out.
	stopped string

	// unpriced has the models that the log has been told of. asking is the context
	// of the call that last asked for more. Neither is in the journal.
	unpriced map[string]bool
	asking   context.Context
}

func newModelUse() modelUse { return modelUse{results: map[string]bool{}, unpriced: map[string]bool{}} }

// apply counts a reservation as an estimated call until it is settled, which
// after a crash is never.
func (m *modelUse) apply(r journal.Record) {
	var change task.Usage
	switch r.Kind {
	case journal.KindModel:
		change = task.Usage{Calls: 1, Input: r.Reserved.Tokens, Cost: r.Reserved.Cost, Estimated: 1}
	case journal.KindUsage:
		change = r.Usage.Plus(task.Usage{Calls: -1, Input: -r.Reserved.Tokens, Cost: -r.Reserved.Cost, Estimated: -1})
	case journal.KindToolResult:
		m.results[r.Tool.Key] = r.Tool.Key != ""
		return
	case journal.KindResult:
		if used := r.SubTask.Result.Usage; used != nil {
			m.delegated = append(m.delegated, task.StepUsage{Step: r.Action, Usage: *used})
		}
		return
	case journal.KindBudget:
		m.stopped = r.Reason
		return
	default:
		return
	}
	i := slices.IndexFunc(m.steps, func(s task.StepUsage) bool { return s.Step == r.Step })
	if i < 0 {
		i, m.steps = len(m.steps), append(m.steps, task.StepUsage{Step: r.Step})
	}
	m.steps[i].Usage = m.steps[i].Plus(change)
}

// usage returns what the task and its ended sub-tasks have used, or nil if they have called no model.
func (b *book) usage() *task.Used {
	b.mu.Lock()
	defer b.mu.Unlock()
	all := modelUse{steps: slices.Concat(b.models.steps, b.models.delegated)}
	if len(all.steps) == 0 {
		return nil
	}
	return &task.Used{Usage: all.total(), Steps: all.steps}
}

func (m *modelUse) total() (total task.Usage) {
	for _, step := range m.steps {
		total = total.Plus(step.Usage)
	}
	return total
}

// ledger is the task's budget and record, as one step's model calls see them.
type ledger struct {
	*setting
	step string
}

func (l ledger) Tool(r journal.Record, content string) (err error) {
	b := l.book
	b.mu.Lock()
	known := b.models.results[r.Tool.Key]
	b.mu.Unlock()
	if known {
		return nil
	}
	if len(content) <= maxInline && utf8.ValidString(content) {
		r.Tool.Content = content
	} else if r.Tool.Blob, err = l.store.Put(strings.NewReader(content)); err != nil {
		return err
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.models.results[r.Tool.Key] { // a call beside this one brought it too
		return nil
	}
	r.Step = l.step
	return b.recordLocked(r)
}

func (l ledger) Unpriced(provider, model string) {
	const most = 10
	b, name := l.book, provider+" "+model
	b.mu.Lock()
	fresh := !b.models.unpriced[name] && len(b.models.unpriced) < most
	if fresh {
		b.models.unpriced[name] = true
	}
	b.mu.Unlock()
	if fresh {
		l.warn(fmt.Sprintf("the price of the model %s is not known, so it is charged as the dearest of its kind; set it under models.%s.prices in sluice.yml", model, provider))
	}
}
