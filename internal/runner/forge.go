package runner

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"strings"

	"github.com/sluice-run/sluice/integrations/github"
	"github.com/sluice-run/sluice/internal/gate"
	"github.com/sluice-run/sluice/internal/lease"
	"github.com/sluice-run/sluice/internal/publish"
	"github.com/sluice-run/sluice/internal/task"
)

const noPush = "a task cannot write to its own repository; leave the change in /workspace, and Sluice publishes it"

// forge is a repository on GitHub.
type forge struct {
	setting *setting
	repo    github.Repo
	server  gitHubServer
}

// gitHubServer is how to reach a GitHub. It is sealed with each App token, to
// revoke that where it was issued.
type gitHubServer struct {
	URL   string     `json:"url"`
	API   string     `json:"api"`
	Route gate.Route `json:"route"`
}

func (g gitHubServer) http() *http.Client { return gate.NewNetwork(g.Route).Client() }

func (g gitHubServer) client(app int64, key string) (*github.Client, error) {
	return g.clientOver(g.http(), app, key)
}

func (g gitHubServer) clientOver(carrier *http.Client, app int64, key string) (*github.Client, error) {
	options := github.Options{URL: g.URL, API: g.API, HTTP: carrier, App: app}
	if key != "" {
		options.Key = []byte(key)
	}
	client, err := github.New(options)
	return client, task.Permanent(err)
}

// findForge returns nil unless the repository is on the configured GitHub.
func (c *setting) findForge() *forge {
	repo, ok := github.ParseRepo(c.config.GitHub.URL, c.start.Repo.Location)
	if !ok || c.start.Repo.Local {
		return nil
	}
	return c.forgeOf(repo.String())
}

// forgeOf returns the repository "owner/name".
func (c *setting) forgeOf(fullName string) *forge {
	owner, name, _ := strings.Cut(fullName, "/")
	server := gitHubServer{URL: c.config.GitHub.URL, API: c.config.GitHub.API, Route: c.route}
	server.Route.Private = true
	return &forge{setting: c, repo: github.Repo{Owner: owner, Name: name}, server: server}
}

func (f *forge) cloneURL() string { return f.server.URL + "/" + f.repo.String() + ".git" }

// signedIn reports whether there is any way to get a token.
func (f *forge) signedIn(ctx context.Context) bool {
	if settings := f.setting.config.GitHub; settings.App != 0 || settings.Token != nil {
		return true
	}
	_, err := f.personalToken(ctx)
	return err == nil
}

func (f *forge) personalToken(ctx context.Context) (string, error) {
	return f.setting.config.GitHub.PersonalToken(ctx, f.setting.env)
}

func (f *forge) reader() lease.Source { return f.scoped("github", []string{"contents:read"}) }

// publisher is the only credential that can push to the task's repository. The gate never has it.
func (f *forge) publisher() lease.Source {
	return f.writer("github-publish", "contents:write", "pull_requests:write")
}

// workflowPublisher is minted only once GitHub has refused a push for want of it.
func (f *forge) workflowPublisher() lease.Source {
	return f.writer("github-workflows", "contents:write", "pull_requests:write", "workflows:write")
}

func (f *forge) writer(name string, permissions ...string) lease.Source {
	source := f.scoped(name, permissions)
	if f.setting.start.Fork() {
		// On a branch of the repository, its CI would run the fork's code with its secrets.
		source.Issue = func(context.Context) (lease.Grant, error) {
			return lease.Grant{}, task.Permanent(errors.New("work on a fork's code is never published; `sluice diff` has it"))
		}
	}
	return source
}

// scoped is a token for this repository and those permissions alone, if there is an App.
func (f *forge) scoped(name string, permissions []string) lease.Source {
	source := lease.Source{Name: name, Scope: strings.ToLower(f.repo.String()) + " " + strings.Join(permissions, " ")}
	if f.setting.config.GitHub.App != 0 {
		source.Issue = func(ctx context.Context) (lease.Grant, error) { return f.mint(ctx, permissions) }
		return source
	}
	source.Scope = "a personal token, used for " + source.Scope
	source.Issue = func(ctx context.Context) (lease.Grant, error) {
		token, err := f.personalToken(ctx)
		return lease.Grant{Secret: token}, task.Permanent(err)
	}
	return source
}

func (f *forge) mint(ctx context.Context, permissions []string) (lease.Grant, error) {
	settings := f.setting.config.GitHub
	key, err := settings.Key.Resolve(ctx, f.setting.env)
	if err != nil {
		return lease.Grant{}, task.Permanent(err)
	}
	client, err := f.server.client(settings.App, key)
	if err != nil {
		return lease.Grant{}, err
	}
	issuer, err := json.Marshal(f.server)
	if err != nil {
		return lease.Grant{}, task.Permanent(err)
	}
	token, err := client.MintWith(ctx, f.repo, permissions...)
	return lease.Grant{Secret: token.Value, Expires: token.Expires, Issuer: issuer}, publish.GitHubError(err)
}

func revokeGrant(ctx context.Context, grant lease.Grant) error {
	var server gitHubServer
	if err := json.Unmarshal(grant.Issuer, &server); err != nil {
		return err
	}
	client, err := server.client(0, "")
	if err != nil {
		return err
	}
	return client.Revoke(ctx, grant.Secret)
}
