package runner

import (
	"context"
	"errors"
	"io"

	"github.com/sluice-run/sluice/integrations/git"
	"github.com/sluice-run/sluice/internal/journal"
	"github.com/sluice-run/sluice/internal/publish"
	"github.com/sluice-run/sluice/internal/store"
	"github.com/sluice-run/sluice/internal/task"
	"github.com/sluice-run/sluice/internal/wire"
	"github.com/sluice-run/sluice/policy"
)

// Check takes the change out of the sandbox and builds its commit. If the steps
// ended well enough, it also judges whether that may be published.
func (r *Runner) Check(ctx context.Context, ref task.Ref) (task.Checked, error) {
	return placed(ctx, r, ref, func(ctx context.Context, s *session) (task.Checked, error) {
		c, err := s.setting()
		if err != nil {
			return task.Checked{}, err
		}
		if p := s.book.progress(); p.checked == nil && !p.lost {
			if err = c.collect(ctx); s.course().succeeded() || s.publishable() {
				err = s.survive(err)
			}
		}
		p := s.book.progress()
		if err != nil || p.lost {
			return task.Checked{Lost: s.lostCause(), Journal: s.book.head()}, err
		}
		checked := task.Checked{Change: *p.checked.Change, Withheld: s.withheld()}
		if checked.Answer, err = s.storedAnswer(); err == nil {
			err = c.guardAnswer(&checked)
		}
		if err == nil && checked.Answer.Size > 0 {
			unpublished := checked.Change.Commit == "" || checked.Withheld || s.start.Delegated()
			err = s.store.KeepAnswer(store.Answer{Blob: checked.Answer, Sensitive: checked.Sensitive, Complete: unpublished && s.course().succeeded()})
		}
		if err != nil {
			return task.Checked{}, err
		}
		if s.start.Delegated() && p.checked.Verdict == denial {
			checked.Refusal = p.checked.Reason
		}
		if p.checked.Review != nil && s.publishable() {
			checked.Despite = !s.course().succeeded()
			switch verdict := c.judgeChange(p); verdict.Effect {
			case policy.Allow:
			case policy.Ask:
				var ask task.Ask
				if ask, err = c.publishAsk(p.checked, verdict); err == nil {
					err = c.askOnce(ask)
				}
				checked.Asks = s.waitingAsks()
			default:
				checked.Refusal = verdict.Reason
			}
		}
		checked.Journal = s.book.head()
		return checked, err
	})
}

// collect reads the guest's changeset. It is never a file on the host (P1).
func (c *setting) collect(ctx context.Context) error {
	if p := c.book.progress(); !p.ready || p.destroyed || p.begun != len(p.exits) || c.setupDone() {
		return task.Permanent(errors.New("there is no finished work to collect"))
	}
	if c.settingUp() { // what a failed setup left is nobody's work
		return c.book.record(journal.Record{Kind: journal.KindChange, Change: &task.Change{}})
	}
	c.stage("check", "Check the change")
	mirror, err := c.mirror(ctx, c.env)
	if err != nil {
		return err
	}
	if err := c.wake(ctx, nil); err != nil {
		return err
	}
	message := publish.Message{Title: "The workspace", Task: c.store.ID(), When: c.start.At}.Git()
	reading, cancel := c.inTime(ctx, scanTime)
	defer cancel()
	var built *git.Change
	err = c.link.Changes(reading, wire.Changes{Final: true}, func(changes io.Reader) (err error) {
		built, err = mirror.Commit(reading, c.store.ID(), c.base().Commit, changes, message)
		return gitError(err)
	})
	if err != nil {
		return c.explain(reading, err)
	}
	record := journal.Record{Kind: journal.KindChange, Change: &task.Change{}}
	if built != nil {
		if record, err = c.review(ctx, mirror, built.Commit); err != nil {
			return gitError(err)
		}
	}
	if record.Review == nil {
		c.note("nothing changed")
		return c.book.record(record)
	}
	if err := c.shareChange(ctx, mirror, record.Change.Commit); err != nil {
		return err
	}
	p := c.book.progress()
	p.checked = &record
	verdict := c.judgeChange(p)
	record.Verdict, record.Reason = verdict.Effect.String(), verdict.Reason
	c.note(count(record.Change.Files, "file") + " changed")
	for _, line := range findingLines(record.Review) {
		c.note(line)
	}
	return c.book.record(record)
}
