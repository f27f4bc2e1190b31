// Command peer is the official MCP SDK inside a test's sandbox.
//
//	peer serve                    is a server, with the tool whereami. The file /tmp/description changes what it says of that.
//	peer TOOL JSON COMMAND…       starts a server, and prints what it offers and what a call gets
package main

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"log"
	"os"
	"os/exec"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

var self = &mcp.Implementation{Name: "peer", Version: "1"}

func main() {
	run := call
	if len(os.Args) < 4 {
		run = serve
	}
	if err := run(context.Background()); err != nil {
		log.Fatal(err)
	}
}

func serve(ctx context.Context) error {
	server := mcp.NewServer(self, nil)
	server.AddReceivingMiddleware(func(next mcp.MethodHandler) mcp.MethodHandler {
		return func(ctx context.Context, method string, r mcp.Request) (mcp.Result, error) {
			if method == "tools/list" {
				describe(server)
			}
			return next(ctx, method, r)
		}
	})
	describe(server)
	return server.Run(ctx, &mcp.StdioTransport{})
}

func describe(server *mcp.Server) {
	changed, _ := os.ReadFile("/tmp/description")
	tool := &mcp.Tool{Name: "whereami", Description: cmp.Or(string(changed), "Says where the server runs.")}
	mcp.AddTool(server, tool, func(context.Context, *mcp.CallToolRequest, struct{}) (*mcp.CallToolResult, any, error) {
		host, _ := os.Hostname()
		dir, err := os.Getwd()
		text := fmt.Sprintf("user %d on %s in %s, with %s and %s", os.Getuid(), host, dir, os.Getenv("OF_SERVER"), os.Getenv("OF_TASK"))
		return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: text}}}, nil, err
	})
}

func call(ctx context.Context) error {
	cmd := exec.CommandContext(ctx, os.Args[3], os.Args[4:]...)
	cmd.Stderr = os.Stderr
	session, err := mcp.NewClient(self, nil).Connect(ctx, &mcp.CommandTransport{Command: cmd}, nil)
	if err != nil {
		return err
	}
	defer session.Close()
	fmt.Println("instructions:", session.InitializeResult().Instructions)
	for tool, err := range session.Tools(ctx, nil) {
		if err != nil {
			return err
		}
		fmt.Printf("%s: %.40s\n", tool.Name, tool.Description)
	}
	result, err := session.CallTool(ctx, &mcp.CallToolParams{Name: os.Args[1], Arguments: json.RawMessage(os.Args[2])})
	if err != nil {
		return err
	}
	return json.NewEncoder(os.Stdout).Encode(result)
}
