package trigger

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"time"

	"github.com/sluice-run/sluice/integrations/github"
	"github.com/sluice-run/sluice/internal/approval"
	"github.com/sluice-run/sluice/internal/config"
	"github.com/sluice-run/sluice/internal/control"
	"github.com/sluice-run/sluice/internal/store"
	"github.com/sluice-run/sluice/internal/task"
	"github.com/sluice-run/sluice/internal/tracker"
	"github.com/sluice-run/sluice/policy"
)

const (
	// hubIdle is how long the tokens of a task's own configuration outlast their last use.
	hubIdle   = 15 * time.Minute
	closeTime = 10 * time.Second
)

// Options is what the service needs.
type Options struct {
	Home    *store.Home
	Control *control.Control
	// Path is the server's operator's file, Config that file as it was at the start,
	// and Env the server's environment.
	Path   string
	Config *config.Config
	Env    config.Env
	Logger *slog.Logger
}

// GitHub is an approval.Service, and watches the repositories of a server.
type GitHub struct {
	Options
	// Launcher starts tasks in the watched repositories, for any trigger.
	Launcher *Launcher
	// Commands are the words after /sluice that are not the names of tasks, and Sources
	// the lists that are read of a watched repository. Add to them only before Run.
	Commands map[string]Handler
	Sources  []Source

	desk approval.Desk
	// wake has the supervisor look at the feeds, and relist at the App's repositories.
	wake, relist chan struct{}

	mu    sync.Mutex
	hubs  map[string]*sharedHub
	feeds map[string]*feed
	// owners are those whose repositories have been listed.
	owners []string
	// told holds when each task's status comment was last written, for editPause.
	told map[string]time.Time
}

type sharedHub struct {
	*tracker.Hub
	used time.Time
}

// New returns a service that has not started. It calls nobody.
func New(options Options) *GitHub {
	g := &GitHub{Options: options, wake: make(chan struct{}, 1), relist: make(chan struct{}, 1),
		hubs: map[string]*sharedHub{}, feeds: map[string]*feed{}, told: map[string]time.Time{}}
	g.Launcher = &Launcher{control: g.Control, hub: tracker.New(g.Config, g.Env), path: g.Path, env: g.Env}
	g.Commands = map[string]Handler{"approve": g.approve, "deny": g.deny, "answer": g.answer, "cancel": g.cancel, "ci": g.ci, "help": g.help, "": g.help}
	g.Sources = []Source{commandSource, {Name: "labels", Read: tracker.Repo.Labellings}, g.approvalSource(), g.followUpSource()}
	return g
}

// Name implements approval.Service.
func (*GitHub) Name() string { return task.GitHub }

// Place is the task's issue, if it has one.
func (g *GitHub) Place(s approval.Setting) approval.Place {
	switch p := g.place(s); {
	case p == nil:
		return nil
	case s.Start.Trigger.Kind == task.TriggerSchedule:
		return scheduled{p}
	default:
		return p
	}
}

func (g *GitHub) place(s approval.Setting) *place {
	if s.Start.Issue.Number == 0 {
		return nil
	}
	repo, err := g.hub(s).Repo(s.Start.Issue.Repo)
	if err != nil {
		return nil
	}
	return &place{service: g, repo: repo, setting: s}
}

// Directory knows teams anywhere, and permissions if the task's repository is on GitHub.
func (g *GitHub) Directory(s approval.Setting) approval.Directory {
	d := directory{hub: g.hub(s), repo: s.Start.Issue.Repo}
	if repo, ok := github.ParseRepo(s.Config.GitHub.URL, s.Start.Repo.Location); ok && !s.Start.Repo.Local {
		d.repo = repo.String()
	}
	if d.repo == "" && s.Config.GitHub.App == 0 && s.Config.GitHub.Token == nil {
		return nil
	}
	return d
}

type directory struct {
	hub  *tracker.Hub
	repo string
}

func (d directory) Is(ctx context.Context, account task.Account, who policy.Approver) (bool, error) {
	switch {
	case account.Service() != task.GitHub:
	case who.Kind == policy.GitHubTeam:
		org, team, _ := strings.Cut(who.Name, "/")
		return d.hub.InTeam(ctx, org, team, account.Name())
	case who.Kind == policy.GitHubPermission && d.repo != "":
		repo, err := d.hub.Repo(d.repo)
		if err != nil {
			return false, err
		}
		return repo.Has(ctx, account.Name(), who.Name)
	}
	return false, nil
}

// hub shares tokens among the tasks that reach GitHub in the same way.
func (g *GitHub) hub(s approval.Setting) *tracker.Hub {
	key := hubKey(s.Config, s.Env)
	if key == hubKey(g.Config, g.Env) {
		return g.Launcher.hub
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.hubs[key] == nil {
		g.hubs[key] = &sharedHub{Hub: tracker.New(s.Config, s.Env)}
	}
	g.hubs[key].used = time.Now()
	return g.hubs[key].Hub
}

func hubKey(cfg *config.Config, env config.Env) string {
	sum := sha256.New()
	// None of these can fail to encode.
	_ = json.NewEncoder(sum).Encode([]any{cfg.GitHub, cfg.Hosts, cfg.CA, cfg.Proxy, env})
	return fmt.Sprintf("%x", sum.Sum(nil))
}

// closeHubs revokes the tokens that no task or feed has used since a time.
func (g *GitHub) closeHubs(ctx context.Context, since time.Time, more ...*tracker.Hub) {
	g.mu.Lock()
	used := map[*tracker.Hub]bool{}
	for _, f := range g.feeds {
		used[f.repo.Hub()] = true
	}
	for key, shared := range g.hubs {
		if shared.used.Before(since) && !used[shared.Hub] {
			more = append(more, shared.Hub)
			delete(g.hubs, key)
		}
	}
	g.mu.Unlock()
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), closeTime)
	defer cancel()
	for _, hub := range more {
		if err := hub.Close(ctx); err != nil {
			g.Logger.Warn("a token of the server's was not revoked; nobody holds it, and it ends within the hour", "error", err)
		}
	}
}
