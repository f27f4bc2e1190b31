package control

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/sluice-run/sluice/internal/journal"
	"github.com/sluice-run/sluice/internal/rules"
	"github.com/sluice-run/sluice/internal/store"
	"github.com/sluice-run/sluice/internal/task"
	"github.com/sluice-run/sluice/internal/taskfile"
	"github.com/sluice-run/sluice/policy"
)

// Suggestion is the narrowest scope that covers what a task was let do.
type Suggestion struct {
	Task  string      `json:"task"`
	Allow []rules.Use `json:"allow"`
	// Ask holds the task's ask rules for tools and changes, which would pass without them.
	Ask []string `json:"ask,omitempty"`
	// Deny holds the task's own deny rules, which stay.
	Deny  []string `json:"deny"`
	Notes []string `json:"notes,omitempty"`
}

// Suggest reads a scope off the journal of a task that has ended, and its sub-tasks'.
func (c *Control) Suggest(ctx context.Context, id string) (Suggestion, error) {
	record, err := c.record(id)
	if err != nil {
		return Suggestion{}, err
	}
	state, err := c.Get(ctx, id)
	if err != nil {
		return Suggestion{}, err
	}
	if !state.Status.Final() {
		return Suggestion{}, Errorf(Conflict, "task %s is still %s, so what it needs is not known yet; `sluice wait %s` waits for it", id, state.Status, id)
	}
	s := suggester{Suggestion: Suggestion{Task: id, Deny: []string{}}, store: record, held: map[uint64]journal.Record{}}
	if err := journal.ReadFamily(id, c.record, s.read); err != nil {
		return Suggestion{}, err
	}
	s.Allow = s.tally.Uses()
	if s.refused > 0 {
		s.Notes = append(s.Notes, fmt.Sprintf("requests that were refused are left out: %d", s.refused))
	}
	return s.Suggestion, nil
}

type suggester struct {
	Suggestion
	store *store.Task
	tally rules.Tally
	// held has the requests that asked, by exchange, until they are sent.
	held    map[uint64]journal.Record
	refused int
	begun   bool
}

func (s *suggester) read(r journal.Record, _ task.Head) error {
	request, held := s.held[r.Exchange]
	switch {
	case r.Kind == journal.KindStart && !s.begun:
		s.begun = true
		return s.keepRules(*r.Start)
	case r.Kind == journal.KindSending && held:
		delete(s.held, r.Exchange)
		return s.count(request, true)
	case r.Kind != journal.KindRequest:
	case r.Verdict == policy.Allow.String():
		return s.count(r, r.Approval != "")
	case r.Verdict == policy.Ask.String():
		s.held[r.Exchange] = r
	default:
		s.refused++
	}
	return nil
}

func (s *suggester) count(request journal.Record, approved bool) error {
	for _, need := range request.Needs {
		if call, isTool := strings.CutPrefix(need, "tool: "); isTool {
			name, _, _ := strings.Cut(call, " ")
			need = "tool: " + name // a call's arguments seldom recur
		}
		if need != journal.NeedsHTTP {
			s.tally.Rule(need, approved)
			continue
		}
		action, err := policy.ParseAction(request.Action)
		if err != nil {
			return err
		}
		s.tally.Request(action, approved)
	}
	return nil
}

// keepRules carries over what would be lost if the suggestion replaced the task's scope.
func (s *suggester) keepRules(signed task.Signed[task.Start]) error {
	start, err := signed.Unverified()
	if err != nil {
		return err
	}
	text, err := s.store.Read(start.File)
	if err != nil {
		return err
	}
	file, err := taskfile.Parse(start.FileName, text)
	if err != nil {
		return err
	}
	s.Deny = ruleTexts(file.Scope.Deny)
	kept := slices.DeleteFunc(slices.Clone(file.Scope.Ask), func(rule policy.Rule) bool {
		return !strings.HasPrefix(rule.String(), "tool: ") && !strings.HasPrefix(rule.String(), "change: ")
	})
	if s.Ask = ruleTexts(kept); len(kept) < len(file.Scope.Ask) {
		s.Notes = append(s.Notes, "the task's ask rules for requests are left out; keep those that a person should still answer")
	}
	if len((policy.Scope{Ask: kept}).Approvers()) > 0 {
		s.Notes = append(s.Notes, "the approvers of the task's ask rules are left out; add them again")
	}
	return nil
}
