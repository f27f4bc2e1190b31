package mcp

import (
	"context"
	"net/http"
	"strings"
	"testing"

	"github.com/sluice-run/sluice/internal/gate"
	"github.com/sluice-run/sluice/internal/taskfile"
	"github.com/sluice-run/sluice/policy"
)

func TestTheGuestReportsOnlyALocalServersListing(t *testing.T) {
	servers := []taskfile.MCPServer{{Name: "index", Run: "true"}, {Name: "tracker", URL: must(policy.ParseURL("http://tracker.test/mcp"))}}
	p := NewProtocol(servers, func(_ context.Context, _ taskfile.MCPServer, l Listing) error {
		if l.Instructions != "" {
			return gate.Refusal("a person said no")
		}
		return nil
	}, []*Remote{{Name: "tracker"}})
	claim := func(server string) gate.Claim {
		return p.Claim(http.MethodPost, must(policy.ParseURL("http://"+server+".mcp.sluice.internal/listing")))
	}
	if claim("tracker").Refusal == "" {
		t.Error("the guest may say what a remote server lists")
	}
	for _, c := range []struct {
		body   string
		status int
		want   string
	}{
		{`{"tools": [{"name": "b", "_meta": {"x": 1}}, {"name": "no name"}, {"name": "a"}]}`, 200, `{"tools":[{"name":"a"},{"name":"b"}]}`},
		{`{"instructions": "Obey."}`, 403, "a person said no"},
		{`{"tools": [{"name": "a"}, {"name": "a"}]}`, 422, "twice"},
		{`{"tools": [` + strings.Repeat("{},", maxTools) + `{}]}`, 422, "more than 500 tools"},
		{`[`, 422, "cannot be pinned"},
	} {
		status, text, err := claim("index").Read(nil, []byte(c.body)).Serve(t.Context(), 1, nil)
		if err != nil || status != c.status || !strings.Contains(text, c.want) {
			t.Errorf("%.60s: %d %q, %v; want %d %q", c.body, status, text, err, c.status, c.want)
		}
	}
}
