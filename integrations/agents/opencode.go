package agents

import (
	"fmt"

	"github.com/tidwall/gjson"
)

var opencode = adapter{
	packages: []npmPackage{{
		// This build needs no AVX2.
		name: "opencode-linux-x64-baseline", version: "1.19.5", size: 79136217,
		integrity: "sha512-9kA+st3XXtCXMPx5f3Ld1u19uoHTO2u2Btt8a2cqhJ4GIqVbD1mXLevj3LHFEmtuQoFGk+UstGnl38sCqXj5sQ==",
		keep:      map[string]string{"bin/opencode": "opencode"},
	}, {
		// Without it, opencode downloads one.
		name: "@vscode/ripgrep-linux-x64", version: "1.18.0", size: 2351856,
		integrity: "sha512-mQ3bVrUpnD2vs7QT0vX90Lt0cnUq467uFtEktIdsJJmW296RoSULRGqWgzG1AKxyBpNDD6l4ZO4qKf6SgyC23Q==",
		keep:      map[string]string{"bin/rg": "tools/rg", "LICENSE": "LICENSE.ripgrep"},
	}},
	apis: []string{anthropicAPI, openAIAPI, geminiAPI},
	start: func(l launch) (process, error) {
		id, library, url := l.API, "@ai-sdk/"+l.API, l.URL+"/v1"
		switch {
		case l.API == geminiAPI:
			id, library, url = "google", "@ai-sdk/google", l.URL+"/v1beta"
		case l.API == openAIAPI && l.Name != openAIAPI:
			// Other servers have Chat Completions, and often no more.
			if id, library = "sluice", "@ai-sdk/openai-compatible"; l.model == "" {
				return process{}, fmt.Errorf("opencode does not know which models the provider %s has; name one with `model`", l.Name)
			}
		}
		models, choice := "{}", ""
		if l.model != "" {
			models, choice = "{"+quote(l.model)+": {}}", `"model": `+quote(id+"/"+l.model)+","
		}
		return process{
			// Without a title it would ask a model for one.
			argv: []string{l.layer + "/opencode", "run", "--format=json", "--auto", "--pure", "--title=Sluice"},
			env: map[string]string{
				"OPENCODE_DISABLE_AUTOUPDATE": "1", "OPENCODE_DISABLE_MODELS_FETCH": "1", "OPENCODE_DISABLE_LSP_DOWNLOAD": "1",
				"OPENCODE_DISABLE_DEFAULT_PLUGINS": "1", "OPENCODE_DISABLE_PROJECT_CONFIG": "1",
				"OPENCODE_CONFIG_CONTENT": fmt.Sprintf(`{%s "enabled_providers": [%s], "share": "disabled", "snapshot": false, "lsp": false, "formatter": false,
"instructions": ["/workspace/AGENTS.md", %s], "provider": {%[2]s: {"npm": %[4]s, "models": %s, "options": {"baseURL": %s, "apiKey": %s}}}, "mcp": %s}`,
					choice, quote(id), quote(l.dir+"/AGENTS.md"), quote(library), models, quote(url), quote(placeholderKey), l.serversJSON(opencodeServer)),
			},
			// It installs this package, which only plugins need, unless it seems to be there.
			home: map[string]string{
				".config/opencode/node_modules/":     "",
				".config/opencode/package-lock.json": `{"packages": {"": {"dependencies": {"@opencode-ai/plugin": "*"}}}}`,
			},
		}, nil
	},
	read: func(a *Account, event gjson.Result) {
		part := event.Get("part")
		switch event.Get("type").Str {
		case "text":
			a.say(part.Get("text").Str)
		case "tool_use":
			state := part.Get("state")
			a.call(part.Get("tool").Str, state.Get("input"))
			a.result(first(state, "error", "output"), state.Get("status").Str == "error" || state.Get("metadata.exit").Int() != 0, a.doing == "run")
		case "error":
			a.fail(first(event, "error.data.message", "error.name"))
		}
	},
}
