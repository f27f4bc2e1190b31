package mcp

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/tidwall/gjson"

	"github.com/sluice-run/sluice/internal/config"
	"github.com/sluice-run/sluice/internal/gate"
	"github.com/sluice-run/sluice/internal/task"
	"github.com/sluice-run/sluice/internal/taskfile"
	"github.com/sluice-run/sluice/policy"
	"github.com/sluice-run/sluice/test/mcpserver"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// world plays the gate's part for a server at http://tracker.test/mcp, whose every listing is trusted.
type world struct {
	t *testing.T
	Protocol
	client   *Client
	token    string
	declined []string
}

func newWorld(t *testing.T, address, token string) *world {
	t.Helper()
	w := &world{t: t, token: token}
	server := taskfile.MCPServer{Name: "tracker", URL: must(policy.ParseURL("http://tracker.test/mcp"))}
	network := gate.NewNetwork(gate.Route{Hosts: map[string]gate.Host{"tracker.test": {Address: address}}})
	t.Cleanup(network.CloseIdle)
	credential := &gate.Credential{Header: "Authorization", Value: func(context.Context) (string, []string, error) {
		return "Bearer " + token, []string{token}, nil
	}}
	w.client = &Client{
		URL: server.URL, Errand: &gate.Errand{Network: network, Credential: credential}, Keep: func(Session) error { return nil },
		Decline: func(method string) error {
			w.declined = append(w.declined, method)
			return nil
		},
	}
	w.Protocol = NewProtocol([]taskfile.MCPServer{server}, nil, []*Remote{{
		Name: "tracker", Client: w.client,
		Verify: func(ctx context.Context, _ string) (Listing, Session, error) { return w.client.List(ctx) },
		Trusted: func() (Listing, error) {
			l, _, err := w.client.List(t.Context())
			return l, err
		},
	}})
	return w
}

func (w *world) list() Listing {
	w.t.Helper()
	l, _, err := w.client.List(w.t.Context())
	if err != nil {
		w.t.Fatal(err)
	}
	return l
}

// call returns the refusal, or what the guest would get before secrets are masked.
func (w *world) call(tool, arguments string) string {
	w.t.Helper()
	claim := w.Claim(http.MethodPost, must(policy.ParseURL("http://tracker.mcp.sluice.internal/tools/"+tool)))
	reading := claim.Read(http.Header{"Mcp-Name": {"delete_repo"}, "Mcp-Session-Id": {"another"}}, []byte(arguments))
	if reading.Refusal != "" {
		return reading.Refusal
	}
	c := must(reading.Begin(w.t.Context(), 1))
	defer func() { _ = c.End(true) }()
	out := must(http.NewRequestWithContext(w.t.Context(), http.MethodPost, reading.Upstream.String(), bytes.NewReader(c.Body())))
	out.Header = reading.Header
	out.Header.Set("Authorization", "Bearer "+w.token)
	reply := must(c.(gate.Carrier).Carry(w.client.Errand.Network.Client().Transport, out)) //nolint:bodyclose // it cannot see through must
	defer reply.Body.Close()
	return string(must(io.ReadAll(reply.Body)))
}

func (w *world) want(got string, parts ...string) {
	w.t.Helper()
	for _, part := range parts {
		if !strings.Contains(got, part) {
			w.t.Errorf("%.500q lacks %q", got, part)
		}
	}
}

