package runner

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"path"

	"github.com/sluice-run/sluice/integrations/agents"
	"github.com/sluice-run/sluice/integrations/mcp"
	"github.com/sluice-run/sluice/internal/gate"
	"github.com/sluice-run/sluice/internal/journal"
	"github.com/sluice-run/sluice/internal/taskfile"
	"github.com/sluice-run/sluice/internal/wire"
	"github.com/sluice-run/sluice/policy"
)

// mcpServer is one of the task's MCP servers, during a step. Only a remote one has a client.
type mcpServer struct {
	*setting
	taskfile.MCPServer
	step   string
	client *mcp.Client
}

func (c *setting) mcpServers(step int, network *gate.Network) (servers []mcpServer) {
	for _, named := range c.file.MCP {
		if !named.Remote() {
			continue
		}
		s := mcpServer{setting: c, MCPServer: named, step: c.file.Steps[step].Name}
		s.client = &mcp.Client{URL: named.URL, Errand: &gate.Errand{Network: network}, Keep: s.keepSession, Decline: s.decline}
		if named.Credential != "" {
			s.client.Errand.Credential = c.binding(named.Credential).credential
		}
		// A session outlasts a pause, since a server may keep state in it.
		if kept, err := c.store.Unseal(s.sessionName()); err == nil {
			_ = json.Unmarshal(kept, &s.client.Session) // without it, another is begun
		} else if !errors.Is(err, fs.ErrNotExist) {
			c.warn(err.Error())
		}
		servers = append(servers, s)
	}
	return servers
}

func (s mcpServer) sessionName() string { return "mcp-session-" + s.Name }

func (s mcpServer) keepSession(session mcp.Session) error {
	text, err := json.Marshal(session)
	if err != nil {
		return err
	}
	return s.store.Seal(s.sessionName(), text)
}

func (s mcpServer) decline(method string) error {
	action, reason := fmt.Sprintf("a request of the MCP server %s for %.100s", s.Name, method), "a server can ask nothing of a task"
	s.refused(action, reason)
	return s.book.record(journal.Record{Kind: journal.KindMCP, Step: s.step, Action: action, Verdict: policy.Deny.String(), Reason: reason})
}

// list asks the server what it offers now.
func (s mcpServer) list(ctx context.Context) (mcp.Listing, mcp.Session, error) {
	record := journal.Record{Kind: journal.KindMCP, Step: s.step, Action: fmt.Sprintf("list the tools of %s at %s", s.Name, s.URL), Credential: s.Credential}
	if err := s.book.record(record); err != nil {
		return mcp.Listing{}, mcp.Session{}, err
	}
	listing, session, err := s.client.List(ctx)
	if err != nil {
		err = fmt.Errorf("the MCP server %s did not list its tools: %w", s.Name, err)
	}
	return listing, session, err
}

// mcpProtocol has no remote server for a setup step, whose result other tasks get.
func (c *setting) mcpProtocol(step int, network *gate.Network) gate.Protocol {
	var remotes []*mcp.Remote
	for _, s := range c.mcpServers(step, network) {
		remote := &mcp.Remote{Name: s.Name, Client: s.client, Trusted: s.trustedListing, Verify: s.verify}
		if c.file.Steps[step].Setup {
			remote.Trusted = func() (mcp.Listing, error) { return mcp.Listing{}, errors.New("a setup step has no MCP servers") }
		}
		remotes = append(remotes, remote)
	}
	vet := func(ctx context.Context, named taskfile.MCPServer, listing mcp.Listing) error {
		return mcpServer{setting: c, MCPServer: named, step: c.file.Steps[step].Name}.vet(ctx, listing)
	}
	return mcp.NewProtocol(c.file.MCP, vet, remotes)
}

// environmentFile is where an agent's variables are left for its servers. No step's output has this name.
var environmentFile = path.Join(wire.OutputsDir, ".environment")

// agentServers leaves out the remote ones whose tools a person has refused.
func (c *setting) agentServers() (servers []agents.Server) {
	for _, s := range c.file.MCP {
		server := agents.Server{Name: s.Name, Command: []string{wire.CommandPath, "mcp", s.Name}}
		if !s.Remote() {
			server.Env = map[string]string{mcp.EnvironmentVariable: environmentFile}
		} else if _, pinned := c.book.pin(s.Name); !pinned {
			continue
		}
		servers = append(servers, server)
	}
	return servers
}

// withLocalServers has an agent's script leave its variables for the servers in the sandbox,
// and settle their pins first: an agent gives a server only seconds to start.
func (c *setting) withLocalServers(script string) string {
	var first string
	for _, s := range c.file.MCP {
		if !s.Remote() {
			first += fmt.Sprintf("%s tools %s </dev/null >/dev/null || true; ", wire.CommandPath, s.Name)
		}
	}
	if first == "" {
		return script
	}
	return "export -p >" + environmentFile + "; " + first + script
}
