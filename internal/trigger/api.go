package trigger

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"net/url"
	"strings"
	"time"

	"github.com/sluice-run/sluice/internal/control"
	"github.com/sluice-run/sluice/internal/task"
	"github.com/sluice-run/sluice/internal/tracker"
)

// StartFor implements control.Dispatcher. It is one more trigger: the person needs
// write permission, and the task gets what any triggered task would.
func (g *GitHub) StartFor(ctx context.Context, who task.Account, order control.Order) (state task.State, err error) {
	defer func() { err = refusalAs(control.Invalid, err) }()
	if err := order.Check(); err != nil {
		return state, err
	}
	if err := onGitHub(who); err != nil {
		return state, err
	}
	if u, err := url.Parse(order.Repo); err == nil && u.Host != "" && !strings.EqualFold(u.Scheme+"://"+u.Host, g.Config.GitHub.URL) {
		return state, refuse("this server starts tasks only on repositories at %s", g.Config.GitHub.URL)
	}
	repo, err := g.writable(ctx, task.RepoName(order.Repo), who)
	if err != nil {
		return state, refusalAs(control.Forbidden, err)
	}
	t, err := g.Launcher.Named(ctx, repo, order.Task)
	if err != nil {
		return state, err
	}
	state, err = g.Launcher.Start(ctx, Request{
		Repo: repo, Task: t, Kind: task.TriggerAPI, Event: "api " + string(who) + " " + cmp.Or(order.Key, rand.Text()),
		Act:   tracker.Act{Number: order.Issue, By: who.Name(), At: time.Now()},
		Start: task.Start{Requester: string(who), Inputs: order.Inputs},
	})
	if tracker.Missing(err) {
		err = refuse("%s has no issue or pull request %d", repo, order.Issue)
	}
	return state, err
}

// CancelFor implements control.Dispatcher.
func (g *GitHub) CancelFor(ctx context.Context, who task.Account, id string) error {
	state, err := g.Control.Get(ctx, id)
	if err == nil {
		err = onGitHub(who)
	}
	if err != nil {
		return err
	}
	if state.Trigger == "" {
		return control.Errorf(control.Forbidden, "no trigger started task %s, so only the operator can cancel it", id)
	}
	if _, err = g.writable(ctx, task.RepoName(state.Repo), who); err != nil {
		return refusalAs(control.Forbidden, err)
	}
	return g.Control.Cancel(ctx, id)
}

func onGitHub(who task.Account) error {
	if who.Service() != task.GitHub {
		return control.Errorf(control.Forbidden, "Sluice does not know who you are on GitHub; the operator can add that to your entry under `people` in sluice.yml")
	}
	return nil
}

// refusalAs gives a Refusal a kind, and leaves any other error as it is.
func refusalAs(kind control.Kind, err error) error {
	if refusal, ok := errors.AsType[Refusal](err); ok {
		return control.Errorf(kind, "%v", refusal)
	}
	return err
}
