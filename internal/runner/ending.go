package runner

import (
	"fmt"
	"slices"

	"github.com/sluice-run/sluice/internal/task"
)

// borneOut returns the ending that may go on record in place of one that is claimed.
// Nobody signs a claim, yet a parent acts on the record and a bundle vouches for it.
func (s *session) borneOut(claimed task.Ending) (task.Ending, error) {
	switch claimed.Status {
	case task.Failed, task.Denied, task.Cancelled:
		return claimed, nil
	case task.Succeeded:
	default:
		return task.Ending{Status: task.Failed, Error: fmt.Sprintf("it was ended as %.40q, which is no ending", claimed.Status)}, nil
	}
	var lack string
	switch err := s.planned(); {
	case err == nil:
		lack = s.shortOfSuccess()
	case task.IsPermanent(err):
		lack = err.Error()
	default:
		return claimed, err
	}
	if lack != "" {
		return task.Ending{Status: task.Failed, Error: "it was ended as a success, which its journal does not bear out: " + lack}, nil
	}
	return task.Ending{Status: task.Succeeded}, nil
}

// shortOfSuccess says what the journal lacks for the task to have succeeded, or returns "".
func (s *session) shortOfSuccess() string {
	switch p := s.book.progress(); {
	case !s.course().succeeded():
		return "its steps have not all ended well"
	case p.checked == nil:
		return "its change was not checked"
	case s.start.Delegated() && p.checked.Verdict == denial:
		return "its change was denied"
	case !s.withheld() && p.checked.Change.Commit != "" && p.published == nil:
		return "its change was not published"
	case s.book.unapproved(task.AskReport):
		return "nobody approved posting its answer"
	}
	return ""
}

// unapproved reports whether asks of a kind were made, and none was approved.
func (b *book) unapproved(kind task.AskKind) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	asks := slices.DeleteFunc(slices.Clone(b.asks), func(e *askEntry) bool { return e.Kind != kind })
	return len(asks) > 0 && !slices.ContainsFunc(asks, (*askEntry).approved)
}
