package control

import (
	"bytes"
	"context"
	"encoding/base32"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/sluice-run/sluice/internal/config"
	"github.com/sluice-run/sluice/internal/evidence"
	"github.com/sluice-run/sluice/internal/flock"
	"github.com/sluice-run/sluice/internal/store"
	"github.com/sluice-run/sluice/internal/task"
	"github.com/sluice-run/sluice/internal/taskfile"
)

// Triggered asks for a task on behalf of someone who is not the operator. The caller
// has checked that they may, and has read the file from the default branch.
type Triggered struct {
	Files
	// Env is the server's environment.
	Env []string
	// Start has the Requester, Repo, Inputs, Trigger and Issue. The rest is filled in.
	Start task.Start
	// Context holds the files of $SLUICE_CONTEXT, by their paths from there.
	Context map[string][]byte
	// Acted is when the person acted, or zero for now.
	Acted time.Time
}

// EventTask returns the ID of the task that an event in a repository starts. Nobody
// without the state folder can tell it in advance.
func (c *Control) EventTask(repo, event string) string {
	sum := c.home.KeyedHash(fmt.Sprintf("sluice event\n%s\n%s", strings.ToLower(repo), event))
	return strings.ToLower(base32.StdEncoding.EncodeToString(sum)[:10])
}

// StartTriggered starts the task of an event, or returns the one that it has started.
// An error that is Invalid or a Conflict is final, and may be said in public.
func (c *Control) StartTriggered(ctx context.Context, t Triggered) (state task.State, err error) {
	start := t.Start
	start.Format, start.ID = task.Format, c.EventTask(start.Trigger.Repo, start.Trigger.Event)
	start.Name, start.FileName = TaskName(t.FileName), t.FileName
	if !start.Triggered() || start.Trigger.Event == "" || start.Repo.Local {
		return state, errors.New("a triggered task needs an event, and a repository at a URL")
	}
	unlock, err := c.lockStarts(ctx)
	if err != nil {
		return state, err
	}
	defer unlock()
	if state, err = c.Get(ctx, start.ID); KindOf(err) != NotFound {
		return state, err
	}
	if c.home.Halted() != nil {
		return state, Errorf(Conflict, "the operator has halted Sluice; ask again once that is lifted")
	}
	cfg, err := t.check()
	if err != nil {
		return state, err
	}
	if err := c.room(ctx, start, t.Acted, &cfg.Triggers); err != nil {
		return state, err
	}
	record, err := c.record(start.ID)
	if err != nil {
		return state, err
	}
	// A task that has run, and whose history is gone, keeps its record or its place in the ledger.
	signed, err := evidence.Open(c.home).Claimed(ctx, start.ID)
	if err != nil {
		return state, err
	}
	if journal, _ := os.ReadDir(record.JournalDir()); signed || len(journal) > 0 {
		return state, Errorf(Conflict, "this has already been run, as task %s", start.ID)
	}
	if err = record.Create(task.Origin{Config: t.Config, Env: t.Env}); err == nil {
		defer keepFresh(record)()
		err = putFiles(record, &start, t.File, t.Context)
	}
	if start.At = time.Now().UTC(); err == nil {
		err = c.launch(ctx, start)
	}
	if err != nil {
		return state, errors.Join(err, record.Discard())
	}
	return start.State(), nil
}

// check says nothing of the operator's file that the task file does not.
func (t Triggered) check() (*config.Config, error) {
	file, err := taskfile.Parse(t.FileName, t.File)
	if err != nil {
		return nil, Errorf(Invalid, "%v", err)
	}
	cfg, err := config.Load(t.Config)
	if err != nil {
		return nil, err
	}
	if !cfg.GitHub.Repos.Match(t.Start.Trigger.Repo) {
		return nil, Errorf(Invalid, "the operator has not listed %s under github.repos", t.Start.Trigger.Repo)
	}
	if err := cfg.MayUse(t.Start, file.Credentials); err != nil {
		return nil, Errorf(Invalid, "%v", err)
	}
	if _, _, err := t.load(); err != nil {
		return nil, Errorf(Invalid, "%s", strings.ReplaceAll(err.Error(), t.Config, "the operator's file"))
	}
	return cfg, checkInputs(t.Start.Inputs)
}

