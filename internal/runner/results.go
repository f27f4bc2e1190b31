package runner

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/sluice-run/sluice/internal/journal"
	"github.com/sluice-run/sluice/internal/task"
	"github.com/sluice-run/sluice/internal/wire"
)

// Collect takes in the results of sub-tasks whose workflows have closed. It reads
// them from their journals, and ends any that a workflow left standing.
func (r *Runner) Collect(ctx context.Context, ref task.Ref, ids []string) (task.Collected, error) {
	return placed(ctx, r, ref, func(ctx context.Context, s *session) (task.Collected, error) {
		for _, sub := range s.book.awaited() {
			if !slices.Contains(ids, sub.ID) {
				continue
			}
			if err := s.takeResult(ctx, sub.ID, "its workflow closed before it had ended"); err != nil {
				return task.Collected{}, err
			}
		}
		return task.Collected{Usage: s.book.usage(), Journal: s.book.head()}, nil
	})
}

// endSubTasks ends those of a task that is ending (P6). None waits for another to succeed.
func (s *session) endSubTasks(ctx context.Context) {
	for _, sub := range s.book.awaited() {
		if err := s.takeResult(ctx, sub.ID, "its parent ended"); err != nil {
			s.warn(fmt.Sprintf("sub-task %s is left to end by itself: %v", sub.ID, err))
		}
	}
}

// takeResult cancels a sub-task for a reason, unless it has ended, and records what came of it.
func (s *session) takeResult(ctx context.Context, id, reason string) error {
	cancelled := task.Ending{Status: task.Cancelled, Error: reason}
	if _, err := s.runner.End(ctx, id, cancelled); err != nil {
		return err
	}
	child, err := readBook(s.runner.home, id)
	if err != nil {
		return fmt.Errorf("sub-task %s: %w", id, err)
	}
	// Whatever the parent learns of it, even how it ended, may hold what it has read.
	if err := s.mark(child.known.marks); err != nil {
		return err
	}
	result := task.Result{Ending: cancelled, Journal: child.subTasks.head}
	if ending := child.known.ending; ending != nil {
		result.Ending = *ending
	}
	if used := child.usage(); used != nil {
		result.Usage = &used.Usage
	}
	if err := errors.Join(s.takeText(child, &result), s.takePatch(child, &result)); err != nil {
		return err
	}
	name := task.SubTaskStep(id)
	err = s.book.record(journal.Record{
		Kind: journal.KindResult, Action: name, SubTask: &task.SubTask{ID: id, Result: &result}, Read: readVia(name, child.read.lines()),
	})
	if err == nil {
		s.note(name + " " + endingText(result.Ending))
	}
	return err
}

// takeText keeps the final message of a sub-task's agent, or else the end of its output.
func (s *session) takeText(child *book, result *task.Result) (err error) {
	p := child.known
	if last := len(p.exits) - 1; last >= 0 && p.exits[last].Answer.Size > 0 {
		result.Text = p.exits[last].Answer
		return copyBlob(child.store, s.store, result.Text)
	}
	if p.begun == 0 {
		return nil
	}
	text, cut, err := outputOf(child.store, p.begun-1)
	if cut {
		text = "…" + text
	}
	if err == nil && text != "" {
		result.Text, err = s.store.Put(strings.NewReader(text))
	}
	return err
}

func (s *session) takePatch(child *book, result *task.Result) error {
	checked := child.known.checked
	if checked == nil || checked.Change.Files == 0 {
		return nil
	}
	switch change := checked.Change; {
	case checked.Verdict == denial:
		result.Withheld = checked.Reason
	case change.Diff.Size > wire.MaxPut:
		result.Withheld = fmt.Sprintf("it takes %s, and the limit is %s; delegate less at a time", size(change.Diff.Size), size(wire.MaxPut))
		if result.Status == task.Succeeded {
			result.Ending = task.Ending{Status: task.Failed, Error: "its change is too large to hand back"}
		}
	default:
		result.Patch, result.Files = change.Diff, change.Files
		return copyBlob(child.store, s.store, change.Diff)
	}
	return nil
}
