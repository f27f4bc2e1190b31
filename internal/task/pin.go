package task

// AskPin is about trusting what MCP servers say of their tools.
const AskPin AskKind = "pin"

// Pin is one listing of an MCP server's tools.
type Pin struct {
	Server string `json:"server"`
	// Listing has the digest that a task file's `pin` names.
	Listing Blob `json:"listing"`
}

// Digest returns the pin as a task file has it.
func (p Pin) Digest() string { return "sha256:" + p.Listing.SHA256 }
