package wire

import "encoding/json"

// The host offers tools to the steps at a name that the gate answers itself. A GET
// of ToolsPath lists them. A POST to ToolsPath/NAME, with a JSON object, calls one,
// and gets text: with status 200 the result, and with any other why there is none.
const (
	ToolsHost = "sluice.internal"
	ToolsPath = "/tools"
	// ToolsServer is their name as an MCP server, and so in tool rules.
	ToolsServer = "sluice"
	// MaxArguments bounds a call's JSON. The guest keeps that much of a request, to
	// bring it again after a pause.
	MaxArguments = 1 << 20
	// StartHeader has the milliseconds that a WebAssembly tool took to start.
	StartHeader = "Sluice-Start-Ms"
)

// CommandPath is sluice-guest as the steps' client of those tools.
const (
	CommandDir  = RunDir + "/bin"
	CommandPath = CommandDir + "/sluice"
)

// Tool describes one of the host's tools, as MCP does.
type Tool struct {
	Name        string          `json:"name"`
	Description string          `json:"description"`
	Schema      json.RawMessage `json:"inputSchema"`
}
