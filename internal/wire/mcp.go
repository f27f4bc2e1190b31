package wire

import "encoding/json"

// MCPDomain follows the name of one of a task's MCP servers, in the host at which the
// gate offers it. A GET of ToolsPath there gives an MCPServer. A POST to
// ToolsPath/NAME, with a JSON object, calls a remote one's tool. With status 200 it
// gets MCP's result of a call, and with any other a text that says why there is none.
const MCPDomain = ".mcp." + ToolsHost

// ListingPath takes a POST of an MCPServer with what a server in the sandbox lists. The
// answer may wait for a person. With status 200, it is what an agent may be shown.
const ListingPath = "/listing"

// MCPServer is what a sandbox is told of a server.
type MCPServer struct {
	// Script starts a server that runs in the sandbox. It is empty for a remote one.
	Script       string          `json:"script,omitempty"`
	Instructions string          `json:"instructions,omitempty"`
	Tools        json.RawMessage `json:"tools,omitempty"`
}
