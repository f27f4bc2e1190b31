package command

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"

	"github.com/sluice-run/sluice/internal/wire"
)

// host is where the tools are.
type host struct {
	client *http.Client
	url    string
	// remote says that they are an MCP server's, which may have instructions.
	remote       bool
	instructions string
	// local, unless nil, is that server, in the sandbox.
	local *local
}

// result is what came of a call.
type result struct {
	Text   string `json:"text"`
	Failed bool   `json:"failed"`
	// Start is how long a WebAssembly tool took to start.
	Start json.Number `json:"start_ms,omitempty"`
}

func (h host) list(ctx context.Context) ([]wire.Tool, error) {
	got := h.send(ctx, http.MethodGet, wire.ToolsPath, nil)
	if got.Failed {
		return nil, errors.New(strings.TrimSpace(got.Text))
	}
	var tools []wire.Tool
	err := json.Unmarshal([]byte(got.Text), &tools)
	return tools, err
}

// call has no time-out: a person may take days, and a container's clock runs meanwhile.
func (h host) call(ctx context.Context, name string, arguments []byte) result {
	if len(arguments) > wire.MaxArguments {
		return result{Failed: true, Text: fmt.Sprintf("the arguments are over the limit of %d MiB", wire.MaxArguments>>20)}
	}
	if len(arguments) == 0 || string(arguments) == "null" {
		arguments = []byte("{}")
	}
	if h.local != nil {
		return h.local.call(ctx, name, arguments)
	}
	return h.send(ctx, http.MethodPost, wire.ToolsPath+"/"+url.PathEscape(name), arguments)
}

func (h host) send(ctx context.Context, method, path string, body []byte) result {
	request, err := http.NewRequestWithContext(ctx, method, h.url+path, bytes.NewReader(body))
	if err != nil {
		return result{Failed: true, Text: err.Error()}
	}
	request.Header.Set("Content-Type", "application/json")
	reply, err := h.client.Do(request)
	if err != nil {
		return result{Failed: true, Text: "Sluice cannot be reached: " + err.Error()}
	}
	defer reply.Body.Close()
	text, err := io.ReadAll(reply.Body)
	if err != nil {
		return result{Failed: true, Text: "Sluice's answer was cut short: " + err.Error()}
	}
	return result{Text: string(text), Failed: reply.StatusCode != http.StatusOK, Start: json.Number(reply.Header.Get(wire.StartHeader))}
}
