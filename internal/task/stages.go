package task

import (
	"crypto/ed25519"
	"errors"
	"time"
)

// The activities' names, which histories hold.
const (
	ActivityPlan    = "Plan"
	ActivityPlace   = "Place"
	ActivityAdmit   = "Admit"
	ActivityQueue   = "WaitForRoom"
	ActivityPull    = "Pull"
	ActivityInstall = "Install"
	ActivityMint    = "Mint"
	ActivityFetch   = "Fetch"
	ActivityBoot    = "Boot"
	ActivityStep    = "RunStep"
	ActivityPark    = "Park"
	ActivityResolve = "Resolve"
	ActivityRestore = "Restore"
	ActivityCheck   = "Check"
	ActivityDestroy = "Destroy"
	ActivityPublish = "Publish"
	ActivityRevoke  = "Revoke"
	ActivityEnd     = "End"
)

// Plan is what the workflow needs to know of a task. Scripts and rules stay in
// the store.
type Plan struct {
	Steps []Step `json:"steps"`
	// First is the step to begin with. It is past the last if none is to run.
	First int `json:"first,omitempty"`
	// Setup says that the first of Steps are setup steps.
	Setup bool `json:"setup,omitempty"`
	// Image names what will be pulled. It is empty for the default image.
	Image string `json:"image,omitempty"`
	// Services names the services, whose images are pulled too.
	Services []string `json:"services,omitempty"`
	// Agents names what will be installed, with the versions.
	Agents []string `json:"agents,omitempty"`
	// Credentials names what will be minted.
	Credentials []string      `json:"credentials,omitempty"`
	Time        time.Duration `json:"time"`
	// PullRequest says that publishing ends in one.
	PullRequest bool `json:"pull_request,omitempty"`
	// Key checks decisions.
	Key ed25519.PublicKey `json:"key"`
	// Asks must be approved before anything is minted.
	Asks    []Ask  `json:"asks,omitempty"`
	Warning string `json:"warning,omitempty"`
	Journal Head   `json:"journal"`
}

// Step describes one step of a plan.
type Step struct {
	Name string `json:"name"`
	// Command is the first line of the script, shortened.
	Command string `json:"command"`
}

// Ref names a task to the host that it was placed on. A host refuses a Ref
// whose epoch is not the current one.
type Ref struct {
	ID    string `json:"id"`
	Epoch int    `json:"epoch"`
	// Parent leads a cluster's sub-task that no machine holds yet to its parent's.
	Parent string `json:"parent,omitempty"`
}

// Turn is one run of one step.
type Turn struct {
	// Number counts a task's turns, from 0.
	Number int `json:"turn,omitempty"`
	// Step is the step's index, and Round how many turns it has had before.
	Step  int `json:"step"`
	Round int `json:"round,omitempty"`
}

// StepRef names a turn of a task.
type StepRef struct {
	Ref
	Turn
}

// Placement is the host that runs a task's sandbox.
type Placement struct {
	Host      string `json:"host"`
	Queue     string `json:"queue"`
	Epoch     int    `json:"epoch"`
	Isolation string `json:"isolation"`
	// Warning says how the isolation falls short, if it does.
	Warning string `json:"warning,omitempty"`
	// Snapshots says that a parked sandbox leaves its room to others.
	Snapshots bool `json:"snapshots,omitempty"`
	// ParkAtOnce says that only parking stops the guest's clocks.
	ParkAtOnce bool `json:"park_at_once,omitempty"`
}

// Lobby returns the task queue on which tasks wait for room on the host that
// has queue. It is apart, so that they take no slot from tasks that run.
func Lobby(queue string) string { return queue + "-lobby" }

// Admission is the outcome of asking for room.
type Admission struct {
	// Waiting says why there is none yet.
	Waiting string `json:"waiting,omitempty"`
	// Borrows says that the task will get its parent's room. It must not wait in the
	// Lobby, behind tasks that wait for that parent to end.
	Borrows bool `json:"borrows,omitempty"`
}

// Leases is the outcome of minting or revoking.
type Leases struct {
	// Leases holds the latest lease of each credential.
	Leases []Lease `json:"leases,omitempty"`
	// Pending says why a revocation has not succeeded. The host keeps trying.
	Pending string `json:"pending,omitempty"`
	// Usage is set when the task ends, and covers a step that was cut short.
	Usage   *Used `json:"usage,omitempty"`
	Journal Head  `json:"journal"`
}

