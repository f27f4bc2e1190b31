package mcp

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"

	"github.com/tidwall/gjson"
)

// call is one tools/call, as the gate sends it.
type call struct {
	server  string
	client  *Client
	session Session
	id      string
	header  http.Header
	body    []byte
	done    func()
}

func newCall(server *Remote, s Session, tool Tool, arguments json.RawMessage) *call {
	c := &call{server: server.Name, client: server.Client, session: s, id: rand.Text()}
	c.header, c.body = s.request(c.id, "tools/call", params{"name": encode(tool.Name), "arguments": arguments})
	if s.Revision == stateless {
		c.header.Set("Mcp-Name", tool.Name)
		shapeOf(tool.Input).mirror(gjson.ParseBytes(arguments), c.header)
	}
	return c
}

func (c *call) Body() []byte { return c.body }

// Carry gives the guest the call's result alone, whatever else the server sends.
func (c *call) Carry(next http.RoundTripper, out *http.Request) (*http.Response, error) {
	// The credential's header, which is among those that are there, must stand.
	header := c.header.Clone()
	maps.Copy(header, out.Header)
	out.Header = header
	reply, err := next.RoundTrip(out)
	if err != nil {
		return nil, err
	}
	defer reply.Body.Close()
	status := http.StatusOK
	text, err := c.result(out.Context(), reply)
	if out.Context().Err() != nil {
		return nil, context.Cause(out.Context())
	}
	if err != nil {
		status, text = http.StatusBadGateway, fmt.Appendf(nil, "The MCP server %s failed: %s\n", c.server, c.client.show(err))
	}
	return &http.Response{StatusCode: status, Header: http.Header{}, Body: io.NopCloser(bytes.NewReader(text)), Request: out}, nil
}

func (c *call) result(ctx context.Context, reply *http.Response) ([]byte, error) {
	text, err := c.client.await(ctx, c.session, c.id, reply)
	if err != nil {
		return nil, err
	}
	if kind := gjson.GetBytes(text, "resultType").Str; kind != "" && kind != "complete" {
		return nil, errors.Join(errors.New("it wants more input before it answers, and Sluice gives a server nothing but the call"), c.client.Decline("more input"))
	}
	result := struct {
		Content    json.RawMessage `json:"content"`
		Structured json.RawMessage `json:"structuredContent,omitempty"`
		Failed     bool            `json:"isError,omitempty"`
	}{Content: json.RawMessage("[]")}
	if err := json.Unmarshal(text, &result); err != nil {
		return nil, fmt.Errorf("its result is malformed: %w", err)
	}
	return plainStrings(encode(result)), nil
}

// plainStrings writes each string with no needless escape, which would hide a secret from the gate.
func plainStrings(text []byte) (plain []byte) {
	for {
		open := bytes.IndexByte(text, '"')
		if open < 0 {
			return append(plain, text...)
		}
		end := open + 1
		for ; text[end] != '"'; end++ {
			if text[end] == '\\' {
				end++
			}
		}
		literal := text[open : end+1]
		var value string
		if bytes.IndexByte(literal, '\\') >= 0 && json.Unmarshal(literal, &value) == nil {
			literal = encode(value)
		}
		plain, text = append(append(plain, text[:open]...), literal...), text[end+1:]
	}
}

func (c *call) Reply(_ int, _ http.Header, w io.Writer) io.WriteCloser { return unchanged{w} }

func (c *call) End(bool) error {
	c.done()
	return nil
}

type unchanged struct{ io.Writer }

func (unchanged) Close() error { return nil }
