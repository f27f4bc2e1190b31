package command

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/sluice-run/sluice/internal/wire"
)

const listed = `[{"name": "echo_back", "description": "Say it back. Twice, if need be.", "inputSchema": {"required": ["text", "times"], "properties": {
	"text": {"type": "string"}, "times": {"type": "integer"}, "very_loud": {"type": "boolean"}, "to": {"type": "array", "items": {"type": "string"}}}}},
	{"name": "show_nothing", "inputSchema": {}}]`

// testHost echoes arguments. Its tool "wait" says when it has begun, and when its caller has gone.
func testHost(t *testing.T) (h host, waiting chan bool) {
	waiting = make(chan bool, 2)
	mux := http.NewServeMux()
	mux.HandleFunc("GET /tools", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, listed) })
	mux.HandleFunc("POST /tools/{name}", func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		switch r.PathValue("name") {
		case "echo_back":
			_, _ = w.Write(body)
		case "wait":
			waiting <- true
			<-r.Context().Done()
			waiting <- false
		default:
			http.Error(w, "there is nothing", http.StatusUnprocessableEntity)
		}
	})
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	return host{client: server.Client(), url: server.URL}, waiting
}

func TestAToolsSchemaMakesItsCommand(t *testing.T) {
	h, _ := testHost(t)
	for _, c := range []struct {
		line, input string
		code        int
		want        string
	}{
		{"echo-back hi 2", "", 0, `{"text":"hi","times":2}`},
		{"echo_back --to a --very-loud 2 --to=b --text=--json", "", 0, `{"text":"--json","times":2,"to":["a","b"],"very_loud":true}`},
		{"echo-back -- --help 1", "", 0, `{"text":"--help","times":1}`},
		{"echo-back - 1", "two\nlines", 0, `{"text":"two\nlines","times":1}`},
		{"echo-back - 1", strings.Repeat("x", wire.MaxArguments), 1, "over the limit of 1 MiB"},
		{"echo-back hi", "", 2, "TIMES is missing; write `sluice echo-back TEXT TIMES [--to VALUE]… [--very-loud]`"},
		{"echo-back hi 1 more", "", 2, "too many words"},
		{"echo-back hi there", "", 2, "times takes JSON"},
		{"echo-back hi 1 --from x", "", 2, "no flag --from"},
		{"echo-back hi 1 --to", "", 2, "--to needs a value"},
		{"echo-back --help", "", 0, "Twice, if need be."},
		{"run task", "", 2, `no command "run" in a sandbox`},
		{"", "", 0, "      Say it back.\n"},
		{"nothing", "", 1, "sluice: there is nothing\n"},
		{"nothing --json", "", 1, `"failed":true}`},
		{"tools --json", "", 0, `[{"name":"echo_back"`},
		{"tool echo_back -", `{"any": 1}`, 0, `{"any": 1}`},
		{"tool echo_back", "", 0, "{}"},
	} {
		var out strings.Builder
		code := command{host: h, in: strings.NewReader(c.input), out: &out, errs: &out}.run(t.Context(), strings.Fields(c.line))
		if code != c.code || !strings.Contains(out.String(), c.want) {
			t.Errorf("sluice %s: exit code %d, and %.200q; want %d, and %q", c.line, code, out.String(), c.code, c.want)
		}
	}
}

func TestMCPAnswersBesideACallThatWaitsAndPassesOnItsCancellation(t *testing.T) {
	h, waiting := testHost(t)
	in, typed := io.Pipe()
	printed, out := io.Pipe()
	go func() { _ = out.CloseWithError(serveMCP(t.Context(), h, in, out)) }()
	replies := bufio.NewScanner(printed)
	fmt.Fprintln(typed, `{"id": "w", "method": "tools/call", "params": {"name": "wait"}}`)
	<-waiting
	for _, c := range [][2]string{
		{`{"id": 1, "method": "initialize", "params": {"protocolVersion": "2025-03-26"}}`, `"protocolVersion":"2025-03-26"`},
		{`{"id": 2, "method": "initialize", "params": {"protocolVersion": "1999"}}`, `"protocolVersion":"` + revisions[0]},
		{`{"method": "notifications/initialized"}` + "\n\n" + `{"id": 3, "method": "ping"}`, `{"id":3,"jsonrpc":"2.0","result":{}}`},
		{`{"id": 4, "method": "tools/list"}`, `"tools":[{"name":"echo_back"`},
		{`{"id": 5, "method": "tools/call", "params": {"name": "echo_back", "arguments": {"a":1}}}`, `[{"text":"{\"a\":1}","type":"text"}],"isError":false`},
		{`{"id": 6, "method": "tools/call", "params": {"name": "other"}}`, `"isError":true`},
		{`{"id": 7, "method": "resources/list"}`, `"code":-32601`},
		{`{"id": 8, `, `"code":-32700`},
	} {
		fmt.Fprintln(typed, c[0])
		if !replies.Scan() || !json.Valid(replies.Bytes()) || !strings.Contains(replies.Text(), c[1]) {
			t.Errorf("%s: got %s, want %s", c[0], replies.Text(), c[1])
		}
	}
	fmt.Fprintln(typed, `{"method": "notifications/cancelled", "params": {"requestId": "w"}}`)
	<-waiting
	_ = typed.Close()
	if replies.Scan() || replies.Err() != nil {
		t.Errorf("after a cancellation, got %s, %v", replies.Text(), replies.Err())
	}
}
