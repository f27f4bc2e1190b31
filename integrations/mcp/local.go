package mcp

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/sluice-run/sluice/internal/taskfile"
	"github.com/sluice-run/sluice/internal/wire"
)

// EnvironmentVariable may name a file of `export -p` with the step's variables, since
// some agents pass few of their own on to a server.
const EnvironmentVariable = "SLUICE_ENVIRONMENT"

// script starts a server in the sandbox.
func script(s taskfile.MCPServer) string {
	text := fmt.Sprintf("[ -z \"$%s\" ] || . \"$%[1]s\"\ncd %s\n", EnvironmentVariable, wire.Workspace)
	for _, name := range slices.Sorted(maps.Keys(s.Env)) {
		text += fmt.Sprintf("export %s='%s'\n", name, strings.ReplaceAll(s.Env[name], "'", `'\''`))
	}
	return text + s.Run
}
