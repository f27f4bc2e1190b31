// Package mcp lets a sandbox call the tools of remote MCP servers, and do nothing else
// with them. Of a server in the sandbox, it only has the listing pinned.
//
// MCP ends on the host. The guest names a tool and gives its arguments, at a made-up
// address, and the host writes the JSON-RPC. So no message or header of the guest's
// reaches a server, and of the server's only a pinned listing and a call's result
// reach the guest.
package mcp

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/sluice-run/sluice/internal/gate"
	"github.com/sluice-run/sluice/internal/taskfile"
	"github.com/sluice-run/sluice/internal/wire"
	"github.com/sluice-run/sluice/policy"
)

// maxCalls bounds the calls that are under way, and so the memory that their replies take.
const maxCalls = 8

// Remote is a server outside the sandbox.
type Remote struct {
	Name   string
	Client *Client
	// Trusted returns the listing that the task may be shown. Its error is shown to the guest.
	Trusted func() (Listing, error)
	// Verify returns what the server lists now, once that is trusted. It may wait
	// for a person, and its error may be a gate.Refusal.
	Verify func(ctx context.Context, tool string) (Listing, Session, error)
}

// Protocol is a task's MCP servers, in the gate. It must come before any protocol
// that could take a request to one of their hosts.
type Protocol struct {
	servers []taskfile.MCPServer
	vet     Vet
	remotes map[string]*Remote
	slots   chan struct{}
}

// NewProtocol has a Remote for each of the servers that is one.
func NewProtocol(servers []taskfile.MCPServer, vet Vet, remotes []*Remote) Protocol {
	p := Protocol{servers: servers, vet: vet, remotes: map[string]*Remote{}, slots: make(chan struct{}, maxCalls)}
	for _, r := range remotes {
		p.remotes[r.Name] = r
	}
	return p
}

// Kept says why nothing of the guest's own may go to a host, or returns "". A server
// may answer at any path or port there, where the gate would not know a call for one.
func Kept(servers []taskfile.MCPServer, host string) string {
	for _, s := range servers {
		if s.Remote() && s.URL.Host() == host {
			return fmt.Sprintf("that is the host of the MCP server %s, of which only the tools can be used; call one with `sluice tool %[1]s/NAME JSON`", s.Name)
		}
	}
	return ""
}

// Claim takes every request to a server, at its made-up address or its own.
func (p Protocol) Claim(method string, u policy.URL) gate.Claim {
	name, ours := strings.CutSuffix(u.Host(), wire.MCPDomain)
	if !ours {
		return gate.Claim{Refusal: Kept(p.servers, u.Host())}
	}
	i := slices.IndexFunc(p.servers, func(s taskfile.MCPServer) bool { return s.Name == name })
	if i < 0 {
		return gate.Claim{Refusal: "the task names no such server under `mcp`"}
	}
	tool, isCall := strings.CutPrefix(u.RequestURI(), wire.ToolsPath+"/")
	lists := method == http.MethodGet && u.RequestURI() == wire.ToolsPath
	switch remote := p.remotes[name]; {
	case remote == nil && lists:
		return answer(wire.MCPServer{Script: script(p.servers[i])})
	case remote == nil && method == http.MethodPost && u.RequestURI() == wire.ListingPath:
		return gate.Claim{MaxBody: wire.MaxArguments, Read: func(_ http.Header, body []byte) gate.Reading { return p.readReport(p.servers[i], body) }}
	case remote == nil:
		return gate.Claim{Refusal: fmt.Sprintf("the server runs in the sandbox; start it with `sluice mcp %s`", name)}
	case lists:
		return remote.describe()
	case method == http.MethodPost && isCall:
		return gate.Claim{MaxBody: wire.MaxArguments, Read: func(_ http.Header, body []byte) gate.Reading { return p.read(remote, tool, body) }}
	}
	return gate.Claim{Refusal: fmt.Sprintf("only the server's tools can be used; `sluice mcp %s` offers them to an MCP client", name)}
}

func answer(server wire.MCPServer) gate.Claim {
	return gate.Claim{Reading: &gate.Reading{Serve: func(context.Context, uint64, http.Header) (int, string, error) {
		return http.StatusOK, string(encode(server)), nil
	}}}
}

// describe never asks the server, so nothing that has changed gets through.
func (r *Remote) describe() gate.Claim {
	listing, err := r.Trusted()
	if err != nil {
		return gate.Claim{Refusal: err.Error()}
	}
	return answer(wire.MCPServer{Instructions: listing.Instructions, Tools: encode(listing.Tools)})
}

func (p Protocol) read(r *Remote, name string, body []byte) gate.Reading {
	listing, err := r.Trusted()
	if err != nil {
		return gate.Reading{Refusal: err.Error()}
	}
	_, arguments, err := listing.prepare(name, body)
	if err != nil {
		return gate.Reading{Refusal: err.Error()}
	}
	return gate.Reading{
		Actions: Actions(policy.MCPTool(r.Name, name, string(arguments)), r.Client.URL), Implied: true,
		Upstream: r.Client.URL, Unvouched: true, Header: plainHeader(), Credential: r.Client.Errand.Credential,
		Begin: func(ctx context.Context, _ uint64) (gate.Call, error) { return p.begin(ctx, r, name, body) },
	}
}

// Actions names a call of the server at u for the policy. An http rule can restrict it, and never allows it.
func Actions(call policy.Action, u policy.URL) []policy.Action {
	post, _ := policy.HTTP(http.MethodPost, u) // the zero action is denied
	return []policy.Action{call.Remote(), post.Implied()}
}

func (l Listing) prepare(name string, body []byte) (Tool, []byte, error) {
	tool, listed := l.find(name)
	if !listed {
		return tool, nil, fmt.Errorf("the server's approved list has no tool %.130q", name)
	}
	arguments, err := readArguments(body, tool)
	return tool, arguments, err
}

func (p Protocol) begin(ctx context.Context, r *Remote, name string, body []byte) (_ gate.Call, err error) {
	select {
	case p.slots <- struct{}{}:
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	done := func() { <-p.slots }
	defer func() {
		if err != nil {
			done()
		}
	}()
	listing, session, err := r.Verify(ctx, name)
	if err != nil {
		return nil, err
	}
	tool, arguments, err := listing.prepare(name, body)
	if err != nil {
		return nil, gate.Refusal(err.Error())
	}
	c := newCall(r, session, tool, arguments)
	c.done = done
	return c, nil
}