// StepOutcome says why running a step returned. With no Done, Asks or SubTasks,
// the worker was stopping, and the step goes on when it is run again.
type StepOutcome struct {
	Done     bool `json:"done,omitempty"`
	ExitCode int  `json:"exit_code,omitempty"`
	// Failure says why a step that is done failed.
	Failure string `json:"failure,omitempty"`
	// Denied says that the failure is a person's no, and SentBack that it is not
	// final, as the step gets another round.
	Denied   bool `json:"denied,omitempty"`
	SentBack bool `json:"sent_back,omitempty"`
	// SetUp says that it was the last setup step, and KeepSetup follows.
	SetUp bool `json:"set_up,omitempty"`
	// Lost says why the sandbox is gone, in place of all else. Boot follows.
	Lost string `json:"lost,omitempty"`
	// Next follows a step that is done. It is nil after the last.
	Next *Turn `json:"next,omitempty"`
	// Outputs holds the start of each of the step's outputs.
	Outputs map[string]string `json:"outputs,omitempty"`
	// Changed counts the paths that the step changed.
	Changed int `json:"changed,omitempty"`
	// Usage is what the task has used of models so far.
	Usage *Used `json:"usage,omitempty"`
	// Asks are the requests that are held, and SubTasks those that are to be run. The sandbox is frozen.
	Asks     []Ask     `json:"asks,omitempty"`
	SubTasks []SubTask `json:"sub_tasks,omitempty"`
	Journal  Head      `json:"journal"`
}

// Parking is the outcome of parking.
type Parking struct {
	// Reset counts the other requests that could not be carried across.
	Reset   int  `json:"reset,omitempty"`
	Journal Head `json:"journal"`
}

// Resolution closes an ask. Without a Decision, it has expired.
type Resolution struct {
	Ask      string            `json:"ask"`
	Decision *Signed[Decision] `json:"decision,omitempty"`
}

// Resolved is the outcome of a Resolution.
type Resolved struct {
	// Covered lists the other asks that an approval for the task has answered.
	Covered []string `json:"covered,omitempty"`
	Journal Head     `json:"journal"`
}

// Checked is the outcome of collecting and judging the change.
type Checked struct {
	Change Change `json:"change,omitzero"`
	// Lost is as in StepOutcome.
	Lost string `json:"lost,omitempty"`
	// Answer holds the final messages of the task's agents.
	Answer Blob `json:"answer,omitzero"`
	// Sensitive is as in State.
	Sensitive bool `json:"sensitive,omitempty"`
	// Withheld says that the task is read-only, and publishes no change.
	Withheld bool `json:"withheld,omitempty"`
	// Despite says that the change is to be published although a step failed.
	Despite bool `json:"despite,omitempty"`
	// Refusal says which rule denies publishing.
	Refusal string `json:"refusal,omitempty"`
	// Asks must be approved before publishing the change or, if none is published, the answer.
	Asks    []Ask `json:"asks,omitempty"`
	Journal Head  `json:"journal"`
}

// Published is where the change went.
type Published struct {
	Branch      string   `json:"branch"`
	Commit      string   `json:"commit"`
	PullRequest string   `json:"pull_request,omitempty"`
	Warnings    []string `json:"warnings,omitempty"`
	// Refusal says which rule, new since the change was checked, denies publishing.
	Refusal string `json:"refusal,omitempty"`
	Journal Head   `json:"journal,omitzero"`
}

// Ending is how a task ended.
type Ending struct {
	Status Status `json:"status"`
	Error  string `json:"error,omitempty"`
}

// Recorded is the outcome of a stage that has nothing else to report.
type Recorded struct {
	Journal Head `json:"journal"`
}

type permanentError struct{ error }

func (e permanentError) Unwrap() error { return e.error }

// Permanent marks err as one that trying again cannot cure. Nil stays nil.
func Permanent(err error) error {
	if err == nil {
		return nil
	}
	return permanentError{err}
}

// IsPermanent reports whether err was marked by Permanent.
func IsPermanent(err error) bool { return errors.As(err, new(permanentError)) }
