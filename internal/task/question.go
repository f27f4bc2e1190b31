package task

import "slices"

// The kinds of ask that a step makes of its own accord.
const (
	// AskAccess is for a Grant, ahead of any request. Its Body is the step's reason.
	AskAccess AskKind = "access"
	// AskQuestion has the question as its Body. Its answer allows nothing.
	AskQuestion AskKind = "question"
)

// MaxAnswer bounds the answer to a question, in bytes.
const MaxAnswer = 8000

// FromStep reports whether an ask of this kind comes of what a running step does, and
// so counts toward the task's limit.
func (k AskKind) FromStep() bool {
	return slices.Contains([]AskKind{AskRequest, AskAccess, AskQuestion, AskTool, AskWatch, AskPin}, k)
}

// Title is "Question ID" or "Approval ID".
func (a Ask) Title() string {
	if a.Kind == AskQuestion {
		return "Question " + a.ID
	}
	return "Approval " + a.ID
}

// Grant lets what is inside a rule go unasked until the task ends, if it would
// have asked only on these grounds.
type Grant struct {
	Rule    string   `json:"rule"`
	Grounds []string `json:"grounds"`
}
