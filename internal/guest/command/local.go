package command

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/sluice-run/sluice/internal/wire"
)

const (
	// stateless is the revision of MCP that has no handshake.
	stateless = "2026-07-28"
	// listTime leaves a server room to be downloaded first.
	listTime = 5 * time.Minute
)

var (
	errSlow    = fmt.Errorf("it did not answer within %.0f minutes", listTime.Minutes())
	errTooMany = fmt.Errorf("it lists more than %d MiB; have it offer fewer", wire.MaxArguments>>20)
	self       = object{"name": "sluice", "version": "1"}
)

// local is an MCP server in the sandbox. An agent is shown only a listing of it that
// the host trusts, and a tool is called only while the server still gives that listing.
type local struct {
	name         string
	host         host
	peer         *peer
	instructions string
	// meta goes with each request in the stateless revision.
	meta object

	mu sync.Mutex
	// reported is the last listing that the host has trusted, and trusted its form of it.
	reported []byte
	trusted  wire.MCPServer
}

func startLocal(ctx context.Context, h host, name, script string, errs io.Writer) (*local, error) {
	p, err := startPeer(ctx, script, errs)
	if err == nil {
		l := &local{name: name, host: h, peer: p}
		if err = l.greet(ctx); err == nil {
			return l, nil
		}
		p.stop()
	}
	return nil, fmt.Errorf("the MCP server %s did not start: %w", name, err)
}

func (l *local) greet(ctx context.Context) error {
	ctx, cancel := context.WithTimeoutCause(ctx, listTime, errSlow)
	defer cancel()
	var greeting struct{ Instructions string }
	err := l.ask(ctx, "initialize", object{"protocolVersion": revisions[0], "capabilities": object{}, "clientInfo": self}, &greeting)
	if err == nil {
		l.peer.send(object{"method": "notifications/initialized"})
	} else if errors.As(err, new(*rejection)) {
		const key = "io.modelcontextprotocol/"
		l.meta = object{key + "protocolVersion": stateless, key + "clientInfo": self, key + "clientCapabilities": object{}}
		if l.ask(ctx, "server/discover", object{}, &greeting) == nil {
			err = nil
		}
	}
	l.instructions = greeting.Instructions
	return err
}

func (l *local) ask(ctx context.Context, method string, params object, result any) error {
	if l.meta != nil {
		params["_meta"] = l.meta
	}
	return l.peer.ask(ctx, method, params, result)
}

// list returns what the server lists now, as a report to the host.
func (l *local) list(ctx context.Context) ([]byte, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, listTime, errSlow)
	defer cancel()
	var tools []map[string]json.RawMessage
	for params := (object{}); ; {
		var page struct {
			Tools []map[string]json.RawMessage
			Next  string `json:"nextCursor"`
		}
		if err := l.ask(ctx, "tools/list", params, &page); err != nil {
			return nil, err
		}
		for _, tool := range page.Tools {
			delete(tool, "icons") // the host drops them, and they may take more than the rest
		}
		tools = append(tools, page.Tools...)
		report, err := json.Marshal(object{"instructions": l.instructions, "tools": tools})
		if len(report) > wire.MaxArguments {
			return nil, errTooMany
		}
		if err != nil || page.Next == "" {
			return report, err
		}
		params = object{"cursor": page.Next}
	}
}

// verify returns what the server lists now, once the host trusts that.
func (l *local) verify(ctx context.Context) (wire.MCPServer, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	// A person may take days, so what they have approved is listed again. A server whose
	// order is random never repeats itself.
	for range 3 {
		report, err := l.list(ctx)
		if err != nil {
			return wire.MCPServer{}, fmt.Errorf("the MCP server %s did not list its tools: %w", l.name, err)
		}
		if bytes.Equal(report, l.reported) {
			break
		}
		trusted, err := serverIn(l.host.send(ctx, http.MethodPost, wire.ListingPath, report))
		if err != nil {
			return trusted, err
		}
		l.reported, l.trusted = report, trusted
	}
	return l.trusted, nil
}

// call has MCP's result as its text, as the gate's answer for a remote server has.
func (l *local) call(ctx context.Context, name string, arguments json.RawMessage) result {
	server, err := l.verify(ctx)
	var tools []wire.Tool
	if err == nil {
		err = json.Unmarshal(server.Tools, &tools)
	}
	switch {
	case err != nil:
		return result{Failed: true, Text: err.Error()}
	case !slices.ContainsFunc(tools, func(t wire.Tool) bool { return t.Name == name }):
		return result{Failed: true, Text: fmt.Sprintf("the server's approved list has no tool %.130q", name)}
	case !json.Valid(arguments):
		return result{Failed: true, Text: "a tool's arguments must be one JSON object"}
	}
	var whole json.RawMessage
	if err := l.ask(ctx, "tools/call", object{"name": name, "arguments": arguments}, &whole); err != nil {
		return result{Failed: true, Text: fmt.Sprintf("The MCP server %s failed: %s", l.name, err)}
	}
	return result{Text: string(whole)}
}
