package agents

import (
	"regexp"

	"github.com/tidwall/gjson"
)

const codexFiles = "vendor/x86_64-unknown-linux-musl/"

var codex = adapter{
	packages: []npmPackage{{
		name: "@openai/codex", version: "0.177.3-linux-x64", size: 156489197,
		integrity: "sha512-l6avzBA53njl5CfebGNa2PN/sYb7QrNMgb598P9SRgpGmemNGVrt3IeW8Ov4ZCsZdMzkoZvl897mBzR+RjzRmg==",
		keep: map[string]string{
			codexFiles + "bin": "bin", codexFiles + "codex-path": "codex-path", codexFiles + "codex-package.json": "codex-package.json",
			codexFiles + "codex-resources/bwrap": "codex-resources/bwrap",
		},
	}},
	apis: []string{openAIAPI},
	start: func(l launch) (process, error) {
		return process{
			argv: l.withModel(l.layer+"/bin/codex", "exec", "--json", "--profile=sluice", "--skip-git-repo-check", "--dangerously-bypass-approvals-and-sandbox"),
			env:  l.environment(map[string]string{}),
			// A provider of one's own has no WebSocket. A login shell would lose the image's PATH.
			home: map[string]string{".codex/sluice.config.toml": `model_provider = "sluice"
web_search = "disabled"
allow_login_shell = false
check_for_update_on_startup = false
analytics.enabled = false
feedback.enabled = false

[features]
apps = false
plugins = false
remote_plugin = false
image_generation = false
api_key_model_discovery = false
enable_request_compression = false
unbounded_connection_retries = false

[model_providers.sluice]
name = "Sluice"
env_key = "OPENAI_API_KEY"
base_url = ` + quote(l.URL+"/v1") + "\n" + l.codexServers()},
		}, nil
	},
	noise: []string{"Reading prompt from stdin", "warning: Untrusted project-local configuration is disabled"},
	read: func(a *Account, event gjson.Result) {
		item := event.Get("item")
		switch event.Get("type").Str + " " + item.Get("type").Str {
		case "item.completed agent_message":
			a.say(item.Get("text").Str)
		case "item.started command_execution":
			a.act("run", shellWrapping.ReplaceAllString(item.Get("command").Str, "$1$2"))
		case "item.completed command_execution":
			a.result(item.Get("aggregated_output").Str, item.Get("status").Str != "completed", true)
		case "item.completed file_change":
			for _, change := range item.Get("changes").Array() {
				a.act("edit", relative(change.Get("path").Str))
			}
			a.result("", item.Get("status").Str != "completed", false)
		case "item.started mcp_tool_call":
			a.call(item.Get("server").Str+"."+item.Get("tool").Str, item.Get("arguments"))
		case "item.completed error", "error ":
			a.warn(apiMessage(first(event, "item.message", "message")))
		case "turn.failed ":
			a.fail(apiMessage(event.Get("error.message").Str))
		}
	},
}

// shellWrapping matches a command as Codex hands it to a shell, if that needed no escapes.
var shellWrapping = regexp.MustCompile(`^\S*sh -l?c (?:'([^']*)'|"([^"\\]*)")$`)

// apiMessage takes the message out of a provider's error, if text is one.
func apiMessage(text string) string {
	if message := gjson.Get(text, "error.message"); message.Exists() {
		return message.String()
	}
	return text
}
