// Package evidence signs what each finished task did into a bundle, chains the bundles
// into a ledger, and answers questions from them (P9). docs/audit.md has the formats.
//
// Every object that it stores is written once. The index is only a cache of them.
package evidence

import (
	"slices"
	"time"

	"github.com/sluice-run/sluice/internal/journal"
	"github.com/sluice-run/sluice/internal/task"
)

// Format is the version of a bundle, a ledger's entry, an event and a cursor.
const Format = 1

const (
	statementPayload = "application/vnd.in-toto+json"
	statementType    = "https://in-toto.io/Statement/v1"
	predicateType    = "https://github.com/sluice-run/sluice/task/v1"
)

// statement is an in-toto statement: https://github.com/in-toto/attestation.
type statement struct {
	Type          string    `json:"_type"`
	Subject       []subject `json:"subject"`
	PredicateType string    `json:"predicateType"`
	Predicate     Summary   `json:"predicate"`
}

type subject struct {
	Name   string            `json:"name"`
	Digest map[string]string `json:"digest"`
}

// Outline says which task it was, and how it ended.
type Outline struct {
	Task      string      `json:"task"`
	Name      string      `json:"name"`
	Repo      string      `json:"repo"`
	Requester string      `json:"requester"`
	Status    task.Status `json:"status"`
	Started   time.Time   `json:"started"`
	Ended     time.Time   `json:"ended"`
	// Parent is the task that delegated this one.
	Parent string `json:"parent,omitempty"`
}

// Summary is what a bundle's statement says of a task. The journal has the detail.
type Summary struct {
	Format int `json:"format"`
	Outline
	Error   string            `json:"error,omitempty"`
	Trigger task.Trigger      `json:"trigger,omitzero"`
	Issue   task.Issue        `json:"issue,omitzero"`
	Inputs  map[string]string `json:"inputs,omitempty"`

	// Scopes are the task file's layers, and Policies the operator's, as it changed.
	Scopes   []journal.Scope `json:"scopes,omitempty"`
	Policies []Policy        `json:"policies,omitempty"`

	Placements []task.Placement `json:"placements,omitempty"`
	Images     []task.Image     `json:"images,omitempty"`
	Agents     []task.Agent     `json:"agents,omitempty"`
	// Modules are the WASI tools that were offered, each as "NAME@sha256:DIGEST".
	Modules []string `json:"modules,omitempty"`
	// Models are named as "PROVIDER MODEL".
	Models []Use `json:"models,omitempty"`
	// Served are the same, as their providers' replies named them.
	Served []string   `json:"served,omitempty"`
	Usage  task.Usage `json:"usage,omitzero"`

	// Leases has the last of each credential and scope.
	Leases      []task.Lease `json:"leases,omitempty"`
	Credentials []Use        `json:"credentials,omitempty"`
	Hosts       []Use        `json:"hosts,omitempty"`
	Approvals   []Approval   `json:"approvals,omitempty"`
	SubTasks    []SubTask    `json:"sub_tasks,omitempty"`

	Base   string `json:"base,omitempty"`
	Change Change `json:"change,omitzero"`
	// Pushed are the commits that were about to be pushed, and Published what came of it.
	Pushed    []string        `json:"pushed,omitempty"`
	Published *task.Published `json:"published,omitempty"`

	Journal Journal `json:"journal"`
	// Files follow the statement in the bundle, in this order.
	Files []File `json:"files"`
	// Abridged names the lists above that were too long to give whole.
	Abridged []string `json:"abridged,omitempty"`
	// Faults says what was wrong with the record when it was signed.
	Faults []string `json:"faults,omitempty"`
	// Successions lead from the installation's first key to the one that signed.
	Successions []task.Succession `json:"successions,omitempty"`
}

// Policy is the operator's layer from one record on.
type Policy struct {
	Record int64     `json:"record"`
	Time   time.Time `json:"time"`
	journal.Policy
}

// Use is what a task did with one host, credential or model.
type Use struct {
	Name string `json:"name"`
	// Requests were let through. A credential's do not count the host's own calls.
	Requests int       `json:"requests"`
	Refused  int       `json:"refused,omitempty"`
	First    time.Time `json:"first"`
	Last     time.Time `json:"last"`
}

// Approval is an ask, with its answer.
type Approval struct {
	ID     string       `json:"id"`
	Kind   task.AskKind `json:"kind"`
	Action string       `json:"action"`
	// Outcome is approved, answered, denied, expired or unanswered.
	Outcome string `json:"outcome"`
	// By names who decided, after those whose votes made up the quorum.
	By     []string `json:"by,omitempty"`
	Reason string   `json:"reason,omitempty"`
	// Rule is what the approval allowed for the rest of the task.
	Rule string    `json:"rule,omitempty"`
	At   time.Time `json:"at"`
}

// SubTask is a task that this one delegated, and which has its own bundle.
type SubTask struct {
	Task   string      `json:"task"`
	Status task.Status `json:"status,omitempty"`
	// Journal is a head of the sub-task's.
	Journal task.Head `json:"journal,omitzero"`
}

// Change is what a task did to its repository, published or not.
type Change struct {
	task.Change
	Fingerprint
}

// Journal describes the records at the end of a bundle.
type Journal struct {
	Head task.Head `json:"head"`
	// Heads counts those in the workflow history that the journal was checked against.
	Heads int            `json:"heads"`
	Torn  []journal.Tear `json:"torn,omitempty"`
}

// File is something that the journal refers to.
type File struct {
	Name string `json:"name"`
	task.Blob
	// Omitted says why the bundle has only its digest.
	Omitted string `json:"omitted,omitempty"`
}

// The names of the files that are not named for a step or an approval.
const (
	fileDigests = "journal.digests"
	fileTask    = "task"
	fileDiff    = "diff"
)

// commits returns every ID under which the task's change is known.
func (s *Summary) commits() (ids []string) {
	add := func(id string) {
		if id != "" && !slices.Contains(ids, id) {
			ids = append(ids, id)
		}
	}
	if s.Published != nil {
		add(s.Published.Commit)
	}
	for _, id := range s.Pushed {
		add(id)
	}
	add(s.Change.Commit)
	return ids
}

// statement returns s about its commits, its diff and its journal, whose digest is given.
func (s *Summary) statement(journalDigest string) statement {
	st := statement{Type: statementType, PredicateType: predicateType, Predicate: *s}
	for _, id := range s.commits() {
		st.Subject = append(st.Subject, subject{s.Repo, map[string]string{"gitCommit": id}})
	}
	if diff := s.Change.Diff.SHA256; diff != "" {
		st.Subject = append(st.Subject, subject{fileDiff, map[string]string{"sha256": diff}})
	}
	st.Subject = append(st.Subject, subject{"journal", map[string]string{"sha256": journalDigest}})
	return st
}
