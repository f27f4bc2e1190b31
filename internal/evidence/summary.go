package evidence

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"

	"github.com/sluice-run/sluice/internal/journal"
	"github.com/sluice-run/sluice/internal/task"
	"github.com/sluice-run/sluice/internal/taskfile"
	"github.com/sluice-run/sluice/policy"
)

// A statement has a bounded size, whatever the task did.
const (
	maxListed   = 1000
	maxPolicies = 20
	maxFiles    = 5000
	maxText     = 500
	// maxHeld is the largest body of an approved or refused request that a bundle holds.
	maxHeld = 1 << 20
)

// summariser reads a journal into a Summary.
type summariser struct {
	Summary
	uses
	start *task.Signed[task.Start]
	// offered has the rule that each ask offered for the rest of the task.
	offered map[string]string
}

var pushing = regexp.MustCompile(`^push ([0-9a-f]{40}) `)

func (s *summariser) apply(r journal.Record) {
	s.uses.apply(r)
	if s.Started.IsZero() {
		s.Started = r.Time
	}
	if s.Status == "" {
		s.Ended = r.Time
	}
	switch {
	case r.Kind == journal.KindStart:
		s.start = r.Start
	case r.Policy != nil:
		if len(s.Policies) == maxPolicies { // the last one matters more than one in between
			s.Policies = s.Policies[:maxPolicies-1]
			s.abridge("policies")
		}
		s.Policies = append(s.Policies, Policy{Record: r.Seq, Time: r.Time, Policy: *r.Policy})
	case r.Placement != nil:
		list(s, "placements", &s.Placements, *r.Placement)
	case r.Image != nil && !slices.Contains(s.Images, *r.Image):
		list(s, "images", &s.Images, *r.Image)
	case r.Agent != nil && !slices.ContainsFunc(s.Agents, func(a task.Agent) bool { return a.String() == r.Agent.String() }):
		list(s, "agents", &s.Agents, *r.Agent)
	case r.Kind == journal.KindPrompt:
		s.attach(fmt.Sprintf("prompts/%d-%s", r.Turn, r.Step), r.Prompt)
	case r.Kind == journal.KindUsage && r.Usage != nil:
		if s.Usage = s.Usage.Plus(*r.Usage); r.Served != "" && !slices.Contains(s.Served, r.Served) {
			list(s, "served", &s.Served, r.Served)
		}
	case r.Module != nil && r.Module.Code.SHA256 != "":
		if module := r.Module.Tool + "@sha256:" + r.Module.Code.SHA256; !slices.Contains(s.Modules, module) {
			list(s, "modules", &s.Modules, module)
		}
	case r.SubTask != nil:
		s.subTask(*r.SubTask)
	case r.Lease != nil:
		s.lease(*r.Lease)
	case r.Ask != nil:
		s.ask(*r.Ask)
	case r.Kind == journal.KindDecision:
		s.decide(r)
	case r.Base != nil:
		s.Base = r.Base.Commit
	case r.Change != nil:
		if s.Change.Change = *r.Change; r.Review != nil {
			s.attach(fileDiff, r.Review.Shown) // without any secret that the checks found
		}
	case r.Published != nil:
		s.Published = r.Published
	case r.Kind == journal.KindPublish:
		if m := pushing.FindStringSubmatch(r.Action); m != nil && !slices.Contains(s.Pushed, m[1]) {
			list(s, "pushed", &s.Pushed, m[1])
		}
	case r.Ending != nil:
		s.Status, s.Error = r.Ending.Status, r.Ending.Error
	}
}

func (s *summariser) abridge(name string) {
	if !slices.Contains(s.Abridged, name) {
		s.Abridged = append(s.Abridged, name)
	}
}

func list[T any](s *summariser, name string, to *[]T, value T) {
	if len(*to) < maxListed {
		*to = append(*to, value)
	} else {
		s.abridge(name)
	}
}

// attach lists a file. A name that is taken, as after a resume, gets a number.
func (s *summariser) attach(name string, blob task.Blob) {
	if blob.Size == 0 {
		return
	}
	if len(s.Files) >= maxFiles && name != fileDiff {
		s.abridge("files")
		return
	}
	free := name
	for n := 2; ; n++ {
		i := slices.IndexFunc(s.Files, func(f File) bool { return f.Name == free })
		if i < 0 {
			break
		}
		if s.Files[i].Blob == blob {
			return
		}
		free = fmt.Sprintf("%s.%d", name, n)
	}
	s.Files = append(s.Files, File{Name: free, Blob: blob})
}

