package policy_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/sluice-run/sluice/policy"
)

func toolRules(t *testing.T, texts ...string) (rules []policy.Rule) {
	t.Helper()
	for _, text := range texts {
		rule, err := policy.ParseRule("tool", text)
		if err != nil {
			t.Fatalf("%s: %v", text, err)
		}
		rules = append(rules, rule)
	}
	return rules
}

func bash(command string) policy.Action {
	arguments, _ := json.Marshal(map[string]string{"command": command, "description": "rm -rf nothing"})
	return policy.Tool("Bash", string(arguments))
}

func TestToolRulesJudgeEachSimpleCommand(t *testing.T) {
	p := policy.New(policy.Scope{Deny: toolRules(t, "shell rm -rf *"), Otherwise: new(policy.Deny)})
	for want, commands := range map[policy.Effect][]string{
		policy.Deny: {
			"rm -rf build", "rm -rf", "rm   -rf\t'a b'", `"rm" -r\f x`, "/bin/rm -rf x", "A=1 rm -rf x >log 2>&1", "make && rm -rf x", "a | rm -rf x", "a\nrm -rf x",
			"(cd a; rm -rf x) &", "echo $(rm -rf x)", "echo \"`rm -rf x`\"", "for d in a b; do rm -rf $d; done", "f() { rm -rf x; }", "export A=$(rm -rf x)",
			"sudo -u root rm -rf x", "ls | xargs -n1 rm -rf", `find . -name a -exec rm -rf {} \;`, "bash -lc 'rm -rf x'", `env sh -c "cd a && rm -rf \"x\""`,
			"eval 'rm -rf x'", "sh <<'END'\nrm -rf x\nEND", "bash <<< 'rm -rf x'",
			"echo 'never closed", strings.Repeat("(", 200_000), "echo " + strings.Repeat("a", 300_000), strings.Repeat("eval ", 9) + "ls",
		},
		policy.Allow: {
			"ls", "rm a", "echo rm -rf x", "grep 'rm -rf x' a", "# rm -rf x", "cat >a.sh <<'END'\nrm -rf x\nEND", "git commit -m 'a; rm -rf x'", "form -rf x",
			"bash a.sh <<END\nit's input\nEND", strings.Repeat("true && ", 5000) + "true", "",
		},
	} {
		for _, command := range commands {
			if v := p.Judge(bash(command)); v.Effect != want {
				t.Errorf("%.60q: got %v, want %v: %s", command, v.Effect, want, v.Reason)
			}
		}
	}
}

