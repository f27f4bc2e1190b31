package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/sluice-run/sluice/integrations/models"
	"github.com/sluice-run/sluice/internal/budget"
	"github.com/sluice-run/sluice/internal/gate"
	"github.com/sluice-run/sluice/internal/journal"
	"github.com/sluice-run/sluice/internal/task"
)

// The budgets, as a task.Raise names them.
const (
	budgetTask    = "task"
	budgetCeiling = "ceiling"
	budgetDay     = "day"
)

func (l ledger) Reserve(ctx context.Context, record journal.Record, least, most task.Spend) (models.Reservation, error) {
	record.Step = l.step
	request := budget.Request{
		Task: l.start.Root(), Repo: l.repoName(), Standing: l.book.standing, Least: least, Most: most,
		Limits: []budget.Limit{
			{Name: budgetTask, Spend: l.file.Limits.Budget},
			{Name: budgetCeiling, Spend: l.config.Budgets.Task},
			{Name: budgetDay, Spend: l.config.Budgets.Day, Daily: true},
		},
		Charge: func(reserved task.Spend) error {
			record.Reserved = reserved
			return l.book.record(record)
		},
	}
	for {
		changed := l.book.nextChange()
		if err := l.book.overBudget(); err != nil {
			return models.Reservation{}, gate.Refusal(err.Error())
		}
		hold, err := l.runner.budgets.Reserve(ctx, request)
		short, lacking := errors.AsType[budget.Shortfall](err)
		if err == nil {
			return models.Reservation{Spend: hold.Spend, Settle: func(r journal.Record) error {
				r.Step, r.Action, r.Reserved = l.step, record.Action, hold.Spend
				return hold.Settle(r.Usage.Spend(), func() error { return l.book.record(r) })
			}}, nil
		}
		if !lacking {
			return models.Reservation{}, err
		}
		if err := l.fallShort(ctx, short, least, changed); err != nil {
			return models.Reservation{}, err
		}
	}
}

// repoName is the same however a repository's address is spelt.
func (c *setting) repoName() string {
	if c.start.Repo.Local {
		return c.start.Repo.Location
	}
	location := c.start.Repo.Location
	if forge := c.findForge(); forge != nil {
		location = forge.cloneURL()
	}
	return strings.TrimSuffix(strings.TrimRight(strings.ToLower(location), "/"), ".git")
}

// fallShort stops the task or asks for more. If another call is asking already, it
// waits for news of that and returns nil.
func (l ledger) fallShort(ctx context.Context, short budget.Shortfall, needed task.Spend, changed <-chan struct{}) error {
	var question gate.Question
	var reasons []string
	for _, lack := range short {
		layer, stop := "operator", l.config.Budgets.Stop
		if lack.Name == budgetTask {
			layer, stop = "task", l.file.Limits.StopAtBudget
		}
		state, key, more := describeLack(lack, needed)
		if stop {
			reason := fmt.Sprintf("%s; raise %s", state, key)
			if err := l.book.record(journal.Record{Kind: journal.KindBudget, Step: l.step, Reason: reason}); err != nil {
				return err
			}
			return gate.Refusal(reason)
		}
		reasons = append(reasons, fmt.Sprintf("%s%s. Approving allows %s.", strings.ToUpper(state[:1]), state[1:], more))
		question.Raises = append(question.Raises, lack.Raise)
		if !slices.Contains(question.Layers, layer) {
			question.Layers = append(question.Layers, layer)
		}
	}
	question.Reason = strings.Join(reasons, " ")
	other, mine := l.book.askForMore(ctx)
	if mine {
		return question
	}
	select {
	case <-changed:
	case <-other:
	case <-ctx.Done():
	}
	return context.Cause(ctx)
}

// describeLack says how a budget stands, which key sets it, and what its raise adds.
func describeLack(lack budget.Lack, needed task.Spend) (state, key, more string) {
	who, whose, prefix, file := "the task has used", "its budget", "limits.", ""
	if lack.Daily {
		who, whose, prefix, file = "the repository's tasks have used", "the day's budget", "budgets.day.", " in sluice.yml"
	} else if lack.Name == budgetCeiling {
		whose, prefix, file = "the operator's ceiling", "budgets.task.", " in sluice.yml"
	}
	var states, keys, mores []string
	add := func(name string, used, limit, need, extra, to string) {
		states = append(states, fmt.Sprintf("%s %s of %s of %s, and the next model call could use %s", who, used, whose, limit, need))
		keys, mores = append(keys, prefix+name), append(mores, fmt.Sprintf("%s more, up to %s", extra, to))
	}
	to := lack.Raise.To
	if to.Cost > 0 {
		add("cost", lack.Used.Cost.String(), lack.Cost.String(), needed.Cost.String(), (to.Cost - lack.Cost).String(), to.Cost.String())
	}
	if n := task.Thousands; to.Tokens > 0 {
		add("tokens", n(lack.Used.Tokens), n(lack.Tokens)+" tokens", n(needed.Tokens), n(to.Tokens-lack.Tokens)+" tokens", n(to.Tokens))
	}
	return strings.Join(states, "; "), strings.Join(keys, " and ") + file, strings.Join(mores, ", and ")
}

func (b *book) nextChange() <-chan struct{} {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.changed
}

// askForMore lets one call at a time ask, so that a person is asked once. To any
// other it gives a channel that is closed if that call goes away, or nil.
func (b *book) askForMore(ctx context.Context) (other <-chan struct{}, mine bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.findLast(func(e *askEntry) bool { return e.open() && len(e.Raises) > 0 }) != nil {
		return nil, false
	}
	if asking := b.models.asking; asking != nil && asking != ctx && asking.Err() == nil {
		return asking.Done(), false
	}
	b.models.asking = ctx
	return nil, true
}

// standing returns what the task's family has been charged, and the raises that people approved.
func (b *book) standing() (task.Spend, []task.Raise) {
	b.mu.Lock()
	defer b.mu.Unlock()
	var raises []task.Raise
	for _, e := range b.familyAsks() {
		if e.approved() {
			raises = append(raises, e.Raises...)
		}
	}
	return b.models.total().Spend().Plus(b.relatives().spend), raises
}

// overBudget returns an overLimit once a budget has run out for good.
func (b *book) overBudget() error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if stopped := cmp.Or(b.models.stopped, b.relatives().stopped); stopped != "" {
		return overLimit(stopped)
	}
	for _, e := range b.familyAsks() {
		if len(e.Raises) > 0 && e.closed && !e.approved() {
			return overLimit(fmt.Sprintf("the task reached its budget for models, and got no more (approval %s: %s)", e.ID, e.refusal))
		}
	}
	return nil
}
