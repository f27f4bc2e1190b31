package taskfile

import (
	"encoding/json"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"time"

	"github.com/sluice-run/sluice/internal/yamlfile"
)

const maxTools = 32

// Tool is a WebAssembly module that the steps can call.
type Tool struct {
	Name, Description string
	// Path is the module's, from the root of the base commit.
	Path string
	// Pin is the digest that the module must have, or empty.
	Pin string
	// Input is the JSON Schema of its arguments.
	Input json.RawMessage
	// Memory and Output, in bytes, and Time bound each call.
	Memory, Output int64
	Time           time.Duration
}

var (
	toolName = regexp.MustCompile(`^[a-z][a-z0-9_]{0,39}$`)
	// takenNames are Sluice's own tools, and the other words of its command in a sandbox.
	takenNames = []string{"ask_human", "delegate", "help", "mcp", "request_access", "scope", "show_scope", "tool", "tools"}
)

func (f *File) readTools(n yamlfile.Node) {
	if n.IsList() {
		n.Failf(`each tool goes under its name; write "tools: {count: {wasm: PATH, description: TEXT}}"`)
		return
	}
	entries := n.Entries()
	if len(entries) > maxTools {
		n.Failf("the task has more than %d tools; keep those that it needs", maxTools)
		return
	}
	for _, entry := range entries {
		if slices.Contains(takenNames, entry.Name) {
			entry.Key.Failf("Sluice has its own %s; rename the tool", entry.Name)
		} else if !toolName.MatchString(entry.Name) {
			entry.Key.Failf("%.50q cannot be a tool's name; use up to 40 lower-case letters, digits and _, starting with a letter", entry.Name)
		}
		f.Tools = append(f.Tools, readTool(entry))
	}
}

func readTool(entry yamlfile.Entry) Tool {
	t := Tool{Name: entry.Name, Input: json.RawMessage(`{"type":"object","properties":{}}`), Memory: 64 * mib, Output: 256 * kib, Time: 10 * time.Second}
	keys := entry.Value.Fields(yamlfile.Fields{
		"wasm": func(n yamlfile.Node) {
			if t.Path = path.Clean(readLine(n, 1024)); t.Path == "." || !filepath.IsLocal(t.Path) {
				n.Failf(`"wasm" must be a file in the repository; write its path from the root, such as tools/count.wasm`)
			}
		},
		"description": func(n yamlfile.Node) {
			if _, ok := n.Word(); ok {
				t.Description, _ = n.TextUpTo(4 * kib)
			}
		},
		"input": func(n yamlfile.Node) {
			var schema map[string]json.RawMessage
			if t.Input = n.JSONObject(maxValue); json.Unmarshal(t.Input, &schema) == nil && string(schema["type"]) != `"object"` {
				n.Failf(`a tool's arguments are an object; add "type: object" to its "input"`)
			}
		},
		"pin":    func(n yamlfile.Node) { t.Pin = readDigest(n) },
		"memory": func(n yamlfile.Node) { t.Memory = n.Size(64*kib, 512*mib) },
		"output": func(n yamlfile.Node) { t.Output = n.Size(1, mib) },
		"time":   func(n yamlfile.Node) { t.Time = n.Duration(10*time.Millisecond, 5*time.Minute) },
	})
	if !keys["wasm"] {
		entry.Key.Failf(`the tool has no module; add "wasm: PATH"`)
	}
	if !keys["description"] {
		entry.Key.Failf(`the tool has no description, by which an agent knows when to use it; add "description: TEXT"`)
	}
	return t
}
