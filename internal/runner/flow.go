package runner

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/sluice-run/sluice/internal/config"
	"github.com/sluice-run/sluice/internal/gate"
	"github.com/sluice-run/sluice/internal/journal"
	"github.com/sluice-run/sluice/internal/taskfile"
	"github.com/sluice-run/sluice/policy"
)

// Reading something private and writing somewhere else are each fine, and together
// a leak. So a task keeps a mark for each sensitive source that it has touched. A
// mark is the source's name: "credential NAME", "host PATTERN" or "repository OWNER/NAME".

const (
	credentialMark = "credential "
	hostMark       = "host "
	repositoryMark = "repository "
)

// flow is a task's marks, as the gate sees them.
type flow struct{ *setting }

// marks returns those of the sources that a request reaches.
func (f flow) marks(t gate.Target) (marks []string) {
	for _, mark := range f.config.Marks {
		switch {
		case mark.Host != nil && t.MayMatch(*mark.Host):
			marks = append(marks, hostMark+mark.Host.String())
		case slices.Contains(t.Credentials, mark.Credential):
			marks = append(marks, credentialMark+mark.Credential)
		}
	}
	return append(marks, f.repositoryMarks(f.reposRead(t))...)
}

func (c *setting) repositoryMarks(repos []string) (marks []string) {
	for _, repo := range repos {
		if slices.ContainsFunc(c.config.Marks, func(mark config.Mark) bool { return mark.Repos.Match(repo) }) {
			marks = append(marks, repositoryMark+repo)
		}
	}
	return marks
}

func (f flow) Touch(t gate.Target) error { return f.mark(f.marks(t)) }

// mark records those that are new.
func (s *session) mark(marks []string) error {
	known := s.book.progress().marks
	if marks = slices.DeleteFunc(slices.Clone(marks), func(mark string) bool { return slices.Contains(known, mark) }); len(marks) == 0 {
		return nil
	}
	s.note("the task reads from the sensitive " + strings.Join(marks, " and ") + "; from now on it asks before it sends anything elsewhere")
	return s.book.record(journal.Record{Kind: journal.KindMark, Marks: marks})
}

// markOwnRepository comes before any step.
func (c *setting) markOwnRepository() error {
	if forge := c.findForge(); forge != nil {
		return c.mark(c.repositoryMarks([]string{strings.ToLower(forge.repo.String())}))
	}
	return nil
}

func (f flow) Leaks(t gate.Target) []gate.Leak { return f.distrusting(t, "this request") }

func leak(mark, what string) gate.Leak {
	return gate.Leak{
		Layer:  "operator's mark on the " + mark,
		Reason: fmt.Sprintf("The task has read from the sensitive %s, and %s could carry that elsewhere.", mark, what),
	}
}

// trusted reports whether data from a source may go to a target. It may always go
// back. If several entries mark the source, each must trust the target, and a mark
// that the operator has since removed trusts nothing.
func (c *setting) trusted(mark string, t gate.Target) bool {
	name, _ := strings.CutPrefix(mark, credentialMark)
	repo, isRepo := strings.CutPrefix(mark, repositoryMark)
	repos := reposOf(t)
	// GitHub is many places: what is written there goes back only to the same repository.
	writes := slices.ContainsFunc(t.Actions, func(a policy.Action) bool {
		operation, _, onGitHub := a.OnGitHub()
		return onGitHub && operation != policy.GitHubRead
	})
	if !writes && slices.Contains(t.Credentials, name) || isRepo && slices.Equal(repos, []string{repo}) {
		return true
	}
	trusted := false
	for _, entry := range c.config.Marks {
		ownHost := entry.Host != nil && mark == hostMark+entry.Host.String()
		if !ownHost && mark != credentialMark+entry.Credential && (!isRepo || !entry.Repos.Match(repo)) {
			continue
		}
		if trusted = ownHost && !writes && (t.Match(*entry.Host) || t.Tunnel && t.MayMatch(*entry.Host)) || trusts(entry.Trusts, t, repos); !trusted {
			break
		}
	}
	return trusted
}

// readsPackages allows just what reads a registry.
var readsPackages = policy.New(taskfile.Autonomous.Scope())

func trusts(list config.Trusts, t gate.Target, repos []string) bool {
	every := func(holds func(policy.Action) bool) bool {
		return len(t.Actions) > 0 && !slices.ContainsFunc(t.Actions, func(a policy.Action) bool { return !holds(a) })
	}
	// A tool that runs at a provider has an action of its own, since it goes further.
	return list.Models && every(func(a policy.Action) bool { return strings.HasPrefix(a.String(), "model: ") }) ||
		list.Packages && every(func(a policy.Action) bool { return strings.HasPrefix(readsPackages.Judge(a).Rule, "packages: ") }) ||
		slices.ContainsFunc(list.URLs, t.Match) ||
		len(repos) > 0 && !slices.ContainsFunc(repos, func(repo string) bool { return !list.Repos.Match(repo) })
}

func (f flow) Send(bytes int64) error {
	if stopped := cmp.Or(f.runner.home.Halted(), f.store.Held()); stopped != nil {
		return stopped
	}
	if f.book.sent.Add(bytes)+f.book.relatives().sent <= f.file.Limits.Sent {
		return nil
	}
	f.overSent.Store(true)
	return f.over(limitSent)
}
