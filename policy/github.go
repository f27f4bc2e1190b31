package policy

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/sluice-run/sluice/policy/internal/glob"
)

const kindGitHub = "github"

// The operations on a GitHub repository.
const (
	GitHubRead        = "read"
	GitHubComment     = "comment"
	GitHubIssue       = "issue"
	GitHubPullRequest = "pull-request"
	GitHubReview      = "review"
	GitHubPush        = "push"
	GitHubMerge       = "merge"
	GitHubRelease     = "release"
	GitHubWorkflow    = "workflow"
)

// GitHubUnknown stands for an operation, a repository or a ref that a request does
// not tell. Any deny or ask rule may be about it, and no wildcard allows it.
const GitHubUnknown = "unknown"

const selfRepo = "self"

var (
	gitHubOperations = []string{
		GitHubRead, GitHubComment, GitHubIssue, GitHubPullRequest, GitHubReview,
		GitHubPush, GitHubMerge, GitHubRelease, GitHubWorkflow, GitHubUnknown,
	}
	repoName    = regexp.MustCompile(`^[a-z0-9][\w-]{0,99}/[\w.-]{1,100}$`)
	repoPattern = regexp.MustCompile(`^(\*|[a-z0-9][\w-]{0,99}/[\w.*-]{1,100})$`)
	// refName takes megabytes to compile, which every command would wait for.
	refName = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^refs/[^\pC\pZ*\x{FFFD}]{1,250}$`) })
)

// gitHubUse is the text of a github action or rule: OPERATION REPOSITORY [REF…].
type gitHubUse struct {
	operation, repo string
	// refs has spaces between them. An action has at most one.
	refs string
	// self says that an action's repository is the task's own.
	self bool
}

// GitHub names an operation on the repository "owner/name", which may be the
// task's own. A push has a full ref, or none while it only prepares. Anything
// that no rule could spell gives the zero Action.
func GitHub(operation, repo string, own bool, ref string) Action {
	repo = strings.ToLower(repo)
	switch {
	case !slices.Contains(gitHubOperations, operation),
		!repoName.MatchString(repo) && repo != GitHubUnknown && (!own || repo != selfRepo),
		ref != "" && (operation != GitHubPush || ref != GitHubUnknown && !refName().MatchString(ref)):
		return Action{}
	}
	return Action{kind: kindGitHub, github: gitHubUse{operation: operation, repo: repo, refs: ref, self: own}}
}

// OnGitHub returns the operation and the repository, in lower case, of an action that GitHub made.
func (a Action) OnGitHub() (operation, repo string, ok bool) {
	return a.github.operation, a.github.repo, a.kind == kindGitHub
}

func parseGitHubAction(text string) (Action, error) {
	rule, err := parseGitHubRule(text)
	if err != nil {
		return Action{}, err
	}
	use := rule.github
	if action := GitHub(use.operation, use.repo, use.repo == selfRepo, use.refs); action != (Action{}) {
		return action, nil
	}
	return Action{}, errors.New("an action has no wildcard, and at most one ref; write one such as github: push acme/lib main")
}

func parseGitHubRule(text string) (Rule, error) {
	fields := strings.Fields(text)
	if len(fields) < 2 {
		return Rule{}, errors.New("expected an operation and a repository; write them as in github: read acme/lib")
	}
	use, refs := gitHubUse{operation: strings.ToLower(fields[0]), repo: strings.ToLower(fields[1])}, fields[2:]
	switch {
	case use.operation != "*" && !slices.Contains(gitHubOperations, use.operation):
		return Rule{}, fmt.Errorf("%.40q is not an operation on GitHub; use one of %s, or * for all", fields[0], strings.Join(gitHubOperations, ", "))
	case use.repo != selfRepo && use.repo != GitHubUnknown && !repoPattern.MatchString(use.repo), strings.HasSuffix(use.repo, ".git"):
		return Rule{}, fmt.Errorf("%.80q does not name repositories; write self, * or OWNER/NAME, with * only in the name and no .git", fields[1])
	case len(refs) > 0 && use.operation != GitHubPush:
		return Rule{}, fmt.Errorf("%.40q follows the repository, but only push has refs; write a rule for each repository", refs[0])
	}
	for i, ref := range refs {
		if ref == GitHubUnknown {
			continue
		}
		if !strings.HasPrefix(ref, "refs/") {
			refs[i] = "refs/heads/" + ref
		}
		if !refName().MatchString(strings.ReplaceAll(refs[i], "*", "x")) || strings.HasSuffix(ref, ",") {
			return Rule{}, fmt.Errorf("%.40q is not a ref; write branches or full refs with spaces between them, as in bot/* refs/tags/v*", ref)
		}
	}
	use.refs = strings.Join(refs, " ")
	return Rule{kind: kindGitHub, github: use}, nil
}

func (u gitHubUse) String() string {
	if u.self {
		u.repo = selfRepo
	}
	return strings.TrimSpace(kindGitHub + ": " + u.operation + " " + u.repo + " " + u.refs)
}

func starred(pattern, text string) bool {
	return pattern == text || text != GitHubUnknown && glob.Text(strings.ReplaceAll(pattern, "*", glob.Star), text)
}

func (u gitHubUse) hasRepo(a gitHubUse) bool {
	return u.repo == selfRepo && a.self || starred(u.repo, a.repo)
}

func (u gitHubUse) hasRef(a gitHubUse) bool {
	return u.refs == "" || slices.ContainsFunc(strings.Fields(u.refs), func(pattern string) bool { return starred(pattern, a.refs) })
}

// surely lets a push prepare if the rule allows it any ref.
func (u gitHubUse) surely(a gitHubUse) bool {
	return starred(u.operation, a.operation) && u.hasRepo(a) && (a.refs == "" || u.hasRef(a))
}

// possibly takes an unknown operation for any that writes.
func (u gitHubUse) possibly(a gitHubUse) bool {
	writes := a.operation == GitHubUnknown && u.operation != GitHubRead
	return (writes || starred(u.operation, a.operation)) && (a.repo == GitHubUnknown || u.hasRepo(a)) &&
		(writes || a.refs == GitHubUnknown || u.hasRef(a))
}
