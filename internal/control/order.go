package control

import (
	"context"
	"regexp"

	"github.com/sluice-run/sluice/internal/task"
)

// Order asks a team's server for a task from a repository's default branch.
type Order struct {
	// Task is a name in TasksDir.
	Task string `json:"task"`
	// Repo is "owner/name", or the repository's URL.
	Repo string `json:"repo"`
	// Issue is the number of an issue or a pull request, or 0.
	Issue  int               `json:"issue,omitempty"`
	Inputs map[string]string `json:"inputs,omitempty"`
	// Key makes it safe to send again: a person's orders with one key start one task.
	Key string `json:"key,omitempty"`
}

var orderKey = regexp.MustCompile(`^[\w.:-]{0,128}$`)

// Check returns an error if o makes no sense.
func (o Order) Check() error {
	switch {
	case o.Task == "" || o.Repo == "" || max(len(o.Task), len(o.Repo)) > maxPath:
		return Errorf(Invalid, "name a task and a repository, in up to %d bytes each", maxPath)
	case o.Issue < 0:
		return Errorf(Invalid, "an issue's number cannot be negative")
	case !orderKey.MatchString(o.Key):
		return Errorf(Invalid, "the key may have up to 128 letters, digits and any of _.:-")
	}
	return checkInputs(o.Inputs)
}

// Dispatcher acts for people who are not the operator, as far as their permissions go.
type Dispatcher interface {
	StartFor(ctx context.Context, who task.Account, order Order) (task.State, error)
	CancelFor(ctx context.Context, who task.Account, id string) error
}
