package runner

import (
	"context"
	"fmt"
	"strings"

	"github.com/sluice-run/sluice/internal/changecheck"
	"github.com/sluice-run/sluice/internal/task"
	"github.com/sluice-run/sluice/internal/taskfile"
)

// mayAsk reports whether the task's steps may turn to a person of their own accord.
func (c *setting) mayAsk() bool { return c.file.Mode != taskfile.ReadOnly && c.file.Limits.Asks > 0 }

func (c *setting) askingTools() []hostTool {
	if !c.mayAsk() {
		return []hostTool{c.scopeTool()}
	}
	return []hostTool{c.scopeTool(), c.accessTool(), c.questionTool()}
}

// hint follows the reason in a 403.
func (c *setting) hint(step int) string {
	switch {
	case c.file.Steps[step].Setup:
		return ""
	case !c.mayAsk():
		return "`sluice scope` shows what this step may do.\n"
	}
	return "`sluice scope` shows what this step may do. `sluice request-access RULE REASON` asks a person for more, though never for what is denied, " +
		"and `sluice ask-human QUESTION` asks how to go on.\n"
}

// storeWords keeps a step's own words for a card, without any secret that is seen in them.
func (s *session) storeWords(what, text string, most int) (task.Blob, error) {
	switch text = strings.TrimSpace(text); {
	case text == "":
		return task.Blob{}, toolFailure(fmt.Sprintf("the %s is empty", what))
	case len(text) > most:
		return task.Blob{}, toolFailure(fmt.Sprintf("the %s has %d bytes, and the limit is %d; make it shorter", what, len(text), most))
	}
	return s.store.Put(strings.NewReader(changecheck.Mask(text)))
}

// earlier returns the latest ask that matches, if it waits or was closed. A call that
// is brought again finds its own so, and one that is repeated troubles nobody twice.
func (b *book) earlier(match func(*askEntry) bool) (id string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.earlierLocked(match)
}

func (b *book) earlierLocked(match func(*askEntry) bool) (id string) {
	if e := b.findLast(func(e *askEntry) bool { return (e.closed || e.open()) && match(e) }); e != nil {
		return e.ID
	}
	return ""
}

// raise puts an ask to people, unless one that matches has been, and has the step paused.
func (s *session) raise(exchange uint64, ask task.Ask, match func(*askEntry) bool) (string, error) {
	s.book.mu.Lock()
	defer s.book.mu.Unlock()
	if id := s.book.earlierLocked(match); id != "" {
		return id, nil
	}
	id, err := s.holdLocked(exchange, ask)
	if err != nil {
		return "", toolFailure(err.Error())
	}
	return id, nil
}

// holdLocked makes an ask of a running step, within the task's limit, and has the step paused.
func (s *session) holdLocked(exchange uint64, ask task.Ask) (string, error) {
	if !s.book.takeOne(countAsks, s.file.Limits.Asks) {
		s.overAsked.Store(true)
		return "", fmt.Errorf("it needs approval, and %w", s.over(limitAsks))
	}
	id, err := s.askLocked(exchange, ask)
	if err == nil {
		select {
		case s.book.asked <- struct{}{}:
		default:
		}
	}
	return id, err
}

// closing waits until an ask is closed and its step runs again.
func (s *session) closing(ctx context.Context, id string) (askEntry, error) {
	if _, err := (desk{s.book, s}).Await(ctx, id); err != nil {
		return askEntry{}, err
	}
	s.book.mu.Lock()
	defer s.book.mu.Unlock()
	return *s.book.find(id), nil
}
