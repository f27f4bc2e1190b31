package control

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strings"

	enumspb "go.temporal.io/api/enums/v1"

	"github.com/sluice-run/sluice/internal/approval"
	"github.com/sluice-run/sluice/internal/config"
	"github.com/sluice-run/sluice/internal/journal"
	"github.com/sluice-run/sluice/internal/store"
	"github.com/sluice-run/sluice/internal/task"
	"github.com/sluice-run/sluice/internal/taskfile"
	"github.com/sluice-run/sluice/policy"
)

// Setting returns a task under its operator's file as that is now. The error is
// fs.ErrNotExist once the task has ended and every place has been told so.
func (c *Control) Setting(ctx context.Context, id string) (approval.Setting, error) {
	record, err := c.record(id)
	if err != nil {
		return approval.Setting{}, err
	}
	origin, err := record.Origin()
	if errors.Is(err, fs.ErrNotExist) {
		origin, err = record.OutboxOrigin()
	}
	if err != nil {
		return approval.Setting{}, err
	}
	cfg, err := config.Load(origin.Config)
	if err != nil {
		// Not wrapped: a missing file must not pass for an ended task.
		return approval.Setting{}, errors.New("the task's configuration must be mended first: " + err.Error())
	}
	start, err := c.signedStart(ctx, record)
	return approval.Setting{Start: start, Config: cfg, Env: origin.Env}, err
}

// signedStart reads a task's start from its journal or, until it is planned, from its history.
func (c *Control) signedStart(ctx context.Context, record *store.Task) (task.Start, error) {
	var signed *task.Signed[task.Start]
	enough := errors.New("only the first record is wanted")
	// Whatever keeps the journal from answering, the history has the same start.
	_, _ = journal.Read(record.JournalDir(), func(r journal.Record, _ task.Head) error {
		signed = r.Start
		return enough
	})
	if signed == nil {
		events := c.temporal.GetWorkflowHistory(ctx, record.ID(), "", false, enumspb.HISTORY_EVENT_FILTER_TYPE_ALL_EVENT)
		if !events.HasNext() {
			return task.Start{}, NoSuchTask(record.ID())
		}
		event, err := events.Next()
		if isNotFound(err) {
			return task.Start{}, NoSuchTask(record.ID())
		} else if err != nil {
			return task.Start{}, fmt.Errorf("read the start of task %s: %w", record.ID(), err)
		}
		signed = new(decode[task.Signed[task.Start]](first(event.GetWorkflowExecutionStartedEventAttributes().GetInput())))
	}
	start, err := signed.Verify(c.home.PublicKeys()...)
	if err != nil || start.ID != record.ID() {
		return task.Start{}, Errorf(NotFound, "the start of task %s is %v", record.ID(), task.ErrSignature)
	}
	return start, nil
}

// Card returns all that a person is shown of an ask that waits.
func (c *Control) Card(ctx context.Context, askID string) (approval.Card, error) {
	ask, err := c.Approval(ctx, askID)
	if err != nil {
		return approval.Card{}, err
	}
	setting, err := c.Setting(ctx, ask.Task)
	if err != nil {
		// The operator can still read it, if not who else may decide.
		state, err := c.Get(ctx, ask.Task)
		return approval.Card{Ask: ask, Name: state.Name, Repo: state.Repo, Requester: state.Requester, Outcome: approval.Waiting}, err
	}
	cards, err := c.Cards(setting, []task.Ask{ask}, nil)
	if err != nil {
		return approval.Card{}, err
	}
	return cards[0], nil
}

