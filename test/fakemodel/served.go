package fakemodel

// Served calls a tool of an MCP server, by whichever name the request's agent gives it.
func Served(server, tool, arguments string) Call {
	return Call{forms: []Call{
		{Name: "mcp__" + server + "__" + tool, Input: arguments},
		{Name: "mcp_" + server + "_" + tool, Input: arguments},
		{Name: server + "_" + tool, Input: arguments},
		{Name: "exec", Input: "text(await tools.mcp__" + server + "__" + tool + "(" + arguments + "))", Custom: true},
	}}
}