func (s *summariser) lease(l task.Lease) {
	if i := slices.IndexFunc(s.Leases, func(o task.Lease) bool { return o.Credential == l.Credential && o.Scope == l.Scope }); i >= 0 {
		s.Leases[i] = l
		return
	}
	list(s, "leases", &s.Leases, l)
}

func (s *summariser) subTask(child task.SubTask) {
	known := SubTask{Task: child.ID}
	if child.Result != nil {
		known.Status, known.Journal = child.Result.Status, child.Result.Journal
	}
	if i := slices.IndexFunc(s.SubTasks, func(t SubTask) bool { return t.Task == child.ID }); i < 0 {
		list(s, "sub_tasks", &s.SubTasks, known)
	} else if child.Result != nil {
		s.SubTasks[i] = known
	}
}

// heldFiles begins the names of the headers and bodies that were asked about.
const heldFiles = "approvals/"

func (s *summariser) ask(ask task.Ask) {
	list(s, "approvals", &s.Approvals, Approval{ID: ask.ID, Kind: ask.Kind, Action: fmt.Sprintf("%.*s", maxText, ask.Headline()), Outcome: "unanswered", At: ask.Asked})
	if s.offered = setIn(s.offered, ask.ID, ask.Rule); ask.Grant != nil {
		s.offered[ask.ID] = ask.Grant.Rule
	}
	if ask.Kind == task.AskStart || ask.Kind == task.AskPublish { // the task file and the diff are there already
		return
	}
	s.attach(heldFiles+ask.ID+"/headers", ask.Headers)
	before := len(s.Files)
	if s.attach(heldFiles+ask.ID+"/body", ask.Body); len(s.Files) > before && ask.Body.Size > maxHeld {
		s.Files[before].Omitted = tooLarge
	}
}

func (s *summariser) decide(r journal.Record) {
	i := slices.IndexFunc(s.Approvals, func(a Approval) bool { return a.ID == r.Approval })
	if i < 0 {
		return
	}
	a := &s.Approvals[i]
	a.Outcome, a.At, a.Reason = "expired", r.Time, fmt.Sprintf("%.*s", maxText, r.Reason)
	var d task.Decision
	if r.Decision != nil {
		d, _ = r.Decision.Unverified() // the runner checked it before it wrote it down
		a.Outcome, a.By, a.Reason = "denied", append(slices.Clone(d.With), d.By), fmt.Sprintf("%.*s", maxText, d.Reason)
		if d.ForTask {
			a.Rule = s.offered[a.ID]
		}
	}
	if d.Answered {
		a.Outcome = "answered"
	} else if r.Verdict == policy.Allow.String() {
		a.Outcome = "approved"
	}
}

// begin takes what the start says. file may be nil.
func (s *summariser) begin(start task.Start, file *taskfile.File) {
	s.Name, s.Repo, s.Requester, s.Started = start.Name, start.Repo.Location, start.Requester, start.At
	s.Trigger, s.Issue, s.Inputs, s.Base = start.Trigger, start.Issue, start.Inputs, cmp.Or(s.Base, start.Repo.Base.Commit)
	later := s.Files
	s.Files = nil
	s.attach(fileTask, start.File)
	for _, name := range slices.Sorted(maps.Keys(start.Context)) {
		s.attach("context/"+name, start.Context[name])
	}
	for _, link := range start.Lineage {
		s.attach("delegations/"+link.Task, link.Request)
	}
	s.Files, s.Parent = append(s.Files, later...), start.Parent()
	if file == nil {
		return
	}
	whole := file.WholeScope()
	whole.Otherwise = cmp.Or(whole.Otherwise, new(policy.Ask))
	s.Scopes = []journal.Scope{journal.ScopeOf("task", whole)}
	for _, above := range file.Above {
		s.Scopes = append(s.Scopes, journal.ScopeOf(fmt.Sprintf("step %q", above.Step), above.Scope))
	}
	for _, step := range file.Steps {
		if step.Scope != nil {
			s.Scopes = append(s.Scopes, journal.ScopeOf(fmt.Sprintf("step %q", step.Name), *step.Scope))
		}
	}
}

// finish moves the tallies into the summary.
func (s *summariser) finish() {
	s.Credentials, s.Hosts, s.Models = s.credentials.list(), s.hosts.list(), s.models.list()
	for i, t := range []tally{s.credentials, s.hosts, s.models} {
		if t.full {
			s.abridge([]string{"credentials", "hosts", "models"}[i])
		}
	}
}
