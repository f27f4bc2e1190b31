package runner

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"reflect"
	"slices"

	"github.com/sluice-run/sluice/integrations/git"
	"github.com/sluice-run/sluice/integrations/gitea"
	"github.com/sluice-run/sluice/integrations/github"
	"github.com/sluice-run/sluice/internal/changecheck"
	"github.com/sluice-run/sluice/internal/gate"
	"github.com/sluice-run/sluice/internal/journal"
	"github.com/sluice-run/sluice/internal/publish"
	"github.com/sluice-run/sluice/internal/task"
	"github.com/sluice-run/sluice/internal/taskfile"
	"github.com/sluice-run/sluice/policy"
)

// Publish pushes the checked commit as a branch and, on GitHub or Gitea, opens a pull
// request. Both find their earlier work when they are repeated.
func (r *Runner) Publish(ctx context.Context, ref task.Ref) (task.Published, error) {
	return placed(ctx, r, ref, func(ctx context.Context, s *session) (task.Published, error) {
		if s.book.progress().published == nil {
			c, err := s.setting()
			if err == nil {
				err = c.withFreshToken(ctx, func() error { return gitError(c.publish(ctx)) })
			}
			if refusal, ok := errors.AsType[changeDenied](err); ok {
				return task.Published{Refusal: string(refusal), Journal: s.book.head()}, nil
			}
			if err != nil {
				return task.Published{}, err
			}
		}
		published := *s.book.progress().published
		published.Journal = s.book.head()
		return published, nil
	})
}

// withFreshToken repeats work once if GitHub no longer takes a token that should
// have had time left. It is for stages after the last step.
func (c *setting) withFreshToken(ctx context.Context, work func() error) error {
	err := work()
	if c.forge == nil || c.config.GitHub.App == 0 || !git.RefusedCredentials(err) && github.Status(err) != http.StatusUnauthorized {
		return err
	}
	if pending := c.keeper.RevokeAll(ctx); pending != nil {
		c.warn(pending.Error())
	}
	return work()
}

// changeDenied is the reason of a rule that denies a change.
type changeDenied string

func (e changeDenied) Error() string { return string(e) }

// mayPublish judges the change again, under the ceiling as it is now.
func (c *setting) mayPublish(p progress) error {
	if p.checked == nil || p.checked.Review == nil || !c.publishable() || !p.destroyed {
		return errors.New("there is no finished change to publish")
	}
	switch verdict := c.judgeChange(p); verdict.Effect {
	case policy.Allow:
		return nil
	case policy.Ask:
		ask, err := c.publishAsk(p.checked, verdict)
		if err == nil && !c.book.approved(task.AskPublish, ask.Digest) {
			err = fmt.Errorf("nobody has approved publishing: %s", verdict.Reason)
		}
		return err
	default:
		return changeDenied(verdict.Reason)
	}
}

func (c *setting) intend(action string) error {
	if halt := c.runner.home.Halted(); halt != nil {
		return halt
	}
	return c.book.record(journal.Record{Kind: journal.KindPublish, Action: action})
}

func (c *setting) publish(ctx context.Context) error {
	p := c.book.progress()
	if err := c.mayPublish(p); err != nil {
		return task.Permanent(err)
	}
	if err := c.regainChange(ctx, p.checked.Change.Commit); err != nil {
		return err
	}
	c.stage("publish", "Publish "+c.branch())
	push, forge, err := c.preparePush(ctx, p)
	if err != nil {
		return err
	}
	at, err := push.Do(ctx)
	if err != nil {
		return err
	}
	published := task.Published{Branch: at.Branch, Commit: at.Commit}
	if forge != nil {
		if published.PullRequest, published.Warnings, err = c.propose(ctx, forge, push.Mirror, at); err != nil {
			return fmt.Errorf("the branch %s is pushed, but its pull request is not ready: %w", at.Branch, err)
		}
	}
	for _, warning := range published.Warnings {
		c.warn(warning)
	}
	return c.book.record(journal.Record{Kind: journal.KindPublish, Published: &published})
}

// preparePush also returns where the pull request goes, or nil if there is to be none.
func (c *setting) preparePush(ctx context.Context, p progress) (push publish.Push, to publish.Forge, err error) {
	verified := c.file.Publish.Verified
	push = publish.Push{
		Target: publish.Target{ID: c.store.ID()}, Commit: p.checked.Change.Commit, Base: c.baseBranch(),
		Onto: c.start.Onto, Local: c.start.Repo.Local, Record: c.intend,
	}
	if push.Mirror, err = c.mirror(ctx, c.env); err != nil {
		return push, nil, err
	}
	if push.Remote, err = c.remote(ctx, (*forge).publisher); err != nil {
		return push, nil, err
	}
	push.Recheck = func(ctx context.Context, parent, commit string) error {
		return recheck(ctx, push.Mirror, p.checked.Review, parent, commit)
	}
	push.Signed = func(context.Context, ...string) (bool, error) {
		return verified == taskfile.VerifiedAlways && !push.Local, nil
	}
	route := c.route
	route.Private = push.Remote.Token != "" // the operator named this server
	push.HTTP = c.fenced(gate.NewNetwork(route).Client())
	push.HTTP.Timeout = 0 // the stage has its own
	if name := c.giteaRepo(); name != "" {
		return push, publish.Gitea{Repo: gitea.New(c.fenced(gate.NewNetwork(route).Client()), c.config.Gitea.URL, name, push.Remote.Token)}, nil
	}
	if c.forge == nil {
		return push, nil, nil
	}
	hub := publish.GitHub{Repo: c.forge.repo, Token: push.Remote.Token}
	if hub.Client, err = c.forge.server.clientOver(c.fenced(c.forge.server.http()), 0, ""); err != nil {
		return push, nil, err
	}
	if verified != taskfile.VerifiedAlways && verified != taskfile.VerifiedNever {
		push.Signed = hub.NeedsSignatures
	}
	if c.config.GitHub.App != 0 {
		push.Widen = func(ctx context.Context) (git.Remote, error) { return c.remote(ctx, (*forge).workflowPublisher) }
		if verified != taskfile.VerifiedNever {
			push.Signer = hub
		}
	}
	return push, hub, nil
}

// recheck makes sure that the checks find nothing new in the same change on another parent.
func recheck(ctx context.Context, mirror *git.Mirror, review *task.Review, parent, commit string) error {
	_, report, err := inspect(ctx, mirror, parent, commit)
	if err != nil {
		return err
	}
	before := slices.DeleteFunc(slices.Clone(review.Findings), func(f task.Finding) bool { return f.Path == changecheck.MessagePath })
	if now := findings(report); len(now) > 0 && !reflect.DeepEqual(now, before) {
		return task.Permanent(errors.New("the branch moved while the task ran, and the checks now find something else in the change; run the task again"))
	}
	return nil
}

func (c *setting) propose(ctx context.Context, forge publish.Forge, mirror *git.Mirror, at publish.Pushed) (url string, warnings []string, err error) {
	p, settings := c.book.progress(), c.file.Publish
	description, err := c.describe(ctx, mirror, p)
	if err != nil {
		return "", nil, err
	}
	if err := c.intend("open a pull request into " + at.Base); err != nil {
		return "", nil, err
	}
	return publish.Propose(ctx, forge, publish.Proposal{
		Head: at.Branch, Base: at.Base, Title: p.checked.Review.Title, Draft: settings.Draft || description.Failed,
		Labels: settings.Labels, Reviewers: settings.Reviewers, Onto: c.start.Onto, Description: description,
	})
}
