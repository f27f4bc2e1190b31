package timeline

import (
	"regexp"
	"strings"

	"github.com/sluice-run/sluice/internal/journal"
	"github.com/sluice-run/sluice/internal/task"
)

// View selects the records of a timeline.
type View string

// The views. Only Story folds requests, and only Everything has a row for each record.
const (
	Story      View = ""
	Requests   View = "requests"
	Refused    View = "refused"
	Tools      View = "tools"
	Approvals  View = "approvals"
	Leases     View = "leases"
	Everything View = "everything"
)

// Views lists them.
func Views() []View { return []View{Story, Requests, Refused, Tools, Approvals, Leases, Everything} }

func (v View) has(r *journal.Record) bool {
	switch v {
	case Requests:
		return r.Kind == journal.KindRequest || r.Kind == journal.KindSending || r.Kind == journal.KindReply ||
			r.Kind == journal.KindClosed || r.Kind == journal.KindLookup
	case Refused:
		return r.Verdict == "deny" || r.Kind == journal.KindAttempt
	case Tools:
		return r.Tool != nil || r.Kind == journal.KindMCP || r.Kind == journal.KindModule || strings.HasPrefix(r.Action, "tool: ")
	case Approvals:
		return r.Approval != "" && r.Kind != journal.KindRequest
	case Leases:
		return r.Kind == journal.KindLease
	case Story:
		return !routine(r)
	default:
		return true
	}
}

// routine reports whether the story has a record's news in a neighbour.
func routine(r *journal.Record) bool {
	switch r.Kind {
	case journal.KindRequest:
		return r.Verdict == "ask"
	case journal.KindSandbox:
		return r.Action == journal.SandboxReady || r.Action == journal.SandboxRun || r.Action == journal.SandboxFreeze
	case journal.KindLease:
		return r.Lease != nil && r.Lease.State == task.LeaseIntended
	case journal.KindAgent:
		return r.Agent == nil
	case journal.KindFetch:
		return r.Base == nil
	case journal.KindLookup:
		return true
	case journal.KindModule:
		return r.Step != "" && r.Verdict == ""
	default:
		return false
	}
}

const (
	// unfolded is how many requests of a run, for each verdict, have rows of their own.
	unfolded = 2
	// maxAwaited is above the number of requests that a sandbox can have open.
	maxAwaited = 4096
)

// folder makes the rows of one page. It knows nothing of the pages before, so a
// page comes out the same whenever it is made.
type folder struct {
	view View
	rows []Row
	// requests, calls and tools map what still awaits a record to its row.
	requests, calls map[uint64]int
	tools           map[string]int
	// allowed and refused are the requests since anything else happened.
	allowed, refused run
}

type run struct {
	length int
	// fold is the row of those past the first few.
	fold int
}

func newFolder(view View) *folder {
	return &folder{view: view, requests: map[uint64]int{}, calls: map[uint64]int{}, tools: map[string]int{}}
}

// add takes a record that the view has, with its row.
func (f *folder) add(r *journal.Record, row Row) {
	switch {
	case f.view == Everything || f.view == Refused:
		f.rows = append(f.rows, row)
		return
	case f.complete(r, row):
		return
	case f.view == Story && r.Kind == journal.KindRequest && (r.Approval == "" || r.Verdict == "allow"):
		f.addRequest(r, row)
		return
	case f.view == Story && f.joinLeases(r, row):
		return
	}
	f.allowed, f.refused = run{}, run{}
	at := len(f.rows)
	f.rows = append(f.rows, row)
	switch {
	case r.Kind == journal.KindModel:
		f.calls[r.Exchange] = at
	case r.Kind == journal.KindToolCall && r.Tool != nil && r.Tool.ID != "":
		f.tools[r.Tool.ID] = at
	default:
		f.await(r, at)
	}
}

