package taskfile

import (
	"slices"
	"strings"
	"testing"
	"time"
)

func TestServersAndToolsAreRead(t *testing.T) {
	f, err := Parse("t.yml", []byte(`
steps: [{run: make}]
mcp:
  index: {run: ./index --stdio, env: {DEPTH: 3}}
  tracker: {url: "https://MCP.example.com/mcp", credential: tracker}
credentials: [billing]
tools:
  count:
    wasm: ./tools/count.wasm
    description: Counts words.
    input: {type: object, properties: {text: {type: string, maxLength: 10}}}
    time: 2s
`))
	if err != nil {
		t.Fatal(err)
	}
	if !slices.Equal(f.Credentials, []string{"billing", "tracker"}) || !slices.Equal(f.RemoteServers(), []string{"tracker"}) ||
		f.MCP[0].Env["DEPTH"] != "3" || f.MCP[1].URL.String() != "https://mcp.example.com/mcp" {
		t.Errorf("read %+v with %v", f.MCP, f.Credentials)
	}
	if tool := f.Tools[0]; tool.Path != "tools/count.wasm" || tool.Time != 2*time.Second || tool.Memory != 64*mib ||
		string(tool.Input) != `{"properties":{"text":{"maxLength":10,"type":"string"}},"type":"object"}` {
		t.Errorf("read %+v", tool)
	}
}

func TestBadServersAndToolsAreRefused(t *testing.T) {
	for text, want := range map[string]string{
		`mcp: [a]`:                "under its name",
		`mcp: {sluice: {run: x}}`: "and not sluice",
		`mcp: {a: {}}`:            `one of "run" and "url"`,
		`mcp: {a: {run: x, url: "https://a.test"}}`:                       `one of "run" and "url"`,
		`mcp: {a: {run: x, credential: c}}`:                               "no credential enters the sandbox",
		`mcp: {a: {run: x, pin: p}}`:                                      "is not a digest",
		`mcp: {a: {url: "https://a.test", pin: abc}}`:                     "is not a digest",
		`mcp: {a: {url: "https://a.test"}, b: {url: "https://A.test/"}}`:  "the same URL",
		`tools: {delegate: {wasm: a, description: d}}`:                    "has its own delegate",
		`tools: {a: {wasm: ../a, description: d}}`:                        "a file in the repository",
		`tools: {a: {wasm: /a, description: d}}`:                          "a file in the repository",
		`tools: {a: {wasm: a}}`:                                           "no description",
		`tools: {a: {wasm: a, description: d, memory: 1GiB}}`:             "to 512 MiB",
		`tools: {a: {wasm: a, description: d, input: {type: string}}}`:    `add "type: object"`,
		`tools: {a: {wasm: a, description: d, input: {maximum: [.inf]}}}`: "cannot be written as JSON",
	} {
		if _, err := Parse("t.yml", []byte("steps: [{run: make}]\n"+text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gave %v, want %q", text, err, want)
		}
	}
}
