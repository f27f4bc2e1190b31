package task

import (
	"crypto/ed25519"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/sluice-run/sluice/policy"
)

// AskKind is what an ask holds up.
type AskKind string

// The kinds of ask.
const (
	AskStart   AskKind = "start"
	AskRequest AskKind = "request"
	AskStep    AskKind = "step"
	AskPublish AskKind = "publish"
	// AskReport is about posting the answer of a task that publishes no change.
	AskReport AskKind = "report"
)

// Ask is a question to a person. Its ID stands for one Digest for good.
type Ask struct {
	ID   string  `json:"id"`
	Task string  `json:"task"`
	Kind AskKind `json:"kind"`
	Step string  `json:"step,omitempty"`
	// Action is one line, such as "POST https://example.com/refunds".
	Action string `json:"action"`
	// Reason names the rule that asked, and Layers the layers that did.
	Reason string   `json:"reason"`
	Layers []string `json:"layers,omitempty"`
	// Credential is the name and scope of the one that would be added.
	Credential string `json:"credential,omitempty"`
	// Headers is the request's forwarded headers, one "Name: value" a line.
	Headers Blob `json:"headers,omitzero"`
	// Body is the request's body, the task file at a start, a step's script, or the diff at publishing.
	Body   Blob   `json:"body,omitzero"`
	Digest string `json:"digest"`
	// Rule is what approving for the task would allow until the task ends. It is
	// empty if that is not offered.
	Rule string `json:"rule,omitempty"`
	// Grant is what approving an AskAccess allows.
	Grant *Grant `json:"grant,omitempty"`
	// Public says that a question may be shown in a public repository.
	Public bool `json:"public,omitempty"`
	// Opening says that the request opens a stream, whose content is not held.
	Opening bool `json:"opening,omitempty"`
	// Raises are the higher limits that approving also gives the task.
	Raises []Raise `json:"raises,omitempty"`
	// Watch is the unusual thing that was seen, if that is why it asks. A no ends the task.
	Watch Symptom `json:"watch,omitempty"`
	// Pins are the listings of tools that approving trusts.
	Pins []Pin `json:"pins,omitempty"`
	// Read lists where the task has had data from so far, a line for each.
	Read []string `json:"read,omitempty"`
	// Notes are what else the person should know.
	Notes   []string  `json:"notes,omitempty"`
	Asked   time.Time `json:"asked"`
	Expires time.Time `json:"expires"`
}

// Decision is a person's answer to an ask. It reaches the workflow signed.
type Decision struct {
	Format  int    `json:"format"`
	Ask     string `json:"ask"`
	Digest  string `json:"digest"`
	Approve bool   `json:"approve"`
	// ForTask approves the ask's Rule too.
	ForTask bool      `json:"for_task,omitempty"`
	By      string    `json:"by"`
	Reason  string    `json:"reason,omitempty"`
	At      time.Time `json:"at"`
	// Answered says that Reason is the answer to a question. Approve is set too.
	Answered bool `json:"answered,omitempty"`
	// Account is the one that answered. It is empty for the operator at the terminal.
	Account Account `json:"account,omitempty"`
	// Groups are the groups, teams and permissions that By had at that moment.
	Groups []policy.Approver `json:"groups,omitempty"`
	// With names those whose earlier votes made up the quorum. The journal has the votes.
	With []string `json:"with,omitempty"`
}

// Text says who decided what, and why.
func (d Decision) Text() string {
	text := "denied by " + d.By
	if d.Approve {
		all := strings.Join(append(slices.Clone(d.With), d.By), " and ")
		text = "approved by " + all
		if d.ForTask {
			text = "approved for the task by " + all
		}
	}
	if d.Answered {
		text = "answered by " + d.By
	}
	if d.Reason != "" {
		text += ": " + d.Reason
	}
	return text
}

// Answers returns an error unless d was made for exactly this ask, in time.
func (d Decision) Answers(ask Ask) error {
	if d.Ask != ask.ID || d.Digest != ask.Digest {
		return fmt.Errorf("the decision was made for something other than approval %s", ask.ID)
	}
	if question := ask.Kind == AskQuestion; d.Answered && !question {
		return fmt.Errorf("approval %s is not a question; approve or deny it", ask.ID)
	} else if question && d.Approve != d.Answered {
		return fmt.Errorf("%s is a question, which takes words and no approval; use `answer %[1]s TEXT`", ask.ID)
	}
	if d.ForTask && (!d.Approve || ask.Rule == "" && ask.Grant == nil) {
		return fmt.Errorf("approval %s cannot be given for the whole task; approve it once", ask.ID)
	}
	if !d.At.Before(ask.Expires) {
		return fmt.Errorf("approval %s has expired", ask.ID)
	}
	return nil
}

// Signable is what control signs.
type Signable interface {
	Start | Decision
	purpose() string
	format() int
	latestFormat() int
}

func (Start) purpose() string      { return "sluice start\n" }
func (Decision) purpose() string   { return "sluice decision\n" }
func (Start) latestFormat() int    { return SubTaskFormat }
func (Decision) latestFormat() int { return Format }
func (s Start) format() int        { return s.Format }
func (d Decision) format() int     { return d.Format }

// Signed is a value with control's signature. Body is kept as the signed
// bytes, so that the signature holds whatever fields a later version adds.
type Signed[T Signable] struct {
	Body      json.RawMessage `json:"body"`
	Signature []byte          `json:"signature"`
	// Successions lead to the key that signed, for a workflow that knows an earlier one.
	Successions []Succession `json:"successions,omitempty"`
}

// ErrSignature means that a value was not signed by this installation.
var ErrSignature = errors.New("not signed by this installation of Sluice")

// Sign signs value.
func Sign[T Signable](key ed25519.PrivateKey, value T) (Signed[T], error) {
	body, err := json.Marshal(value)
	if err != nil {
		return Signed[T]{}, err
	}
	return Signed[T]{Body: body, Signature: ed25519.Sign(key, append([]byte(value.purpose()), body...))}, nil
}

// Verify returns the value if one of keys signed it.
func (s Signed[T]) Verify(keys ...ed25519.PublicKey) (T, error) {
	var zero T
	text := append([]byte(zero.purpose()), s.Body...)
	for _, key := range slices.Backward(keys) {
		if len(key) == ed25519.PublicKeySize && ed25519.Verify(key, text, s.Signature) {
			return s.Unverified()
		}
	}
	return zero, ErrSignature
}

// Unverified returns the value without a check. It is for display only.
func (s Signed[T]) Unverified() (T, error) {
	var value, zero T
	if err := json.Unmarshal(s.Body, &value); err != nil {
		return zero, err
	}
	if value.format() > value.latestFormat() {
		return zero, fmt.Errorf("format %d was written by a newer Sluice; upgrade this one", value.format())
	}
	return value, nil
}
