package trigger

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/sluice-run/sluice/internal/approval"
	"github.com/sluice-run/sluice/internal/control"
	"github.com/sluice-run/sluice/internal/markdown"
	"github.com/sluice-run/sluice/internal/task"
	"github.com/sluice-run/sluice/internal/tracker"
)

const usage = "- `/sluice TASK` and any further text starts a task here.\n" +
	"- `/sluice cancel` stops it.\n" +
	"- `/sluice` and what to change, on a pull request of Sluice's, starts a follow-up.\n" +
	"- `/sluice ci` starts the CI that is held on a pull request of Sluice's.\n" +
	"- `/sluice approve ID` approves once, and `/sluice approve ID for this task` until the task ends.\n" +
	"- `/sluice deny ID` and a reason says no.\n" +
	"- `/sluice answer ID` and a text answers a question.\n"

// clockSlack allows for whole seconds, on another clock.
const clockSlack = 2 * time.Second

// notShown is the digest of no ask.
const notShown = "not shown"

// forTask holds the ways to widen an approval. Anything else after its ID is a remark.
var forTask = []string{"for this task", "for the task", "for task", "for-task", "--for-task"}

func (g *GitHub) help(ctx context.Context, c Command) (string, error) {
	tasks, err := g.Launcher.Tasks(ctx, c.Repo)
	return "A command starts its comment. As for tasks, " + prose(listing(tasks)) + ".\n\n" + usage, err
}

// start has no answer of its own: the task's status comment is that.
func (g *GitHub) start(ctx context.Context, c Command) (string, error) {
	if !c.Writer {
		return "", errNoWriter
	}
	t, err := g.Launcher.Named(ctx, c.Repo, c.Word)
	if refusal, ok := errors.AsType[Refusal](err); ok && refusal.Detail == "" {
		// On a pull request of Sluice's, the words are for the task that made it.
		if own, found, failed := g.Launcher.maker(ctx, c.Repo, c.Issue); found || failed != nil {
			rest, _ := tracker.Command(c.Post.Body)
			t, err, c.Post.Body = own, failed, tracker.Prefix+" - "+rest
		}
	}
	if err != nil {
		return "", err
	}
	if t.File.On.NoComment {
		return "", refuse("%s has `on: {comment: false}`", t.Path)
	}
	said, err := markdown.Visible(c.Post.Body, func(string) string { return "" })
	if err != nil {
		return "", refuse("the comment is not understood: %v", err)
	}
	_, err = g.Launcher.Start(ctx, Request{
		Repo: c.Repo, Task: t, Kind: task.TriggerComment, Event: c.Key(),
		Act:   tracker.Act{Number: c.Issue, By: c.Actor.Login, At: c.At, Said: c.Post},
		Start: task.Start{Requester: string(task.GitHubAccount(c.Actor.Login)), Inputs: map[string]string{"request": tracker.Request(said)}},
	})
	return "", err
}

func (g *GitHub) cancel(ctx context.Context, c Command) (string, error) {
	if !c.Writer {
		return "Nothing was cancelled: that takes write permission in this repository.", nil
	}
	live, err := g.Control.List(ctx, control.Filter{Status: []task.Status{task.Queued, task.Running, task.Waiting}})
	if err != nil {
		return "", err
	}
	here := task.Issue{Repo: c.Repo.String(), Number: c.Issue}
	i := slices.IndexFunc(live, func(s task.State) bool { return control.SameIssue(s.Issue, here) })
	named, _ := tracker.Word(c.Rest)
	switch {
	// A task from a trigger that was caught up may be younger than the command for it.
	case i < 0, live[i].Trigger == "" && c.At.Before(live[i].Created.Add(-clockSlack)):
		return "Nothing was cancelled: no task was at work here.", nil
	case task.ValidID(named) && named != live[i].ID && g.exists(ctx, named):
		return fmt.Sprintf("Nothing was cancelled: the task at work here is `%s`.", live[i].ID), nil
	}
	if err = g.Control.Cancel(ctx, live[i].ID); control.KindOf(err) == control.Conflict {
		return fmt.Sprintf("Nothing was cancelled: task `%s` has just ended.", live[i].ID), nil
	}
	if err != nil {
		return "", err
	}
	g.Logger.Info("cancelled from GitHub", "task", live[i].ID, "by", c.Actor.Login)
	return fmt.Sprintf("Task `%s` is being cancelled.", live[i].ID), nil
}

