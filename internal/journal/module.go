package journal

import (
	"time"

	"github.com/sluice-run/sluice/internal/task"
)

// The kinds of record about tools that are outside the sandbox.
const (
	// KindMCP says that the host is about to list a server's tools, or to refuse a
	// request of the server's. With Pin, it says that the task now trusts that listing.
	KindMCP Kind = "mcp"
	// KindModule says that a Module is offered or withheld. With a Step, it says that it
	// is about to be called or, with a Verdict, was.
	KindModule Kind = "module"
)

// The verdicts of a module's call.
const (
	ModuleSucceeded = "succeeded"
	ModuleFailed    = "failed"
)

// Module is a WebAssembly tool, and the times of one call.
type Module struct {
	Tool string `json:"tool"`
	// Path is where the base commit has Code, which is zero if the tool is withheld.
	Path string    `json:"path"`
	Code task.Blob `json:"code,omitzero"`
	// Compile is zero if an earlier call had done that. Start is how long the
	// instance took to make, and Run how long it ran.
	Compile time.Duration `json:"compile_ns,omitempty"`
	Start   time.Duration `json:"start_ns,omitempty"`
	Run     time.Duration `json:"run_ns,omitempty"`
}
