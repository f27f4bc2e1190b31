package fakemodel

import "fmt"

// MCP calls a tool of an MCP server, by whichever name the agent has given it.
func MCP(server, tool, input string) Call {
	return Call{forms: []Call{
		{Name: fmt.Sprintf("mcp__%s__%s", server, tool), Input: input},
		{Name: fmt.Sprintf("mcp_%s_%s", server, tool), Input: input},
		{Name: server + "_" + tool, Input: input},
		{Name: "exec", Input: fmt.Sprintf("text(await tools.mcp__%s__%s(%s))", server, tool, input), Custom: true},
	}}
}