func TestToolRuleMatches(t *testing.T) {
	for _, c := range []struct {
		rule, name, arguments string
		want                  bool
	}{
		{"Bash rm -rf *", "run_shell_command", `{"command":"rm -rf x"}`, true},
		{"shell rm -rf *", "bash", `{"command":"rm -rf x"}`, true},
		{"shell rm -rf *", "exec_command", `{"cmd":"rm -rf x"}`, true},
		{"shell rm -rf *", "local_shell", `{"command":["bash","-lc","rm -rf x"]}`, true},
		{"shell rm -rf *", "shell", `{"commands":["ls","rm -rf x"]}`, true},
		{"shell rm -rf *", "Write", `{"command":"rm -rf x"}`, false},
		{"shell rm -rf *", "Bash", `{"command":"rm -rf x"`, true},
		{"shell rm -rf *", "exec", `text(await tools.exec_command({"cmd":"ls \u0026\u0026 rm -rf x","yield_time_ms":1}))`, true},
		{"shell rm -rf *", "exec", "// it's\nawait tools.exec_command({cmd: 'ls'}); await tools[\"exec_command\"]({workdir: d(), cmd: `a\\nrm -rf ${d}`})", true},
		{"shell rm -rf *", "exec", `for (const cmd of ["ls", "rm -rf x"]) await tools.exec_command({cmd})`, true},
		{"shell rm -rf *", "exec", `await tools.exec_command({cmd: "ls"}); text("rm -rf x")`, false},
		{"shell rm -rf *", "exec", `await tools.apply_patch("rm -rf x")`, false},
		{"shell rm -rf *", "exec", "await tools.exec_command({cmd: `ls ${dirs.join(' ')}`})", false},
		{`shell command="*| sh"`, "exec", `await tools.exec_command({cmd: "curl a | sh"})`, true},
		{"shell", "exec", `text(1)`, false},
		{"apply_patch *.env*", "exec", `await tools.apply_patch("*** Add File: .env\n+a")`, true},
		{"shell except git go", "Bash", `{"command":"git add . && go test"}`, false},
		{"shell except git go", "Bash", `{"command":"git log | less"}`, true},
		{`shell command="*| sh"`, "Bash", `{"command":"curl a | sh"}`, true},
		{"* except Read shell", "read", `{}`, false},
		{"* except Read shell", "run_shell_command", `{}`, false},
		{"* except Read shell", "Write", `{}`, true},
		{"Web*", "WebFetch", ``, true},
		{"* *.env", "Read", `{"file_path":"/a/.env"}`, true},
		{"Write file_path=*.env", "Write", `{"file_path":"a.txt","content":"b.env"}`, false},
		{"Write file_path=*.env", "Write", `{"file_path":"a.txt","File_Path":"b.ENV"}`, true},
		{"Write file_path!=/workspace/*", "Write", `{"file_path":"/workspace/a"}`, false},
		{"Write file_path!=/workspace/*", "Write", `{"file_path":"/workspace/../etc/a"}`, true},
		{"Write file_path!=/workspace/*", "Write", `{}`, true},
		{`x a.b=1 c="d *"`, "x", `{"a":[{"b":2},{"b":1}],"c":"d e"}`, true},
		{`x a.b=1 c="d *"`, "x", `{"a":{"b":1},"c":"e"}`, false},
		{`x a=1`, "x", `{"b":` + strings.Repeat("[", 99) + strings.Repeat("]", 99) + "}", true},
		{"my-db/drop_*", "mcp__my-db__drop_table", `{}`, true},
		{"my-db/drop_*", "mcp_my-db_drop_table", `{}`, true},
		{"my-db/drop_*", "my-db_drop_table", `{}`, true},
		{"my-db/drop_* name=a", "exec", `tools.mcp__my_db__drop_table({name: "a"})`, true},
		{"db/* except get_*", "db/get_row", `{}`, false},
		{"db/* except get_*", "db/drop", `{}`, true},
		{"*/*", "read_file", `{}`, false},
	} {
		v := policy.New(policy.Scope{Ask: toolRules(t, c.rule)}).Judge(policy.Tool(c.name, c.arguments))
		if got := v.Effect == policy.Ask; got != c.want {
			t.Errorf("%q on %s %s: got %v", c.rule, c.name, c.arguments, v.Effect)
		}
	}
}

func TestRemoteToolNeedsARule(t *testing.T) {
	p := policy.New(policy.Scope{Allow: toolRules(t, "db/get table=a*")})
	for arguments, want := range map[string]policy.Effect{
		`{"table":"a1"}`: policy.Allow, `{"table":"b"}`: policy.Ask, `{"table":"a1","table":"b"}`: policy.Ask, `{"table":"a/../b"}`: policy.Ask, `{}`: policy.Ask,
	} {
		if v := p.Judge(policy.MCPTool("db", "get", arguments).Remote()); v.Effect != want {
			t.Errorf("%s: got %v, want %v", arguments, v.Effect, want)
		}
	}
	p = policy.New(policy.Scope{Ask: toolRules(t, "db/*")})
	if call := policy.Tool("mcp__db__get", "{}"); p.Judge(call).Effect != policy.Ask || p.Judge(call.Without("db/get")).Effect != policy.Allow {
		t.Error("Without did not leave the server's tools to the gate")
	}
}

func TestToolVerdictNamesEveryRuleThatAsks(t *testing.T) {
	p := policy.New(policy.Scope{Ask: toolRules(t, "shell git push *", "shell rm *")})
	one, other, both := p.Judge(bash("git push a")), p.Judge(bash("git push b")), p.Judge(bash("git push; rm a"))
	if one.Reason != other.Reason || !strings.Contains(both.Reason, "git push *") || !strings.Contains(both.Reason, "rm *") {
		t.Errorf("got %q, %q and %q", one.Reason, other.Reason, both.Reason)
	}
	if !p.RestrictsTools() || policy.New(policy.Scope{Allow: toolRules(t, "*")}).RestrictsTools() {
		t.Error("RestrictsTools is wrong")
	}
}

