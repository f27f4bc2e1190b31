package runner

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/sluice-run/sluice/integrations/git"
	"github.com/sluice-run/sluice/internal/changecheck"
	"github.com/sluice-run/sluice/internal/journal"
	"github.com/sluice-run/sluice/internal/publish"
	"github.com/sluice-run/sluice/internal/task"
	"github.com/sluice-run/sluice/policy"
)

// describe gathers what the pull request says.
func (c *setting) describe(ctx context.Context, mirror *git.Mirror, p progress) (publish.Description, error) {
	review, issue := p.checked.Review, c.start.Issue
	body, bodyErr := c.store.Read(review.Body)
	summary, summaryErr := c.store.Read(review.Summary)
	d := publish.Description{
		Body: string(body), Summary: string(summary), Issue: issue, Closes: !issue.Pull && !c.file.Publish.KeepIssue && c.start.Trigger.Kind != task.TriggerSchedule,
		Task: c.store.ID(), Name: c.start.Name, Requester: c.start.Requester, Page: c.config.Pages.TaskURL(c.store.ID()),
		Steps: c.stepResults(p), Failed: !c.course().succeeded(), Facts: c.facts(p), CI: c.howToStartCI(),
	}
	for _, f := range review.Findings {
		switch policy.Check(f.Check) {
		case "": // only another name for a changed file
		case policy.CheckDependency:
			for _, detail := range f.Details {
				d.Dependencies = append(d.Dependencies, publish.Row{Name: f.Path, Text: detail})
			}
		default:
			d.Findings = append(d.Findings, publish.Row{Name: f.Path, Text: f.Check + ": " + strings.Join(f.Details, ", ")})
		}
	}
	err := errors.Join(bodyErr, summaryErr, c.recount(&d))
	// Any other branch's template may be a guest's or a stranger's words.
	if err != nil || !c.base().Default {
		return d, err
	}
	base, err := mirror.View(ctx, c.base().Commit)
	if err != nil {
		return d, err
	}
	defer base.Close()
	d.Template, err = publish.Template(base)
	return d, err
}

func (c *setting) stepResults(p progress) (steps []publish.Step) {
	for _, step := range c.file.Steps {
		result, runs := "skipped", 0
		if step.Setup {
			result = "cached"
		}
		for _, exit := range p.exits {
			if exit.Step != step.Name {
				continue
			}
			switch runs++; {
			case exit.Reason == "":
				result = "passed"
			case exit.ExitCode != nil && *exit.ExitCode != 0:
				result = fmt.Sprintf("**failed** with status %d", *exit.ExitCode)
			default:
				result = "**failed**"
			}
		}
		if runs > 1 {
			result += fmt.Sprintf(", in round %d", runs)
		}
		steps = append(steps, publish.Step{Name: step.Name, Command: firstLine(changecheck.Mask(step.Text())), Result: result})
	}
	return steps
}

func (c *setting) facts(p progress) []publish.Row {
	isolation := p.placement.Isolation
	if p.placement.Warning != "" {
		isolation += " (" + p.placement.Warning + ")"
	}
	facts := []publish.Row{{Name: "Isolation", Text: isolation}}
	if p.image != nil {
		facts = append(facts, publish.Row{Name: "Image", Text: imageText(*p.image)})
	}
	for _, used := range p.services {
		facts = append(facts, publish.Row{Name: "Service " + used.Service, Text: imageText(used)})
	}
	if ended := c.book.endedSubTasks(); len(ended) > 0 {
		facts = append(facts, publish.Row{Name: "Sub-tasks", Text: strings.Join(ended, ", ")})
	}
	cost := "no model was called"
	if used := c.book.usage(); used != nil {
		cost = used.String()
	}
	head := c.book.head()
	return append(facts, publish.Row{Name: "Cost", Text: cost}, publish.Row{Name: "Journal", Text: fmt.Sprintf("record %d, %s", head.Seq, head.Hash)})
}

func (c *setting) howToStartCI() string {
	switch {
	case !c.holdsCI():
		return ""
	case c.forge != nil && c.config.GitHub.Repos.Match(c.forge.repo.String()):
		return "Read the change, then comment `/sluice ci`."
	}
	return "Read the change, then take the mark that skips CI out of the commit's subject with `git commit --amend`, and push."
}

// recount adds the decisions and the refused hosts from the journals of the task and
// its sub-tasks. A pull request has more readers than a card, so it has no query and
// nobody's reason. If it could leak, it has no URL or host either: the guest chose those,
// and nobody was shown them.
func (c *setting) recount(d *publish.Description) error {
	const mostHosts = 1000
	refused, leaks := map[string]int{}, len(c.publishLeaks()) > 0
	if leaks {
		d.Refused = []publish.Row{{Name: "not listed", Text: "the task has read something sensitive"}}
	}
	err := journal.ReadFamily(c.store.ID(), c.runner.home.Task, func(r journal.Record, _ task.Head) error {
		switch {
		case r.Kind == journal.KindDecision:
			outcome := r.Reason
			if r.Decision != nil {
				decision, err := r.Decision.Unverified() // it was checked before it was written
				if err != nil {
					return err
				}
				decision.Reason = ""
				outcome = decision.Text()
			}
			action, _, _ := strings.Cut(r.Action, "?")
			// In public, as on a card, an approved request does not name its host.
			if leaks || c.scout.own != "" && c.mayBePublic(c.scout.own) {
				action = "approval " + r.Approval
			}
			d.Approvals = append(d.Approvals, publish.Row{Name: changecheck.Mask(action), Text: outcome})
		case r.Kind == journal.KindRequest && r.Verdict == policy.Deny.String() && !leaks:
			action, _ := policy.ParseAction(r.Action) // what is not a request has no host
			if _, u, ok := action.Request(); ok && (len(refused) < mostHosts || refused[u.Host()] > 0) {
				refused[u.Host()]++
			}
		}
		return nil
	})
	for _, host := range slices.Sorted(maps.Keys(refused)) {
		d.Refused = append(d.Refused, publish.Row{Name: changecheck.Mask(host), Text: count(refused[host], "request")})
	}
	return err
}
