package slack

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/slack-go/slack"

	"github.com/sluice-run/sluice/internal/approval"
	"github.com/sluice-run/sluice/internal/config"
	"github.com/sluice-run/sluice/internal/task"
)

// maxPages bounds the search for a message that may have been posted.
const maxPages = 10

// channel is where one task's cards go. A thread is known by its first message's
// timestamp, and a card by its own, a space and its enclosure.
type channel struct {
	app      *app
	id, task string
	people   config.People
	// link is the address of the task's page, or "".
	link string
}

func placeName(channel string) string { return task.Slack + ":" + channel }

func (c *channel) Name() string { return placeName(c.id) }

func (c *channel) Watch(waiting bool) { c.app.watch(c.task, waiting) }

func (c *channel) Begin(ctx context.Context, t task.State, unsure bool) (string, error) {
	if unsure {
		if ts, _, err := c.find(ctx, "", threadMark(t.ID), t.Created); ts != "" || err != nil {
			return ts, err
		}
	}
	return c.post(ctx, "open the task's thread", c.heading(t))
}

func (c *channel) End(ctx context.Context, thread string, t task.State) error {
	if err := c.update(ctx, "say how the task ended", thread, c.heading(t)); !errors.Is(err, approval.ErrGone) {
		return err
	}
	return nil
}

func (c *channel) Post(ctx context.Context, thread string, card approval.Card, unsure bool) (string, error) {
	if unsure {
		if ts, rest, err := c.find(ctx, thread, cardMark(card.ID), card.Asked); ts != "" || err != nil {
			return ts + " " + rest, err
		}
	}
	content, err := readContent(card)
	if err != nil {
		return "", err
	}
	enclosed := notEnclosed
	if _, cut := c.draw(card, content, enclosed); cut && card.Outcome == approval.Waiting {
		// Before the card, so that nobody can approve what cannot be read yet.
		if enclosed, err = c.attach(ctx, thread, card); err != nil {
			return "", err
		}
	}
	shown, _ := c.draw(card, content, enclosed)
	ts, err := c.post(ctx, "post approval "+card.ID, shown, slack.MsgOptionTS(thread))
	return ts + " " + string(enclosed), err
}

func (c *channel) Update(ctx context.Context, _, ref string, card approval.Card) error {
	ts, enclosed, _ := strings.Cut(ref, " ")
	content, err := readContent(card)
	if err != nil {
		return err
	}
	shown, _ := c.draw(card, content, enclosure(enclosed))
	return c.update(ctx, "update approval "+card.ID, ts, shown)
}

func (c *channel) Remind(ctx context.Context, thread, _ string, card approval.Card) error {
	_, err := c.post(ctx, "remind of approval "+card.ID, c.reminder(card), slack.MsgOptionTS(thread), slack.MsgOptionBroadcast())
	return err
}

func (c *channel) post(ctx context.Context, doing string, m message, options ...slack.MsgOption) (ts string, err error) {
	if err := c.app.posts.Wait(ctx); err != nil {
		return "", err
	}
	err = c.app.call(ctx, doing, func(s *session) (err error) {
		_, ts, err = s.PostMessageContext(ctx, c.id, append(options, m.option())...)
		return err
	})
	return ts, err
}

func (c *channel) update(ctx context.Context, doing, ts string, m message) error {
	err := c.app.call(ctx, doing, func(s *session) error {
		_, _, _, err := s.UpdateMessageContext(ctx, c.id, ts, m.option())
		return err
	})
	if codeOf(err) == "message_not_found" {
		return approval.ErrGone
	}
	return err
}

// find looks in a thread, or with none in the channel, for a message of the app's
// whose first block's ID begins with mark. It returns the rest of that ID too. An
// app that may not read the channel finds nothing, and so repeats the message.
func (c *channel) find(ctx context.Context, thread, mark string, since time.Time) (ts, rest string, err error) {
	// This host's clock may be ahead of Slack's.
	oldest := strconv.FormatInt(since.Add(-5*time.Minute).Unix(), 10)
	err = c.app.call(ctx, "look for an earlier message", func(s *session) error {
		cursor := ""
		for range maxPages {
			messages, next, err := c.page(ctx, s, thread, oldest, cursor)
			if err != nil {
				return err
			}
			for _, m := range messages {
				if m.BotID == s.self.BotID && len(m.Blocks.BlockSet) > 0 {
					if after, ok := strings.CutPrefix(m.Blocks.BlockSet[0].ID(), mark); ok {
						ts, rest = m.Timestamp, after
						return nil
					}
				}
			}
			if cursor = next; cursor == "" {
				break
			}
		}
		return nil
	})
	if code := codeOf(err); code == "missing_scope" || code == "thread_not_found" {
		return "", "", nil
	}
	return ts, rest, err
}

func (c *channel) page(ctx context.Context, s *session, thread, oldest, cursor string) (messages []slack.Message, next string, err error) {
	const limit = 200
	if thread != "" {
		messages, _, next, err = s.GetConversationRepliesContext(ctx, &slack.GetConversationRepliesParameters{
			ChannelID: c.id, Timestamp: thread, Oldest: oldest, Cursor: cursor, Limit: limit})
		return messages, next, err
	}
	history, err := s.GetConversationHistoryContext(ctx, &slack.GetConversationHistoryParameters{ChannelID: c.id, Oldest: oldest, Cursor: cursor, Limit: limit})
	if err != nil {
		return nil, "", err
	}
	return history.Messages, history.ResponseMetaData.NextCursor, nil
}

func threadMark(id string) string { return fmt.Sprintf("task:%s:", id) }
func cardMark(id string) string   { return fmt.Sprintf("approval:%s:", id) }
