package command

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"regexp"
	"strings"
	"syscall"

	"github.com/sluice-run/sluice/internal/wire"
)

var serverName = regexp.MustCompile(`^[a-z][a-z0-9-]*$`)

// server returns where the gate offers one of the task's MCP servers.
func (h host) server(name string) (host, error) {
	if !serverName.MatchString(name) {
		return h, usageError(fmt.Sprintf("%.50q is not the name of a server under `mcp` in the task file", name))
	}
	return host{client: h.client, url: "http://" + name + wire.MCPDomain, remote: true}, nil
}

func (h host) describe(ctx context.Context) (server wire.MCPServer, err error) {
	got := h.send(ctx, http.MethodGet, wire.ToolsPath, nil)
	if got.Failed {
		return server, errors.New(strings.TrimSpace(got.Text))
	}
	err = json.Unmarshal([]byte(got.Text), &server)
	return server, err
}

// serve becomes a server that runs in the sandbox, or speaks for a remote one.
func (c command) serve(ctx context.Context, name string) error {
	h, err := c.host.server(name)
	if err != nil {
		return err
	}
	server, err := h.describe(ctx)
	switch {
	case err != nil:
		return err
	case server.Script != "":
		return syscall.Exec("/bin/sh", []string{"sh", "-ec", server.Script}, os.Environ())
	}
	h.instructions = server.Instructions
	return serveMCP(ctx, h, c.in, c.out)
}

// listServer prints a remote server's tools, as MCP describes them.
func (c command) listServer(ctx context.Context, name string) error {
	h, err := c.host.server(name)
	if err != nil {
		return err
	}
	server, err := h.describe(ctx)
	switch {
	case err != nil:
		return err
	case server.Script != "":
		return fmt.Errorf("the server runs in the sandbox; start it with `sluice mcp %s`", name)
	}
	encoder := json.NewEncoder(c.out)
	encoder.SetIndent("", "  ")
	return encoder.Encode(server.Tools)
}

// callAnywhere calls the host's NAME, or a remote server's SERVER/NAME.
func (h host) callAnywhere(ctx context.Context, name string, arguments []byte) (result, error) {
	server, tool, served := strings.Cut(name, "/")
	if !served {
		return h.call(ctx, name, arguments), nil
	}
	h, err := h.server(server)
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
