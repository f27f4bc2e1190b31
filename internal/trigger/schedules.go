package trigger

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/sluice-run/sluice/internal/control"
	"github.com/sluice-run/sluice/internal/markdown"
	"github.com/sluice-run/sluice/internal/task"
	"github.com/sluice-run/sluice/internal/taskfile"
	"github.com/sluice-run/sluice/internal/tracker"
	"github.com/sluice-run/sluice/internal/yamlfile/schema"
)

const (
	// syncPause is how often the task files are compared with the schedules.
	syncPause = time.Minute
	// nagPause is how long the same trouble is not told again.
	nagPause = 7 * 24 * time.Hour
)

// Scheduler keeps Temporal's Schedules in step with the task files, and starts what is
// due. Each scheduled task has a standing issue, where its owner hears of it.
type Scheduler struct {
	*GitHub

	// telling is held while an issue is looked for, and guards the fields below.
	telling sync.Mutex
	// issues holds each schedule's by its name, and said the last thing told of each kind.
	issues map[string]task.Issue
	said   map[string]string
}

// NewScheduler returns a scheduler for the repositories that g watches.
func NewScheduler(g *GitHub) *Scheduler {
	return &Scheduler{GitHub: g, issues: map[string]task.Issue{}, said: map[string]string{}}
}

// Run keeps the schedules in step until ctx is done.
func (s *Scheduler) Run(ctx context.Context) {
	for failure := ""; ctx.Err() == nil; {
		// In this order, or a repository that is found meanwhile would seem to have gone.
		known := s.listed()
		watched := s.Watched()
		err := s.sync(ctx, watched, known)
		if text := fmt.Sprint(err); text != failure && ctx.Err() == nil {
			if failure = text; err != nil {
				s.Logger.Warn("the schedules are not up to date; trying again", "error", err)
			}
		}
		wait := max(min(cmp.Or(s.Config.GitHub.Poll, syncPause), syncPause), time.Duration(len(watched))*pace, tracker.RetryAfter(err))
		if len(known) == 0 {
			wait = time.Second
		}
		pause(ctx, wait, nil)
	}
}

// sync removes a schedule only on GitHub's word that its file or its repository has gone.
func (s *Scheduler) sync(ctx context.Context, watched []tracker.Repo, listed []string) error {
	existing, err := s.Control.Schedules(ctx)
	if err != nil {
		return err
	}
	kept := map[string]bool{}
	for _, repo := range watched {
		tasks, failed := s.Launcher.Tasks(ctx, repo)
		for _, t := range tasks {
			failed = errors.Join(failed, s.syncTask(ctx, repo, t, existing))
			kept[repo.String()+"/"+t.Name] = t.File == nil || t.File.On.Schedule != nil
		}
		if kept[repo.String()] = failed != nil; err == nil {
			err = failed
		}
	}
	for _, old := range existing {
		owner, _, _ := strings.Cut(strings.ToLower(old.Repo), "/")
		if !kept[old.Name] && !kept[old.Repo] && (slices.Contains(listed, owner) || !s.Config.GitHub.Repos.Match(old.Repo)) {
			s.Logger.Info("removing a schedule", "name", old.Name)
			err = errors.Join(err, s.Control.DeleteSchedule(ctx, old.Name))
		}
	}
	return err
}

// syncTask leaves the schedule of a broken file as it was.
func (s *Scheduler) syncTask(ctx context.Context, repo tracker.Repo, t Task, existing []control.Schedule) error {
	tick := task.Tick{Repo: repo.String(), Task: t.Name}
	var old control.Schedule
	if i := slices.IndexFunc(existing, func(old control.Schedule) bool { return old.Name == tick.Name() }); i >= 0 {
		old, tick.Timetable = existing[i], existing[i].Timetable
	}
	switch {
	case t.File == nil && (old.Name != "" || bytes.Contains(t.Text, []byte("schedule:"))):
		return s.tell(ctx, repo, tick, "broken", t.broken())
	case t.File == nil || t.File.On.Schedule == nil:
		return nil
	}
	if tick.Timetable = *t.File.On.Schedule; !reflect.DeepEqual(tick.Timetable, old.Timetable) {
		s.Logger.Info("scheduling", "name", tick.Name(), "cron", tick.Cron, "timezone", tick.Zone)
		if err := s.Control.PutSchedule(ctx, tick); err != nil {
			return fmt.Errorf("schedule %s: %w", tick.Name(), err)
		}
	}
	if old.Missed == 0 {
		return nil
	}
	return s.say(ctx, repo, tick, "missed", old.Created, fmt.Sprintf(
		"Sluice's server was down when this was due, and for over an hour after. Runs missed so far: %d.", old.Missed))
}

