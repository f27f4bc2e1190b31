// Package models lets a sandbox use a model provider for inference, and for
// nothing else, without its key (P3).
//
// The guest reaches a provider at a made-up address. Each call is named for the
// policy, reserved against the budget before it is sent (P10), and read as it
// streams back, for its tool calls and the tokens that it used (P9).
package models

import (
	"context"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/sluice-run/sluice/integrations/models/internal/dialect"
	"github.com/sluice-run/sluice/internal/config"
	"github.com/sluice-run/sluice/internal/gate"
	"github.com/sluice-run/sluice/policy"
)

const (
	domain = ".model.sluice.internal"
	// maxBody is the most that Anthropic takes.
	maxBody = 32 << 20
)

// Address returns where a guest reaches a provider. The API's usual paths follow it.
func Address(provider string) string { return "https://" + provider + domain }

// IsCall reports whether a request, as the journal names it, went to a provider.
func IsCall(action string) bool {
	_, address, _ := strings.Cut(action, "://")
	host, _, _ := strings.Cut(address, "/")
	return strings.HasSuffix(host, domain)
}

// Protocol is the gate's knowledge of the model APIs, during one step.
type Protocol struct {
	// Provider returns a provider with the credential for it, if it needs one.
	Provider func(name string) (config.Provider, *gate.Credential, error)
	// Implied names the provider that the step may use with no rule.
	Implied string
	Ledger  Ledger
	// Screened has each reply withheld from its first tool call on. See OpenHeld.
	Screened bool
	// Refusal returns the reason that RefusedTool made a name of, or "". It may be nil.
	Refusal func(tool string) string
}

// Claim takes every request to a provider's address.
func (p Protocol) Claim(method string, u policy.URL) gate.Claim {
	name, ours := strings.CutSuffix(u.Host(), domain)
	if !ours {
		return gate.Claim{}
	}
	provider, credential, err := p.Provider(name)
	if err != nil {
		return gate.Claim{Refusal: err.Error()}
	}
	route, target, model, ok := dialect.Find(provider.API, method, u.Path(), u.Query())
	if !ok {
		return gate.Claim{Refusal: fmt.Sprintf("the key of %s is for inference only, and this is not one of those routes", name)}
	}
	upstream, err := policy.ParseURL(provider.URL + target)
	if err != nil {
		return gate.Claim{Refusal: err.Error()}
	}
	return gate.Claim{Credential: credential, MaxBody: maxBody, Read: func(header http.Header, body []byte) gate.Reading {
		if encoding := strings.Join(header["Content-Encoding"], ","); encoding != "" && encoding != "identity" {
			return gate.Reading{Refusal: "the gate must read a model call, so its body cannot be compressed"}
		}
		request, err := dialect.Read(route, model, body)
		if err != nil {
			return gate.Reading{Refusal: err.Error()}
		}
		reading := gate.Reading{Actions: p.actions(name, request), Upstream: upstream, Header: forwarded(method, header)}
		if route.Billed() {
			reading.Begin = func(ctx context.Context, exchange uint64) (gate.Call, error) {
				c := &call{ledger: p.Ledger, request: request, exchange: exchange, screened: p.Screened}
				if p.Refusal != nil {
					explainRefusals(request, p.Refusal)
				}
				if credential != nil {
					var err error
					if _, c.secrets, err = credential.Value(ctx); err != nil {
						return nil, err
					}
				}
				return c, c.begin(ctx, provider)
			}
		}
		return reading
	}}
}

func (p Protocol) actions(provider string, request *dialect.Request) []policy.Action {
	actions := []policy.Action{policy.Model(provider, request.Model)}
	if provider == p.Implied {
		actions[0] = actions[0].Implied()
	}
	for _, name := range request.Extras {
		actions = append(actions, policy.ModelTool(provider, name))
	}
	return actions
}

// passed matches the headers that say what a client is and which version of the
// API it speaks. Any other might hold the guest's own key, choose an account, or
// have a gateway send the call, with the real key, somewhere else.
var passed = regexp.MustCompile(`^(?:Accept|User-Agent|Anthropic-(?:Version|Beta)|Openai-Beta|X-App|X-Goog-Api-Client|Originator|Version|` +
	`(?:X-)?(?:Session|Thread|Conversation|Client-Request)[-_][Ii]d|X-(?:Stainless|Claude-Code|Codex|Openai-Internal)-[\w-]+)$`)

func forwarded(method string, header http.Header) http.Header {
	kept := http.Header{}
	for name, values := range header {
		if passed.MatchString(name) {
			kept[name] = slices.Clone(values)
		}
	}
	if method == http.MethodPost {
		kept.Set("Content-Type", "application/json") // as it was read, whatever the guest called it
	}
	return kept
}
