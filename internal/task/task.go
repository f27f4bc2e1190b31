// Package task holds the plain data that travels between Sluice's parts and
// through the workflow history. All of it is stored, so a field may be added
// but never renamed or given a new meaning. None of it may hold a secret.
package task

import (
	"crypto/rand"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// Format is the version of the data in this package.
const Format = 1

// The names by which a task is known in Temporal.
const (
	Workflow     = "Task"
	Queue        = "sluice"
	UpdateDecide = "decide"
	// MemoState is the memo that holds the task's State.
	MemoState = "task"
)

var idPattern = regexp.MustCompile(`^[a-z2-7]{10}$`)

// NewID returns a fresh task ID. It is also the workflow's ID.
func NewID() string { return strings.ToLower(rand.Text()[:10]) }

// ValidID reports whether id has the form of a task ID, and so is safe in a
// path or a branch name.
func ValidID(id string) bool { return idPattern.MatchString(id) }

// AskID returns the ID of a task's nth approval.
func AskID(id string, n int) string { return id + "-" + strconv.Itoa(n) }

// TaskOfAsk returns the task that an approval's ID belongs to.
//
//nolint:revive // OfAsk would not say what it returns
func TaskOfAsk(askID string) (id string, ok bool) {
	id, number, _ := strings.Cut(askID, "-")
	n, err := strconv.Atoi(number)
	return id, err == nil && n > 0 && ValidID(id) && AskID(id, n) == askID
}

// Branch returns the branch that a task publishes.
func Branch(id string) string { return "sluice/" + id }

// Status is where a task stands.
type Status string

// The statuses. The last four are final.
const (
	Queued    Status = "queued"
	Running   Status = "running"
	Waiting   Status = "waiting"
	Succeeded Status = "succeeded"
	Failed    Status = "failed"
	Denied    Status = "denied"
	Cancelled Status = "cancelled"
)

// Final reports whether the task has ended.
func (s Status) Final() bool { return s != Queued && s != Running && s != Waiting }

// Blob refers to bytes in the task's store.
type Blob struct {
	SHA256 string `json:"sha256"`
	Size   int64  `json:"size"`
}

// Head is the last record of a journal. It vouches for all before it.
type Head struct {
	Seq  int64  `json:"seq"`
	Hash string `json:"hash"`
}

// Start is a request to run a task. It reaches the workflow signed.
type Start struct {
	Format    int       `json:"format"`
	ID        string    `json:"id"`
	Name      string    `json:"name"`
	Requester string    `json:"requester"`
	At        time.Time `json:"at"`
	// FileName is the task file's name, for messages. File is its content.
	FileName string            `json:"file_name"`
	File     Blob              `json:"file"`
	Repo     Repo              `json:"repo"`
	Inputs   map[string]string `json:"inputs,omitempty"`
	// Image takes the place of the task file's. It may be an absolute path.
	Image string `json:"image,omitempty"`
	// NoCache runs the setup steps even if the cache has their result.
	NoCache bool `json:"no_cache,omitempty"`
	// Cluster says that any machine of a cluster may take the task.
	Cluster bool `json:"cluster,omitempty"`
	// Shell is set for `sluice shell`, which publishes nothing.
	Shell *Shell `json:"shell,omitempty"`
	// Context holds the files of $SLUICE_CONTEXT, by their paths from there.
	Context map[string]Blob `json:"context,omitempty"`
	// Onto is zero for a task that publishes a branch of its own.
	Onto Onto `json:"onto,omitzero"`
	// Issue is zero if the task has none, and Trigger for a task from the terminal.
	Issue   Issue   `json:"issue,omitzero"`
	Trigger Trigger `json:"trigger,omitzero"`
	// Lineage leads to a sub-task from the task at its root, whose File, Issue and Trigger it has.
	Lineage []Delegation `json:"lineage,omitempty"`
}

// State returns the state of a task that has only just been started.
func (s Start) State() State {
	if s.Delegated() { // it is not the task of an issue, and counts against no trigger's quota
		s.Issue, s.Trigger = Issue{}, Trigger{}
	}
	return State{ID: s.ID, Name: s.Name, Repo: s.Repo.Location, Requester: s.Requester, Status: Queued, Created: s.At,
		Issue: s.Issue, Trigger: s.Trigger.Kind, Parent: s.Parent()}
}

// Repo is the repository that a task works on.
type Repo struct {
	// Location is an absolute path if Local, and otherwise a URL.
	Location string `json:"location"`
	Local    bool   `json:"local,omitempty"`
	// Base is fixed at the start for a local repository. For a URL it is a pull
	// request's head, or empty for the default branch.
	Base Base `json:"base,omitzero"`
}

// Base is the commit that a task starts from.
type Base struct {
	Commit string `json:"commit"`
	Branch string `json:"branch,omitempty"`
	// Dirty says that Commit is a snapshot of uncommitted files.
	Dirty bool `json:"dirty,omitempty"`
	// Default says that Commit was the tip of the repository's default branch.
	Default bool `json:"default,omitempty"`
}

// State is what people are told about a task. It is the workflow's memo while
// it runs and its result at the end, and the JSON that the commands print.
type State struct {
	ID        string `json:"id"`
	Name      string `json:"name"`
	Repo      string `json:"repo"`
	Requester string `json:"requester"`
	Status    Status `json:"status"`
	Parked    bool   `json:"parked"`
	// Issue and Trigger are those of the start.
	Issue   Issue       `json:"issue,omitzero"`
	Trigger TriggerKind `json:"trigger,omitempty"`
	// Parent is the task that delegated this one, and Children are those that it has delegated.
	Parent   string  `json:"parent,omitempty"`
	Children []Child `json:"children,omitempty"`
	// Queued says why the task waits for room on its host.
	Queued string `json:"queued,omitempty"`
	Setup  Setup  `json:"setup,omitzero"`
	// Host names the machine of a cluster that the task's stages go to.
	Host string `json:"host,omitempty"`
	// Resumes counts the times that the task lost its sandbox, and went on in another.
	Resumes int `json:"resumes,omitempty"`
	// Outputs holds the start of each of the steps' outputs. They are the guest's words.
	Outputs map[string]string `json:"outputs,omitempty"`
	// Agents names those that Sluice installed, with their versions.
	Agents []string `json:"agents,omitempty"`
	// AnswerBlob holds their final messages, which are the guest's words. Answer is
	// its text, which a task has when it is looked up alone, and never in the history.
	AnswerBlob Blob   `json:"answer_blob,omitzero"`
	Answer     string `json:"answer,omitempty"`
	// Sensitive says that the answer may hold what must not go on a public issue, and
	// Cleared that a person has approved posting it there.
	Sensitive bool `json:"sensitive,omitempty"`
	Cleared   bool `json:"cleared,omitempty"`
	// Step is the step that is running, or that failed.
	Step      string    `json:"step,omitempty"`
	Isolation string    `json:"isolation"`
	Error     string    `json:"error"`
	Warnings  []string  `json:"warnings,omitempty"`
	Created   time.Time `json:"created"`
	Ended     time.Time `json:"ended,omitzero"`
	// Approvals are the asks that wait for a decision.
	Approvals   []Ask   `json:"approvals,omitempty"`
	Base        string  `json:"base,omitempty"`
	Image       Image   `json:"image,omitzero"`
	Services    []Image `json:"services,omitempty"`
	Change      Change  `json:"change,omitzero"`
	Branch      string  `json:"branch,omitempty"`
	Commit      string  `json:"commit,omitempty"`
	PullRequest string  `json:"pull_request,omitempty"`
	Usage       *Used   `json:"usage,omitempty"`
	Leases      []Lease `json:"leases,omitempty"`
	Journal     Head    `json:"journal,omitzero"`
}

// Change is what a task did to the repository, published or not. It is zero if
// nothing changed.
type Change struct {
	Commit string `json:"commit"`
	Files  int    `json:"files"`
	Diff   Blob   `json:"diff"`
}

// LeaseState is how far a lease has come.
type LeaseState string

// The states of a lease.
const (
	// LeaseIntended is recorded before minting.
	LeaseIntended LeaseState = "intended"
	LeaseLive     LeaseState = "live"
	// LeaseRevoked means that the issuer no longer honours the secret.
	LeaseRevoked LeaseState = "revoked"
	// LeaseWithdrawn means that the secret cannot be revoked, and is gone from the gate.
	LeaseWithdrawn LeaseState = "withdrawn"
	// LeaseExpired means that it ran out before it could be revoked.
	LeaseExpired LeaseState = "expired"
	// LeaseLost means that minting gave no answer. If a token was issued, nobody holds it.
	LeaseLost LeaseState = "lost"
	// LeaseRefused means that minting failed, and no token exists.
	LeaseRefused LeaseState = "refused"
)

// GitHubAccess names the leases on tokens for other repositories than the task's.
const GitHubAccess = "github-access"

// Lease is the public part of a credential.
type Lease struct {
	ID         string     `json:"id"`
	Credential string     `json:"credential"`
	Scope      string     `json:"scope"`
	Expires    time.Time  `json:"expires,omitzero"`
	State      LeaseState `json:"state"`
}
