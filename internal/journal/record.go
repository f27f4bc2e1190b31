package journal

import (
	"time"

	"github.com/sluice-run/sluice/internal/task"
)

// Format is the version of a record.
const Format = 1

// Kind says what a record is about.
type Kind string

// The kinds of record.
const (
	KindStart    Kind = "start"    // the signed start
	KindPlace    Kind = "place"    // the host and its isolation
	KindImage    Kind = "image"    // the image in Action is about to be pulled or, with Image, was
	KindAgent    Kind = "agent"    // the Agent is about to be installed, or the request in Action made for it
	KindLease    Kind = "lease"    // a lease changed state
	KindFetch    Kind = "fetch"    // the repository is about to be fetched or, with Base, was
	KindSetup    Kind = "setup"    // what came of the setup steps, with their Archive; or in Action, that it is about to be shared
	KindResume   Kind = "resume"   // the task goes back to Turn, and the exits from there on no longer count
	KindSandbox  Kind = "sandbox"  // Action is one of the Sandbox constants
	KindContext  Kind = "context"  // the files in Paths were put in the sandbox for its steps
	KindMark     Kind = "mark"     // the task is about to read from the sensitive sources in Marks
	KindLookup   Kind = "lookup"   // the host is about to ask GitHub what Action says, with Sent bytes that the guest chose
	KindCommand  Kind = "command"  // a step is about to run
	KindExit     Kind = "exit"     // a step ended, with the paths that it changed
	KindRequest  Kind = "request"  // a request and its verdict, before anything is sent
	KindAsk      Kind = "ask"      // a person is asked or, without Ask, an identical request joins that approval
	KindVote     Kind = "vote"     // a signed approval that leaves its ask waiting for more
	KindAttempt  Kind = "attempt"  // an answer by Account that did not count
	KindDecision Kind = "decision" // the signed answer, or the expiry
	KindSending  Kind = "sending"  // an approval is used up
	KindReply    Kind = "reply"    // what came of a request that was let through
	KindClosed   Kind = "closed"   // a tunnel, WebSocket or gRPC call ended, with the bytes since its reply
	KindDelegate Kind = "delegate" // a call is given the SubTask, which is new if that has its Start; or is refused
	KindInherit  Kind = "inherit"  // a sub-task has taken over its parent's marks, images and setup
	KindResult   Kind = "result"   // what came of the SubTask
	KindChange   Kind = "change"   // the change and its verdict
	KindPublish  Kind = "publish"  // a push or a pull request is about to be made or, with Published, was
	KindEnd      Kind = "end"      // how the task ended
)

// What happens to a sandbox. A task's time runs from SandboxRun until the next
// of these, or the step's exit.
const (
	SandboxBoot    = "boot"
	SandboxReady   = "ready"
	SandboxRun     = "run"
	SandboxFreeze  = "freeze"
	SandboxPark    = "park"
	SandboxRestore = "restore"
	SandboxDestroy = "destroy"
	// SandboxLost ended while it was watched, and SandboxMissing was found to have.
	SandboxLost    = "lost"
	SandboxMissing = "missing"
)

// NeedsHTTP stands in Record.Needs for an http rule that covers the record's Action.
const NeedsHTTP = "http"

// Record is one line of the journal. Append fills in the first four fields.
type Record struct {
	Format int       `json:"format"`
	Seq    int64     `json:"seq"`
	Prev   string    `json:"prev"`
	Time   time.Time `json:"time"`

	Kind Kind   `json:"kind"`
	Step string `json:"step,omitempty"`
	// Action is what is about to be done, in one line.
	Action string `json:"action,omitempty"`
	// Exchange ties the records of one request together.
	Exchange   uint64       `json:"exchange,omitempty"`
	Verdict    string       `json:"verdict,omitempty"`
	Reason     string       `json:"reason,omitempty"`
	Credential string       `json:"credential,omitempty"`
	Approval   string       `json:"approval,omitempty"`
	Account    task.Account `json:"account,omitempty"`
	// Upstream is the host that a request goes to, if the one in Action is made up.
	Upstream string `json:"upstream,omitempty"`
	// Served is the model that answered a call, as its provider names it.
	Served string `json:"served,omitempty"`
	// Needs holds the rules that would let the request go unasked.
	Needs []string `json:"needs,omitempty"`
	Marks []string `json:"marks,omitempty"`
	// Content is a short hash of a request's body and range. It is empty if there is neither.
	Content string `json:"content,omitempty"`
	// Read says where a parent or a sub-task has had data from, a line for each.
	Read []string `json:"read,omitempty"`
	// Sent is how many bytes of a request had left when its reply came.
	Sent int64 `json:"sent,omitempty"`
	// Elsewhere is what watch.sent had counted of the rest of the family, at a decision on that.
	Elsewhere int64 `json:"elsewhere,omitempty"`
	// Received is how many bytes a stream brought.
	Received int64 `json:"received,omitempty"`
	// Status is a reply's HTTP status.
	Status   int    `json:"status,omitempty"`
	ExitCode *int   `json:"exit_code,omitempty"`
	Command  string `json:"command,omitempty"`
	// Paths are quoted as Go strings where they are not printable UTF-8.
	Paths []string `json:"paths,omitempty"`

	// Outputs are a step's. Differs says that it left the workspace unlike the base,
	// and Final that no step may follow it.
	Outputs map[string]string `json:"outputs,omitempty"`
	Differs bool              `json:"differs,omitempty"`
	Final   bool              `json:"final,omitempty"`

	// Archive is the checkpoint of an exit, or what setup left.
	Archive *task.Blob  `json:"archive,omitempty"`
	Setup   *task.Setup `json:"setup,omitempty"`
	Turn    int         `json:"turn,omitempty"`
	// Answer is the final message of a step's agent.
	Answer task.Blob `json:"answer,omitzero"`
	Prompt task.Blob `json:"prompt,omitzero"`
	Policy *Policy   `json:"policy,omitempty"`

	// Reserved is what a model call may use at most, and Usage what it did use.
	Reserved task.Spend  `json:"reserved,omitzero"`
	Usage    *task.Usage `json:"usage,omitempty"`
	Tool     *Tool       `json:"tool,omitempty"`
	Pin      *task.Pin   `json:"pin,omitempty"`
	Module   *Module     `json:"module,omitempty"`

	Start *task.Signed[task.Start] `json:"start,omitempty"`
	// GitHub is the repository, as "owner/name", of a task that ends in a pull request.
	GitHub    string                      `json:"github,omitempty"`
	Placement *task.Placement             `json:"placement,omitempty"`
	Image     *task.Image                 `json:"image,omitempty"`
	Agent     *task.Agent                 `json:"agent,omitempty"`
	Base      *task.Base                  `json:"base,omitempty"`
	Published *task.Published             `json:"published,omitempty"`
	Lease     *task.Lease                 `json:"lease,omitempty"`
	Ask       *task.Ask                   `json:"ask,omitempty"`
	Decision  *task.Signed[task.Decision] `json:"decision,omitempty"`
	Change    *task.Change                `json:"change,omitempty"`
	Review    *task.Review                `json:"review,omitempty"`
	SubTask   *task.SubTask               `json:"sub_task,omitempty"`
	Ending    *task.Ending                `json:"ending,omitempty"`
}