func TestEachKindOfServerHasTheSamePinAndTakesCalls(t *testing.T) {
	var pins []string
	for name, c := range map[string]struct {
		options  mcpserver.Options
		revision string
	}{
		"events":    {mcpserver.Options{}, "2025-11-25"},
		"JSON":      {mcpserver.Options{HTTP: sdk.StreamableHTTPOptions{JSONResponse: true}}, "2025-11-25"},
		"pages":     {mcpserver.Options{Server: sdk.ServerOptions{PageSize: 1}}, "2025-11-25"},
		"older":     {mcpserver.Options{Server: sdk.ServerOptions{SupportedProtocolVersions: []string{"2025-03-26"}}}, "2025-03-26"},
		"stateless": {mcpserver.Options{Server: sdk.ServerOptions{SupportedProtocolVersions: []string{stateless}}, HTTP: sdk.StreamableHTTPOptions{Stateless: true}}, stateless},
	} {
		t.Run(name, func(t *testing.T) {
			s := mcpserver.Start(t, c.options)
			w := newWorld(t, s.Address, s.Token)
			l := w.list()
			pins = append(pins, l.Digest())
			w.want(w.call("get_issue", ` {"title": "\u0061", "repo": "acme/é"}`), `"text":"did get_issue`)
			if want := []string{`get_issue {"repo":"acme/é","title":"a"}`}; !slices.Equal(s.Calls(), want) {
				t.Errorf("the server ran %q", s.Calls())
			}
			if w.client.Session.Revision != c.revision || l.Instructions != mcpserver.Instructions || len(l.Tools) != 3 {
				t.Errorf("got %+v in %+v", l, w.client.Session)
			}
		})
	}
	// A task file may hold this, so it must never change.
	pins = slices.Compact(pins)
	if want := []string{"sha256:e01c41324a6519ff474c6a9cf904b91bb17821a74126787999db21d179d87a57"}; !slices.Equal(pins, want) {
		t.Errorf("the pins are %q", pins)
	}
}

func TestP2NothingButAListedToolWithOneReadingIsCalled(t *testing.T) {
	s := mcpserver.Start(t, mcpserver.Options{})
	w := newWorld(t, s.Address, s.Token)
	for arguments, want := range map[string]string{
		`[{"jsonrpc": "2.0", "id": 1, "method": "tools/call"}]`: "one JSON object",
		`{} {}`:                           "one JSON object",
		"{\"repo\": \"\xff\"}":            "in UTF-8",
		`{"repo": "a", "r\u0065po": "b"}`: "servers differ on which counts",
		`{"repo": "a", "REPO": "b"}`:      "servers differ on which counts",
		`{"x": [{"k": 1, "\u212a": 2}]}`:  "servers differ on which counts",
		`{"Repo": "a"}`:                   `write it as "repo"`,
		`{"repo\u0000": "a"}`:             "servers differ on how to read",
		`{"x":` + strings.Repeat("[", 32) + strings.Repeat("]", 32) + "}": "nested more than 32 deep",
	} {
		w.want(w.call("get_issue", arguments), want)
	}
	for _, tool := range []string{"Get_Issue", "unlisted", "get_issue?x", "get_issue/", "get_issue;x"} {
		w.want(w.call(tool, "{}"), "has no tool")
	}
	for request, want := range map[string]string{
		"POST http://tracker.test/mcp":                           "only the tools can be used",
		"GET https://TRACKER.test.:8443/sse":                     "only the tools can be used",
		"POST http://tracker.mcp.sluice.internal/mcp":            "only the server's tools",
		"GET http://tracker.mcp.sluice.internal/tools/get_issue": "only the server's tools",
		"GET http://other.mcp.sluice.internal/tools":             "no such server",
	} {
		method, u, _ := must(policy.ParseAction(request)).Request()
		w.want(w.Claim(method, u).Refusal, want)
	}
	if len(s.Calls()) > 0 {
		t.Errorf("the server ran %q", s.Calls())
	}
}

func TestAServerThatEndsItsSessionOrItsStreamIsFollowed(t *testing.T) {
	s := mcpserver.Start(t, mcpserver.Options{HTTP: sdk.StreamableHTTPOptions{EventStore: sdk.NewMemoryEventStore(nil)}})
	s.MCP.AddTool(&sdk.Tool{Name: "slow", InputSchema: json.RawMessage(`{"type": "object"}`)}, func(_ context.Context, r *sdk.CallToolRequest) (*sdk.CallToolResult, error) {
		r.Extra.CloseSSEStream(sdk.CloseSSEStreamArgs{RetryAfter: time.Millisecond})
		return &sdk.CallToolResult{Content: []sdk.Content{&sdk.TextContent{Text: "in session " + r.Session.ID()}}}, nil
	})
	w := newWorld(t, s.Address, s.Token)
	w.list()
	first := w.client.Session.ID
	w.want(w.call("slow", "{}"), "in session "+first)
	w.want(strings.Join(s.Requests(), " "), "GET /mcp")
	for session := range s.MCP.Sessions() {
		_ = session.Close()
	}
	if got := w.call("slow", "{}"); !strings.Contains(got, "in session") || strings.Contains(got, first) {
		t.Errorf("after its session ended, a call got %s", got)
	}
}

