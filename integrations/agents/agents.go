// Package agents knows how to install, start and follow the coding agents that
// Sluice runs. Each has an adapter, in a file of its own. docs/agents.md describes them.
package agents

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/sluice-run/sluice/internal/taskfile"
	"github.com/sluice-run/sluice/internal/wire"
)

// adapter is all that is known of one agent.
type adapter struct {
	// packages make its layer. The first is the agent itself.
	packages []npmPackage
	// apis are the kinds of model API that it can speak.
	apis []string
	// start describes a run, which takes its prompt on standard input.
	start func(launch) (process, error)
	// read tells the account of one line of its output that is JSON.
	read func(*Account, gjson.Result)
	// noise holds the beginnings of other lines, which say nothing of the work.
	noise []string
}

var adapters = map[string]adapter{"claude-code": claudeCode, "codex": codex, "gemini": gemini, "opencode": opencode}

// The kinds of model API.
const (
	anthropicAPI = "anthropic"
	openAIAPI    = "openai"
	geminiAPI    = "gemini"
)

// placeholderKey is what an agent sends. The gate puts the real key in its place.
const placeholderKey = "sluice-placeholder"

// Provider is where a step's models are, as the sandbox sees it.
type Provider struct {
	// API is anthropic, openai or gemini, and URL has no path.
	Name, API, URL string
}

// launch is what an adapter is told of a run.
type launch struct {
	Provider
	// layer is where its files are, and dir where it runs.
	layer, dir string
	// model is empty for the agent's own choice.
	model   string
	servers []Server
}

// process is how an agent is run.
type process struct {
	argv []string
	env  map[string]string
	// home holds files by their paths from the user's home.
	home map[string]string
}

// Command starts an agent in a sandbox.
type Command struct {
	// Script holds nothing of the prompt, which it reads from $SLUICE_PROMPT_FILE.
	Script string
	// Env goes over the step's own, and Home holds files for the user's home.
	Env, Home map[string]string
}

// Start returns the command for a step that has an agent. Its error says why the
// step cannot work with that provider, which is zero if the step has none. The agent
// is given the MCP servers, beside the one with the host's tools.
func Start(step taskfile.Step, provider Provider, servers ...Server) (Command, error) {
	agent := step.Agent
	if agent.Name == "" {
		return ownCommand(agent, provider), nil
	}
	a := adapters[agent.Name]
	if !slices.Contains(a.apis, provider.API) {
		return Command{}, fmt.Errorf("%s speaks the %s API, and the provider %s has the %s API; name another `provider`, or use opencode, which speaks all",
			agent.Name, strings.Join(a.apis, " or "), provider.Name, provider.API)
	}
	layer := path.Join(wire.MountDir, agent.Name)
	p, err := a.start(launch{
		Provider: provider, layer: layer, dir: path.Join(wire.Workspace, step.Dir), model: agent.Model,
		servers: append([]Server{hostServer}, servers...),
	})
	var words []string
	for _, word := range slices.Concat(p.argv, agent.Args) {
		words = append(words, "'"+strings.ReplaceAll(word, "'", `'\''`)+"'")
	}
	// The image's own programs come first.
	script := fmt.Sprintf(`export PATH="$PATH:%s/tools:%s/tools"; exec %s <"$SLUICE_PROMPT_FILE"`, layer, systemDir, strings.Join(words, " "))
	return Command{Script: script, Env: p.env, Home: p.home}, err
}

// ownCommand points whichever client library the command uses at the provider.
func ownCommand(agent *taskfile.Agent, provider Provider) Command {
	env := map[string]string{"SLUICE_MODEL": agent.Model, "SLUICE_MODEL_URL": provider.URL}
	maps.Copy(env, provider.variables())
	return Command{Script: `exec <"$SLUICE_PROMPT_FILE"; ` + agent.Command, Env: env}
}

// variables are those that the provider's own client libraries read.
func (p Provider) variables() map[string]string {
	return map[string]map[string]string{
		anthropicAPI: {"ANTHROPIC_BASE_URL": p.URL, "ANTHROPIC_API_KEY": placeholderKey},
		openAIAPI:    {"OPENAI_BASE_URL": p.URL + "/v1", "OPENAI_API_KEY": placeholderKey},
		geminiAPI:    {"GOOGLE_GEMINI_BASE_URL": p.URL, "GEMINI_API_KEY": placeholderKey},
	}[p.API]
}

// environment returns the provider's variables with an agent's own.
func (l launch) environment(own map[string]string) map[string]string {
	maps.Copy(own, l.variables())
	return own
}

// withModel adds the usual flag, if a model was named.
func (l launch) withModel(argv ...string) []string {
	if l.model == "" {
		return argv
	}
	return append(argv, "--model="+l.model)
}

// quote returns text as a JSON string, which TOML reads too.
func quote(text string) string {
	quoted, _ := json.Marshal(text) // a string always can be
	return string(quoted)
}

// first returns the first of an object's fields that has a value.
func first(object gjson.Result, paths ...string) (value string) {
	for _, path := range paths {
		value = cmp.Or(value, object.Get(path).String())
	}
	return value
}
