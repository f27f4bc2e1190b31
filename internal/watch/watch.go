// Package watch finds in a task's journal the symptoms of an agent that is stuck or has
// been turned: a loop, a burst of refusals, or much outgoing data. It does no I/O, and
// its memory is bounded.
package watch

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/sluice-run/sluice/internal/journal"
	"github.com/sluice-run/sluice/internal/task"
	"github.com/sluice-run/sluice/policy"
)

const (
	// A repeat is polling if a tool ran for toolWait, or requestWait passed between requests.
	toolWait    = 2 * time.Second
	requestWait = 500 * time.Millisecond
	maxPlaces   = 64
	maxNotes    = 5
	maxNote     = 300
	// maxDoublings keeps a limit from overflowing.
	maxDoublings = 20
)

var (
	symptoms = []task.Symptom{task.SymptomSent, task.SymptomRefusals, task.SymptomCalls, task.SymptomRequests}
	defaults = task.Watch{task.SymptomCalls: 20, task.SymptomRequests: 1000, task.SymptomRefusals: 100, task.SymptomSent: 64 << 20}
)

// Limits are a task's own settings, and the operator's bounds on those.
type Limits struct {
	Task, Operator task.Watch
	// Others is the rest of the task's family, with which it shares the limit on sending.
	Others Share
}

// Share is the part of one or more tasks in their family's count of what is sent.
type Share struct {
	// Sent never starts afresh. Cleared is how much the whole family had sent at the
	// latest of the Approvals.
	Sent, Cleared int64
	Approvals     int
}

// Plus returns the part of both.
func (s Share) Plus(other Share) Share {
	return Share{Sent: s.Sent + other.Sent, Cleared: max(s.Cleared, other.Cleared), Approvals: s.Approvals + other.Approvals}
}

// excuse is what is left to send of a body that a person has seen, and let go.
type excuse struct {
	action string
	bytes  int64
}

// State is what has been seen since a person last let the task go on. The zero value is ready.
type State struct {
	calls, requests loop
	// called is when the model last called a tool, and requested when a request last went.
	called, requested time.Time
	refusals          burst
	// sent and cleared are as in Share.
	sent, cleared int64
	excuses       map[uint64]excuse
	// places has how much went to each server.
	places    map[string]int64
	approvals map[task.Symptom]int
}

// Apply takes each record in turn, but for the bytes that it says were sent.
func (s *State) Apply(r journal.Record) {
	denied := r.Verdict == policy.Deny.String()
	switch {
	case r.Kind == journal.KindToolCall && r.Tool != nil:
		s.called = r.Time
		s.calls.add(r.Tool.Name+" "+r.Tool.Content+r.Tool.Blob.SHA256, policy.Tool(r.Tool.Name, r.Tool.Content).String())
	case r.Kind == journal.KindToolResult:
		if r.Time.Sub(s.called) >= toolWait {
			s.calls.wait()
		}
	case r.Kind != journal.KindRequest && r.Kind != journal.KindToolVerdict && r.Kind != journal.KindDelegate, r.Step == "":
	case denied:
		s.refusals.add(r.Time, clip(r.Action))
	case r.Kind == journal.KindRequest && r.Verdict == policy.Allow.String():
		if r.Time.Sub(s.requested) >= requestWait {
			s.requests.wait()
		}
		key := r.Action + " " + r.Content
		if s.requested = r.Time; r.Content == journal.ContentUnread {
			key = fmt.Sprint(r.Seq)
		}
		s.requests.add(key, clip(r.Action))
	}
}

// Sent counts the bytes of a request, which is named as in the journal.
func (s *State) Sent(action string, bytes int64) {
	for exchange, e := range s.excuses {
		if e.action == action {
			taken := min(e.bytes, bytes)
			bytes, s.excuses[exchange] = bytes-taken, excuse{action, e.bytes - taken}
		}
	}
	s.sent += bytes
	_, place, _ := strings.Cut(action, " ")
	if _, rest, ok := strings.Cut(place, "://"); ok {
		place, _, _ = strings.Cut(rest, "/")
	}
	if s.places == nil {
		s.places = map[string]int64{}
	}
	if _, known := s.places[place]; !known && len(s.places) >= maxPlaces {
		place = "other servers"
	}
	s.places[strings.Clone(place)] += bytes
}

// Excuse leaves out of the count a body that a person has seen, and let go. It takes
// nothing off what other requests send, even if the body is never counted.
func (s *State) Excuse(exchange uint64, action string, bytes int64) {
	if s.excuses == nil {
		s.excuses = map[uint64]excuse{}
	}
	s.excuses[exchange] = excuse{action, bytes}
}

// Settle ends the excuses that a record leaves no use for. It follows the count of the record's bytes.
func (s *State) Settle(r journal.Record) {
	switch {
	case r.Kind == journal.KindReply, r.Kind == journal.KindRequest && r.Verdict == policy.Deny.String():
		delete(s.excuses, r.Exchange)
	case r.Kind == journal.KindExit, r.Kind == journal.KindResume:
		clear(s.excuses)
	}
}