// Tick starts the run that is due, or tells the owner why not. An error may pass.
func (s *Scheduler) Tick(ctx context.Context, tick task.Tick) (task.Ticked, error) {
	repo, err := s.Launcher.Repo(tick.Repo)
	if err != nil || !s.Config.GitHub.Repos.Match(tick.Repo) {
		return task.Ticked{Refusal: "this server does not watch " + tick.Repo}, nil //nolint:nilerr // no such name is watched
	}
	ordered := s.Control.Ordered(tick)
	state, err := s.start(ctx, repo, tick, ordered)
	switch _, refused := errors.AsType[Refusal](err); {
	case err == nil:
		return task.Ticked{Task: state.ID}, nil
	case errors.Is(err, errNotDue):
		s.Logger.Warn("a tick was ignored", "name", tick.Name(), "due", tick.Due, "why", err)
		return task.Ticked{Refusal: err.Error()}, nil
	case !refused && !tracker.Lasting(err):
		return task.Ticked{}, err
	}
	s.Logger.Warn("a scheduled run did not start", "name", tick.Name(), "why", err)
	if !ordered {
		if failed := s.tell(ctx, repo, tick, "refused", err); failed != nil && !tracker.Lasting(failed) {
			return task.Ticked{}, failed
		}
	}
	return task.Ticked{Refusal: err.Error()}, nil
}

var (
	errNotDue   = errors.New("no task on the default branch is due then")
	notInBranch = regexp.MustCompile(`[^\w-]+`)
)

func (s *Scheduler) start(ctx context.Context, repo tracker.Repo, tick task.Tick, ordered bool) (task.State, error) {
	event := "schedule " + tick.Task + " " + tick.Due.UTC().Truncate(time.Minute).Format(time.RFC3339)
	if ordered {
		event += " " + tick.Nonce
	}
	if state, err := s.Launcher.Started(ctx, repo, event); control.KindOf(err) != control.NotFound {
		return state, err
	}
	tasks, err := s.Launcher.Tasks(ctx, repo)
	if err != nil {
		return task.State{}, err
	}
	i := slices.IndexFunc(tasks, func(t Task) bool { return t.Name == tick.Task })
	switch {
	case i >= 0 && tasks[i].File == nil:
		return task.State{}, tasks[i].broken()
	case i < 0 || tasks[i].File.On.Schedule == nil || !ordered && !due(*tasks[i].File.On.Schedule, tick.Due):
		return task.State{}, errNotDue
	case time.Since(tick.Due) > control.CatchUp:
		return task.State{}, refuse("the run that was due at %s UTC could not start within an hour", tick.Due.UTC().Format(time.DateTime))
	}
	tick.Timetable = *tasks[i].File.On.Schedule
	if !strings.Contains(tick.Owner, "/") {
		if may, err := repo.Has(ctx, tick.Owner, "write"); err != nil || !may {
			return task.State{}, cmp.Or(err, refuse("its owner, %s, has no write permission here; name another", tick.Owner))
		}
	}
	// A repository may have turned its issues off.
	issue, err := s.issue(ctx, repo, tick)
	if err != nil && !tracker.Lasting(err) {
		return task.State{}, err
	}
	return s.Launcher.Start(ctx, Request{Repo: repo, Task: tasks[i], Kind: task.TriggerSchedule, Event: event, Start: task.Start{
		Requester: string(task.GitHubAccount(tick.Owner)), Issue: issue,
		Onto: task.Onto{Branch: task.Branch(notInBranch.ReplaceAllString(tick.Task, "-")), Replace: true},
	}})
}

