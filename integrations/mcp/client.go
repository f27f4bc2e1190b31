package mcp

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/tidwall/gjson"

	"github.com/sluice-run/sluice/internal/gate"
	"github.com/sluice-run/sluice/internal/inert"
	"github.com/sluice-run/sluice/internal/task"
	"github.com/sluice-run/sluice/policy"
)

// The MCP SDK's client would send a call itself, and answer for the list from a cache.
// Here the gate must send each call, once, and each list must come from the server.

// stateless is the revision of MCP that has no sessions. revisions are those before
// it that have streamable HTTP, the latest first.
const stateless = "2026-07-28"

var revisions = []string{"2025-11-25", "2025-06-18", "2025-03-26"}

const (
	listTime = time.Minute
	maxPages = 100
)

// Session is what a server agreed to.
type Session struct {
	Revision     string `json:"revision"`
	ID           string `json:"id,omitempty"`
	Instructions string `json:"instructions,omitempty"`
}

// Client speaks to one remote server. It declares no capability, so the server may
// ask nothing of it.
type Client struct {
	URL    policy.URL
	Errand *gate.Errand
	// Session is one to go on with, or zero. Keep is given each new one.
	Session Session
	Keep    func(Session) error
	// Decline is told of a request of the server's, before that is refused.
	Decline func(method string) error

	mu sync.Mutex
}

type params map[string]json.RawMessage

// request returns a message and its headers. A notification has no ID.
func (s Session) request(id, method string, p params) (http.Header, []byte) {
	header := s.header()
	if s.Revision == stateless {
		header.Set("Mcp-Method", method)
		p["_meta"] = encode(params{
			"io.modelcontextprotocol/protocolVersion":    encode(stateless),
			"io.modelcontextprotocol/clientInfo":         clientInfo,
			"io.modelcontextprotocol/clientCapabilities": encode(params{}),
		})
	}
	m := message{Version: "2.0", Method: method, Params: encode(p)}
	if id != "" {
		m.ID = encode(id)
	}
	return header, encode(m)
}

var clientInfo = json.RawMessage(`{"name":"sluice","version":"1"}`)

func (s Session) header() http.Header {
	header := plainHeader()
	for name, value := range map[string]string{"Mcp-Protocol-Version": s.Revision, "Mcp-Session-Id": s.ID} {
		if value != "" {
			header.Set(name, value)
		}
	}
	return header
}

func plainHeader() http.Header {
	return http.Header{
		"Accept": {"application/json, text/event-stream"}, "Accept-Encoding": {"identity"},
		"Content-Type": {"application/json"}, "User-Agent": {"sluice"},
	}
}

// ask makes a request of the host's own, and returns its result and the reply's headers.
func (c *Client) ask(ctx context.Context, s Session, method string, p params) (json.RawMessage, http.Header, error) {
	id := rand.Text()
	header, body := s.request(id, method, p)
	reply, err := c.Errand.Do(ctx, http.MethodPost, c.URL, header, body)
	if err != nil {
		return nil, nil, err
	}
	defer reply.Body.Close()
	result, err := c.await(ctx, s, id, reply)
	return result, reply.Header, err
}

// tell sends a message that gets no answer.
func (c *Client) tell(ctx context.Context, header http.Header, body []byte) error {
	reply, err := c.Errand.Do(ctx, http.MethodPost, c.URL, header, body)
	if err != nil {
		return err
	}
	defer reply.Body.Close()
	if reply.StatusCode/100 != 2 {
		return rejection{fmt.Sprintf("it answered a message with %d", reply.StatusCode)}
	}
	return nil
}

// session returns one that is not stale.
func (c *Client) session(ctx context.Context, stale Session) (s Session, fresh bool, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.Session != stale && c.Session != (Session{}) {
		return c.Session, false, nil
	}
	if s, err = c.initialise(ctx); errors.As(err, new(rejection)) {
		if later, err := c.discover(ctx); err == nil {
			c.Session = later
			return later, true, c.Keep(later)
		}
	}
	if err != nil {
		return s, true, err
	}
	c.Session = s
	return s, true, c.Keep(s)
}

type greeting struct {
	Revision     string `json:"protocolVersion"`
	Instructions string `json:"instructions"`
}

func (c *Client) initialise(ctx context.Context) (Session, error) {
	result, header, err := c.ask(ctx, Session{}, "initialize", params{"protocolVersion": encode(revisions[0]), "capabilities": encode(params{}), "clientInfo": clientInfo})
	var g greeting
	if err == nil {
		err = json.Unmarshal(result, &g)
	}
	if err != nil {
		return Session{}, err
	}
	// Servers of the first revision that have moved to this transport still name it.
	if !slices.Contains(revisions, g.Revision) && g.Revision != "2024-11-05" {
		return Session{}, rejection{text: fmt.Sprintf("it speaks the revision %s of MCP, which Sluice does not", g.Revision)}
	}
	s := Session{Revision: g.Revision, ID: header.Get("Mcp-Session-Id"), Instructions: c.Errand.Mask(g.Instructions)}
	header, body := s.request("", "notifications/initialized", params{})
	return s, c.tell(ctx, header, body)
}

func (c *Client) discover(ctx context.Context) (Session, error) {
	result, _, err := c.ask(ctx, Session{Revision: stateless}, "server/discover", params{})
	var g greeting
	if err == nil {
		err = json.Unmarshal(result, &g)
	}
	return Session{Revision: stateless, Instructions: c.Errand.Mask(g.Instructions)}, err
}

// List asks the server for its tools. It returns the session in which it was told them.
func (c *Client) List(ctx context.Context) (l Listing, s Session, err error) {
	ctx, cancel := context.WithTimeout(ctx, listTime)
	defer cancel()
	for fresh, tries := false, 0; !fresh && tries < 2; tries++ {
		if s, fresh, err = c.session(ctx, s); err == nil {
			l, err = c.list(ctx, s)
		}
		// A server may end a session at any time, and not all then answer 404.
		if !errors.As(err, new(rejection)) {
			break
		}
	}
	switch {
	case err == nil:
		return l, s, nil
	case task.IsPermanent(err) || errors.As(err, new(gate.Refusal)):
		return l, s, task.Permanent(errors.New(c.show(err)))
	}
	return l, s, errors.New(c.show(err))
}

func (c *Client) list(ctx context.Context, s Session) (Listing, error) {
	var tools []Tool
	size, p := 0, params{}
	for range maxPages {
		result, _, err := c.ask(ctx, s, "tools/list", p)
		if err != nil {
			return Listing{}, err
		}
		// Icons, which are dropped, may take more than the rest.
		if size += len(result); size > 4*maxListing || gjson.GetBytes(result, "tools.#").Int() > maxTools {
			break
		}
		var page struct {
			Tools []Tool `json:"tools"`
			Next  string `json:"nextCursor"`
		}
		if err := json.Unmarshal(result, &page); err != nil {
			return Listing{}, fmt.Errorf("its list of tools is malformed: %w", err)
		}
		if tools = append(tools, page.Tools...); len(tools) > maxTools {
			break
		}
		if page.Next == "" {
			return newListing(s.Instructions, tools, c.Errand.Mask)
		}
		p["cursor"] = encode(page.Next)
	}
	return Listing{}, errListingSize
}

// show makes an error safe to pass on. It is masked before it is cut, or a part of a secret could be left.
func (c *Client) show(err error) string {
	return inert.Line(fmt.Sprintf("%.1000s", c.Errand.Mask(err.Error())))
}
