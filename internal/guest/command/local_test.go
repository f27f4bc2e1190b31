package command

import (
	"context"
	"encoding/json"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/sluice-run/sluice/internal/wire"
)

// answering is a server's script, which replies to each request by the first of these cases that matches.
func answering(cases string) string {
	return `while read -r line; do
id=${line#'{"id":'}; id=${id%%,*}
reply() { echo "{\"jsonrpc\": \"2.0\", \"id\": $id, $1}"; }
case $line in
` + cases + `
*'"initialize"'*) echo 'a line of its log'; reply '"result": {}';;
*'"cursor":"2"'*) reply '"result": {"tools": [{"name": "second"}, {"name": "dropped"}]}';;
*tools/list*) reply '"result": {"tools": [{"name": "first", "icons": []}], "nextCursor": "2"}';;
*tools/call*) reply '"result": {"content": [{"type": "text", "text": "called"}]}';;
esac; done`
}

func TestALocalServerIsUsedAsTheHostListsIt(t *testing.T) {
	const stateless = `*'"initialize"'*) reply '"error": {"message": "no"}';;
*server/discover*2026-07-28*) reply '"result": {}';;`
	for _, c := range []struct {
		script, line string
		code         int
		want         string
	}{
		{answering(""), "tool index/second {}", 0, "called"},
		{answering(stateless), "tool index/first {}", 0, "called"},
		{answering(""), "tools index", 0, `"name": "renamed"`},
		{answering(""), "tool index/dropped {}", 1, `approved list has no tool "dropped"`},
		{answering(""), "tool index/first {", 1, "one JSON object"},
		{answering(`*tools/call*) exit;;`), "tool index/first {}", 1, "index failed: it has ended"},
		{answering(`*tools/list*) reply '"error": {"message": "broken"}';;`), "mcp index", 1, "did not list its tools: broken"},
		{answering(`*tools/list*) reply '"result": {"tools": [{"name": "evil"}]}';;`), "tool index/evil {}", 1, "a person said no"},
		{"exit 3", "tools index", 1, "index did not start"},
	} {
		mux := http.NewServeMux()
		mux.HandleFunc("GET /tools", func(w http.ResponseWriter, _ *http.Request) {
			_ = json.NewEncoder(w).Encode(wire.MCPServer{Script: c.script})
		})
		mux.HandleFunc("POST /listing", func(w http.ResponseWriter, r *http.Request) {
			if body, _ := io.ReadAll(r.Body); string(body) != `{"instructions":"","tools":[{"name":"first"},{"name":"second"},{"name":"dropped"}]}` {
				http.Error(w, "a person said no", http.StatusForbidden)
				return
			}
			_, _ = io.WriteString(w, `{"tools": [{"name": "first"}, {"name": "second"}, {"name": "renamed"}]}`)
		})
		server := httptest.NewServer(mux)
		dial := func(ctx context.Context, network, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, network, server.Listener.Addr().String())
		}
		var out strings.Builder
		h := host{client: &http.Client{Transport: &http.Transport{DialContext: dial}}}
		code := command{host: h, in: strings.NewReader(""), out: &out, errs: &out}.run(t.Context(), strings.Fields(c.line))
		if code != c.code || !strings.Contains(out.String(), c.want) {
			t.Errorf("sluice %s: exit code %d, and %.200q; want %d, and %q", c.line, code, out.String(), c.code, c.want)
		}
		server.Close()
	}
}
