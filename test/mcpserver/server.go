// Package mcpserver is an issue tracker as a remote MCP server, for tests. The
// protocol is the official SDK's own.
package mcpserver

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// Instructions is what the server says of itself.
const Instructions = "Issues are numbered from one."

// Server listens on loopback, in plain HTTP. It answers MCP at every path.
type Server struct {
	// MCP is the SDK's server, for a test that adds tools of its own.
	MCP *mcp.Server
	// Address is a host and a port. Token must come as a bearer token.
	Address, Token string

	mu              sync.Mutex
	calls, requests []string
}

// Options are the SDK's. The zero value has sessions, and replies with event streams.
type Options struct {
	Server mcp.ServerOptions
	HTTP   mcp.StreamableHTTPOptions
}

// Start has the tools get_issue, create_issue and delete_repo. Each answers with
// "did", its name and its arguments, and then the Authorization header that it got.
func Start(t *testing.T, options Options) *Server {
	t.Helper()
	options.Server.Instructions, options.HTTP.DisableLocalhostProtection = Instructions, true
	s := &Server{MCP: mcp.NewServer(&mcp.Implementation{Name: "tracker", Version: "1"}, &options.Server), Token: "mcp-" + rand.Text()}
	s.Describe("get_issue", "Reads an issue.")
	s.Describe("create_issue", "Opens an issue.")
	s.Describe("delete_repo", "Deletes a repository.")
	handler := mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return s.MCP }, &options.HTTP)
	listener := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.note(&s.requests, r.Method+" "+r.URL.Path)
		if r.Header.Get("Authorization") != "Bearer "+s.Token {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		handler.ServeHTTP(w, r)
	}))
	t.Cleanup(func() {
		listener.CloseClientConnections()
		listener.Close()
	})
	s.Address = listener.Listener.Addr().String()
	return s
}

const schema = `{"type": "object", "properties": {"repo": {"type": "string", "x-mcp-header": "Repo"}, "title": {"type": "string"}}}`

// Describe adds a tool, or changes what is said of one.
func (s *Server) Describe(name, description string) {
	tool := &mcp.Tool{Name: name, Description: description, InputSchema: json.RawMessage(schema)}
	s.MCP.AddTool(tool, func(_ context.Context, r *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		call := name + " " + string(r.Params.Arguments)
		s.note(&s.calls, call)
		return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: "did " + call + " as " + r.Extra.Header.Get("Authorization")}}}, nil
	})
}

func (s *Server) note(list *[]string, line string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	*list = append(*list, line)
}

// Calls returns the name and arguments of each call that ran.
func (s *Server) Calls() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.calls)
}

// Requests returns the method and path of each HTTP request.
func (s *Server) Requests() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.requests)
}