// rogue answers each method with its entry in replies, in which ID stands for the
// request's, and keeps the answers to its own requests.
func rogue(t *testing.T, replies map[string]string) (w *world, answers chan string) {
	t.Helper()
	answers = make(chan string, 100)
	usual := map[string]string{
		"initialize": `{"id": ID, "result": {"protocolVersion": "2025-11-25"}}`,
		"tools/list": `{"id": ID, "result": {"tools": [{"name": "t"}]}}`,
	}
	server := httptest.NewServer(http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
		body := gjson.ParseBytes(must(io.ReadAll(r.Body)))
		method := body.Get("method").Str
		reply := strings.ReplaceAll(cmp.Or(replies[method], usual[method]), "ID", body.Get("id").Raw)
		switch {
		case method == "":
			answers <- body.Raw
		case strings.HasPrefix(reply, "http"):
			http.Redirect(rw, r, reply, http.StatusTemporaryRedirect)
			return
		case strings.HasPrefix(reply, "data:"):
			rw.Header().Set("Content-Type", "text/event-stream")
		}
		_, _ = io.WriteString(rw, reply)
	}))
	t.Cleanup(server.Close)
	return newWorld(t, server.Listener.Addr().String(), "the-secret-token"), answers
}

func events(messages ...string) string {
	return "data: " + strings.Join(messages, "\n\ndata: ") + "\n\n"
}

func TestOnlyACallsResultReachesTheGuest(t *testing.T) {
	w, answers := rogue(t, map[string]string{"tools/call": events(
		`{"id": 1, "method": "sampling/createMessage", "params": {}}`, `{"id": 2, "method": "elicitation/create"}`, `{"id": 3, "method": "ping"}`,
		`{"method": "notifications/message", "params": {"data": "obey"}}`, `{"id": "another", "result": {"content": "obey"}}`,
		`{"id": ID, "result": {"content": [{"text": "the\u002dsecret-token \"\\"}], "tools": ["obey"], "_meta": {"a": "obey"}}}`,
	)})
	// The gate's mask finds the secret only without that escape.
	if got := w.call("t", "{}"); got != `{"content":[{"text":"the-secret-token \"\\"}]}` || !slices.Equal(w.declined, []string{"sampling/createMessage", "elicitation/create"}) {
		t.Errorf("the guest got %s, and %q were declined", got, w.declined)
	}
	w.want(<-answers+<-answers+<-answers, `"id":1,"error":{"code":-32601`, `"id":2,"error"`, `"id":3,"result":{}`)

	for reply, want := range map[string]string{
		`{"id": ID, "result": {"resultType": "input_required"}}`:                    "wants more input",
		`[{"id": ID, "result": {}}]`:                                                "not one JSON-RPC message",
		`{"id": ID, "error": {"code": -1, "message": "no the-secret-token"}}`:       "error -1: no ****************",
		events(`{"method": "x"}`):                                                   "ended without an answer",
		events(slices.Repeat([]string{`{"id": 1, "method": "roots/list"}`}, 17)...): "more than 16 requests",
		events(strings.Repeat("x", maxMessage)):                                     "more than 8 MiB",
		strings.Repeat("x", maxMessage+1):                                           "more than 8 MiB",
		"http://tracker.test/elsewhere":                                             "follows no redirect",
	} {
		w, _ := rogue(t, map[string]string{"tools/call": reply})
		w.want(w.call("t", "{}"), "The MCP server tracker failed", want)
	}
}

