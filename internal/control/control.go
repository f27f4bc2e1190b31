// Package control starts, lists, follows, decides and cancels tasks. Every face
// of Sluice goes through it, and it alone signs starts and decisions.
//
// What it returns about a task may hold a guest's text. Making that safe to
// display is the face's job.
package control

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/user"
	"strconv"

	"go.temporal.io/sdk/client"

	"github.com/sluice-run/sluice/internal/store"
	"github.com/sluice-run/sluice/internal/task"
)

// Control acts for the operator: the user who owns the state folder.
type Control struct {
	home     *store.Home
	temporal client.Client
	operator string
	vouched  *vouchedAsks
	known    *knownFacts
}

// New returns a Control for the tasks of home.
func New(home *store.Home, temporal client.Client) *Control {
	operator := "uid " + strconv.Itoa(os.Geteuid())
	if u, err := user.LookupId(strconv.Itoa(os.Geteuid())); err == nil {
		operator = u.Username
	}
	return &Control{home: home, temporal: temporal, operator: operator, vouched: &vouchedAsks{}, known: &knownFacts{}}
}

// Kind says what a caller can do about an error.
type Kind string

// The kinds of error.
const (
	// Invalid is bad usage or a bad file.
	Invalid Kind = "invalid"
	// Forbidden is what the caller may not do.
	Forbidden Kind = "forbidden"
	// NotFound is an ID that names nothing.
	NotFound Kind = "not_found"
	// Conflict is a request that the task's state rules out.
	Conflict Kind = "conflict"
	// Unavailable means that the request was not taken up, and may be sent again.
	Unavailable Kind = "unavailable"
	// Failed is every other error.
	Failed Kind = "failed"
)

// Error is an error with a message for a person.
type Error struct {
	Message string `json:"error"`
	Kind    Kind   `json:"kind"`
}

func (e *Error) Error() string { return e.Message }

// Errorf returns an Error of the given kind.
func Errorf(kind Kind, format string, args ...any) error {
	return &Error{Kind: kind, Message: fmt.Sprintf(format, args...)}
}

// KindOf returns the kind of err, which is Failed unless it wraps an Error.
func KindOf(err error) Kind {
	if e, ok := errors.AsType[*Error](err); ok {
		return e.Kind
	}
	return Failed
}

// CheckTaskID returns an error unless id has the form of a task ID.
func CheckTaskID(id string) error {
	if owner, ok := task.TaskOfAsk(id); ok {
		return Errorf(Invalid, "%s is an approval, not a task; its task is %s", id, owner)
	}
	if !task.ValidID(id) {
		return Errorf(Invalid, "%.40q is not a task ID; `sluice ls` lists the tasks", id)
	}
	return nil
}

// CheckApprovalID returns an error unless id has the form of an approval's ID or
// a task's. A task's passes so that the refusal can name its approvals.
func CheckApprovalID(id string) error {
	if _, ok := task.TaskOfAsk(id); !ok && !task.ValidID(id) {
		return Errorf(Invalid, "%.40q is not an approval ID; `sluice approvals` lists what is waiting", id)
	}
	return nil
}

// record returns a task's store, with its journal and log as they are now.
func (c *Control) record(id string) (*store.Task, error) {
	record, err := c.stored(id)
	if err != nil {
		return nil, err
	}
	return record, record.Refresh(context.Background())
}

// stored is record for what needs only blobs.
func (c *Control) stored(id string) (*store.Task, error) {
	if err := CheckTaskID(id); err != nil {
		return nil, err
	}
	return c.home.Task(id)
}