func due(t task.Timetable, at time.Time) bool {
	zone, noZone := time.LoadLocation(t.Zone)
	calendars, err := taskfile.Calendars(t.Cron...)
	return noZone == nil && err == nil && at.Before(time.Now().Add(time.Minute)) &&
		slices.ContainsFunc(calendars, func(c taskfile.Calendar) bool { return c.Has(at.In(zone)) })
}

// issue returns a schedule's standing issue, which is opened when it is first needed.
func (s *Scheduler) issue(ctx context.Context, repo tracker.Repo, tick task.Tick) (task.Issue, error) {
	s.telling.Lock()
	defer s.telling.Unlock()
	if known, ok := s.issues[tick.Name()]; ok {
		if _, err := repo.Issue(ctx, known.Number); !tracker.Missing(err) {
			return known, err
		}
	}
	issue, err := repo.OpenOnce(ctx, fmt.Sprintf("schedule %x", sha256.Sum256([]byte(tick.Task))), "Scheduled task: "+tick.Task, fmt.Sprintf(
		"Sluice runs the task %s on a schedule. This is where it asks for approvals, and tells of failures and missed runs. "+
			"A run that goes well says nothing here.\n", markdown.Span(tick.Task)))
	if err != nil {
		return task.Issue{}, fmt.Errorf("open the issue of %s: %w", tick.Name(), err)
	}
	s.issues[tick.Name()] = task.Issue{Repo: repo.String(), Number: issue.Number, URL: issue.URL}
	return s.issues[tick.Name()], nil
}

// tell says why a scheduled task does not run.
func (s *Scheduler) tell(ctx context.Context, repo tracker.Repo, tick task.Tick, kind string, why error) error {
	refusal, ok := errors.AsType[Refusal](why)
	if !ok {
		refusal.Reason = "something failed, and the server's log says what"
	}
	text := "The scheduled task was not run: " + prose(refusal.Reason) + "."
	if refusal.Detail != "" {
		text += "\n\n" + markdown.Block(cut(refusal.Detail, maxDetail))
	}
	return s.say(ctx, repo, tick, kind, time.Now().Add(-nagPause), text)
}

// say tells the owner something, unless just that has been said since a time.
func (s *Scheduler) say(ctx context.Context, repo tracker.Repo, tick task.Tick, kind string, since time.Time, text string) error {
	key, memo := fmt.Sprintf("notice %x", sha256.Sum256([]byte(text))), kind+" "+tick.Name()
	s.telling.Lock()
	said := s.said[memo] == key && kind != "refused"
	s.telling.Unlock()
	if said {
		return nil
	}
	issue, err := s.issue(ctx, repo, tick)
	if err == nil {
		_, err = repo.SayOnce(ctx, issue.Number, key, mention(tick.Owner)+text, since)
	}
	if err == nil {
		s.telling.Lock()
		s.said[memo] = key
		s.telling.Unlock()
	}
	return err
}

func mention(owner string) string {
	if !schema.IsGitHubOwner(owner) {
		return ""
	}
	return "@" + owner + " "
}

// scheduled is the standing issue, for one run. Only a wait, a failure or a report is
// worth a comment there, and each calls the owner.
type scheduled struct{ *place }

func (scheduled) Begin(context.Context, task.State, bool) (string, error) { return "", nil }

func (scheduled) Progress(context.Context, string, task.State) error { return nil }

func (p scheduled) End(ctx context.Context, _ string, t task.State) error {
	public, err := p.public(ctx)
	if err != nil {
		return err
	}
	if t.Status == task.Succeeded {
		return p.report(ctx, t, public)
	}
	_, err = p.say(ctx, statusKey(t.ID), p.owner()+status(t, public)+p.toPage(""), true)
	return err
}

// owner mentions a scheduled task's owner. Any other task's requester follows its issue.
func (p *place) owner() string {
	if start := p.setting.Start; start.Trigger.Kind == task.TriggerSchedule {
		return mention(start.Account().Name())
	}
	return ""
}
