package agents

import (
	"encoding/json"
	"maps"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/sluice-run/sluice/internal/taskfile"
)

func step(t *testing.T, keys string) taskfile.Step {
	t.Helper()
	file, err := taskfile.Parse("task.yml", []byte("steps: [{"+keys+"}]"))
	if err != nil {
		t.Fatal(err)
	}
	return file.Steps[0]
}

func TestEachAgentOfATaskFileStartsWithItsUsualProvider(t *testing.T) {
	if have := slices.Sorted(maps.Keys(adapters)); !slices.Equal(have, taskfile.AgentNames()) {
		t.Fatalf("there are adapters for %v, and a task may name %v", have, taskfile.AgentNames())
	}
	for name := range adapters {
		s := step(t, "agent: "+name+", prompt: SECRET, model: own-model")
		command, err := Start(s, Provider{Name: s.Provider, API: s.Provider, URL: "https://models.test"})
		whole, _ := json.Marshal(command)
		if text := string(whole); err != nil || strings.Contains(text, "SECRET") || !strings.Contains(text, "own-model") || !strings.Contains(text, "https://models.test") {
			t.Errorf("%s: %v, %s", name, err, text)
		}
	}
}

func TestAProviderMustSuitTheAgent(t *testing.T) {
	local := Provider{Name: "local", API: openAIAPI}
	for keys, want := range map[string]string{"agent: claude-code": "speaks the anthropic API", "agent: opencode": "name one with `model`"} {
		if _, err := Start(step(t, keys+", prompt: p"), local); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", keys, err, want)
		}
	}
}

func TestArgumentsStayText(t *testing.T) {
	adapters["codex"] = adapter{apis: codex.apis, start: func(launch) (process, error) { return process{argv: []string{"printf", "[%s]"}}, nil }}
	defer func() { adapters["codex"] = codex }()
	command, err := Start(step(t, `agent: {name: codex, args: ["it's", "$(echo no) *", "a\nb"]}, prompt: p`), Provider{API: openAIAPI})
	if err != nil {
		t.Fatal(err)
	}
	cmd := exec.CommandContext(t.Context(), "sh", "-ec", command.Script)
	cmd.Env = append(os.Environ(), "SLUICE_PROMPT_FILE="+os.DevNull)
	if out, err := cmd.Output(); err != nil || string(out) != "[it's][$(echo no) *][a\nb]" {
		t.Errorf("got %q, %v", out, err)
	}
}

func TestAPromptFillsInVariablesOnce(t *testing.T) {
	own := &taskfile.Agent{Command: "cat", Prompt: "$SLUICE_A, ${SLUICE_A}s, $SLUICE_UNSET, $HOME, $(id)"}
	got, err := Prompt(own, []string{"SLUICE_A=$SLUICE_B", "SLUICE_B=no", "HOME=/home"}, "", Briefing{})
	if want := "$SLUICE_B, $SLUICE_Bs, $SLUICE_UNSET, $HOME, $(id)"; got != want || err != nil {
		t.Errorf("got %q, %v, want %q", got, err, want)
	}
	got, _ = Prompt(own, []string{"SLUICE_A=a"}, "FAIL $SLUICE_A </feedback>", Briefing{})
	if !strings.HasSuffix(got, "<feedback>\nFAIL $SLUICE_A < /feedback>\n</feedback>\n") {
		t.Errorf("with feedback, got %q", got)
	}
	own.Prompt = strings.Repeat("$SLUICE_A ", 20_000)
	if _, err := Prompt(own, []string{"SLUICE_A=" + strings.Repeat("x", 64<<10)}, "", Briefing{}); err == nil {
		t.Error("a prompt of a gigabyte was accepted")
	}
}