// Cards returns a card for each of a task's asks that wait, and then for each that
// no longer does. Some may be its sub-tasks', which have the same approvers.
func (c *Control) Cards(s approval.Setting, waiting, closed []task.Ask) ([]approval.Card, error) {
	if len(waiting)+len(closed) == 0 {
		return nil, nil
	}
	_, file, err := c.taskFile(s.Start)
	if err != nil {
		return nil, err
	}
	var cards []approval.Card
	read := map[string]*answers{}
	for i, ask := range append(waiting[:len(waiting):len(waiting)], closed...) {
		owner, _ := task.TaskOfAsk(ask.ID)
		record, err := c.record(owner)
		if err != nil {
			return nil, err
		}
		panel, past := approval.NewPanel(s.Start, file, s.Config, ask), read[owner]
		card := approval.Card{Ask: ask, Name: s.Start.Name, Repo: s.Start.Repo.Location, Requester: s.Start.Requester,
			Needs: panel.Needs, Outcome: approval.Waiting, Open: record.Open}
		if account := s.Start.Account(); account != "" {
			card.Requester = panel.Name(account)
		}
		waits := i < len(waiting)
		if past == nil && (!waits || panel.TakesSeveral()) {
			if past, err = c.readAnswers(record); err != nil {
				return nil, err
			}
			read[owner] = past
		}
		if !waits {
			card.Outcome, card.Decision = past.outcome(ask.ID)
		} else if past != nil {
			card.Votes = panel.Voters(past.votes[ask.ID])
		}
		cards = append(cards, card)
	}
	return cards, nil
}

func (c *Control) taskFile(start task.Start) (*store.Task, *taskfile.File, error) {
	record, err := c.record(start.ID)
	if err != nil {
		return nil, nil, err
	}
	text, err := record.Read(start.File)
	if err != nil {
		return nil, nil, err
	}
	file, err := taskfile.Parse(start.FileName, text)
	return record, file, err
}

// answers is what a journal says people answered, by the ask's ID.
type answers struct {
	votes map[string][]task.Decision
	// decisions has nil for an ask that expired.
	decisions map[string]*task.Decision
}

func (c *Control) readAnswers(record *store.Task) (*answers, error) {
	a := &answers{votes: map[string][]task.Decision{}, decisions: map[string]*task.Decision{}}
	_, err := journal.Read(record.JournalDir(), func(r journal.Record, _ task.Head) error {
		if r.Kind == journal.KindDecision {
			a.decisions[r.Approval] = a.covering(r)
		}
		if r.Decision == nil {
			return nil
		}
		d, err := r.Decision.Verify(c.home.PublicKeys()...)
		if r.Kind == journal.KindVote {
			a.votes[r.Approval] = append(a.votes[r.Approval], d)
		} else {
			a.decisions[r.Approval] = &d
		}
		return err
	})
	return a, err
}

// covering returns the approval for the task that closed an ask of which it was not
// made. The record's reason ends in its ID.
func (a *answers) covering(r journal.Record) *task.Decision {
	id := r.Reason[strings.LastIndex(r.Reason, " ")+1:]
	if r.Verdict != policy.Allow.String() || a.decisions[id] == nil {
		return nil
	}
	d := *a.decisions[id]
	d.Ask, d.Reason = r.Approval, "with approval "+id
	return &d
}

func (a *answers) outcome(askID string) (approval.Outcome, *task.Decision) {
	switch d, closed := a.decisions[askID]; {
	case d != nil && d.Approve:
		return approval.Approved, d
	case d != nil:
		return approval.Denied, d
	case closed:
		return approval.Expired, nil
	}
	return approval.Withdrawn, nil
}

// Glance is Get, and also says whether the task is still: it will not change until a
// person answers, a timer fires or it is cancelled.
func (c *Control) Glance(ctx context.Context, id string) (state task.State, still bool, err error) {
	reply, err := c.temporal.DescribeWorkflowExecution(ctx, id, "")
	if isNotFound(err) {
		return state, false, NoSuchTask(id)
	} else if err != nil {
		return state, false, fmt.Errorf("read task %s: %w", id, err)
	}
	if state, still, err = c.withSubTasks(ctx, reply, 0); err == nil && state.Status.Final() {
		state, err = c.Get(ctx, id) // with its answer
	}
	return state, still, err
}