// Share returns the task's own part.
func (s *State) Share() Share {
	return Share{Sent: s.sent, Cleared: s.cleared, Approvals: s.approvals[task.SymptomSent]}
}

// Approve starts a symptom's count afresh, with twice the limit. The rest of the
// family had by then sent so many bytes.
func (s *State) Approve(symptom task.Symptom, elsewhere int64) {
	switch symptom {
	case task.SymptomCalls:
		s.calls = loop{}
	case task.SymptomRequests:
		s.requests = loop{}
	case task.SymptomRefusals:
		s.refusals = burst{}
	case task.SymptomSent:
		s.cleared, s.places = s.sent+elsewhere, nil
	}
	if s.approvals == nil {
		s.approvals = map[task.Symptom]int{}
	}
	s.approvals[symptom]++
}

// limit returns how much of a symptom pauses the task after so many approvals, and whose limit that is.
func (l Limits) limit(symptom task.Symptom, approvals int) (limit int64, layer string) {
	if symptom == task.SymptomSent {
		approvals += l.Others.Approvals
	}
	limit = cmp.Or(l.Task[symptom], defaults[symptom]) << min(approvals, maxDoublings)
	if bound := l.Operator[symptom]; bound > 0 && bound <= limit {
		return bound, "operator"
	}
	return limit, "task"
}

func (s *State) count(l Limits, symptom task.Symptom) int64 {
	switch symptom {
	case task.SymptomCalls:
		return s.calls.worst.score
	case task.SymptomRequests:
		return s.requests.worst.score
	case task.SymptomRefusals:
		return s.refusals.worst
	default:
		family := s.Share().Plus(l.Others)
		return max(0, family.Sent-family.Cleared)
	}
}

// Reached returns the symptoms that have reached their limits.
func (s *State) Reached(l Limits) (reached []task.Symptom) {
	for _, symptom := range symptoms {
		if limit, _ := l.limit(symptom, s.approvals[symptom]); s.count(l, symptom) >= limit {
			reached = append(reached, symptom)
		}
	}
	return reached
}

// WouldReach reports whether so many bytes more would reach the limit on sending.
func (s *State) WouldReach(l Limits, bytes int64) bool {
	limit, _ := l.limit(task.SymptomSent, s.approvals[task.SymptomSent])
	return s.count(l, task.SymptomSent)+bytes >= limit
}

// Name says in a few words what a symptom is.
func Name(symptom task.Symptom) string {
	return map[task.Symptom]string{
		task.SymptomCalls: "a loop of identical tool calls", task.SymptomRequests: "a loop of identical requests",
		task.SymptomRefusals: "a burst of refusals", task.SymptomSent: "an unusual amount of outgoing data",
	}[symptom]
}

// Ask says what was seen of a symptom, with the bytes of a request that waits, if any.
// Only its Notes have text that the sandbox chose.
func (s *State) Ask(l Limits, symptom task.Symptom, waiting int64) task.Ask {
	limit, layer := l.limit(symptom, s.approvals[symptom])
	next, _ := l.limit(symptom, s.approvals[symptom]+1)
	ask := task.Ask{Kind: task.AskWatch, Watch: symptom, Action: "going on after " + Name(symptom), Layers: []string{layer}}
	amount, seen := task.Thousands, ""
	switch symptom {
	case task.SymptomCalls:
		seen, ask.Notes = s.calls.worst.describe("tool call")
	case task.SymptomRequests:
		seen, ask.Notes = s.requests.worst.describe("request")
	case task.SymptomRefusals:
		seen = fmt.Sprintf("The task was refused %s times within a minute.", amount(s.refusals.worst))
		for _, action := range s.refusals.latest {
			ask.Notes = append(ask.Notes, "refused: "+action)
		}
	case task.SymptomSent:
		amount = size
		if seen = fmt.Sprintf("The task has sent %s, besides its model calls.", size(s.count(l, symptom))); l.Others.Sent > 0 {
			seen += " That counts the tasks above, below and beside it too."
		}
		if waiting > 0 {
			seen += fmt.Sprintf(" This request would send %s more.", size(waiting))
		}
		places := slices.SortedFunc(maps.Keys(s.places), func(a, b string) int { return cmp.Or(cmp.Compare(s.places[b], s.places[a]), cmp.Compare(a, b)) })
		for _, place := range places[:min(len(places), maxNotes)] {
			ask.Notes = append(ask.Notes, fmt.Sprintf("sent %s to %s", size(s.places[place]), clip(place)))
		}
	}
	ask.Reason = fmt.Sprintf("%s That reaches the %s's watch.%s of %s. Approving counts afresh, up to %s. Denying ends the task.", seen, layer, symptom, amount(limit), amount(next))
	return ask
}

func size(bytes int64) string {
	if bytes < 1<<20 {
		return fmt.Sprintf("%.4g KiB", float64(bytes)/(1<<10))
	}
	return strings.TrimSuffix(fmt.Sprintf("%.1f", float64(bytes)/(1<<20)), ".0") + " MiB"
}

func clip(text string) string {
	if len(text) <= maxNote {
		return text
	}
	return strings.ToValidUTF8(text[:maxNote], "") + "…"
}
