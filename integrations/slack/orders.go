package slack

import (
	"cmp"
	"context"
	"encoding/json"
	"html"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/slack-go/slack"

	"github.com/sluice-run/sluice/internal/approval"
	"github.com/sluice-run/sluice/internal/config"
	"github.com/sluice-run/sluice/internal/inert"
	"github.com/sluice-run/sluice/internal/store"
	"github.com/sluice-run/sluice/internal/task"
)

const answerRoom = 2500

// orders is where an app's commands and mentions go.
type orders struct {
	dispatcher approval.Dispatcher
	// channel is the only one in which they count, so that the team sees them all.
	channel string
	heard   *heard
}

// TakeOrders hands the commands and mentions of the app that cfg names to dispatcher.
// It keeps in home how far it has read, and catches up on the mentions that it missed.
func (s *Service) TakeOrders(cfg *config.Config, env config.Env, dispatcher approval.Dispatcher, home *store.Home) error {
	if cfg.Slack == nil {
		return nil
	}
	h, err := openHeard(s.ctx, home)
	if err != nil {
		return err
	}
	a := s.app(cfg, env)
	a.orders.Store(&orders{dispatcher, cfg.Slack.Channel, h})
	s.spawn(func() { a.keepUp(s.ctx) })
	return nil
}

// work does something for a person, unless too much is being done already.
func (a *app) work(do func(context.Context)) bool {
	s := a.service
	select {
	case s.answering <- struct{}{}:
	default:
		return false
	}
	s.spawn(func() {
		defer func() { <-s.answering }()
		ctx, cancel := context.WithTimeout(s.ctx, answerTime)
		defer cancel()
		do(ctx)
	})
	return s.ctx.Err() == nil
}

// command starts to deal with a slash command, and returns what to acknowledge it with.
func (a *app) command(c slack.SlashCommand) (ack string) {
	o := a.orders.Load()
	switch {
	case o == nil:
		return "This Sluice starts no tasks from Slack. That takes `sluice serve`, with github.repos in sluice.yml."
	case c.ChannelID != o.channel:
		return "Sluice takes commands only in <#" + o.channel + ">."
	case c.TriggerID == "" || !a.work(func(ctx context.Context) {
		order := approval.Order{Account: task.SlackAccount(c.UserID), Event: "slack-" + c.TriggerID, Text: shownText(c.Text), At: time.Now()}
		answer, again := o.dispatcher.Dispatch(ctx, order)
		if again {
			answer += " Please try again."
		}
		a.tell(ctx, c.UserID, origin{Channel: c.ChannelID}, answer)
	}):
		return "Sluice cannot take that now. Please try again."
	}
	return ""
}

func (a *app) tell(ctx context.Context, user string, at origin, answer string) {
	text, _ := clip(inert.Text(answer), answerRoom)
	if err := a.reply(ctx, user, at, text); err != nil {
		a.service.logger.Warn("a person in Slack got no reply", "user", user, "error", err)
	}
}

// event starts to deal with a payload of the Events API, and reports whether to acknowledge it.
func (a *app) event(payload []byte) bool {
	var callback struct{ Event slack.Msg }
	o := a.orders.Load()
	if o == nil || json.Unmarshal(payload, &callback) != nil || callback.Event.Type != "app_mention" {
		return true
	}
	return a.work(func(ctx context.Context) { a.mention(ctx, o, callback.Event) })
}

// mention acts on a person's message that starts with the app's name, and that has
// not been edited. It reports whether the message needs nothing more.
func (a *app) mention(ctx context.Context, o *orders, m slack.Msg) (settled bool) {
	var text string
	var called bool
	err := a.insist(ctx, "sign in", func(s *session) error {
		text, called = strings.CutPrefix(strings.TrimSpace(m.Text), "<@"+s.self.UserID+">")
		return nil
	})
	if err != nil || !called || m.BotID != "" || m.User == "" || m.Edited != nil {
		return err == nil
	}
	at := origin{Channel: m.Channel, Thread: m.ThreadTimestamp}
	if m.Channel != o.channel {
		a.tell(ctx, m.User, at, "Sluice takes commands only in the channel where it asks for approvals.")
		return true
	}
	settled, err = o.heard.once(ctx, m.Timestamp, func(first bool) bool {
		order := approval.Order{Account: task.SlackAccount(m.User), Event: "slack-" + m.Channel + "-" + m.Timestamp,
			Text: shownText(strings.TrimLeft(text, ":, ")), At: timeOf(m.Timestamp)}
		answer, again := o.dispatcher.Dispatch(ctx, order)
		if again && m.ThreadTimestamp == "" {
			answer += " It will be tried again."
		}
		if first || !again {
			a.tell(ctx, m.User, at, answer)
		}
		return !again
	})
	if err != nil {
		a.service.logger.Error("a mention in Slack may be handled again", "error", err)
	}
	return settled
}

func timeOf(ts string) time.Time {
	whole, _, _ := strings.Cut(ts, ".")
	seconds, _ := strconv.ParseInt(whole, 10, 64) // anything else is too old to count
	return time.Unix(seconds, 0)
}

var markup = regexp.MustCompile(`<([^<>|]*)(?:\|([^<>]*))?>`)

// shownText returns a message as it is shown. A link whose label is not its address
// loses that address.
func shownText(text string) string {
	return html.UnescapeString(markup.ReplaceAllStringFunc(text, func(element string) string {
		m := markup.FindStringSubmatch(element)
		if _, bare, _ := strings.Cut(m[1], "://"); m[2] == bare && strings.Contains(bare, "/") {
			return m[1]
		}
		return cmp.Or(m[2], m[1])
	}))
}

// follower is the channel, for a task that was asked for there.
type follower struct{ *channel }

func (f follower) Progress(ctx context.Context, thread string, t task.State) error {
	return f.channel.End(ctx, thread, t)
}

// End also shows the answer of a task that has no pull request to carry it.
func (f follower) End(ctx context.Context, thread string, t task.State) error {
	if err := f.channel.End(ctx, thread, t); err != nil {
		return err
	}
	name, text := label("report", true), t.Answer
	if t.Status != task.Succeeded {
		name, text = label("cause", true), t.Error
	}
	if t.PullRequest != "" || t.Status == task.Cancelled || strings.TrimSpace(text) == "" {
		return nil
	}
	mark := "report:" + t.ID + ":"
	if ts, _, err := f.find(ctx, thread, mark, t.Created); ts != "" || err != nil {
		return err
	}
	kept, cut := clip(inert.Text(text), 3*answerRoom)
	elements := []slack.RichTextElement{paragraph(bold(name)), quoted(kept)}
	if cut {
		elements = append(elements, paragraph(bold("The rest is NOT SHOWN here. "), plain("`sluice show "+t.ID+"` has all of it.")))
	}
	_, err := f.post(ctx, "post the task's report", message{"The end of task " + t.ID, []slack.Block{slack.NewRichTextBlock(mark, elements...)}}, slack.MsgOptionTS(thread))
	return err
}
