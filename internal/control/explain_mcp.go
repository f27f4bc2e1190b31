package control

import (
	"github.com/sluice-run/sluice/integrations/mcp"
	"github.com/sluice-run/sluice/internal/taskfile"
	"github.com/sluice-run/sluice/policy"
)

// onMCP returns what the gate makes of an action that has to do with a remote MCP server.
// For any other, it returns the actions that it was given.
func onMCP(file *taskfile.File, action policy.Action, actions []policy.Action) (_ []policy.Action, credential, refusal string) {
	_, u, isRequest := action.Request()
	if server, isTunnel := action.Tunnel(); isTunnel {
		u, isRequest = server, true
	}
	if isRequest {
		return actions, "", mcp.Kept(file.MCP, u.Host())
	}
	name, _, _ := action.Tool()
	for _, s := range file.MCP {
		if s.Name == name && s.Remote() {
			return mcp.Actions(action, s.URL), s.Credential, ""
		}
	}
	return actions, "", ""
}
