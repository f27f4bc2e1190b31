package trigger

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/sluice-run/sluice/internal/approval"
	"github.com/sluice-run/sluice/internal/tracker"
)

const (
	// usualPoll is the pause between looks, and hookedPoll the one where webhooks come too.
	usualPoll  = 15 * time.Second
	hookedPoll = 2 * time.Minute
	// pace is the time that each watched repository adds to the pause. It keeps polling
	// to a third of GitHub's 900 requests a minute.
	pace = 400 * time.Millisecond
	// listPause is how often the App's repositories are listed.
	listPause = time.Minute
	// linger is how long after a task's end a late command still gets its answer,
	// in a repository that is not watched.
	linger = 10 * time.Minute
)

// Run reads GitHub until ctx is done, and hands answers to desk. Then it revokes
// its tokens, so it must outlast whatever uses its places.
func (g *GitHub) Run(ctx context.Context, desk approval.Desk) {
	g.desk = desk
	var running sync.WaitGroup
	if len(g.Config.GitHub.Repos) > 0 {
		running.Go(func() { g.list(ctx) })
	}
	for ctx.Err() == nil {
		g.supervise(ctx, &running)
		g.closeHubs(ctx, time.Now().Add(-hubIdle))
		pause(ctx, time.Minute, g.wake)
	}
	running.Wait()
}

// Close revokes the tokens, once Run has returned and the places are no longer used.
func (g *GitHub) Close() {
	g.mu.Lock()
	clear(g.feeds)
	g.mu.Unlock()
	g.closeHubs(context.Background(), time.Now().Add(time.Hour), g.Launcher.hub)
}

// pause reports whether it was woken.
func pause(ctx context.Context, d time.Duration, wake <-chan struct{}) bool {
	select {
	case <-wake:
		return true
	case <-ctx.Done():
	case <-time.After(d):
	}
	return false
}

func nudge(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// supervise starts the feeds that are new, and ends those that nobody needs.
func (g *GitHub) supervise(ctx context.Context, running *sync.WaitGroup) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for key, f := range g.feeds {
		if t, err := g.Home.Task(f.task); err == nil && !t.Finished(ctx) {
			f.lived = time.Now()
		}
		switch {
		case !f.watched && time.Since(f.lived) > linger:
			f.drop()
			delete(g.feeds, key)
		case f.stop == nil:
			var own context.Context
			own, f.stop = context.WithCancel(ctx)
			running.Go(func() { f.run(own) })
		}
	}
}

func feedKey(repo tracker.Repo) string { return strings.ToLower(repo.URL()) }

// attend has the commands on a task's issue read, even where no trigger is watched.
func (g *GitHub) attend(p *place) {
	start, theirs, own := p.setting.Start, p.setting.Config.GitHub, g.Config.GitHub
	if theirs.URL == own.URL && theirs.App == own.App && own.Repos.Match(p.repo.String()) {
		return
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	key := fmt.Sprint(feedKey(p.repo), "#", start.Issue.Number)
	if earlier := g.feeds[key]; earlier != nil && !start.At.After(earlier.from) {
		return
	} else if earlier != nil {
		earlier.drop()
	}
	f := g.newFeed(p.repo, start.At, cmp.Or(theirs.Poll, usualPoll))
	f.task, f.issue, f.lived, g.feeds[key] = start.ID, start.Issue.Number, time.Now(), f
	nudge(g.wake)
}

// list keeps a feed for each repository that the operator names and that has the App.
func (g *GitHub) list(ctx context.Context) {
	owners := tracker.Owners(g.Config.GitHub.Repos)
	// What has happened since a repository could first have been found counts.
	from, failures := map[string]time.Time{}, map[string]string{}
	for _, owner := range owners {
		from[owner] = time.Now()
	}
	for ctx.Err() == nil {
		wait := listPause
		for _, owner := range owners {
			began := time.Now()
			names, err := g.Launcher.hub.Installed(ctx, owner)
			if err == nil {
				g.watch(owner, slices.DeleteFunc(names, func(name string) bool { return !g.Config.GitHub.Repos.Match(name) }), from[owner])
				from[owner], failures[owner] = began, ""
				continue
			}
			if ctx.Err() == nil && failures[owner] != err.Error() {
				g.Logger.Warn("the App's repositories cannot be listed; trying again", "owner", owner, "error", err)
			}
			failures[owner], wait = err.Error(), min(wait, cmp.Or(g.Config.GitHub.Poll, usualPoll))
		}
		if pause(ctx, wait, g.relist) {
			pause(ctx, time.Second, nil)
		}
	}
}

// watch makes names the watched repositories of an owner.
func (g *GitHub) watch(owner string, names []string, from time.Time) {
	g.mu.Lock()
	defer g.mu.Unlock()
	defer nudge(g.wake)
	if !slices.Contains(g.owners, owner) {
		g.owners = append(g.owners, owner)
	}
	poll := usualPoll
	if g.Config.GitHub.WebhookSecret != nil && g.Config.Listen.Address != "" {
		poll = hookedPoll
	}
	wanted := map[string]bool{}
	for _, name := range names {
		repo, err := g.Launcher.Repo(name)
		if err != nil {
			continue
		}
		if wanted[feedKey(repo)] = true; g.feeds[feedKey(repo)] == nil {
			f := g.newFeed(repo, from, cmp.Or(g.Config.GitHub.Poll, poll))
			f.watched, g.feeds[feedKey(repo)] = true, f
			g.Logger.Info("watching", "repo", name)
		}
	}
	for key, f := range g.feeds {
		if f.watched && !wanted[key] && strings.HasPrefix(strings.ToLower(f.repo.String()), owner+"/") {
			f.drop()
			delete(g.feeds, key)
			g.Logger.Info("no longer watching", "repo", f.repo.String())
		}
	}
}

// Watched returns the repositories whose triggers are watched at this moment, by name.
func (g *GitHub) Watched() (repos []tracker.Repo) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, key := range slices.Sorted(maps.Keys(g.feeds)) {
		if f := g.feeds[key]; f.watched {
			repos = append(repos, f.repo)
		}
	}
	return repos
}

// listed returns the owners whose repositories are known.
func (g *GitHub) listed() []string {
	g.mu.Lock()
	defer g.mu.Unlock()
	return slices.Clone(g.owners)
}

// Hint has a repository looked at now. It does not block.
func (g *GitHub) Hint(hint tracker.Hint) {
	g.mu.Lock()
	defer g.mu.Unlock()
	known := false
	for _, f := range g.feeds {
		if hint.Repo == "" && !hint.Installed || strings.EqualFold(hint.Repo, f.repo.String()) {
			known = true
			nudge(f.wake)
		}
	}
	if hint.Installed || !known && g.Config.GitHub.Repos.Match(hint.Repo) {
		nudge(g.relist)
	}
}