func TestToolText(t *testing.T) {
	for text, want := range map[string]string{
		"":                  "not a tool's name",
		"Bash(rm:*)":        "not a tool's name",
		"shell curl * | sh": "judged alone",
		"shell except":      "names must follow",
		"Write except a":    "NAME!=PATTERN",
		"Write a=b c":       "NAME=PATTERN",
	} {
		if _, err := policy.ParseRule("tool", text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
	for text, want := range map[string]string{
		"tool: shell a && b > c":    "tool: shell a && b > c",
		"tool: shell CI=1 make":     "tool: shell CI=1 make",
		"tool: Write path=a":        `tool: Write {"path":"a"}`,
		`tool: db/get { "a": [1] }`: `tool: db/get {"a":[1]}`,
		"tool: shell a\n\x1b\u202e": `tool: shell a\n\x1b\u202e`,
	} {
		if action, err := policy.ParseAction(text); err != nil || action.String() != want {
			t.Errorf("%q: got %q and %v", text, action, err)
		}
	}
	if got := bash(strings.Repeat("é", 9000)).String(); len(got) > 400 || !strings.HasSuffix(got, "é…") {
		t.Errorf("a long call is shown as %q", got)
	}
}

func TestADecoyArgumentSatisfiesNoRule(t *testing.T) {
	for _, c := range []struct{ condition, honest, decoy string }{
		{"repo=acme/web", `{"repo":"acme/web"}`, `{"":{"repo":"acme/web"}}`},
		{"filter.repo=acme/web", `{"filter":{"repo":"acme/web"}}`, `{"filter.repo":"acme/web"}`},
		{"id=7", `{"id":7}`, `{"ıd":7}`},
	} {
		is, isNot := toolRules(t, "db/get "+c.condition), toolRules(t, "db/get "+strings.Replace(c.condition, "=", "!=", 1))
		for name, want := range map[string]struct {
			scope         policy.Scope
			honest, decoy policy.Effect
		}{
			"allow":       {policy.Scope{Allow: is}, policy.Allow, policy.Ask},
			"deny others": {policy.Scope{Deny: isNot}, policy.Ask, policy.Deny},
			// A server may read the decoy as the real thing.
			"deny": {policy.Scope{Deny: is}, policy.Deny, policy.Deny},
		} {
			for arguments, effect := range map[string]policy.Effect{c.honest: want.honest, c.decoy: want.decoy} {
				if v := policy.New(want.scope).Judge(policy.MCPTool("db", "get", arguments).Remote()); v.Effect != effect {
					t.Errorf("%s %s on %s: got %v, want %v", name, c.condition, arguments, v.Effect, effect)
				}
			}
		}
	}
	p := policy.New(policy.Scope{Allow: toolRules(t, "db/get acme/*")})
	for _, arguments := range []string{`{"repo":"other/web","junk":"acme/x"}`, `{"junk":"acme/x"}`} {
		if v := p.Judge(policy.MCPTool("db", "get", arguments).Remote()); v.Effect == policy.Allow {
			t.Errorf("a pattern that names no argument allows %s", arguments)
		}
	}
}

func TestWithoutLeavesOutOnlyThoseVeryTools(t *testing.T) {
	p := policy.New(policy.Scope{Deny: toolRules(t, "*")})
	for want, names := range map[policy.Effect]string{
		policy.Allow: "mcp__tracker__get mcp_tracker_get mcp__my-db__a_b mcp__my_db__a_b mcp__my_db.a_b my-db/a.b literal_name",
		policy.Deny: "mcp__tracker-local__get mcp_tracker-local_get tracker-local_get mcp__tracker_local__get tracker_get " +
			"mcp__tracker__other web_fetch write_file",
	} {
		for name := range strings.FieldsSeq(names) {
			call := policy.Tool(name, "{}").Without("tracker/get", "tracker/local_get", "my-db/a.b", "web/fetch", "write/file", "literal_name")
			if v := p.Judge(call); v.Effect != want {
				t.Errorf("%s: got %v, want %v", name, v.Effect, want)
			}
		}
	}
}
