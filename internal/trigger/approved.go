package trigger

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/sluice-run/sluice/internal/config"
	"github.com/sluice-run/sluice/internal/publish"
	"github.com/sluice-run/sluice/internal/task"
	"github.com/sluice-run/sluice/internal/tracker"
)

const approvalContext = "sluice/approval"

// approvalSource keeps the status that says whether someone other than a requester
// has approved. GitHub's own rule cannot, as it takes the App for the author.
func (g *GitHub) approvalSource() Source {
	const remembered = 10_000
	// GitHub takes only so many statuses on one commit, so none is repeated.
	var mu sync.Mutex
	posted := map[string]tracker.Status{}
	return Source{Name: "pulls", Read: tracker.Repo.PullChanges, Handle: func(ctx context.Context, repo tracker.Repo, e tracker.Event) error {
		commit, status, err := g.approvalOf(ctx, repo, e.Issue)
		key := repo.String() + " " + commit
		mu.Lock()
		known := posted[key] == status
		mu.Unlock()
		if err != nil || commit == "" || known {
			return err
		}
		if err := repo.SetStatus(ctx, commit, status); err != nil {
			return fmt.Errorf("set the status %s: %w", approvalContext, err)
		}
		mu.Lock()
		defer mu.Unlock()
		if len(posted) == remembered {
			clear(posted)
		}
		posted[key] = status
		return nil
	}}
}

func fromSluice(p tracker.OpenPull) bool { return !p.Fork() && publish.Own(p.Head.Ref) }

// approvalOf returns no commit for a pull request that is to have no status.
func (g *GitHub) approvalOf(ctx context.Context, repo tracker.Repo, number int) (commit string, status tracker.Status, err error) {
	open, err := repo.OpenPulls(ctx)
	i := slices.IndexFunc(open, func(p tracker.OpenPull) bool { return p.Number == number })
	if err != nil || i < 0 || !fromSluice(open[i]) && !g.Config.GitHub.StatusOnAll {
		return "", status, err
	}
	commit, status = open[i].Head.SHA, tracker.Status{Context: approvalContext, State: "success", Description: "Not made by Sluice"}
	// A status is a commit's, so another pull request of the same commit must not lend it one.
	for _, pull := range open {
		if fromSluice(pull) && pull.Head.SHA == commit && status.State == "success" && err == nil {
			status.State, status.Description, err = g.approved(ctx, repo, pull)
		}
	}
	return commit, status, err
}

func (g *GitHub) approved(ctx context.Context, repo tracker.Repo, pull tracker.OpenPull) (state, description string, err error) {
	approvers, err := repo.Approvers(ctx, pull.Number, pull.Head.SHA)
	if err != nil || len(approvers) == 0 {
		return "pending", "Waiting for a writer other than the requester to approve this commit", err
	}
	tasks, err := g.Launcher.tasksOf(ctx, repo, pull)
	if err != nil {
		return "", "", err
	}
	// One that changed nothing had no part in it. One that has not ended may have pushed already.
	tasks = slices.DeleteFunc(tasks, func(s task.State) bool { return s.Status.Final() && s.Change.Commit == "" })
	requesters, needed := requestersOf(tasks, g.Config.People)
	var others []string
	for _, login := range approvers {
		writer, err := repo.Has(ctx, login, "write")
		if err != nil {
			return "", "", err
		}
		if writer && !slices.Contains(requesters, task.GitHubAccount(login)) {
			others = append(others, login)
		}
	}
	switch {
	case len(others) >= needed:
		return "success", fmt.Sprintf("%.140s", "Approved by "+strings.Join(others, ", ")), nil
	case needed > 1:
		return "pending", fmt.Sprintf("A requester's GitHub account is not known, so %d writers must approve this commit", needed), nil
	}
	return "pending", "Waiting for a writer other than the requester to approve this commit", nil
}

// requestersOf returns the requesters' accounts, and how many others must approve for
// one of them surely to be no requester.
func requestersOf(tasks []task.State, people config.People) (accounts []task.Account, needed int) {
	unknown := map[string]bool{}
	for _, s := range tasks {
		own := task.Start{Requester: s.Requester}.Account()
		all := append([]task.Account{own}, people[people.Owner(own)]...)
		if own == "" {
			all = people[s.Requester]
		}
		if accounts = append(accounts, all...); !slices.ContainsFunc(all, func(a task.Account) bool { return a.Service() == task.GitHub }) {
			unknown[s.Requester] = true
		}
	}
	if !slices.ContainsFunc(tasks, planned) {
		return accounts, max(2, 1+len(unknown))
	}
	return accounts, 1 + len(unknown)
}
