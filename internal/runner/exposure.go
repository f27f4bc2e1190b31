package runner

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/sluice-run/sluice/internal/config"
	"github.com/sluice-run/sluice/internal/gate"
	"github.com/sluice-run/sluice/internal/task"
	"github.com/sluice-run/sluice/policy"
)

// reposOf names, in lower case, the repositories on GitHub that a request is about.
// One of them may be policy.GitHubUnknown, which no list of repositories matches.
func reposOf(t gate.Target) (repos []string) {
	for _, action := range t.Actions {
		if _, repo, ok := action.OnGitHub(); ok && !slices.Contains(repos, repo) {
			repos = append(repos, repo)
		}
	}
	return repos
}

// reposRead names the repositories that a request may read. An App's token reaches
// only one that is named, or the task's own, but any other may reach them all.
func (c *setting) reposRead(t gate.Target) []string {
	repos := reposOf(t)
	wide := func(name string) bool { return c.config.GitHub.App == 0 || slices.Contains(c.file.Credentials, name) }
	if slices.Contains(repos, policy.GitHubUnknown) && slices.ContainsFunc(t.Credentials, wide) {
		for _, mark := range c.config.Marks {
			repos = append(repos, mark.Repos...)
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(repos)))
}

func (c *setting) distrusting(t gate.Target, what string) (leaks []gate.Leak) {
	for _, mark := range c.book.progress().marks {
		if !c.trusted(mark, t) {
			leaks = append(leaks, leak(mark, what))
		}
	}
	return leaks
}

// repoTarget is a repository on GitHub as a destination.
func repoTarget(settings config.GitHub, repo string) gate.Target {
	u, _ := policy.ParseURL(settings.URL + "/" + repo) // no pattern matches the zero URL
	return gate.Target{URL: u, Actions: []policy.Action{policy.GitHub(policy.GitHubUnknown, repo, false, "")}}
}

// mayBePublic is also true when GitHub does not say.
func (c *setting) mayBePublic(repo string) bool {
	seen, err := c.scout.visibility(strings.ToLower(repo))
	if err != nil {
		c.warn(err.Error() + "; it counts as public")
	}
	return seen != private
}

// publishLeaks says which marks stand in the way of publishing the change.
func (c *setting) publishLeaks() []gate.Leak {
	if c.start.Repo.Local {
		return nil
	}
	if c.scout.own == "" {
		u, _ := policy.ParseURL(c.origin()) // no pattern matches the zero URL
		return c.distrusting(gate.Target{URL: u}, "a push to a server that is not GitHub")
	}
	leaks := c.distrusting(repoTarget(c.config.GitHub, c.scout.own), "a change to a public repository")
	if len(leaks) == 0 || !c.mayBePublic(c.scout.own) {
		return nil
	}
	return leaks
}

// afterAnswer stores a diff behind the whole answer, which is published with it.
func (c *setting) afterAnswer(answer string, diff task.Blob) (task.Blob, error) {
	rest, err := c.store.Open(diff)
	if err != nil {
		return task.Blob{}, err
	}
	defer rest.Close()
	quoted := "The task's answer, which is published too:\n> " + strings.ReplaceAll(answer, "\n", "\n> ") + "\n\n"
	return c.store.Put(io.MultiReader(strings.NewReader(quoted), rest))
}

// guardAnswer says whether the answer may go on a public issue, and asks if it is about to.
func (c *setting) guardAnswer(checked *task.Checked) error {
	issue := c.start.Issue
	if issue.Repo == "" || checked.Answer.Size == 0 || c.start.Delegated() {
		return nil
	}
	leaks := c.distrusting(repoTarget(c.config.GitHub, issue.Repo), "a comment on a public repository")
	// The task's own leases show whether it has read other repositories, but not whether its sub-tasks have.
	checked.Sensitive = len(leaks) > 0 || c.book.relatives().otherRepos
	reported := c.course().succeeded() && (checked.Change.Commit == "" || checked.Withheld)
	if len(leaks) == 0 || !reported || !c.mayBePublic(issue.Repo) {
		return nil
	}
	ask := task.Ask{Kind: task.AskReport, Action: fmt.Sprintf("post the task's answer on %s", issue), Body: checked.Answer}
	var reasons []string
	for _, leak := range leaks {
		reasons, ask.Layers = append(reasons, leak.Reason), append(ask.Layers, leak.Layer)
	}
	ask.Reason = strings.Join(firstFew(reasons, maxReasons), " ")
	ask.Digest = digestOf(append([]string{ask.Action, ask.Body.SHA256}, ask.Layers...)...)
	if err := c.askOnce(ask); err != nil {
		return err
	}
	checked.Asks = c.waitingAsks()
	return nil
}
