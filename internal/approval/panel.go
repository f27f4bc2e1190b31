package approval

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/sluice-run/sluice/internal/config"
	"github.com/sluice-run/sluice/internal/task"
	"github.com/sluice-run/sluice/internal/taskfile"
	"github.com/sluice-run/sluice/policy"
)

// Panel is who may decide one ask, under the operator's file as it is at one
// moment. Control asks it before it signs, and the runner before it acts.
type Panel struct {
	// Needs must each be met. There is at least one.
	Needs     []Need
	people    config.People
	requester task.Account
	self      bool
}

// NewPanel returns the panel for an ask of the task that start began.
func NewPanel(start task.Start, file *taskfile.File, cfg *config.Config, ask task.Ask) Panel {
	p := Panel{people: cfg.People, requester: start.Account(), self: cfg.Self && !file.Approvals.NotSelf}
	operator := cfg.Approvers.Within(policy.Approvers{By: []policy.Approver{{Kind: policy.GitHubPermission, Name: "write"}}})
	if ask.Kind == task.AskQuestion {
		// An answer allows nothing, so one approver's will do, the requester's too.
		p.self = true
		p.add("task", policy.Approvers{By: file.Approvals.Within(operator).By, Quorum: 1})
		return p
	}
	askers := ask.Layers
	if len(askers) == 0 {
		askers = []string{"operator"}
	}
	for _, asker := range askers {
		layer := operator
		if asker == "task" || strings.HasPrefix(asker, "task's ") || strings.HasPrefix(asker, `step "`) {
			layer = file.Approvals.Within(operator)
		}
		own := ownApprovers(file, cfg, asker)
		if len(own) == 0 {
			p.add(asker, layer)
		}
		for _, approvers := range own {
			p.add(asker, approvers.Within(layer))
		}
	}
	return p
}

func ownApprovers(file *taskfile.File, cfg *config.Config, asker string) []policy.Approvers {
	own := file.Policy(cfg.Ceiling, -1).Approvers(asker)
	for step := 0; len(own) == 0 && strings.HasPrefix(asker, `step "`) && step < len(file.Steps); step++ {
		own = file.Policy(nil, step).Approvers(asker)
	}
	return own
}

func (p *Panel) add(asker string, approvers policy.Approvers) {
	i := slices.IndexFunc(p.Needs, func(n Need) bool { return n.Quorum == approvers.Quorum && slices.Equal(n.By, approvers.By) })
	if i < 0 {
		p.Needs = append(p.Needs, Need{For: []string{asker}, Approvers: approvers})
	} else if !slices.Contains(p.Needs[i].For, asker) {
		p.Needs[i].For = append(p.Needs[i].For, asker)
	}
}

// Name returns what the owner of an account is called in a decision.
func (p Panel) Name(account task.Account) string {
	if name := p.people.Owner(account); name != "" {
		return name
	}
	return string(account)
}

// AccountOn returns the account that the owner of another has on a service, or "".
func (p Panel) AccountOn(service string, account task.Account) task.Account {
	for _, other := range append([]task.Account{account}, p.people[p.people.Owner(account)]...) {
		if other.Service() == service {
			return other
		}
	}
	return ""
}

// Groups lists the approvers about which only a Directory knows.
func (p Panel) Groups() []policy.Approver {
	var groups []policy.Approver
	for _, need := range p.Needs {
		for _, by := range need.By {
			if ServiceOf(by) != "" && !slices.Contains(groups, by) {
				groups = append(groups, by)
			}
		}
	}
	return groups
}

// ServiceOf returns the service whose Directory knows an approver, or "" if none is needed.
func ServiceOf(by policy.Approver) string {
	switch by.Kind {
	case policy.SlackGroup:
		return task.Slack
	case policy.GitHubTeam, policy.GitHubPermission:
		return task.GitHub
	default:
		return ""
	}
}

// answers reports whether d's maker is among a need's approvers.
func (p Panel) answers(d task.Decision, need Need) bool {
	return slices.ContainsFunc(need.By, func(by policy.Approver) bool {
		switch by.Kind {
		case policy.Person:
			return p.people.Owner(d.Account) == by.Name
		case policy.SlackUser:
			return p.AccountOn(task.Slack, d.Account) == task.SlackAccount(by.Name)
		case policy.GitHubUser:
			return p.AccountOn(task.GitHub, d.Account) == task.GitHubAccount(by.Name)
		default:
			return slices.Contains(d.Groups, by)
		}
	})
}

