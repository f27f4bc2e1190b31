package agents

import (
	"strconv"

	"github.com/tidwall/gjson"
)

var claudeCode = adapter{
	packages: []npmPackage{{
		name: "@anthropic-ai/claude-code-linux-x64", version: "2.1.358", size: 165747343,
		integrity: "sha512-hJzq7K+oWwLZAe6VlpCAvk2WE3ZQKybzSveBE3a+9VD5ICQHkoc+J5wu1aiabJuTafMImHES9i9CQYI6LfF1KA==",
		keep:      map[string]string{"claude": "claude", "LICENSE.md": "LICENSE.md"},
	}},
	apis: []string{anthropicAPI},
	start: func(l launch) (process, error) {
		p := process{
			argv: l.withModel(l.layer+"/claude", "--print", "--output-format=stream-json", "--verbose", "--dangerously-skip-permissions",
				// The repository's instructions and skills count, as an added folder's do. Its settings, hooks and servers do not.
				"--setting-sources=user", "--strict-mcp-config", "--add-dir=/workspace", "--add-dir="+l.dir,
				`--mcp-config={"mcpServers":`+l.serversJSON(claudeServer)+"}",
				// Searches run at the provider, and each fetch is first reported to it.
				"--disallowed-tools=WebSearch", `--settings={"skipWebFetchPreflight":true}`),
			env: l.environment(map[string]string{
				"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1", "DISABLE_AUTOUPDATER": "1", "CLAUDE_CODE_ADDITIONAL_DIRECTORIES_CLAUDE_MD": "1",
				// A call that waits for a person must be neither given up nor left behind.
				"MCP_TOOL_TIMEOUT": strconv.Itoa(patience), "CLAUDE_CODE_MCP_TOOL_IDLE_TIMEOUT": "0", "CLAUDE_CODE_MCP_AUTO_BACKGROUND_MS": "0",
			}),
		}
		// Another provider does not have the models that it would pick for lesser jobs.
		if l.model != "" && l.Name != anthropicAPI {
			for _, class := range []string{"HAIKU", "SONNET", "OPUS"} {
				p.env["ANTHROPIC_DEFAULT_"+class+"_MODEL"] = l.model
			}
		}
		return p, nil
	},
	read: func(a *Account, event gjson.Result) {
		switch event.Get("type").Str {
		case "assistant", "user":
			for _, block := range event.Get("message.content").Array() {
				switch block.Get("type").Str {
				case "text":
					if event.Get("type").Str == "assistant" {
						a.say(block.Get("text").Str)
					}
				case "tool_use":
					a.call(block.Get("name").Str, block.Get("input"))
				case "tool_result":
					a.result(first(block, "content.0.text", "content"), block.Get("is_error").Bool(), event.Get("tool_use_result.stdout").Exists())
				}
			}
		case "system":
			switch event.Get("subtype").Str {
			case "model_fallback":
				a.warn(event.Get("content").Str)
			case "api_retry":
				a.warn("the model's API failed, and is tried again: " + event.Get("error").String())
			}
		case "result":
			if a.failure = ""; event.Get("is_error").Bool() {
				a.fail(first(event, "result", "errors.0", "subtype"))
				return
			}
			a.conclude(event.Get("result").Str)
		}
	},
}
