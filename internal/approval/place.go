// Package approval is what every place where people decide has in common: the
// card that they are shown, who may decide it, and the interfaces that a service
// implements to take part. It does no I/O of its own.
package approval

import (
	"context"
	"errors"
	"time"

	"github.com/sluice-run/sluice/internal/config"
	"github.com/sluice-run/sluice/internal/task"
	"github.com/sluice-run/sluice/policy"
)

// Setting is a task under its operator's file as that is now.
type Setting struct {
	Start  task.Start
	Config *config.Config
	// Env is what the task keeps of the environment that started it.
	Env config.Env
}

// Service is Slack or GitHub, for all the tasks of a server. Its methods are called
// often and from several goroutines. They must be quick, and call nobody.
type Service interface {
	// Name is task.Slack or task.GitHub.
	Name() string
	// Place returns where a task's cards go, or nil if they do not go to this service.
	Place(Setting) Place
	// Directory returns what knows the service's people, or nil if it is not set up.
	Directory(Setting) Directory
}

// Place shows one task's cards. Calls for one task never overlap, and a call that
// fails is made again later, by this process or the next.
//
// The strings that Begin and Post return are the place's own, and are stored.
// With unsure, an earlier call may have succeeded unheard, so the place should
// look for its work before it repeats it.
type Place interface {
	// Name identifies the place for good, as in "slack:C0123" or "github:acme/web#12".
	Name() string
	// Begin opens the task's thread, before its first card.
	Begin(ctx context.Context, t task.State, unsure bool) (thread string, err error)
	// Post shows a card.
	Post(ctx context.Context, thread string, card Card, unsure bool) (ref string, err error)
	// Update makes a posted card show card. The error is ErrGone if it was deleted.
	Update(ctx context.Context, thread, ref string, card Card) error
	// Remind says that a card still waits.
	Remind(ctx context.Context, thread, ref string, card Card) error
	// End says how the task ended, after every card has its outcome.
	End(ctx context.Context, thread string, t task.State) error
	// Watch says whether answers are awaited here, so that the place can listen
	// or poll. It is repeated freely, also after a restart, and must not block.
	Watch(waiting bool)
}

// Follower is a Place that tells of every task, whether or not it asks. Its thread
// is begun when the task starts.
type Follower interface {
	Place
	// Progress is called when the status or the step of a task has changed.
	Progress(ctx context.Context, thread string, t task.State) error
}

// ErrGone means that somebody deleted a card. One that still waits is posted anew.
var ErrGone = errors.New("the card was deleted")

// Throttled is the error of a place that said when to call again.
type Throttled struct{ After time.Duration }

func (t Throttled) Error() string { return "rate limited for " + t.After.String() }

// Later is what Progress returns to be called again after a pause. Unlike
// Throttled, it holds up no card.
type Later struct{ After time.Duration }

func (l Later) Error() string { return "put off for " + l.After.String() }

// Directory knows the people of one service, as they are at this moment.
type Directory interface {
	// Is reports whether an account of the service is in a group or team, or has
	// at least a permission in the task's repository. Users and people's names are
	// matched without it. It keeps no answer.
	Is(ctx context.Context, account task.Account, who policy.Approver) (bool, error)
}

// Attempt is a person's answer, as a place received it. The place vouches that
// Account gave it, and for nothing else.
type Attempt struct {
	// Place is the Name of the place that it came from.
	Place   string
	Account task.Account
	// Ask is the approval's ID, which may be anything that was typed.
	Ask string
	// Digest, if set, is that of the card that the person was shown.
	Digest           string
	Approve, ForTask bool
	Reason           string
	// Text answers a question.
	Text string
}

// Reply is what came of an Attempt.
type Reply struct {
	// Text answers the person in plain text. It holds nothing of the guest's or of
	// the request, so it may be said in public.
	Text string
	// Counted says that the answer was recorded, as a vote or as the decision.
	Counted bool
	// Again says that something failed, and that the same attempt may yet count.
	Again bool
}

// Desk takes the answers from every place. Submit may take a minute.
type Desk interface {
	Submit(ctx context.Context, attempt Attempt) Reply
}
