package trigger

import (
	"bytes"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/sluice-run/sluice/internal/control"
	"github.com/sluice-run/sluice/internal/markdown"
	"github.com/sluice-run/sluice/internal/task"
	"github.com/sluice-run/sluice/internal/tracker"
)

const (
	// People without write permission get this many answers in an hour, each and in
	// all of a repository. GitHub lets an App post 500 comments in that time.
	strangerAnswers  = 3
	strangersAnswers = 20
	maxDetail        = 8 << 10
)

// Command is a comment that starts with /sluice, as its author wrote it.
type Command struct {
	tracker.Event
	Repo tracker.Repo
	// Post is the comment. Word is the first word after /sluice, and Rest all after that.
	Post       tracker.Post
	Word, Rest string
	// Writer says that its author may start and cancel tasks.
	Writer bool
	// Watched says that the repository's triggers are in force.
	Watched bool
}

// Handler acts on a Command, and returns the answer in Markdown, or none. It must
// be safe to repeat. A Refusal is answered too, and most other errors are tried again.
type Handler func(context.Context, Command) (answer string, err error)

// outcome is the answer to an event. A stranger's is rationed.
type outcome struct {
	answer   string
	stranger bool
}

// handle returns nil once an event needs nothing more. With last, that is always.
func (f *feed) handle(ctx context.Context, p pending, last bool) error {
	e, g, repo := p.Event, f.service, f.repo
	if !f.watched && !f.attends(e) {
		return nil
	}
	var out outcome
	var err error
	switch e.Kind {
	case tracker.Labelled:
		out, err = g.labelled(ctx, repo, e)
	case tracker.Commanded, tracker.Amended:
		out, err = g.commented(ctx, repo, e, f.watched)
	default:
		if i := slices.IndexFunc(g.Sources, func(s Source) bool { return s.Name == p.Source && s.Handle != nil }); i >= 0 {
			err = g.Sources[i].Handle(ctx, repo, e)
		}
	}
	refusal, refused := errors.AsType[Refusal](err)
	switch {
	case refused:
		if out.answer = "No task was started: " + prose(refusal.Reason) + "."; refusal.Detail != "" {
			out.answer += "\n\n" + markdown.Block(strings.ToValidUTF8(refusal.Detail[:min(len(refusal.Detail), maxDetail)], ""))
		}
		g.Logger.Info("refused", "repo", repo.String(), "issue", e.Issue, "by", e.Actor.Login, "why", refusal.Reason)
	case tracker.Missing(err):
		return nil
	case err != nil && !last && !tracker.Lasting(err):
		return err
	case err != nil:
		g.Logger.Error("giving up on an event", "repo", repo.String(), "issue", e.Issue, "event", e.Key(), "error", err)
		out.answer = "Sluice could not act on this. The operator can read why in the server's log."
	}
	if out.answer == "" || e.Actor.Login == "" || out.stranger && !f.answered.has(e.Actor.Login) {
		return nil
	}
	if !e.Actor.Bot() {
		out.answer = "@" + e.Actor.Login + " " + out.answer
	}
	_, err = repo.SayOnce(ctx, e.Issue, answerKey(e), out.answer, e.At)
	if err != nil && (last || tracker.Lasting(err)) {
		g.Logger.Error("an answer cannot be posted", "repo", repo.String(), "issue", e.Issue, "error", err)
		return nil
	}
	if err == nil && out.stranger {
		f.answered.spend(e.Actor.Login)
	}
	return err
}

func answerKey(e tracker.Event) string { return "answer " + e.Key() }

// allowance holds when each stranger was answered in the last hour.
type allowance map[string][]time.Time

func (a allowance) has(login string) bool {
	all := 0
	for who, times := range a {
		a[who] = slices.DeleteFunc(times, func(t time.Time) bool { return time.Since(t) > time.Hour })
		all += len(a[who])
	}
	maps.DeleteFunc(a, func(_ string, times []time.Time) bool { return len(times) == 0 })
	return len(a[login]) < strangerAnswers && all < strangersAnswers
}

func (a *allowance) spend(login string) {
	if *a == nil {
		*a = allowance{}
	}
	(*a)[login] = append((*a)[login], time.Now())
}

