package runner

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/sluice-run/sluice/internal/gate"
	"github.com/sluice-run/sluice/internal/githubrules"
	"github.com/sluice-run/sluice/internal/task"
	"github.com/sluice-run/sluice/policy"
)

// accessLayer is who asks about a token that the operator has not granted.
const accessLayer = "operator's github.access"

// hub is GitHub as the gate sees it during one step.
type hub struct {
	*scout
	policy policy.Policy
}

func (c *setting) site() githubrules.Site {
	return githubrules.Site{URL: c.config.GitHub.URL, API: c.config.GitHub.API}
}

// ghVariables sign the gh program in. The gate drops their token.
func (c *setting) ghVariables() map[string]string {
	const placeholder = "sluice-placeholder-github"
	_, host, _ := strings.Cut(c.config.GitHub.URL, "://")
	if host == "github.com" {
		return map[string]string{"GH_TOKEN": placeholder}
	}
	return map[string]string{"GH_HOST": host, "GH_TOKEN": placeholder, "GH_ENTERPRISE_TOKEN": placeholder}
}

// Claim takes every request to GitHub.
func (h hub) Claim(method string, u policy.URL) gate.Claim {
	if !slices.Contains(h.hosts, u.Host()) {
		return gate.Claim{}
	}
	route := h.site().Route(method, u)
	if route.Name == nil {
		return gate.Claim{}
	}
	return gate.Claim{MaxBody: githubrules.MaxBody, Partial: !route.Whole, Read: func(header http.Header, body []byte) gate.Reading {
		request := route.Name(header, body)
		if request.Refusal != "" {
			return gate.Reading{Refusal: request.Refusal}
		}
		reading, err := h.read(request, u, h.bound(method, u))
		if err != nil {
			return gate.Reading{Refusal: err.Error()}
		}
		reading.Header = githubrules.WithoutCredentials(header)
		if request.CloneToken {
			reading.Begin = withoutCloneToken
		}
		return reading
	}}
}

// bound reports whether one of the operator's credentials is added to a request.
func (h hub) bound(method string, u policy.URL) bool {
	return slices.ContainsFunc(h.file.Credentials, func(name string) bool { return h.binding(name).Claim(method, u).Credential != nil })
}

func (h hub) read(request githubrules.Request, u policy.URL, bound bool) (reading gate.Reading, err error) {
	uses := slices.Clone(request.Uses)
	for i := range uses {
		use := &uses[i]
		if request.Schema && h.own != "" {
			use.Repo = h.own
		}
		if use.Node != "" {
			if use.Repo, err = h.placeNode(*use, u); err != nil {
				return reading, err
			}
		}
		if err := h.spareOwn(*use); err != nil {
			return reading, err
		}
		action := policy.GitHub(use.Operation, use.Repo, use.Repo == h.own, use.Ref)
		if use.Repo == h.own && request.Fetches() {
			action = action.Implied()
		}
		if !slices.Contains(reading.Actions, action) {
			reading.Actions = append(reading.Actions, action)
		}
	}
	reading.Implied = len(uses) > 0
	own := !slices.ContainsFunc(uses, func(use githubrules.Use) bool { return use.Repo != h.own })
	named := !slices.ContainsFunc(uses, func(use githubrules.Use) bool { return use.Operation == policy.GitHubUnknown })
	if h.policy.Judge(reading.Actions...).Effect == policy.Deny {
		return reading, nil
	}
	before := &foresight{hub: h, url: u}
	if bound && h.own != "" {
		if err := h.spareOwnFromBound(request, uses, before.visibility); err != nil {
			return reading, err
		}
		if before.guessed {
			reading.Confirm = func() error { return h.spareOwnFromBound(request, uses, h.namedVisibility) }
		}
	}
	if len(request.Permissions) == 0 || !named || bound && !own || !h.hasTokens() {
		return reading, nil
	}
	repo, asks, err := h.tokenRepo(request, uses, before.visibility)
	if repo != "" {
		if reading.Credential, reading.Asks = h.token(repo, request), asks; before.guessed {
			reading.Credential.Sign = h.signLate(request, uses)
		}
	}
	return reading, err
}

