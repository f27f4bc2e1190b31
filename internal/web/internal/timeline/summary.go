package timeline

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/sluice-run/sluice/internal/journal"
	"github.com/sluice-run/sluice/internal/task"
)

const (
	// These bound the hosts that are counted, and the runs of steps and findings that are kept.
	maxHosts    = 500
	maxSteps    = 100
	maxFindings = 50
)

// Summary is what a whole journal adds up to.
type Summary struct {
	Records int64
	// Allowed counts requests, Tools the calls of tools, and Refused both.
	Allowed, Refused, Tools int64
	// Steps has the latest runs of steps, in order.
	Steps []Step
	// Hosts has the busiest first.
	Hosts []Host
	// Usage covers the model calls that have been settled.
	Usage task.Used
	// Review is that of the latest change, or zero. OtherFindings counts those that it leaves out.
	Review        task.Review
	OtherFindings int64
}

// Step is one run of a step.
type Step struct {
	Seq          int64
	Name         string
	Began, Ended time.Time
	// Result is empty until it has ended.
	Result string
	Tone   Tone
}

// Host is where requests were addressed.
type Host struct {
	Name             string
	Allowed, Refused int64
}

// tally makes a Summary.
type tally struct {
	Summary
	hosts map[string]Host
}

func (t *tally) add(r *journal.Record) {
	t.Records = r.Seq
	switch {
	case r.Kind == journal.KindRequest && r.Verdict == "allow", r.Kind == journal.KindSending:
		t.Allowed++
		t.count(r.Action, 1, 0)
	case r.Kind == journal.KindRequest && r.Verdict == "deny":
		t.Refused++
		t.count(r.Action, 0, 1)
	case r.Kind == journal.KindToolVerdict && r.Verdict == "deny":
		t.Refused++
	case r.Kind == journal.KindToolCall:
		t.Tools++
	case r.Kind == journal.KindCommand:
		t.Steps = append(t.Steps[max(len(t.Steps)-maxSteps+1, 0):], Step{Seq: r.Seq, Name: r.Step, Began: r.Time})
	case r.Kind == journal.KindExit:
		result, tone := exitBadge(r)
		t.endStep(r, result, tone)
	case r.Kind == journal.KindResume:
		t.endStep(r, "lost", Warn)
	case r.Kind == journal.KindEnd:
		t.endStep(r, "stopped", "")
	case r.Kind == journal.KindUsage && r.Usage != nil:
		t.charge(r.Step, *r.Usage)
	case r.Kind == journal.KindChange && r.Review != nil:
		findings := slices.DeleteFunc(slices.Clone(r.Review.Findings), func(f task.Finding) bool { return f.Check == "" })
		t.OtherFindings = int64(max(len(findings)-maxFindings, 0))
		t.Review = task.Review{Shown: r.Review.Shown, Title: r.Review.Title, Findings: slices.Clone(findings[:min(len(findings), maxFindings)])}
	}
}

func (t *tally) count(action string, allowed, refused int64) {
	name := hostOf(action)
	if _, known := t.hosts[name]; !known && len(t.hosts) >= maxHosts {
		name = "(others)"
	}
	host := t.hosts[name]
	t.hosts[name] = Host{name, host.Allowed + allowed, host.Refused + refused}
}

func (t *tally) endStep(r *journal.Record, result string, tone Tone) {
	if n := len(t.Steps); n > 0 && t.Steps[n-1].Result == "" {
		step := &t.Steps[n-1]
		step.Ended, step.Result, step.Tone = r.Time, result, tone
	}
}

func (t *tally) charge(step string, usage task.Usage) {
	used := &t.Usage
	i := slices.IndexFunc(used.Steps, func(s task.StepUsage) bool { return s.Step == step })
	if i < 0 {
		i, used.Steps = len(used.Steps), append(used.Steps, task.StepUsage{Step: step})
	}
	used.Usage, used.Steps[i].Usage = used.Plus(usage), used.Steps[i].Plus(usage)
}

// summary shares nothing that a later record changes.
func (t *tally) summary() Summary {
	s := t.Summary
	s.Steps, s.Usage.Steps = slices.Clone(s.Steps), slices.Clone(s.Usage.Steps)
	s.Hosts = slices.SortedFunc(maps.Values(t.hosts), func(a, b Host) int {
		return cmp.Or(cmp.Compare(b.Allowed+b.Refused, a.Allowed+a.Refused), cmp.Compare(a.Name, b.Name))
	})
	return s
}