// standing says whether someone is heard at all, and whether they may start tasks.
func (g *GitHub) standing(ctx context.Context, repo tracker.Repo, who tracker.User, watched bool) (heard, writer bool, err error) {
	if who.Bot() && !watched {
		return false, false, nil
	}
	writer, err = g.Launcher.MayStart(ctx, repo, who)
	return err == nil && (writer || !who.Bot()), writer, err
}

var errNoWriter = refuse("that takes write permission in this repository")

// labelled says nothing about a label that no task names.
func (g *GitHub) labelled(ctx context.Context, repo tracker.Repo, e tracker.Event) (out outcome, err error) {
	out.stranger = true
	if _, err := g.Launcher.Started(ctx, repo, e.Key()); control.KindOf(err) != control.NotFound {
		return out, err
	}
	tasks, err := g.Launcher.Tasks(ctx, repo)
	if err != nil {
		return out, err
	}
	// What a broken file listens to cannot be told, so it is enough that it has the word.
	tasks = slices.DeleteFunc(tasks, func(t Task) bool {
		if t.File == nil {
			return !bytes.Contains(bytes.ToLower(t.Text), bytes.ToLower([]byte(e.Label)))
		}
		return !t.File.On.Label(e.Label, false) && !t.File.On.Label(e.Label, true)
	})
	if len(tasks) == 0 {
		return out, nil
	}
	issue, err := repo.Issue(ctx, e.Issue)
	tasks = slices.DeleteFunc(tasks, func(t Task) bool { return t.File != nil && !t.File.On.Label(e.Label, issue.Pull != nil) })
	if err != nil || len(tasks) == 0 || !issue.Labelled(e.Label) || issue.State != "open" {
		return out, err
	}
	if sound := slices.DeleteFunc(slices.Clone(tasks), func(t Task) bool { return t.File == nil }); len(sound) > 0 {
		tasks = sound
	}
	heard, writer, err := g.standing(ctx, repo, e.Actor, true)
	switch out.stranger = !writer; {
	case !heard:
		return out, err
	case !writer:
		return out, errNoWriter
	case len(tasks) > 1 && tasks[0].File != nil:
		return out, refuse("both %s and %s start on the label %q, and an issue has one task at a time; give each a label of its own", tasks[0].Path, tasks[1].Path, e.Label)
	}
	_, err = g.Launcher.Start(ctx, Request{
		Repo: repo, Task: tasks[0], Kind: task.TriggerLabel, Event: e.Key(),
		Act:   tracker.Act{Number: e.Issue, By: e.Actor.Login, At: e.At},
		Start: task.Start{Requester: string(task.GitHubAccount(e.Actor.Login))},
	})
	return out, err
}

// commented reads the comment again, since any writer can edit anyone's.
func (g *GitHub) commented(ctx context.Context, repo tracker.Repo, e tracker.Event, watched bool) (out outcome, err error) {
	heard, writer, err := g.standing(ctx, repo, e.Actor, watched)
	if out.stranger = !writer; !heard {
		return out, err
	}
	// Its answer shows that it has been handled, by whichever server.
	if answered, err := repo.Find(ctx, e.Issue, answerKey(e), e.At); err != nil || answered.ID != 0 {
		return out, err
	}
	if _, err := g.Launcher.Started(ctx, repo, e.Key()); control.KindOf(err) != control.NotFound {
		return out, err
	}
	post, err := repo.Post(ctx, e.Node)
	text, isCommand := tracker.Command(post.Body)
	if err != nil || !isCommand || e.Kind == tracker.Amended && !post.Edited() {
		return out, err
	}
	c := Command{Event: e, Repo: repo, Post: post, Writer: writer, Watched: watched}
	c.Word, c.Rest = tracker.Word(text)
	word := strings.ToLower(c.Word)
	handler, known := g.Commands[word]
	switch {
	case !watched && word != "approve" && word != "deny" && word != "cancel" && word != "answer":
		return out, nil
	case post.Edited():
		out.answer = "An edited comment changes nothing, since anyone with write permission can edit it. Write a new one."
		return out, nil
	case !known:
		handler = g.start
	}
	out.answer, err = handler(ctx, c)
	return out, err
}
