package runner

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/sluice-run/sluice/internal/changecheck"
	"github.com/sluice-run/sluice/internal/journal"
	"github.com/sluice-run/sluice/internal/task"
	"github.com/sluice-run/sluice/internal/taskfile"
	"github.com/sluice-run/sluice/policy"
)

// An ask is in the history and on a card, so it lists only so much. Its diff has the rest.
const (
	maxReasons = 5
	maxNotes   = 12
)

// withheld reports whether the task never publishes.
func (s *session) withheld() bool {
	return s.file.Mode == taskfile.ReadOnly || s.start.Shell != nil || s.start.Fork() || s.start.Delegated()
}

// publishable reports whether the steps came to an end from which the change may be
// published. A person's no and a limit are not failures that on_failure forgives.
func (s *session) publishable() bool {
	course := s.course()
	stopped := slices.ContainsFunc(s.book.progress().exits, func(exit journal.Record) bool { return exit.Final || exit.Verdict == denial })
	return !s.withheld() && (course.succeeded() || s.file.Publish.OnFailure && course.next == nil && !stopped)
}

// changeJudge gives the strictest verdict on a change, one action at a time.
type changeJudge struct {
	// whole holds in every step. A step's own layer judges the paths that the step
	// changed, and any that no step owned up to.
	whole  policy.Policy
	steps  map[int]policy.Policy
	owners map[string][]int

	verdict policy.Verdict
	reasons []string
}

func (c *setting) newChangeJudge(p progress) *changeJudge {
	j := &changeJudge{whole: c.file.Policy(c.config.Ceiling, -1), steps: map[int]policy.Policy{}, owners: map[string][]int{}}
	for i, step := range c.file.Steps {
		if step.Scope != nil {
			j.steps[i] = c.file.Policy(c.config.Ceiling, i)
		}
	}
	for _, exit := range p.exits {
		for _, path := range exit.Paths {
			j.owners[path] = append(j.owners[path], c.file.Index(exit.Step))
		}
	}
	j.verdict.Effect = policy.Allow
	return j
}

// on judges a path, which is inert. One that is no changed file belongs to no step.
func (j *changeJudge) on(path string, check policy.Check, file bool) policy.Verdict {
	action := policy.Change(uninert(path)).With(check)
	v := j.whole.Judge(action)
	for _, step := range slices.Sorted(maps.Keys(j.steps)) {
		if known := j.owners[path]; !file || known != nil && !slices.Contains(known, step) {
			continue
		}
		narrow := j.steps[step].Judge(action)
		narrow.AskedBy = append(narrow.AskedBy, v.AskedBy...)
		if narrow.Effect < v.Effect || narrow.Effect == policy.Ask && v.Effect == policy.Ask {
			v = narrow
		}
	}
	return v
}

func (j *changeJudge) count(reason string, v policy.Verdict) {
	switch {
	case j.verdict.Effect == policy.Deny, v.Effect == policy.Allow:
	case v.Effect == policy.Deny:
		j.verdict, j.reasons = v, []string{reason}
	default:
		j.verdict.Effect = policy.Ask
		j.verdict.AskedBy = slices.Compact(slices.Sorted(slices.Values(append(j.verdict.AskedBy, v.AskedBy...))))
		if len(j.reasons) == 0 || j.reasons[len(j.reasons)-1] != reason {
			j.reasons = append(j.reasons, reason)
		}
	}
}