const mayWriteOwn = "this may write to the task's own repository, as the gate cannot tell which one it names; use git or the REST API"

// spareOwn refuses whatever may change the task's own repository, but for its issues.
func (h hub) spareOwn(use githubrules.Use) error {
	switch {
	case h.own == "", slices.Contains([]string{policy.GitHubRead, policy.GitHubComment, policy.GitHubIssue}, use.Operation):
	case use.Repo == h.own:
		return gate.Refusal(noPush)
	case use.Repo == policy.GitHubUnknown && use.Operation != policy.GitHubUnknown:
		return gate.Refusal(mayWriteOwn)
	}
	return nil
}

// spareOwnFromBound is spareOwn for a request with a credential of the operator's, which
// nothing confines to one repository. A former name of the task's own still leads to it.
func (h hub) spareOwnFromBound(request githubrules.Request, uses []githubrules.Use, visibility sight) error {
	for _, use := range uses {
		switch {
		case use.Operation == policy.GitHubRead, use.Repo == h.own:
		case use.Repo != policy.GitHubUnknown:
			if seen, err := visibility(use.Repo); err != nil || seen == moved {
				return cmp.Or[error](err, gate.Refusal("that repository has moved; use its new name"))
			}
		case request.GraphQL && use.Operation == policy.GitHubUnknown:
			return gate.Refusal(mayWriteOwn)
		}
	}
	return nil
}

// tokenRepo returns the one repository whose token a request takes, if any, and what
// the operator must be asked before it is added.
func (h hub) tokenRepo(request githubrules.Request, uses []githubrules.Use, visibility sight) (repo string, asks []gate.Leak, err error) {
	var repos []string
	personal, fallback := h.config.GitHub.App == 0, ""
	ask := func(format string, args ...any) {
		if leak := (gate.Leak{Layer: accessLayer, Reason: fmt.Sprintf(format, args...)}); !slices.Contains(asks, leak) {
			asks = append(asks, leak)
		}
	}
	for _, use := range uses {
		reads := use.Operation == policy.GitHubRead
		switch use.Repo {
		case h.own:
			repos = append(repos, h.own)
		case policy.GitHubUnknown:
			// An App's token confines it to one repository. Nothing confines a person's.
			if fallback = h.own; personal {
				fallback = cmp.Or(h.own, policy.GitHubUnknown)
				if !request.Schema {
					ask("The gate cannot tell which repository this is about, and it would carry a personal token.")
				}
			}
			if !reads {
				repos = append(repos, fallback)
			}
		default:
			seen, err := visibility(use.Repo)
			if err != nil {
				return "", nil, err
			}
			if seen == moved {
				return "", nil, nil
			}
			if reads && seen == public {
				if request.GraphQL {
					fallback = cmp.Or(h.own, use.Repo)
				}
				continue
			}
			if repos = append(repos, use.Repo); !h.config.GitHub.Access.Grants(h.own, use.Repo, !reads) {
				takes := "It takes"
				if reads && seen == unseen {
					takes = "Unless that repository is public, it takes"
				}
				ask("%s a token that can %s %s, which github.access in sluice.yml does not give this task.", takes, map[bool]string{true: "read", false: "write to"}[reads], use.Repo)
			}
		}
	}
	slices.Sort(repos)
	if repos = slices.Compact(repos); len(repos) > 1 {
		return "", nil, gate.Refusal("it takes tokens for several repositories, and a request carries one; send a request for each")
	}
	return append(repos, fallback)[0], asks, nil
}

// token is minted when a request that carries it is sent.
func (h hub) token(repo string, request githubrules.Request) *gate.Credential {
	name := "github"
	if repo != h.own {
		name = task.GitHubAccess
	}
	return h.credential(h.forgeOf(repo).scoped(name, request.Permissions), "Authorization", func(token string) (string, []string) {
		basic := base64.StdEncoding.EncodeToString([]byte("x-access-token:" + token))
		if request.Basic {
			return "Basic " + basic, []string{token, basic}
		}
		return "Bearer " + token, []string{token, basic}
	})
}
