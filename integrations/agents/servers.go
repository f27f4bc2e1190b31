package agents

import (
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/sluice-run/sluice/internal/wire"
)

// Server is an MCP server that an agent is given.
type Server struct {
	Name string
	// Command starts it in the sandbox, with Env added to what the agent passes on.
	Command []string
	Env     map[string]string
}

// hostServer offers the host's tools. Every agent has it.
var hostServer = Server{Name: wire.ToolsServer, Command: []string{wire.CommandPath, "mcp"}}

// patience is how many milliseconds a call may take: 24 days, the most that a timer
// in JavaScript holds. A call may wait for a person, and a container's clock runs meanwhile.
const patience = math.MaxInt32

// serverEntry is a server in an agent's settings, whose keys are that agent's own.
type serverEntry map[string]any

// serversJSON returns an object with an entry for each server, under its name.
func (l launch) serversJSON(entry func(Server) serverEntry) string {
	entries := map[string]serverEntry{}
	for _, s := range l.servers {
		if s.Env == nil {
			s.Env = map[string]string{}
		}
		entries[s.Name] = entry(s)
	}
	text, _ := json.Marshal(entries) // text, numbers and lists of them always can be
	return string(text)
}

// claudeServer has Claude Code wait for the server, whose tools its first turn would otherwise lack.
func claudeServer(s Server) serverEntry {
	return serverEntry{"type": "stdio", "command": s.Command[0], "args": s.Command[1:], "env": s.Env, "alwaysLoad": true}
}

func geminiServer(s Server) serverEntry {
	return serverEntry{"command": s.Command[0], "args": s.Command[1:], "env": s.Env, "timeout": patience, "trust": true}
}

func opencodeServer(s Server) serverEntry {
	return serverEntry{"type": "local", "command": s.Command, "environment": s.Env, "timeout": patience}
}

// codexServers returns a TOML table for each server.
func (l launch) codexServers() string {
	var b strings.Builder
	for _, s := range l.servers {
		fmt.Fprintf(&b, "\n[mcp_servers.%s]\nstartup_timeout_sec = %d\ntool_timeout_sec = %[2]d\n", quote(s.Name), patience/1000)
		args, _ := json.Marshal(s.Command[1:]) // strings always can be
		fmt.Fprintf(&b, "command = %s\nargs = %s\n", quote(s.Command[0]), args)
		for _, name := range slices.Sorted(maps.Keys(s.Env)) {
			fmt.Fprintf(&b, "env.%s = %s\n", quote(name), quote(s.Env[name]))
		}
	}
	return b.String()
}