// Why an answer does not count. Each is said to the person, and names nobody.
var (
	ErrNotApprover = errors.New("you are not one of its approvers")
	ErrOwnTask     = errors.New("you requested this task, so somebody else must approve it")
	ErrMaybeOwn    = errors.New("you cannot be told from its requester, whose account is on another service; the operator can list both your accounts under `people` in sluice.yml")
	ErrRepeated    = errors.New("you have approved it already, and it waits for others")
	ErrNotNeeded   = errors.New("your approval would add nothing, as it waits for other approvers")
)

// allowed returns why d's maker may not make it, whatever others have said.
func (p Panel) allowed(d task.Decision) error {
	switch {
	case !slices.ContainsFunc(p.Needs, func(need Need) bool { return p.answers(d, need) }):
		return ErrNotApprover
	case !d.Approve || p.self || p.requester == "":
		return nil
	case p.Name(d.Account) == p.Name(p.requester):
		return ErrOwnTask
	case !p.apart(d.Account, p.requester):
		return ErrMaybeOwn
	}
	return nil
}

// apart reports whether two accounts with different names are sure to be two people's:
// the operator has named both, or the two have accounts on one service. An entry under
// `people` that lacks a service says nothing about the accounts there.
func (p Panel) apart(a, b task.Account) bool {
	return p.people.Owner(a) != "" && p.people.Owner(b) != "" || p.AccountOn(a.Service(), b) != "" || p.AccountOn(b.Service(), a) != ""
}

// Standing returns the votes that still count: one for each person who may give one.
func (p Panel) Standing(votes []task.Decision) []task.Decision {
	var standing []task.Decision
	for _, vote := range votes {
		repeated := slices.ContainsFunc(standing, func(d task.Decision) bool { return p.Name(d.Account) == p.Name(vote.Account) })
		if vote.Approve && !repeated && p.allowed(vote) == nil {
			standing = append(standing, vote)
		}
	}
	return standing
}

// lacking counts the approvals that are still wanted, over all needs. Only votes
// that are apart from one another add up.
func (p Panel) lacking(standing []task.Decision) (total int) {
	for _, need := range p.Needs {
		named, onService, most := 0, map[string]int{}, 0
		for _, vote := range standing {
			if !p.answers(vote, need) {
				continue
			}
			if p.people.Owner(vote.Account) != "" {
				named++
			}
			for _, service := range []string{task.Slack, task.GitHub} {
				if p.AccountOn(service, vote.Account) != "" {
					onService[service]++
				}
				most = max(most, named, onService[service])
			}
		}
		total += max(0, need.Quorum-most)
	}
	return total
}

// Weigh says what d does after the earlier votes: it closes the ask, or is one more
// vote, or is refused with an error. Any one approver's denial closes it, and so
// does whatever the operator says at the terminal.
func (p Panel) Weigh(votes []task.Decision, d task.Decision) (closes bool, err error) {
	if d.Account == "" {
		return true, nil
	}
	if err := p.allowed(d); err != nil || !d.Approve {
		return err == nil, err
	}
	before := p.Standing(votes)
	after := p.Standing(append(slices.Clone(before), d))
	switch lacking := p.lacking(after); {
	case lacking == 0:
		return true, nil
	case len(after) == len(before):
		return false, ErrRepeated
	case p.wanted(before, d):
		return false, nil
	}
	return false, ErrNotNeeded
}

// wanted reports whether d's maker answers a need that the votes have not met.
func (p Panel) wanted(standing []task.Decision, d task.Decision) bool {
	return slices.ContainsFunc(p.Needs, func(need Need) bool {
		alone := p
		alone.Needs = []Need{need}
		return p.answers(d, need) && alone.lacking(standing) > 0
	})
}

// AllForTask reports whether every vote that counts was for the whole task. If
// one was not, the ask can only be approved once.
func (p Panel) AllForTask(votes []task.Decision) bool {
	return !slices.ContainsFunc(p.Standing(votes), func(d task.Decision) bool { return !d.ForTask })
}

// Verify returns an error unless d, after the earlier votes, closes the ask as it says.
func (p Panel) Verify(votes []task.Decision, d task.Decision) error {
	closes, err := p.Weigh(votes, d)
	switch {
	case err != nil:
		return fmt.Errorf("the answer of %s does not count: %w", d.By, err)
	case !closes:
		return errors.New("the ask needs more approvals than it has")
	case d.ForTask && d.Account != "" && !p.AllForTask(votes):
		return errors.New("not every approver agreed to it for the whole task")
	}
	return nil
}

// TakesSeveral reports whether the ask may need more than one person.
func (p Panel) TakesSeveral() bool { return len(p.Needs) > 1 || p.Needs[0].Quorum > 1 }

// Voters names those whose votes still count.
func (p Panel) Voters(votes []task.Decision) []string {
	var names []string
	for _, vote := range p.Standing(votes) {
		names = append(names, p.Name(vote.Account))
	}
	return names
}
