package fakemodel

import "fmt"

// patient keeps Codex from handing a script back after ten seconds, for the model to wait on.
const patient = `// @exec: {"yield_time_ms": 600000}` + "\n"

// MCP calls a tool of an MCP server, by whichever name the agent has given it.
func MCP(server, tool, input string) Call {
	return Call{forms: []Call{
		{Name: fmt.Sprintf("mcp__%s__%s", server, tool), Input: input},
		{Name: fmt.Sprintf("mcp_%s_%s", server, tool), Input: input},
		{Name: server + "_" + tool, Input: input},
		{Name: "exec", Input: fmt.Sprintf(patient+"text(await tools.mcp__%s__%s(%s))", server, tool, input), Custom: true},
	}}
}