// joinLeases adds a lease to the row before, if the same befell that row's leases.
func (f *folder) joinLeases(r *journal.Record, row Row) bool {
	const title = "Leases"
	if r.Kind != journal.KindLease || r.Lease == nil {
		return false
	}
	if n := len(f.rows); n > 0 && f.rows[n-1].Title == title && f.rows[n-1].Badge == row.Badge && len(f.rows[n-1].Code) < maxText {
		f.rows[n-1].Code += ", " + clip(r.Lease.Credential)
		return true
	}
	row.Title, row.Code = title, clip(r.Lease.Credential)
	f.rows, f.allowed, f.refused = append(f.rows, row), run{}, run{}
	return true
}

// await notes the row of a request that will have a reply.
func (f *folder) await(r *journal.Record, at int) {
	if (r.Kind == journal.KindSending || r.Kind == journal.KindRequest && r.Verdict == "allow") && len(f.requests) < maxAwaited {
		f.requests[r.Exchange] = at
	}
}

// complete adds a record to the row of the one that it answers, if that is on this page.
func (f *folder) complete(r *journal.Record, row Row) bool {
	var i int
	var ok bool
	switch {
	case r.Kind == journal.KindReply:
		if i, ok = f.requests[r.Exchange]; ok && f.rows[i].Folded == 0 {
			f.rows[i].Outcome = row.Outcome
		}
		delete(f.requests, r.Exchange)
	case r.Kind == journal.KindUsage:
		if i, ok = f.calls[r.Exchange]; ok {
			call := &f.rows[i]
			if r.Status/100 == 2 {
				call.Outcome = ""
			}
			call.Outcome, call.Note = join(call.Outcome, row.Outcome), row.Note
		}
		delete(f.calls, r.Exchange)
	case r.Kind == journal.KindToolResult && r.Tool != nil:
		if i, ok = f.tools[r.Tool.ID]; ok {
			f.rows[i].Result, f.rows[i].ResultSeq, f.rows[i].Outcome = row.Result, row.ResultSeq, row.Outcome
		}
		delete(f.tools, r.Tool.ID)
	}
	return ok
}

var credentialScope = regexp.MustCompile(` \([^)]*\)`)

func (f *folder) addRequest(r *journal.Record, row Row) {
	run := &f.refused
	if r.Verdict == "allow" {
		// A model's call has a row already, which says more than the request that carries it.
		if i, ok := f.calls[r.Exchange]; ok && f.rows[i].Badge == "" {
			f.rows[i].Badge, f.rows[i].Tone = row.Badge, row.Tone
			f.await(r, i)
			return
		}
		run = &f.allowed
	}
	if run.length++; run.length <= unfolded {
		if r.Verdict == "allow" {
			// The view of requests has the rule, and the credential's scope.
			credentials := credentialScope.ReplaceAllString(r.Credential, "")
			row.Note, row.Aside = "", clip(join(labelled("with", credentials), labelled("approval", r.Approval)))
		}
		f.await(r, len(f.rows))
		f.rows = append(f.rows, row)
		return
	}
	if run.length == unfolded+1 {
		run.fold = len(f.rows)
		f.rows = append(f.rows, Row{Seq: row.Seq, Time: row.Time, Icon: row.Icon, Badge: row.Badge, Tone: row.Tone})
	}
	f.await(r, run.fold)
	fold, host := &f.rows[run.fold], hostOf(r.Action)
	fold.Folded++
	for i := range fold.Hosts {
		if count := &fold.Hosts[i]; count.Requests == 0 || count.Host == host {
			count.Host = host
			count.Requests++
			break
		}
	}
}

// hostOf returns the host of "GET https://host/path", and the kind and the first
// word of an action such as "tcp: host:5432".
func hostOf(action string) string {
	kind, rest, _ := strings.Cut(action, " ")
	if strings.HasSuffix(kind, ":") {
		rest, _, _ = strings.Cut(rest, " ")
		return clip(kind + " " + rest)
	}
	if _, host, ok := strings.Cut(rest, "://"); ok {
		rest = host
	}
	rest, _, _ = strings.Cut(rest, "/")
	return strings.Clone(clip(rest))
}
