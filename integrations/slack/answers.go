package slack

import (
	"context"
	"encoding/json"
	"strings"
	"time"

	"github.com/slack-go/slack"

	"github.com/sluice-run/sluice/internal/approval"
	"github.com/sluice-run/sluice/internal/task"
)

// answerTime bounds dealing with one click, and replying to it.
const answerTime = 3 * time.Minute

// origin is the card that a click was on. A form carries it along.
type origin struct {
	Channel string `json:"channel"`
	Thread  string `json:"thread"`
	Ask     string `json:"ask"`
	Digest  string `json:"digest"`
}

// take starts to deal with an interaction, and reports whether to acknowledge it.
// Slack wants that within three seconds, and otherwise tells the person that it failed.
func (a *app) take(in slack.InteractionCallback) bool {
	s := a.service
	select {
	case s.answering <- struct{}{}:
	default:
		s.logger.Warn("too many answers from Slack at once; one was turned away", "user", in.User.ID)
		return false
	}
	s.spawn(func() {
		defer func() { <-s.answering }()
		ctx, cancel := context.WithTimeout(s.ctx, answerTime)
		defer cancel()
		if err := a.interact(ctx, in); err != nil {
			s.logger.Warn("a person in Slack got no reply", "user", in.User.ID, "error", err)
		}
	})
	return s.ctx.Err() == nil
}

func (a *app) interact(ctx context.Context, in slack.InteractionCallback) error {
	var (
		from    origin
		attempt approval.Attempt
	)
	switch actions := in.ActionCallback.BlockActions; {
	case in.Type == slack.InteractionTypeViewSubmission && (in.View.CallbackID == formDeny || in.View.CallbackID == formAnswer):
		if err := json.Unmarshal([]byte(in.View.PrivateMetadata), &from); err != nil {
			return err
		}
		if in.View.State != nil {
			attempt.Reason = strings.TrimSpace(in.View.State.Values[fieldReason][fieldReason].Value)
		}
		if in.View.CallbackID == formAnswer {
			if attempt.Text, attempt.Reason = attempt.Reason, ""; attempt.Text == "" {
				return a.reply(ctx, in.User.ID, from, "Nothing was changed: the answer is empty.")
			}
		}
	case in.Type == slack.InteractionTypeBlockActions && len(actions) == 1:
		from = origin{Channel: in.Container.ChannelID, Thread: in.Message.ThreadTimestamp}
		from.Ask, from.Digest, _ = strings.Cut(actions[0].Value, " ")
		switch actions[0].ActionID {
		case actionOnce, actionForTask:
			attempt.Approve, attempt.ForTask = true, actions[0].ActionID == actionForTask
		case actionDeny:
			return a.openForm(ctx, in, from, denyForm)
		case actionAnswer:
			return a.openForm(ctx, in, from, answerForm)
		default:
			return nil
		}
	default:
		return nil
	}
	return a.reply(ctx, in.User.ID, from, a.submit(ctx, in, from, attempt))
}

func (a *app) openForm(ctx context.Context, in slack.InteractionCallback, from origin, form func(askID, state string) slack.ModalViewRequest) error {
	state, err := json.Marshal(from)
	if _, ok := task.TaskOfAsk(from.Ask); !ok || err != nil {
		return a.reply(ctx, in.User.ID, from, a.submit(ctx, in, from, approval.Attempt{}))
	}
	view := form(from.Ask, string(state))
	// The trigger lasts three seconds, so there is no second try.
	err = a.call(ctx, "open a form", func(s *session) error {
		_, err := s.OpenViewContext(ctx, in.TriggerID, view)
		return err
	})
	if err != nil {
		a.service.logger.Warn("Slack did not open a form", "approval", from.Ask, "error", err)
		return a.reply(ctx, in.User.ID, from, "Nothing was changed: the form did not open. Please press "+view.Submit.Text+" again.")
	}
	return nil
}

func (a *app) submit(ctx context.Context, in slack.InteractionCallback, from origin, attempt approval.Attempt) string {
	member, err := a.isMember(ctx, in)
	if err != nil {
		a.service.logger.Warn("an answer from Slack could not be checked", "user", in.User.ID, "error", err)
		return "Nothing was changed: Slack did not confirm who you are. Please try again."
	}
	attempt.Place, attempt.Account, attempt.Ask = placeName(from.Channel), task.SlackAccount(in.User.ID), from.Ask
	// Every button has a digest, and the desk does not check an empty one.
	if attempt.Digest = from.Digest; from.Digest == "" {
		attempt.Digest = "none"
	}
	if !member {
		// No task has such a place, so the desk records the attempt and refuses it.
		attempt.Place += " from another workspace"
		a.service.desk.Submit(ctx, attempt)
		return "Nothing was changed: only members of the workspace that Sluice is installed in can decide."
	}
	return a.service.desk.Submit(ctx, attempt).Text
}

// isMember reports whether a person belongs to the app's workspace or, on Enterprise
// Grid, its organisation. In a shared channel, people from outside see the buttons too.
func (a *app) isMember(ctx context.Context, in slack.InteractionCallback) (member bool, err error) {
	err = a.insist(ctx, "look up "+in.User.ID, func(s *session) error {
		if member = in.Team.ID == s.self.TeamID && in.User.TeamID == s.self.TeamID; member || s.self.EnterpriseID == "" {
			return nil
		}
		user, err := s.GetUserInfoContext(ctx, in.User.ID)
		member = err == nil && user.Enterprise.EnterpriseID == s.self.EnterpriseID
		return err
	})
	return member, err
}

// reply says something that only one person sees, beside the card.
func (a *app) reply(ctx context.Context, user string, from origin, text string) error {
	options := []slack.MsgOption{notice(text).option()}
	if from.Thread != "" {
		options = append(options, slack.MsgOptionTS(from.Thread))
	}
	return a.insist(ctx, "reply to a click", func(s *session) error {
		_, err := s.PostEphemeralContext(ctx, from.Channel, user, options...)
		return err
	})
}