// judgeChange gives the strictest verdict on any changed path, and on anything that
// the checks found.
func (c *setting) judgeChange(p progress) policy.Verdict {
	j := c.newChangeJudge(p)
	if c.file.ApprovePublish {
		j.count("the task has `approve: [publish]`", policy.Verdict{Effect: policy.Ask, AskedBy: []string{"task"}})
	}
	for _, leak := range c.publishLeaks() {
		j.count(leak.Reason, policy.Verdict{Effect: policy.Ask, AskedBy: []string{leak.Layer}})
	}
	for _, f := range p.checked.Review.Findings {
		v := j.on(f.Path, policy.Check(f.Check), f.Check != "" && f.Path != changecheck.MessagePath)
		j.count(f.Path+": "+v.Reason, v)
	}
	var many []policy.Verdict
	for _, path := range p.checked.Paths {
		v := j.on(path, "", true)
		j.count(path+": "+v.Reason, v)
		// The files that the operator lets come in any number do not count.
		if len(p.checked.Paths) > changecheck.ManyFiles {
			if v := j.on(path, policy.CheckMany, true); v.Effect != policy.Allow {
				many = append(many, v)
			}
		}
	}
	if len(many) > changecheck.ManyFiles {
		for _, v := range many {
			reason := fmt.Sprintf("it changes %s, which is over %d", count(len(many), "file"), changecheck.ManyFiles)
			if v.Effect == policy.Deny {
				reason += ": " + v.Reason
			}
			j.count(reason, v)
		}
	}
	j.verdict.Reason = strings.Join(firstFew(j.reasons, maxReasons), "; ")
	return j.verdict
}

// firstFew keeps so many lines, each cut short, and says how many more there are.
func firstFew(lines []string, most int) (few []string) {
	for i, line := range lines {
		if i == most {
			return append(few, fmt.Sprintf("and %d more", len(lines)-most))
		}
		few = append(few, fmt.Sprintf("%.600s", line))
	}
	return few
}

func (c *setting) publishAsk(checked *journal.Record, verdict policy.Verdict) (task.Ask, error) {
	change, review := checked.Change, checked.Review
	ask := task.Ask{
		Kind:   task.AskPublish,
		Action: fmt.Sprintf("publish %s as %s in %s", count(change.Files, "file"), c.branch(), c.start.Repo.Location),
		Reason: verdict.Reason, Layers: verdict.AskedBy, Body: review.Shown,
	}
	if c.forge != nil {
		ask.Credential = c.forge.publisher().Scope
		if slices.ContainsFunc(checked.Paths, func(path string) bool { return strings.HasPrefix(path, ".github/workflows/") }) {
			ask.Credential = c.forge.workflowPublisher().Scope
		}
	}
	if c.base().Dirty {
		ask.Notes = append(ask.Notes, "the branch also holds the uncommitted files that the task started from")
	}
	if !c.course().succeeded() {
		ask.Notes = append(ask.Notes, "a step failed, and the task publishes all the same")
	}
	if c.file.Publish.RunCI && !c.start.Repo.Local {
		ask.Notes = append(ask.Notes, "the push starts the repository's CI, which runs this code outside the sandbox")
	}
	if review.Shown != change.Diff {
		ask.Notes = append(ask.Notes, fmt.Sprintf("secrets are masked here, and binary files left out; the files are published as they are, which `sluice diff %s` prints", c.store.ID()))
	}
	ask.Notes = append(append(ask.Notes, "its title: "+inert(review.Title)), findingLines(review)...)
	summary, err := c.store.Read(review.Summary)
	if len(summary) > 0 {
		const most = 300
		label, account := "the task's own account: ", strings.Join(strings.Fields(string(summary)), " ")
		if utf8.RuneCountInString(account) > most {
			label = "the start of the task's own account, which is published whole: "
		}
		ask.Notes = append(ask.Notes, label+inert(fmt.Sprintf("%.*s", most, account)))
	}
	if err == nil && len(summary) > 0 && len(c.publishLeaks()) > 0 {
		ask.Body, err = c.afterAnswer(string(summary), review.Shown)
	}
	ask.Digest = digestOf(append([]string{ask.Action, change.Commit, change.Diff.SHA256}, ask.Layers...)...)
	return ask, err
}

func findingLines(review *task.Review) []string {
	var found []string
	for _, f := range review.Findings {
		found = append(found, fmt.Sprintf("%s in %s: %s", cmp.Or(f.Check, "change"), f.Path, strings.Join(f.Details, ", ")))
	}
	return firstFew(found, maxNotes)
}

func (s *session) branch() string { return cmp.Or(s.start.Onto.Branch, task.Branch(s.store.ID())) }
