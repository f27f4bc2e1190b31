package control

import (
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"io/fs"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/sluice-run/sluice/internal/approval"
	"github.com/sluice-run/sluice/internal/task"
	"github.com/sluice-run/sluice/policy"
)

// lookupWait bounds asking Slack and GitHub who someone is.
const lookupWait = 30 * time.Second

// Clerk writes in a task's journal the answers that close no ask. They stay out of
// the workflow, so that no number of them can fill its history.
type Clerk interface {
	RecordVote(id string, vote task.Signed[task.Decision]) error
	RecordAttempt(id string, attempt approval.Attempt, refusal string) error
}

// Desk takes people's answers from Slack and GitHub, and signs those that count.
// Its fields are set before its first use.
type Desk struct {
	Control  *Control
	Clerk    Clerk
	Services []approval.Service
	// Voted is told of a task whose cards a vote has changed.
	Voted  func(id string)
	Logger *slog.Logger

	// turns keeps two answers to one ask from each waiting for the other.
	turns [64]sync.Mutex
}

var turnSeed = maphash.MakeSeed()

// Submit decides what an answer is worth, records that, and says it.
func (d *Desk) Submit(ctx context.Context, a approval.Attempt) approval.Reply {
	switch c, err := d.take(ctx, a); {
	case err == nil && c.closes:
		return approval.Reply{Text: thanks(a, c.ask, c.decision), Counted: true}
	case err == nil:
		return approval.Reply{Text: fmt.Sprintf("Your approval of %s is counted. It waits for more.", a.Ask), Counted: true}
	case mayPass(err):
		return approval.Reply{Again: true, Text: fmt.Sprintf("Your answer to approval %s is not confirmed, as something failed; the server's log says what. Please try again.", a.Ask)}
	default:
		return approval.Reply{Text: "Nothing was changed: " + err.Error() + "."}
	}
}

// placeAPI is where an answer with a token comes from. It is open for every task.
const placeAPI = "api"

// DecideAs is Control.Decide for someone who is not the operator, and whose token the caller has checked.
func (d *Desk) DecideAs(ctx context.Context, who task.Account, askID string, answer Answer) (Decided, error) {
	c, err := d.take(ctx, approval.Attempt{Place: placeAPI, Account: who, Ask: askID,
		Digest: answer.Digest, Approve: answer.Approve, ForTask: answer.ForTask, Reason: answer.Reason, Text: answer.Text})
	if err != nil {
		return Decided{}, err
	}
	decided := decidedOf(c.ask, c.decision)
	decided.Pending = !c.closes
	return decided, nil
}

// counted is an answer that was recorded, as the decision if it closes the ask, or else as a vote.
type counted struct {
	ask      task.Ask
	decision task.Decision
	closes   bool
}

func mayPass(err error) bool { return KindOf(err) == Failed || KindOf(err) == Unavailable }

// take also records an answer that does not count.
func (d *Desk) take(ctx context.Context, a approval.Attempt) (counted, error) {
	c, err := d.submit(ctx, a)
	if err == nil {
		return c, nil
	}
	d.Logger.Warn("an answer did not count", "approval", fmt.Sprintf("%.40s", a.Ask), "account", a.Account, "place", a.Place, "why", err)
	if id, ok := task.TaskOfAsk(a.Ask); ok && !mayPass(err) {
		if err := d.Clerk.RecordAttempt(id, a, err.Error()); err != nil {
			d.Logger.Error("a refused answer is not in the journal", "task", id, "error", err)
		}
	}
	return c, err
}

func (d *Desk) submit(ctx context.Context, a approval.Attempt) (counted, error) {
	setting, ask, err := d.find(ctx, a)
	if err != nil {
		return counted{}, err
	}
	record, file, err := d.Control.taskFile(setting.Start)
	if err != nil {
		return counted{}, err
	}
	panel := approval.NewPanel(setting.Start, file, setting.Config, ask)
	groups, unsure := d.groups(ctx, setting, panel, a.Account)

	turn := &d.turns[maphash.String(turnSeed, ask.ID)%uint64(len(d.turns))]
	turn.Lock()
	defer turn.Unlock()
	ctx, unlock, err := d.Control.home.Lock(ctx, "tasks/"+ask.Task+"/"+ask.ID)
	if err != nil {
		return counted{}, err
	}
	defer unlock()
	if err := record.Refresh(ctx); err != nil {
		return counted{}, err
	}
	past, err := d.Control.readAnswers(record)
	if err != nil {
		return counted{}, err
	}
	if outcome, decision := past.outcome(ask.ID); outcome != approval.Withdrawn {
		if decision == nil {
			return counted{}, expired(ask)
		}
		return counted{}, alreadyDecided(*decision)
	}
	votes := past.votes[ask.ID]
	decision := task.Decision{Format: task.Format, Ask: ask.ID, Digest: ask.Digest, Approve: a.Approve, ForTask: a.ForTask,
		By: panel.Name(a.Account), Reason: a.Reason, At: time.Now().UTC(), Account: a.Account, Groups: groups}
	if err := answering(&decision, a.Text); err != nil {
		return counted{}, err
	}
	if err := inTime(decision, ask); err != nil {
		return counted{}, err
	}
	closes, err := panel.Weigh(votes, decision)
	switch {
	case !closes && unsure != nil:
		return counted{}, unsure
	case err != nil:
		return counted{}, Errorf(Conflict, "approval %s: %v", ask.ID, err)
	case !closes:
		return counted{ask, decision, false}, d.vote(ask.Task, decision)
	case a.Approve:
		decision.ForTask = a.ForTask && panel.AllForTask(votes)
		decision.With = slices.DeleteFunc(panel.Voters(votes), func(name string) bool { return name == decision.By })
	}
	return counted{ask, decision, true}, d.Control.sendDecision(ctx, decision)
}