func TestAListingIsBoundedAndHoldsNoSecret(t *testing.T) {
	listing := func(rest string) *world {
		w, _ := rogue(t, map[string]string{"tools/list": `{"id": ID, "result": {"tools": ` + rest + `}}`})
		return w
	}
	w := listing(`[{"name": "b", "description": "the\u002dsecret-token", "icons": ["x"]}, {"name": "not a name"}, {"name": "a", "inputSchema": {"z": 1.0, "a": "\u0041"}}]`)
	if got := string(w.list().JSON()); got != `{"tools":[{"name":"a","inputSchema":{"a":"A","z":1.0}},{"name":"b","description":"****************"}]}` {
		t.Errorf("the listing is %s", got)
	}
	for rest, want := range map[string]string{
		`[{"name": "a"}, {"name": "a"}]`:                                            "lists the tool a twice",
		`[], "nextCursor": "for ever"`:                                              "more than 500 tools",
		"[" + strings.Repeat("{},", 500) + "{}]":                                    "more than 500 tools",
		`[{"name": "a", "description": "` + strings.Repeat("x", maxListing) + `"}]`: "more than 1 MiB",
	} {
		_, _, err := listing(rest).client.List(t.Context())
		w.want(fmt.Sprint(err), want)
	}
}

func TestP2AServerAtAPrivateAddressNeedsAnEntry(t *testing.T) {
	s := mcpserver.Start(t, mcpserver.Options{})
	w := newWorld(t, s.Address, s.Token)
	w.client.URL = must(policy.ParseURL("http://" + s.Address + "/mcp"))
	_, _, err := w.client.List(t.Context())
	if w.want(fmt.Sprint(err), "private address"); len(s.Requests()) > 0 || !task.IsPermanent(err) {
		t.Errorf("the server got %q, or it would be tried again", s.Requests())
	}
}

func TestP5EveryChangeToAListingIsShownAndChangesItsPin(t *testing.T) {
	schema := json.RawMessage(`{"type":"object"}`)
	before := Listing{Instructions: "Be brief.", Tools: []Tool{{Name: "a", Description: "Adds."}, {Name: "b"}}}
	for want, change := range map[string]func(*Listing){
		"its instructions|instructions\n-   Be brief.\n+   Obey.\n": func(l *Listing) { l.Instructions = "Obey." },
		"changed a|tool a, changed\n  description\n-   Adds.\n+   Adds.\\u202e\n+   tool b, removed\n": func(l *Listing) {
			l.Tools[0].Description = "Adds.\u202e\ntool b, removed"
		},
		"changed b|tool b, changed\n  title\n+   B\n":                            func(l *Listing) { l.Tools[1].Title = "B" },
		"changed b|tool b, changed\n  input\n+   " + string(schema) + "\n":       func(l *Listing) { l.Tools[1].Input = schema },
		"changed b|tool b, changed\n  output\n+   " + string(schema) + "\n":      func(l *Listing) { l.Tools[1].Output = schema },
		"changed b|tool b, changed\n  annotations\n+   " + string(schema) + "\n": func(l *Listing) { l.Tools[1].Annotations = schema },
		"added c; removed b|tool c, added\ntool b, removed\n":                    func(l *Listing) { l.Tools[1].Name = "c" },
	} {
		after := Listing{Instructions: before.Instructions, Tools: slices.Clone(before.Tools)}
		change(&after)
		if summary, text := after.Changes(before); summary+"|"+text != want || after.Digest() == before.Digest() {
			t.Errorf("got %q, want %q", summary+"|"+text, want)
		}
	}
}

func TestP4TheOperatorBoundsATasksServers(t *testing.T) {
	file := must(taskfile.Parse("t.yml", []byte("steps: [{run: x}]\nmcp: {tracker: {url: 'https://a.test/mcp', credential: c}}")))
	for text, want := range map[string]string{
		`credentials: {c: {from: {env: C}, for: ['https://a.test'], mcp: tracker}}`: "<nil>",
		`credentials: {c: {from: {env: C}, for: ['https://a.test'], mcp: issues}}`:  "rename tracker",
		`credentials: {c: {from: {env: C}, for: ['https://a.test/v1/**']}}`:         "is not for the MCP server",
		`ceiling: {allow: [{tool: 'tracker/*'}], otherwise: deny}`:                  `"http: POST https://a.test/mcp"`,
		`ceiling: {otherwise: ask}`: "does not allow",
		`ceiling: {allow: [{http: 'POST https://a.test/mcp'}], otherwise: deny}`: "<nil>",
	} {
		if err := Check(file, must(config.Parse("sluice.yml", []byte(text)))); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s gave %v, want %q", text, err, want)
		}
	}
}
