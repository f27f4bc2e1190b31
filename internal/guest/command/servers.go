package command

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strings"

	"github.com/sluice-run/sluice/internal/wire"
)

var serverName = regexp.MustCompile(`^[a-z][a-z0-9-]*$`)

// open finds one of the task's MCP servers, and starts it if it is local. The caller
// must close what it returns, after an error too.
func (c command) open(ctx context.Context, name string) (host, wire.MCPServer, error) {
	h := host{client: c.host.client, url: "http://" + name + wire.MCPDomain, remote: true}
	if !serverName.MatchString(name) {
		return h, wire.MCPServer{}, usageError(fmt.Sprintf("%.50q is not the name of a server under `mcp` in the task file", name))
	}
	server, err := h.describe(ctx)
	if err == nil && server.Script != "" {
		if h.local, err = startLocal(ctx, h, name, server.Script, c.errs); err == nil {
			server, err = h.local.verify(ctx)
		}
	}
	h.instructions = server.Instructions
	return h, server, err
}

func (h host) close() {
	if h.local != nil {
		h.local.peer.stop()
	}
}

func (h host) describe(ctx context.Context) (wire.MCPServer, error) {
	if h.local != nil {
		return h.local.verify(ctx)
	}
	return serverIn(h.send(ctx, http.MethodGet, wire.ToolsPath, nil))
}

func serverIn(got result) (server wire.MCPServer, err error) {
	if got.Failed {
		return server, errors.New(strings.TrimSpace(got.Text))
	}
	err = json.Unmarshal([]byte(got.Text), &server)
	return server, err
}

// serve speaks for a server.
func (c command) serve(ctx context.Context, name string) error {
	h, _, err := c.open(ctx, name)
	defer h.close()
	if err != nil {
		return err
	}
	return serveMCP(ctx, h, c.in, c.out)
}

// listServer prints a server's tools, as MCP describes them.
func (c command) listServer(ctx context.Context, name string) error {
	h, server, err := c.open(ctx, name)
	defer h.close()
	if err != nil {
		return err
	}
	encoder := json.NewEncoder(c.out)
	encoder.SetIndent("", "  ")
	return encoder.Encode(server.Tools)
}

// callAnywhere calls the host's NAME, or a server's SERVER/NAME.
func (c command) callAnywhere(ctx context.Context, name string, arguments []byte) (result, error) {
	server, tool, served := strings.Cut(name, "/")
	if !served {
		return c.host.call(ctx, name, arguments), nil
	}
	h, _, err := c.open(ctx, server)
	defer h.close()
	if err != nil {
		return result{}, err
	}
	got := h.call(ctx, tool, arguments)
	if got.Failed {
		return got, nil
	}
	var whole struct {
		Content []json.RawMessage `json:"content"`
		Failed  bool              `json:"isError"`
	}
	if err := json.Unmarshal([]byte(got.Text), &whole); err != nil {
		return result{}, err
	}
	var lines []string
	for _, raw := range whole.Content {
		var part struct{ Type, Text string }
		if json.Unmarshal(raw, &part) != nil || part.Type != "text" {
			part.Text = string(raw)
		}
		lines = append(lines, part.Text)
	}
	return result{Text: strings.Join(lines, "\n"), Failed: whole.Failed}, nil
}

// listing returns the tools as MCP lists them.
func (h host) listing(ctx context.Context) (json.RawMessage, error) {
	if h.remote {
		server, err := h.describe(ctx)
		return server.Tools, err
	}
	tools, err := h.list(ctx)
	if err != nil {
		return nil, err
	}
	return json.Marshal(tools)
}

// callResult returns what came of a call as MCP has it.
func (h host) callResult(got result) object {
	whole := object{}
	var parts map[string]json.RawMessage
	if h.remote && !got.Failed && json.Unmarshal([]byte(got.Text), &parts) == nil {
		for key, part := range parts {
			whole[key] = part
		}
		return whole
	}
	if got.Start != "" {
		whole["_meta"] = object{"run.sluice/startMs": got.Start}
	}
	whole["content"], whole["isError"] = []object{{"type": "text", "text": got.Text}}, got.Failed
	return whole
}