// find returns the ask that an attempt is about, if it waits for answers from there.
func (d *Desk) find(ctx context.Context, a approval.Attempt) (setting approval.Setting, ask task.Ask, err error) {
	id, ok := task.TaskOfAsk(a.Ask)
	switch {
	case !ok:
		return setting, ask, Errorf(Invalid, "that is not an approval's ID, which looks like k3vq7xw2ma-1")
	case a.Account.Name() == "":
		return setting, ask, Errorf(Invalid, "the answer does not say whose it is")
	case len(a.Reason) > maxReason:
		return setting, ask, Errorf(Invalid, "the reason has %d bytes, and the limit is %d", len(a.Reason), maxReason)
	}
	unknown := Errorf(NotFound, "there is no approval %s here", a.Ask)
	setting, err = d.Control.Setting(ctx, id)
	ended := errors.Is(err, fs.ErrNotExist)
	if err != nil && !ended {
		return setting, ask, err
	}
	if !ended && a.Place != placeAPI && !slices.ContainsFunc(d.Services, func(s approval.Service) bool {
		place := s.Place(setting)
		return s.Name() == a.Account.Service() && place != nil && place.Name() == a.Place
	}) {
		return setting, ask, unknown
	}
	switch ask, err = d.Control.Approval(ctx, a.Ask); {
	case KindOf(err) == NotFound, err == nil && ended:
		// The operator's version of this names the task's other asks.
		err = unknown
	case err == nil && a.Digest != "" && a.Digest != ask.Digest:
		err = Errorf(Conflict, "approval %s is not what was shown", a.Ask)
	}
	return setting, ask, err
}

// groups asks the directories which of the panel's groups a person is in. With an
// error, the list may lack some.
func (d *Desk) groups(ctx context.Context, s approval.Setting, panel approval.Panel, account task.Account) (groups []policy.Approver, err error) {
	ctx, cancel := context.WithTimeout(ctx, lookupWait)
	defer cancel()
	for _, service := range d.Services {
		own, directory := panel.AccountOn(service.Name(), account), service.Directory(s)
		for _, group := range panel.Groups() {
			if own == "" || directory == nil || approval.ServiceOf(group) != service.Name() {
				continue
			}
			is, failure := directory.Is(ctx, own, group)
			if failure != nil {
				err = errors.Join(err, fmt.Errorf("look up %s: %w", group, failure))
			} else if is {
				groups = append(groups, group)
			}
		}
	}
	return groups, err
}

func (d *Desk) vote(id string, vote task.Decision) error {
	signed, err := task.Sign(d.Control.home.SigningKey(), vote)
	if err == nil {
		err = d.Clerk.RecordVote(id, signed)
	}
	d.Voted(id)
	if task.IsPermanent(err) {
		return Errorf(Conflict, "approval %s no longer waits", vote.Ask)
	}
	return err
}

func thanks(a approval.Attempt, ask task.Ask, d task.Decision) string {
	if d.Reason = ""; d.Answered {
		return fmt.Sprintf("Question %s is %s.", d.Ask, d.Text())
	}
	text := fmt.Sprintf("Approval %s is %s.", d.Ask, d.Text())
	if a.ForTask && !d.ForTask && ask.Grant == nil {
		return strings.TrimSuffix(text, ".") + ", once: an earlier approver did not agree to it for the whole task."
	}
	return text
}

func alreadyDecided(d task.Decision) error {
	who := strings.Join(append(slices.Clone(d.With), d.By), " and ")
	return Errorf(Conflict, "approval %s was already %s by %s at %s", d.Ask, decisionWord(d), who, d.At.UTC().Format(time.RFC3339))
}
