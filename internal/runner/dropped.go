package runner

import (
	"fmt"

	"github.com/sluice-run/sluice/internal/gate"
	"github.com/sluice-run/sluice/internal/taskfile"
	"github.com/sluice-run/sluice/policy"
)

// droppedServers are the remote MCP servers that a sub-task is not given. Their hosts
// stay closed to its own requests, as they are to its parent's (P4).
type droppedServers []taskfile.MCPServer

func (d droppedServers) Claim(_ string, u policy.URL) gate.Claim {
	return gate.Claim{Refusal: d.refusal(u.Host())}
}

func (d droppedServers) refusal(host string) string {
	for _, s := range d {
		if s.URL.Host() == host {
			return fmt.Sprintf("that is the host of the MCP server %s, which this sub-task was not given", s.Name)
		}
	}
	return ""
}
