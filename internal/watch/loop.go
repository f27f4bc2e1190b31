package watch

import (
	"fmt"
	"slices"

	"github.com/sluice-run/sluice/internal/task"
)

const (
	// maxPeriod is the longest sequence whose repeats are seen.
	maxPeriod = 4
	// patience is how many repeats with a wait between them count as one without.
	patience = 10
)

// loop finds one thing, or a short sequence, that is done over and over.
type loop struct {
	// recent has the latest first.
	recent []event
	// sinceWait counts the events since there was a wait, if waited says that there was one.
	sinceWait int
	waited    bool
	// runs has, for each period, the events that have repeated the one so far before them.
	runs  [maxPeriod]struct{ events, weight int64 }
	worst repeats
}

type event struct{ key, text string }

// repeats is a sequence, how often it was done, and how much that counts for.
type repeats struct {
	sequence     []event
	times, score int64
}

func (l *loop) wait() { l.waited, l.sinceWait = true, 0 }

func (l *loop) add(key, text string) {
	before := l.recent
	l.recent = append([]event{{key, text}}, before[:min(len(before), maxPeriod-1)]...)
	for i := range before {
		run, period := &l.runs[i], int64(i+1)
		switch {
		case before[i].key != key:
			run.events, run.weight = 0, 0
			continue
		case l.waited && l.sinceWait <= i:
			run.weight++
		default:
			run.weight += patience
		}
		run.events++
		if score := 1 + run.weight/patience/period; score > l.worst.score {
			l.worst = repeats{sequence: l.recent[:period], times: 1 + run.events/period, score: score}
		}
	}
	l.sinceWait++
}

func (r repeats) describe(noun string) (seen string, notes []string) {
	if len(r.sequence) > 1 {
		noun = fmt.Sprintf("%d %ss", len(r.sequence), noun)
	}
	seen = fmt.Sprintf("The task made the same %s %s times in a row.", noun, task.Thousands(r.times))
	if r.score < r.times {
		seen += fmt.Sprintf(" As it waited between them, they count as %s.", task.Thousands(r.score))
	}
	for _, e := range slices.Backward(r.sequence) {
		notes = append(notes, "repeated: "+e.text)
	}
	return seen, notes
}