// exists tells a task's ID from a word of ten letters.
func (g *GitHub) exists(ctx context.Context, id string) bool {
	_, err := g.Control.Get(ctx, id)
	return control.KindOf(err) != control.NotFound
}

func (c Command) attempt() approval.Attempt {
	id, rest := tracker.Word(c.Rest)
	return approval.Attempt{
		Place: placeName(task.Issue{Repo: c.Repo.String(), Number: c.Issue}), Account: task.GitHubAccount(c.Actor.Login),
		Ask: strings.ToLower(strings.Trim(id, "`.,:")), Reason: ownWords(rest),
	}
}

// ownWords leaves out the quotation below a reply by e-mail, and what is not shown.
func ownWords(text string) string {
	text, _, _ = strings.Cut(strings.ReplaceAll(text, "\r\n", "\n"), "\n\n")
	shown, err := markdown.Visible(text, func(string) string { return "" })
	if err != nil {
		return ""
	}
	return shown
}

func (g *GitHub) deny(ctx context.Context, c Command) (string, error) {
	return g.submit(ctx, c, c.attempt())
}

func (g *GitHub) approve(ctx context.Context, c Command) (string, error) {
	a := c.attempt()
	if a.Approve = true; slices.Contains(forTask, strings.ToLower(strings.TrimSuffix(a.Reason, "."))) {
		a.ForTask, a.Reason = true, ""
	}
	return g.submitIfShown(ctx, c, a)
}

func (g *GitHub) submitIfShown(ctx context.Context, c Command, a approval.Attempt) (string, error) {
	objection, err := g.shown(ctx, c, &a)
	if err != nil {
		return "", err
	}
	if objection != "" {
		// The desk refuses it, and records that.
		a.Digest = notShown
	}
	answer, err := g.submit(ctx, c, a)
	return cmp.Or(objection, answer), err
}

func (g *GitHub) submit(ctx context.Context, c Command, a approval.Attempt) (string, error) {
	switch {
	case c.Actor.Bot():
		return "A bot cannot decide an approval.", nil
	case a.Ask == "":
		return "Name the approval, as its comment does.\n\n" + usage, nil
	}
	reply := g.desk.Submit(ctx, a)
	if reply.Again {
		return "", errors.New(reply.Text)
	}
	return prose(reply.Text), nil
}

// shown objects unless the card stood, as Sluice wrote it, before the approval was
// written (P5). IDs can be guessed, and any writer can edit or delete any comment.
func (g *GitHub) shown(ctx context.Context, c Command, a *approval.Attempt) (objection string, err error) {
	id, isAsk := task.TaskOfAsk(a.Ask)
	if !isAsk {
		return "", nil
	}
	card, err := g.Control.Card(ctx, a.Ask)
	if kind := control.KindOf(err); kind == control.NotFound || kind == control.Conflict {
		// The desk says what became of it. Should it be asked meanwhile, this digest is not its own.
		a.Digest = notShown
		return "", nil
	}
	if err != nil {
		return "", err
	}
	setting, err := g.Control.Setting(ctx, id)
	if err != nil {
		return "", err
	}
	p := g.place(setting)
	if a.Digest = card.Digest; p == nil || p.Name() != a.Place {
		return "", nil
	}
	posted, sound, err := p.inspect(ctx, card)
	switch {
	case err != nil:
		return "", err
	case !sound:
		g.Logger.Warn("a card was edited or deleted by someone else", "approval", card.ID)
		_, err = p.Post(ctx, "", card, true)
		return "Nothing was changed: that approval's comment was missing, or someone had edited it. Read the new one, and answer again.", err
	case posted > c.ID:
		return "Nothing was changed: this was written before that approval's comment. Read it, and answer again.", nil
	}
	return "", nil
}
