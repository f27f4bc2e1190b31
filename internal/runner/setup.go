package runner

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/sluice-run/sluice/internal/archive"
	"github.com/sluice-run/sluice/internal/journal"
	"github.com/sluice-run/sluice/internal/store"
	"github.com/sluice-run/sluice/internal/task"
	"github.com/sluice-run/sluice/internal/wire"
	"github.com/sluice-run/sluice/sandbox/image"
)

// Setup steps have a sandbox to themselves. What they leave is saved, and a new
// sandbox loads it, just as another task's would from the cache. So a hit and a
// miss give the same files, and no other step can touch what is shared.

// settingUp reports whether the task has setup steps, and not yet their result.
func (s *session) settingUp() bool {
	return len(s.file.SetupSteps()) > 0 && s.book.progress().setupArchive == nil
}

// setupDone reports whether the setup steps have all run well, and wait to be saved.
func (s *session) setupDone() bool {
	return s.settingUp() && !s.course().failed && len(s.book.progress().exits) == len(s.file.SetupSteps())
}

func (s *session) setupName() string { return s.start.Name + " on " + s.start.Repo.Location }

// recordSetup takes a nil archive if the setup steps are yet to run.
func (s *session) recordSetup(setup task.Setup, left *task.Blob) error {
	return s.book.record(journal.Record{Kind: journal.KindSetup, Setup: &setup, Archive: left})
}

// FindSetup looks for the result of the task's setup steps in the cache.
func (r *Runner) FindSetup(ctx context.Context, ref task.Ref) (task.Prepared, error) {
	return placed(ctx, r, ref, func(ctx context.Context, s *session) (task.Prepared, error) {
		if s.book.progress().setup.Key != "" {
			return s.prepared(), nil
		}
		c, err := s.setting()
		if err == nil {
			err = s.regain(ctx)
		}
		if err == nil {
			err = c.findSetup(ctx)
		}
		return s.prepared(), err
	})
}

func (c *setting) findSetup(ctx context.Context) error {
	dir, err := store.CacheDir(c.env.Get)
	if err != nil {
		return task.Permanent(err)
	}
	c.stage("setup", "Look for the result of setup in the cache")
	key, unmatched, err := c.setupKey(ctx, dir)
	if err != nil {
		return err
	}
	for _, glob := range unmatched {
		c.warn(fmt.Sprintf("the key %q names no committed file; write it from the root of the repository", glob))
	}
	cache, setup := archive.Cache(dir), task.Setup{Key: key.String(), Cache: task.CacheMiss, Reason: "the task was run with --no-cache"}
	var left *task.Blob
	if !c.start.NoCache {
		switch entry, err := cache.Get(key, c.archives()); {
		case err == nil:
			if err := errors.Join(c.mark(entry.Marks), c.shareArchive(ctx, entry.Archive)); err != nil {
				return err
			}
			setup.Cache, left = task.CacheHit, &entry.Archive
			setup.Reason = fmt.Sprintf("task %s made it at commit %.12s on %s", entry.Task, entry.Commit, entry.Made.Format(time.DateOnly))
		case errors.Is(err, archive.ErrAbsent):
			setup.Reason = "this setup is not in the cache"
			if last, found := cache.Latest(c.setupName()); found && last.Key.String() != setup.Key {
				setup.Reason = strings.Join(key.Differences(last.Key), ", ") + " changed"
			}
		default:
			setup.Reason = "its entry is damaged: " + inert(err.Error())
		}
	}
	c.note(setup.String())
	return c.recordSetup(setup, left)
}

// KeepSetup saves what the setup steps left, and shares it if it may. Boot follows.
func (r *Runner) KeepSetup(ctx context.Context, ref task.Ref) (task.Prepared, error) {
	return placed(ctx, r, ref, func(ctx context.Context, s *session) (task.Prepared, error) {
		if p := s.book.progress(); !s.settingUp() || p.lost {
			return s.prepared(), nil
		} else if !s.setupDone() || !p.ready || p.destroyed {
			return task.Prepared{}, task.Permanent(errors.New("the setup steps have not finished"))
		}
		c, err := s.setting()
		if err == nil {
			err = s.survive(c.keepSetup(ctx))
		}
		return s.prepared(), err
	})
}

func (c *setting) keepSetup(ctx context.Context) error {
	c.stage("setup", "Save what setup left")
	if err := c.wake(ctx, nil); err != nil {
		return err
	}
	saving, cancel := c.inTime(ctx, transferTime)
	defer cancel()
	left, err := c.save(saving, wire.Save{Setup: true}, func() int64 { return c.file.Limits.Disk })
	if errors.Is(err, archive.ErrTooLarge) {
		return task.Permanent(c.over(wire.LimitDisk))
	}
	if err != nil {
		return c.explain(saving, err)
	}
	if err := c.shareArchive(ctx, left); err != nil {
		return err
	}
	setup := c.book.progress().setup
	if err := c.share(ctx, setup.Key, left); err != nil {
		setup.Unsaved = err.Error()
		c.note("it is not saved for other tasks: " + setup.Unsaved)
	} else {
		setup.Saved = true
		c.note(fmt.Sprintf("it is saved for other tasks, in %s", size(left.Size)))
	}
	return c.recordSetup(setup, &left)
}

// unshareable says why other tasks must not get what this one's setup left, or is nil.
func (c *setting) unshareable() error {
	switch base := c.base(); {
	case c.start.Fork():
		return errors.New("the task is for a fork")
	case base.Dirty:
		return errors.New("the task started from uncommitted files")
	case !base.Default:
		return errors.New("the task did not start from the tip of the default branch")
	case c.book.progress().asked:
		return errors.New("a request needed approval, which holds for this task alone; allow or deny it in the scope")
	}
	return nil
}

func (c *setting) share(ctx context.Context, began string, left task.Blob) error {
	if err := c.unshareable(); err != nil {
		return err
	}
	dir, err := store.CacheDir(c.env.Get)
	if err != nil {
		return err
	}
	key, _, err := c.setupKey(ctx, dir)
	switch {
	case err != nil:
		return err
	case key.String() != began:
		return errors.New("the configuration changed while it ran")
	case left.Size > c.config.CacheSize:
		return fmt.Errorf("it takes %s; raise cache.size", size(left.Size))
	}
	if err := c.book.record(journal.Record{Kind: journal.KindSetup, Action: "save " + began}); err != nil {
		return err
	}
	entry := archive.Entry{Key: key, Name: c.setupName(), Task: c.store.ID(), Commit: c.base().Commit, Made: time.Now().UTC(), Archive: left}
	entry.Marks = c.book.progress().marks
	if err := archive.Cache(dir).Put(entry, c.archives()); err != nil {
		return err
	}
	if _, err := image.Prune(ctx, dir, c.config.CacheSize); err != nil {
		c.warn("the cache could not be pruned: " + err.Error())
	}
	return nil
}
