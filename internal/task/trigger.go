package task

import "strconv"

// Issue is the issue or pull request on GitHub where a task is discussed.
type Issue struct {
	// Repo is "owner/name".
	Repo   string `json:"repo"`
	Number int    `json:"number"`
	// Pull says that it is a pull request.
	Pull bool `json:"pull,omitempty"`
	// URL is its web page.
	URL string `json:"url"`
}

// String returns "owner/name#7".
func (i Issue) String() string { return i.Repo + "#" + strconv.Itoa(i.Number) }

// TriggerKind is what started a task, other than a command at the terminal.
type TriggerKind string

// The kinds of trigger.
const (
	TriggerLabel    TriggerKind = "label"
	TriggerComment  TriggerKind = "comment"
	TriggerSlack    TriggerKind = "slack"
	TriggerSchedule TriggerKind = "schedule"
	// TriggerAPI is a person with a token for a team's server.
	TriggerAPI TriggerKind = "api"
)

// Trigger says how a task came from outside the terminal.
type Trigger struct {
	Kind TriggerKind `json:"kind"`
	// Repo is the repository, as "owner/name", whose default branch had the task file.
	Repo string `json:"repo"`
	// Event names what happened. One event starts at most one task.
	Event string `json:"event"`
	// Fork says that the task works on code from a fork.
	Fork bool `json:"fork,omitempty"`
}

// Triggered reports whether the task was started from outside the terminal.
func (s Start) Triggered() bool { return s.Trigger.Kind != "" }

// Fork reports whether the task works on a fork's code, which must get none of
// the repository's credentials or caches.
func (s Start) Fork() bool { return s.Trigger.Fork }
