package runner

import (
	"context"
	"net/http"
	"slices"
	"strings"

	"github.com/sluice-run/sluice/internal/gate"
	"github.com/sluice-run/sluice/internal/githubrules"
	"github.com/sluice-run/sluice/policy"
)

// To name a request, the host asks GitHub about a repository or an ID in it, before
// there is a verdict. The guest chose that text, so a look-up could carry data out
// ahead of the ask that is there to stop it. This file decides which may be made.

// unseen is the visibility of a repository that was not looked up. It counts as private.
const unseen = "unseen"

// sight tells a repository's visibility.
type sight func(repo string) (string, error)

// mayName reports whether the task's marks would let it read a repository at a URL
// unasked. If so, a look-up sends nothing that it could not send itself. Earlier
// answers play no part, so a held request is read in the same way after a pause.
func (h hub) mayName(repo string, u policy.URL) bool {
	read := policy.GitHub(policy.GitHubRead, repo, repo == h.own, "")
	return len(h.distrusting(gate.Target{URL: u, Actions: []policy.Action{read}}, "a look-up")) == 0
}

// foresight is what may be known of one request's repositories before its verdict.
type foresight struct {
	hub
	url policy.URL
	// guessed says that one was unseen, and has to be looked up once the request may go.
	guessed bool
}

func (f *foresight) visibility(repo string) (string, error) {
	if f.mayName(repo, f.url) {
		return f.namedVisibility(repo)
	}
	f.guessed = true
	return unseen, nil
}

// signLate adds the token that a request turns out to take, if any, as it is sent.
func (h hub) signLate(request githubrules.Request, uses []githubrules.Use) func(context.Context, *http.Request, bool) ([]string, error) {
	return func(ctx context.Context, out *http.Request, _ bool) ([]string, error) {
		repo, _, err := h.tokenRepo(request, uses, h.namedVisibility)
		if repo == "" {
			return nil, err
		}
		token := h.token(repo, request)
		value, secrets, err := token.Value(ctx)
		out.Header.Set(token.Header, value)
		return secrets, err
	}
}

// placeNode returns the repository that the subject of a mutation is in.
func (h hub) placeNode(use githubrules.Use, u policy.URL) (string, error) {
	switch {
	case deniesEverywhere(new(h.file.WholeScope()), use.Operation), deniesEverywhere(h.config.Ceiling, use.Operation):
		return policy.GitHubUnknown, nil
	case h.mayName(policy.GitHubUnknown, u):
		return h.repoOfNode(use.Node)
	}
	return h.repoOfOwnNode(use.Node)
}

// deniesEverywhere reports whether a scope denies an operation whatever its repository.
func deniesEverywhere(scope *policy.Scope, operation string) bool {
	if scope == nil {
		return false
	}
	// where is what follows the operation, in a rule that is about it.
	where := func(rule policy.Rule) string {
		if words := strings.SplitN(rule.String(), " ", 3); len(words) == 3 && words[0] == "github:" && (words[1] == operation || words[1] == "*") {
			return words[2]
		}
		return ""
	}
	return slices.ContainsFunc(scope.Deny, func(rule policy.Rule) bool { return where(rule) == "*" }) ||
		scope.Otherwise != nil && *scope.Otherwise == policy.Deny &&
			!slices.ContainsFunc(slices.Concat(scope.Allow, scope.Ask), func(rule policy.Rule) bool { return where(rule) != "" })
}
