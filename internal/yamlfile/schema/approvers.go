package schema

import (
	"maps"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/sluice-run/sluice/internal/yamlfile"
	"github.com/sluice-run/sluice/policy"
)

const (
	maxApprovers = 100
	maxQuorum    = 10
)

var (
	personName  = regexp.MustCompile(`^[\p{L}\p{N}][\p{L}\p{N}._ -]*$`)
	slackUser   = regexp.MustCompile(`^[UW][A-Z0-9]{2,20}$`)
	slackGroup  = regexp.MustCompile(`^S[A-Z0-9]{2,20}$`)
	githubLogin = regexp.MustCompile(`^[a-z0-9][a-z0-9_-]{0,38}$`)
	githubTeam  = regexp.MustCompile(`^[a-z0-9][a-z0-9_-]{0,38}/[a-z0-9][a-z0-9._-]{0,99}$`)
	permissions = []string{"read", "triage", "write", "maintain", "admin"}
)

// Approvers reads `by` and `quorum`, among the other keys of a mapping.
type Approvers struct {
	read   policy.Approvers
	quorum yamlfile.Node
}

// Fields returns the readers of the two keys.
func (a *Approvers) Fields() yamlfile.Fields {
	return yamlfile.Fields{
		"by":     func(n yamlfile.Node) { a.read.By = approverList(n) },
		"quorum": func(n yamlfile.Node) { a.read.Quorum, a.quorum = int(n.Int(1, maxQuorum)), n },
	}
}

// Checked returns what was read, after making sure that the quorum can be met.
func (a *Approvers) Checked() policy.Approvers {
	open := slices.ContainsFunc(a.read.By, func(by policy.Approver) bool {
		return by.Kind != policy.Person && by.Kind != policy.SlackUser && by.Kind != policy.GitHubUser
	})
	if named := len(a.read.By); named > 0 && !open && a.read.Quorum > named {
		a.quorum.Failf(`a quorum of %d can never be met by the %d under "by"; name more people, or lower it`, a.read.Quorum, named)
	}
	return a.read
}

// ruleEntries reads the approvers that a rule names, and returns its other entries.
func ruleEntries(n yamlfile.Node, kinds []string, asks bool) (rest []yamlfile.Entry, _ policy.Approvers) {
	var own Approvers
	fields := own.Fields()
	if asks {
		kinds = slices.AppendSeq(slices.Clone(kinds), maps.Keys(fields))
	}
	if n.Expect(kinds...); !n.IsMap() {
		return nil, own.read
	}
	for _, entry := range n.Entries() {
		switch read := fields[entry.Name]; {
		case read == nil:
			rest = append(rest, entry)
		case asks:
			read(entry.Value)
		default:
			entry.Key.Failf(`only a rule under "ask" has approvers; move the rule there, or remove %q`, entry.Name)
		}
	}
	return rest, own.Checked()
}

func approverList(n yamlfile.Node) []policy.Approver {
	items := n.List()
	if len(items) == 0 && !n.IsMap() {
		n.Failf(`"by" names nobody; write it like [ada, {slack: S0123}, {github: write}], or remove it`)
	}
	var all []policy.Approver
	add := func(a policy.Approver) {
		if a.Name != "" && !slices.Contains(all, a) {
			all = append(all, a)
		}
	}
	each := func(read func(yamlfile.Node) policy.Approver) func(yamlfile.Node) {
		return func(n yamlfile.Node) {
			names := n.List()
			if len(names) == 0 && !n.IsMap() {
				n.Failf("%s names nobody; add a name, or remove it", n.Name())
			}
			for _, item := range names {
				if len(all) <= maxApprovers {
					add(read(item))
				}
			}
		}
	}
	for _, item := range items {
		if !item.IsMap() {
			add(policy.Approver{Kind: policy.Person, Name: PersonName(item)})
		} else if len(item.Fields(yamlfile.Fields{"slack": each(slackApprover), "github": each(githubApprover)})) == 0 {
			item.Failf("this names nobody; write {slack: ID} or {github: NAME}")
		}
		if len(all) > maxApprovers {
			n.Failf(`"by" has more than %d approvers; name a group or a team`, maxApprovers)
			return nil
		}
	}
	return all
}

// PersonName reads one of the names under `people`. A fault gives "".
func PersonName(n yamlfile.Node) string {
	name, ok := n.Word()
	if ok && (!personName.MatchString(name) || utf8.RuneCountInString(name) > 64) {
		n.Failf("%.40q is not a person's name; use up to 64 letters, digits, spaces, ., - and _, and write an account as {slack: ID} or {github: NAME}", name)
		return ""
	}
	return name
}

// SlackUser reads a Slack member's ID. A fault gives "".
func SlackUser(n yamlfile.Node) string {
	id, ok := n.Word()
	if ok && !slackUser.MatchString(id) {
		n.Failf(`%.40q is not a Slack member's ID, which looks like U0123; a profile's menu has "Copy member ID"`, id)
		return ""
	}
	return id
}

// GitHubUser reads a login, with or without its @, in lower case. A fault gives "".
func GitHubUser(n yamlfile.Node) string {
	text, ok := n.Word()
	login := strings.ToLower(strings.TrimPrefix(text, "@"))
	if ok && !githubLogin.MatchString(login) {
		n.Failf("%.40q is not a GitHub login; write it like ada-l", text)
		return ""
	}
	return login
}

func slackApprover(n yamlfile.Node) policy.Approver {
	id, ok := n.Word()
	switch {
	case slackUser.MatchString(id):
		return policy.Approver{Kind: policy.SlackUser, Name: id}
	case slackGroup.MatchString(id):
		return policy.Approver{Kind: policy.SlackGroup, Name: id}
	case ok:
		n.Failf("%.40q is not a Slack ID, and names can be changed by anyone; write a member's ID (U0123) or a user group's (S0123)", id)
	}
	return policy.Approver{}
}

func githubApprover(n yamlfile.Node) policy.Approver {
	text, ok := n.Word()
	text = strings.ToLower(text)
	switch name := strings.TrimPrefix(text, "@"); {
	case slices.Contains(permissions, text):
		return policy.Approver{Kind: policy.GitHubPermission, Name: text}
	case githubTeam.MatchString(name):
		return policy.Approver{Kind: policy.GitHubTeam, Name: name}
	case name != text && githubLogin.MatchString(name):
		return policy.Approver{Kind: policy.GitHubUser, Name: name}
	case ok:
		// A misspelt permission must not name whoever has that login.
		n.Failf(`%.40q is not a permission (%s); write a user as "@ada-l" and a team as "@acme/platform", in quotes`, text, strings.Join(permissions, ", "))
	}
	return policy.Approver{}
}
