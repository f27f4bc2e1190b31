package web

import (
	"context"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/sluice-run/sluice/internal/control"
	"github.com/sluice-run/sluice/internal/task"
)

const (
	listRows = 50
	// maxWaiting bounds the tasks whose asks are listed.
	maxWaiting = 200
)

type listBody struct {
	Filter   control.Filter
	Status   task.Status
	Filtered bool
	Tasks    []task.State
	Statuses []task.Status
	Triggers []task.TriggerKind
	// Known has, for each search attribute, the values on this page, as suggestions.
	Known map[string][]string
	// Newest and Older lead to other pages, if there are any.
	Newest, Older string
	Waiting       int
}

func (s *pages) list(r *http.Request) (page, error) {
	get := func(name string) string { return strings.TrimSpace(r.URL.Query().Get(name)) }
	f := control.Filter{Repo: get("repo"), Name: get("task"), Requester: get("requester"), Trigger: get("trigger"), Before: get("before"), Limit: listRows + 1}
	b := listBody{Filter: f, Status: task.Status(get("status")), Statuses: control.Statuses(), Known: map[string][]string{},
		Triggers: []task.TriggerKind{task.TriggerCLI, task.TriggerLabel, task.TriggerComment, task.TriggerSlack, task.TriggerSchedule, task.TriggerAPI}}
	if b.Status != "" {
		f.Status = []task.Status{b.Status}
	}
	if kind := task.TriggerKind(f.Trigger); kind != "" && !slices.Contains(b.Triggers, kind) {
		b.Triggers = append(b.Triggers, kind)
	}
	var err error
	if b.Tasks, err = s.control.List(r.Context(), f); err != nil {
		return page{}, err
	}
	from := func(before string) string {
		return link("/tasks", "repo", f.Repo, "task", f.Name, "requester", f.Requester, "trigger", f.Trigger, "status", string(b.Status), "before", before)
	}
	if b.Filtered = from("") != "/tasks"; f.Before != "" {
		b.Newest = from("")
	}
	if len(b.Tasks) > listRows {
		b.Tasks = b.Tasks[:listRows]
		b.Older = from(b.Tasks[listRows-1].ID)
	}
	for _, name := range task.AttributeNames() {
		values := map[string]bool{}
		for _, state := range b.Tasks {
			values[state.Attributes()[name]] = true
		}
		b.Known[name] = slices.Sorted(maps.Keys(values))
	}
	asks, err := s.asks(r.Context())
	b.Waiting = len(asks.Asks)
	return page{Template: "list", Title: "Tasks", Live: f.Before == "", Body: b}, err
}

type waitingBody struct {
	// Asks has the oldest first.
	Asks []waitingAsk
	// More says that other tasks wait too.
	More bool
}

type waitingAsk struct {
	task.Ask
	Of task.State
}

func (s *pages) waiting(r *http.Request) (page, error) {
	b, err := s.asks(r.Context())
	return page{Template: "waiting", Title: "Waiting", Live: true, Body: b}, err
}

func (s *pages) asks(ctx context.Context) (waitingBody, error) {
	states, err := s.control.List(ctx, control.Filter{Status: []task.Status{task.Waiting}, Limit: maxWaiting + 1})
	b := waitingBody{More: len(states) > maxWaiting}
	for _, state := range states[:min(len(states), maxWaiting)] {
		for _, ask := range state.Approvals {
			// A task also has those of its sub-tasks.
			if ask.Task == state.ID {
				b.Asks = append(b.Asks, waitingAsk{ask, state})
			}
		}
	}
	slices.SortStableFunc(b.Asks, func(a, b waitingAsk) int { return a.Asked.Compare(b.Asked) })
	return b, err
}
