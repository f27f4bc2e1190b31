package trigger

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/sluice-run/sluice/internal/approval"
	"github.com/sluice-run/sluice/internal/task"
	"github.com/sluice-run/sluice/internal/tracker"
)

// editPause is the least time between two reports of a task's progress.
const editPause = 10 * time.Second

// place is a task's issue. Its thread is the status comment, and each card a comment.
type place struct {
	service *GitHub
	repo    tracker.Repo
	setting approval.Setting
}

func placeName(issue task.Issue) string { return task.GitHub + ":" + strings.ToLower(issue.String()) }

func (p *place) Name() string { return placeName(p.setting.Start.Issue) }

func (p *place) Watch(bool) { p.service.attend(p) }

// throttled passes a rate limit on in the courier's terms.
func throttled(err error) error {
	if wait := tracker.RetryAfter(err); wait > 0 {
		return approval.Throttled{After: wait}
	}
	return err
}

// say posts a comment. With unsure, one that is there already will do.
func (p *place) say(ctx context.Context, key, text string, unsure bool) (ref string, err error) {
	var c tracker.Comment
	if start := p.setting.Start; unsure {
		c, err = p.repo.SayOnce(ctx, start.Issue.Number, key, text, start.At)
	} else {
		c, err = p.repo.Say(ctx, start.Issue.Number, key, text)
	}
	return strconv.FormatInt(c.ID, 10), throttled(err)
}

// edit falls back on a later copy of a comment that was deleted.
func (p *place) edit(ctx context.Context, ref, key, text string) error {
	id, _ := strconv.ParseInt(ref, 10, 64) // no comment has the ID zero
	err := p.repo.Edit(ctx, id, key, text)
	if tracker.Missing(err) {
		var c tracker.Comment
		if c, err = p.repo.Find(ctx, p.setting.Start.Issue.Number, key, p.setting.Start.At); err == nil && c.ID != 0 {
			err = p.repo.Edit(ctx, c.ID, key, text)
		} else if err == nil {
			err = approval.ErrGone
		}
	}
	return throttled(err)
}

// public is asked for each comment, since a repository can be opened at any time.
func (p *place) public(ctx context.Context) (bool, error) {
	info, err := p.repo.Info(ctx)
	return !info.Private, throttled(err)
}

func statusKey(id string) string { return "status " + id }

func (p *place) Begin(ctx context.Context, t task.State, unsure bool) (string, error) {
	// What is said of a task that has not ended is fit for anyone.
	if t.Status.Final() {
		t.Status = task.Running
	}
	p.service.turn(t.ID)
	return p.say(ctx, statusKey(t.ID), status(t, true)+p.toPage(""), unsure)
}

func (p *place) Progress(ctx context.Context, thread string, t task.State) error {
	if wait := p.service.turn(t.ID); wait > 0 {
		return approval.Later{After: wait}
	}
	return p.restate(ctx, thread, t.ID, status(t, true)+p.toPage(""))
}

// turn returns how long a task's progress must wait, or else counts it as told.
// GitHub limits an App's writes, and a task may run through many short steps.
func (g *GitHub) turn(id string) time.Duration {
	g.mu.Lock()
	defer g.mu.Unlock()
	maps.DeleteFunc(g.told, func(_ string, at time.Time) bool { return time.Since(at) >= editPause })
	if at, ok := g.told[id]; ok {
		return max(editPause-time.Since(at), time.Millisecond)
	}
	g.told[id] = time.Now()
	return 0
}

// restate edits the status comment, or posts it again if it was deleted.
func (p *place) restate(ctx context.Context, thread, id, text string) error {
	err := p.edit(ctx, thread, statusKey(id), text)
	if errors.Is(err, approval.ErrGone) {
		_, err = p.say(ctx, statusKey(id), text, false)
	}
	return err
}

func (p *place) End(ctx context.Context, thread string, t task.State) error {
	public, err := p.public(ctx)
	if err != nil {
		return err
	}
	if err := p.restate(ctx, thread, t.ID, status(t, public)+p.toPage("")); err != nil {
		return err
	}
	return p.report(ctx, t, public)
}

func cardKey(id string) string { return "card " + id }

// Post puts whatever does not fit in the card's own comment in others before it.
func (p *place) Post(ctx context.Context, _ string, card approval.Card, unsure bool) (string, error) {
	text, parts, err := p.render(ctx, card)
	if err != nil {
		return "", err
	}
	for i, part := range parts {
		if _, err := p.say(ctx, fmt.Sprint(cardKey(card.ID), " part ", i+1), part, unsure); err != nil {
			return "", err
		}
	}
	return p.say(ctx, cardKey(card.ID), text, unsure)
}

func (p *place) Update(ctx context.Context, _, ref string, card approval.Card) error {
	text, _, err := p.render(ctx, card)
	if err != nil {
		return err
	}
	return p.edit(ctx, ref, cardKey(card.ID), text)
}

func (p *place) render(ctx context.Context, card approval.Card) (text string, parts []string, err error) {
	public, err := p.public(ctx)
	if err != nil {
		return "", nil, err
	}
	if text, parts, err = renderCard(card, public); p.owner() != "" {
		text += "\nFor " + p.owner() + "\n"
	}
	return text + p.toPage("?ask="+card.ID), parts, err
}

// toPage is a paragraph that links to the task's page, if it has one.
func (p *place) toPage(query string) string {
	page := p.setting.Config.Pages.TaskURL(p.setting.Start.ID)
	if page == "" {
		return ""
	}
	return "\n[Open the task's page](" + page + query + ")\n"
}

func (p *place) Remind(ctx context.Context, _, ref string, card approval.Card) error {
	public, err := p.public(ctx)
	if err == nil {
		_, err = p.say(ctx, "reminder "+card.ID, p.owner()+reminder(card, p.setting.Start.Issue.URL+"#issuecomment-"+ref, public), false)
	}
	return err
}

// inspect returns the ID of a card's newest comment, and whether the card is whole and
// as Sluice wrote it. If not, it removes what is left, and any of Sluice's other
// comments that someone has made to look like it.
func (p *place) inspect(ctx context.Context, card approval.Card) (posted int64, sound bool, err error) {
	own, err := p.repo.Own(ctx, p.setting.Start.Issue.Number, p.setting.Start.At)
	if err != nil {
		return 0, false, err
	}
	_, parts, err := p.render(ctx, card)
	if err != nil {
		return 0, false, err
	}
	var suspect []int64
	sound = true
	for _, c := range own {
		isCard := c.Marked(cardKey(card.ID))
		if !strings.Contains(c.Body, card.ID) {
			continue
		}
		post, err := p.repo.Post(ctx, c.Node)
		if err != nil {
			return 0, false, err
		}
		if post.Tampered() {
			sound = false
		}
		if isCard {
			posted = c.ID
		}
		if isCard || post.Tampered() {
			suspect = append(suspect, c.ID)
		}
	}
	for i := range parts {
		key := fmt.Sprint(cardKey(card.ID), " part ", i+1)
		sound = sound && slices.ContainsFunc(own, func(c tracker.Comment) bool { return c.Marked(key) })
	}
	if sound = sound && posted != 0; !sound {
		for _, id := range suspect {
			if err := p.repo.Delete(ctx, id); err != nil {
				return 0, false, err
			}
		}
	}
	return posted, sound, nil
}
