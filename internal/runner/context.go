package runner

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/sluice-run/sluice/internal/journal"
	"github.com/sluice-run/sluice/internal/store"
	"github.com/sluice-run/sluice/internal/task"
	"github.com/sluice-run/sluice/internal/wire"
)

// maxFeedback is how much of a failed step's output the next round gets.
const maxFeedback = 32 << 10

// inform puts the files of the task's context in the sandbox, once. Setup steps
// must not see them, since other tasks get what those leave.
func (s *session) inform(ctx context.Context) error {
	if len(s.start.Context) == 0 || s.book.progress().informed {
		return nil
	}
	names := slices.Sorted(maps.Keys(s.start.Context))
	for _, name := range names {
		data, err := s.store.Read(s.start.Context[name])
		if err == nil {
			err = s.link.Put(ctx, wire.Put{Name: name, Data: data})
		}
		if err != nil {
			return err
		}
	}
	return s.book.record(journal.Record{Kind: journal.KindContext, Paths: names})
}

// feedback says why the task was sent back, with the end of that step's output.
// It is empty outside a further round.
func (s *session) feedback() (string, error) {
	back := s.course().sentBack
	if back == nil {
		return "", nil
	}
	output, cut, err := outputOf(s.store, back.Number)
	exit := s.book.progress().exits[back.Number]
	heading := "Its output:"
	if cut {
		heading = "The end of its output:"
	}
	return "The step " + code(exit.Step) + " failed: " + exit.Reason + ". " + heading + "\n\n" + output, err
}

// outputOf returns the end of what a turn printed when it last ran, as text.
func outputOf(t *store.Task, turn int) (text string, cut bool, err error) {
	var tail []byte
	_, err = t.ReadLog(0, func(event task.Event) error {
		switch {
		case event.Stage == stageResume && event.Turn <= turn:
			tail, cut = nil, false
		case event.Kind == task.EventOutput && event.Turn == turn:
			if tail = append(tail, event.Data...); len(tail) > maxFeedback {
				tail, cut = tail[len(tail)-maxFeedback:], true
			}
		}
		return nil
	})
	return strings.ReplaceAll(strings.ToValidUTF8(string(tail), "\uFFFD"), "\x00", ""), cut, err
}