func putFiles(record *store.Task, start *task.Start, file []byte, context map[string][]byte) (err error) {
	start.File, err = record.Put(bytes.NewReader(file))
	for name, data := range context {
		if start.Context == nil {
			start.Context = map[string]task.Blob{}
		}
		if err == nil {
			start.Context[name], err = record.Put(bytes.NewReader(data))
		}
	}
	if err != nil {
		return fmt.Errorf("store the task: %w", err)
	}
	return nil
}

// lockStarts lets one start at a time count the tasks and add its own.
func (c *Control) lockStarts(ctx context.Context) (unlock func(), err error) {
	if c.home.Member() != nil {
		_, unlock, err = c.home.Lock(ctx, "start")
		return unlock, err
	}
	held, err := flock.File(ctx, c.home.Path("start.lock"), flock.Exclusive)
	if err != nil {
		return nil, err
	}
	return func() { _ = held.Close() }, nil
}

// SameIssue reports whether a and b are one issue.
func SameIssue(a, b task.Issue) bool {
	return a.Number != 0 && strings.EqualFold(a.String(), b.String())
}

// room refuses a second task on an issue and, with limits, one past a quota.
// A schedule has no person, and nobody to try again, so it has no quota.
func (c *Control) room(ctx context.Context, start task.Start, acted time.Time, limits *config.Triggers) error {
	// clockSlack allows for whole seconds, on another clock.
	const clockSlack = 2 * time.Second
	hourAgo := time.Now().Add(-time.Hour)
	since := hourAgo
	if !acted.IsZero() && acted.Before(since) {
		since = acted
	}
	states, err := c.List(ctx, Filter{Since: since})
	if err != nil {
		return err
	}
	var repo, person config.Quota
	count := func(used *config.Quota, s task.State) {
		if !s.Status.Final() {
			used.Concurrent++
		}
		if s.Created.After(hourAgo) {
			used.Hourly++
		}
	}
	for _, s := range states {
		switch same := SameIssue(s.Issue, start.Issue); {
		case start.Trigger.Kind == task.TriggerSchedule && s.Trigger == task.TriggerSchedule && !s.Status.Final() &&
			s.Name == start.Name && strings.EqualFold(s.Repo, start.Repo.Location):
			return Errorf(Conflict, "its last run, task %s, has not ended", s.ID)
		case same && !s.Status.Final():
			return Errorf(Conflict, "task %s is already at work on %s, and an issue has one task at a time; wait for it, or cancel it", s.ID, s.Issue)
		case same && !acted.IsZero() && s.Created.After(acted.Add(clockSlack)):
			return Errorf(Conflict, "task %s has been run on %s since this was asked; ask again for another", s.ID, s.Issue)
		case s.Trigger == "" || s.Trigger == task.TriggerSchedule:
			continue
		}
		if strings.EqualFold(s.Repo, start.Repo.Location) {
			count(&repo, s)
		}
		if s.Requester == start.Requester {
			count(&person, s)
		}
	}
	if limits == nil || start.Trigger.Kind == task.TriggerSchedule {
		return nil
	}
	if err := within(repo, limits.Repo, "this repository", "repo"); err != nil {
		return err
	}
	return within(person, limits.Person, start.Requester, "person")
}

func within(used, limit config.Quota, who, key string) error {
	switch {
	case used.Concurrent >= limit.Concurrent:
		return Errorf(Conflict, "%s is at the limit of %d for tasks at once (triggers.%s.concurrent); ask again when one has ended", who, limit.Concurrent, key)
	case used.Hourly >= limit.Hourly:
		return Errorf(Conflict, "%s is at the limit of %d for tasks in an hour (triggers.%s.hourly); ask again later", who, limit.Hourly, key)
	}
	return nil
}
