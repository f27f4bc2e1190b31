package runner

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/sluice-run/sluice/integrations/github"
	"github.com/sluice-run/sluice/internal/journal"
	"github.com/sluice-run/sluice/policy"
)

const (
	// maxLookups bounds what a guest can make the host ask GitHub in one stage.
	maxLookups = 500
	lookupTime = 30 * time.Second
)

// The visibilities of a repository. One that does not exist is private.
const (
	public  = "public"
	private = "private"
	moved   = "moved"
)

// scout asks GitHub about repositories for the host, and keeps the answers.
type scout struct {
	*setting
	// own is the task's repository in lower case, if that is on GitHub.
	own       string
	hasTokens func() bool
	// hosts are GitHub's.
	hosts []string

	mu      sync.Mutex
	answers map[string]string
	lookups int
}

func (c *setting) newScout() *scout {
	s := &scout{setting: c, hosts: c.site().Hosts(), answers: map[string]string{}}
	if forge := c.findForge(); forge != nil {
		s.own = strings.ToLower(forge.repo.String())
	}
	s.hasTokens = sync.OnceValue(func() bool {
		ctx, cancel := context.WithTimeout(context.Background(), lookupTime)
		defer cancel()
		return !c.start.Fork() && (c.forge != nil || s.own == "" && c.forgeOf("").signedIn(ctx))
	})
	return s
}

// lookup is a question for GitHub.
type lookup struct {
	// about says what is looked up, and named what the guest chose of that.
	about, named string
	permissions  []string
}

// lookUp calls ask at most once for a question, with the token of the task's own
// repository, which also sees every public one, or else with none. Like a request, it
// is written down first, and counts against limits.sent.
func (s *scout) lookUp(q lookup, ask func(context.Context, *github.Client, string) (string, error)) (string, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if answer, ok := s.answers[q.about]; ok {
		return answer, nil
	}
	if halt := s.runner.home.Halted(); halt != nil {
		return "", halt
	}
	if s.lookups++; s.lookups > maxLookups {
		return "", fmt.Errorf("the step has named more than %d things on GitHub; split it", maxLookups)
	}
	sent := int64(len(q.named))
	if sent > 0 {
		if err := (flow{s.setting}).Send(sent); err != nil {
			return "", err
		}
	}
	if err := s.book.record(journal.Record{Kind: journal.KindLookup, Action: "look up " + q.about + " on GitHub", Sent: sent}); err != nil {
		return "", err
	}
	ctx, cancel := context.WithTimeout(context.Background(), lookupTime)
	defer cancel()
	forge, token := s.forgeOf(s.own), ""
	client, err := forge.server.client(0, "")
	switch {
	case err != nil, !s.hasTokens():
	case s.own != "":
		token, err = s.keeper.Secret(ctx, forge.scoped("github", q.permissions))
	case s.config.GitHub.App == 0:
		token, err = forge.personalToken(ctx)
	}
	answer := ""
	if err == nil {
		answer, err = ask(ctx, client, token)
	}
	if err != nil {
		return "", fmt.Errorf("look up %s on GitHub: %w", q.about, err)
	}
	s.answers[q.about] = answer
	return answer, nil
}

// visibility is for a repository that the guest did not choose.
func (s *scout) visibility(repo string) (string, error) { return s.visibilityOf(repo, "") }

// namedVisibility is for one that it did. See hub.mayName.
func (s *scout) namedVisibility(repo string) (string, error) { return s.visibilityOf(repo, repo) }

func (s *scout) visibilityOf(repo, named string) (string, error) {
	return s.lookUp(lookup{"the repository " + repo, named, []string{"contents:read"}}, func(ctx context.Context, client *github.Client, token string) (string, error) {
		var got struct{ Private *bool }
		_, err := client.Do(ctx, token, github.Call{Method: http.MethodGet, Path: "repos/" + repo, Into: &got})
		switch status := github.Status(err); {
		case status == http.StatusMovedPermanently:
			return moved, nil
		case status == http.StatusNotFound, status == http.StatusUnauthorized && token == "":
			return private, nil
		case err != nil:
			return "", err
		case got.Private == nil:
			return "", errors.New("the reply does not say whether it is private")
		case *got.Private:
			return private, nil
		}
		return public, nil
	})
}

var nodeID = regexp.MustCompile(`^[\w=+/-]{1,100}$`)

const nodeQuery = `query($id: ID!) { node(id: $id) {
	... on Repository { nameWithOwner }
	... on RepositoryNode { repository { nameWithOwner } } } }`

var readsNodes = []string{"contents:read", "issues:read", "pull_requests:read"}

// repoOfNode returns the repository that a GraphQL ID belongs to, if the task's own
// token can see it. It sends the ID to GitHub.
func (s *scout) repoOfNode(id string) (string, error) {
	if !nodeID.MatchString(id) || !s.hasTokens() {
		return policy.GitHubUnknown, nil
	}
	return s.lookUp(lookup{"the node " + id, id, readsNodes}, func(ctx context.Context, client *github.Client, token string) (string, error) {
		if token == "" {
			return policy.GitHubUnknown, nil
		}
		var got struct {
			Data struct {
				Node struct {
					NameWithOwner string
					Repository    struct{ NameWithOwner string }
				}
			}
		}
		body := map[string]any{"query": nodeQuery, "variables": map[string]string{"id": id}}
		_, err := client.Do(ctx, token, github.Call{Method: http.MethodPost, Path: s.site().GraphQL(), Body: body, Into: &got})
		if name := got.Data.Node.NameWithOwner + got.Data.Node.Repository.NameWithOwner; name != "" {
			return strings.ToLower(name), err
		}
		return policy.GitHubUnknown, err
	})
}

const ownNodesQuery = `query($owner: String!, $name: String!) { repository(owner: $owner, name: $name) { id
	issues(first: 100, orderBy: {field: UPDATED_AT, direction: DESC}) { nodes { id } }
	pullRequests(first: 100, orderBy: {field: UPDATED_AT, direction: DESC}) { nodes { id } } } }`

// repoOfOwnNode is repoOfNode for an ID that must not leave the host. It knows only
// the task's own repository, and the issues and pull requests that were last updated there.
func (s *scout) repoOfOwnNode(id string) (string, error) {
	if s.own == "" || !s.hasTokens() {
		return policy.GitHubUnknown, nil
	}
	ids, err := s.lookUp(lookup{"the IDs in " + s.own, "", readsNodes}, func(ctx context.Context, client *github.Client, token string) (string, error) {
		type node struct{ ID string }
		var got struct {
			Data struct {
				Repository struct {
					ID                   string
					Issues, PullRequests struct{ Nodes []node }
				}
			}
		}
		owner, name, _ := strings.Cut(s.own, "/")
		body := map[string]any{"query": ownNodesQuery, "variables": map[string]string{"owner": owner, "name": name}}
		_, err := client.Do(ctx, token, github.Call{Method: http.MethodPost, Path: s.site().GraphQL(), Body: body, Into: &got})
		repo := got.Data.Repository
		ids := []string{repo.ID}
		for _, n := range slices.Concat(repo.Issues.Nodes, repo.PullRequests.Nodes) {
			ids = append(ids, n.ID)
		}
		return strings.Join(ids, " "), err
	})
	if slices.Contains(strings.Fields(ids), id) {
		return s.own, nil
	}
	return policy.GitHubUnknown, err
}
