package taskfile_test

import (
	"fmt"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/sluice-run/sluice/internal/task"
	"github.com/sluice-run/sluice/internal/taskfile"
	"github.com/sluice-run/sluice/policy"
)

func parse(t *testing.T, text string) *taskfile.File {
	t.Helper()
	f, err := taskfile.Parse("task.yml", []byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return f
}

func rule(t *testing.T, kind, text string) []policy.Rule {
	t.Helper()
	r, err := policy.ParseRule(kind, text)
	if err != nil {
		t.Fatal(err)
	}
	return []policy.Rule{r}
}

const full = `env: &env {GO: 1.20, MODE: 0755, EMPTY: }
steps:
  - run: true
  - name: Run the tests
    run: |
      cat <<-END
      	indented
      END
    dir: ./server/
    env: {<<: *env, GO: 1.30}
    scope: {otherwise: deny}
credentials: [billing, read-only]
scope:
  allow:
    - http: "* https://BILLING.example.com/v1/**"
  ask:
    - http: POST https://billing.example.com/v1/refunds
  deny:
    - change: migrations/**
  otherwise: ask
approve: [start, publish]
limits: {cpus: 4, memory: 0.3G, disk: 2048Mi, time: 1d, processes: 64, output: 1M}
isolation: VM
publish: {title: Fix the bug, body: "a\nb", draft: false}
`

func TestEveryKey(t *testing.T) {
	want := &taskfile.File{
		Env: map[string]string{"GO": "1.20", "MODE": "0755", "EMPTY": ""},
		Steps: []taskfile.Step{{Name: "step-1", Run: "true"}, {
			Name:  "Run the tests",
			Run:   "cat <<-END\n\tindented\nEND\n",
			Dir:   "server",
			Env:   map[string]string{"GO": "1.30", "MODE": "0755", "EMPTY": ""},
			Scope: &policy.Scope{Otherwise: new(policy.Deny)},
		}},
		Credentials: []string{"billing", "read-only"},
		Scope: policy.Scope{
			Allow:     rule(t, "http", "* https://billing.example.com/v1/**"),
			Ask:       rule(t, "http", "POST https://billing.example.com/v1/refunds"),
			Deny:      rule(t, "change", "migrations/**"),
			Otherwise: new(policy.Ask),
		},
		ApproveStart:   true,
		ApprovePublish: true,
		Limits:         taskfile.Limits{CPUs: 4, Memory: 308 << 20, Disk: 2 << 30, Time: 24 * time.Hour, Processes: 64, Output: 1 << 20, Sent: 1 << 30, Asks: 50, SubTasks: 10, Budget: task.Spend{Cost: 20 * task.Dollar, Tokens: 100_000_000}},
		Isolation:      "vm",
		Publish:        taskfile.Publish{Title: "Fix the bug", Body: "a\nb"},
	}
	for _, text := range []string{full, "\ufeff" + strings.ReplaceAll(full, "\n", "\r\n")} {
		if got := parse(t, text); !reflect.DeepEqual(got, want) {
			t.Errorf("got  %+v\nwant %+v", got, want)
		}
	}
}

func TestDefaults(t *testing.T) {
	want := &taskfile.File{
		Steps:   []taskfile.Step{{Name: "step-1", Run: "make"}},
		Limits:  taskfile.Limits{CPUs: 2, Memory: 2 << 30, Disk: 10 << 30, Time: 30 * time.Minute, Processes: 1024, Output: 256 << 20, Sent: 1 << 30, Asks: 50, SubTasks: 10, Budget: task.Spend{Cost: 20 * task.Dollar, Tokens: 100_000_000}},
		Publish: taskfile.Publish{Draft: true},
	}
	for _, rest := range []string{"", "scope:\nlimits:\npublish:\napprove:\ncredentials:\n"} {
		if got := parse(t, "steps: [run: make]\n"+rest); !reflect.DeepEqual(got, want) {
			t.Errorf("%q: got %+v", rest, got)
		}
	}
	if f := parse(t, "steps: [run: make]\napprove: publish"); f.ApproveStart || !f.ApprovePublish {
		t.Errorf("approve: publish gave %+v", f)
	}
}

func TestDir(t *testing.T) {
	for dir, want := range map[string]string{".": "", "/workspace": "", "/workspace/a/b": "a/b", "a/../b": "b", "..a": "..a"} {
		if got := parse(t, "steps: [{run: a, dir: "+dir+"}]").Steps[0].Dir; got != want {
			t.Errorf("%s is %q, want %q", dir, got, want)
		}
	}
}

func TestP4Layers(t *testing.T) {
	f := parse(t, full)
	ceiling := &policy.Scope{Deny: rule(t, "http", "DELETE https://billing.example.com")}
	for _, c := range []struct {
		ceiling      *policy.Scope
		step         int
		method, want string
	}{
		{nil, -1, "DELETE", "allow task"},
		{ceiling, -1, "DELETE", "deny operator"},
		{ceiling, 0, "DELETE", "deny operator"},
		{ceiling, 0, "GET", "allow task"},
		{ceiling, 1, "GET", `deny step "Run the tests"`},
		{nil, 2, "GET", "deny "},
		{nil, -2, "GET", "deny "},
	} {
		action, err := policy.ParseAction(c.method + " https://billing.example.com/v1/a")
		if err != nil {
			t.Fatal(err)
		}
		if v := f.Policy(c.ceiling, c.step).Judge(action); v.Effect.String()+" "+v.Layer != c.want {
			t.Errorf("%s in step %d: %+v, want %s", c.method, c.step, v, c.want)
		}
	}
}

func TestEachFaultIsOneError(t *testing.T) {
	const ok = "steps: [run: a]\n"
	manyValues := "env:\n  A: &v " + strings.Repeat("x", 64<<10) + "\n"
	for i := range 8 {
		manyValues += fmt.Sprintf("  A%d: *v\n", i)
	}
	cases := map[string]string{
		"":                     "1:1: the task has no steps",
		"steps: []":            "1:8: the task has no steps",
		"- run: a":             "1:1: the file must hold keys",
		"step: [run: a]":       `1:1: unknown key "step" in the file; did you mean "steps"?`,
		"steps: {run: a}":      `1:8: "steps" must be a list`,
		"steps: [make]":        "1:9: a step is a set of keys",
		"steps: [rnu: a]":      `did you mean "run"?`,
		"steps: [name: a]":     "nothing to do",
		"steps: [run: ' ']":    `"run" has no value`,
		"steps: [run: [a, b]]": "not a list",
		"steps: [{run: a, name: step-2}, run: b]": `also named "step-2"`,
		`steps: [{run: a, name: "a\nb"}]`:         "one printable line",
		`steps: [{run: a, name: "a\u202eb"}]`:     "one printable line",
		"steps: [{run: a, dir: a/../..}]":         "out of the workspace",
		"steps: [{run: a, dir: /workspace2}]":     "out of the workspace",
		"steps: [{run: a, dir: /workspace/..}]":   "out of the workspace",
		`steps: [{run: a, dir: a\b}]`:             "backslash",

		ok + "env: {1A: b}":                                  "2:7: \"1A\" is not a variable's name",
		ok + "env: {SLUICE_TASK: b}":                         "reserved",
		ok + "env: {A: [b]}":                                 `"A" must be text`,
		ok + "env: [A=b]":                                    "must hold keys",
		ok + "credentials: [Billing]":                        "lower-case",
		ok + "credentials: [a, a]":                           "named twice",
		ok + "credentials: [a-b, a_b]":                       "both be SLUICE_CREDENTIAL_A_B",
		ok + "credentials: [github]":                         "reserved",
		ok + "credentials: {a: b}":                           "only names",
		ok + "approve: [merge]":                              "use start or publish",
		ok + "scope: {otherwise: allow}":                     "use ask or deny",
		ok + "scope: {deny: [GET https://h.example]}":        "one kind with its text",
		ok + "scope: {deny: [{change: a, http: b}]}":         "one kind with its text",
		ok + "scope: {deny: [https: GET https://h.example]}": `did you mean "http"?`,
		ok + "scope: {deny: [http: GET h.example]}":          "2:22: the URL does not start with",
		ok + "scope: {allow: [tool: Bash(ls)]}":              "is not a tool's name",
		ok + "limits: {memory: 255MiB}":                      "from 256 MiB to 1 TiB",
		ok + "limits: {disk: 63MiB}":                         "from 64 MiB to 4 TiB",
		ok + "limits: {cpus: 0}":                             "from 1 to 128",
		ok + "limits: {time: 31d}":                           "from 1s to 30d",

		"steps: [" + strings.Repeat("run: a,", 201) + "]":                  "more than 200 steps",
		"steps: [run: " + strings.Repeat("a", 256<<10+1) + "]":             "longer than 256 KiB",
		ok + "env: {A: " + strings.Repeat("a", 64<<10+1) + "}":             "longer than 64 KiB",
		ok + "publish: {title: " + strings.Repeat("é", 257) + "}":          "longer than 256 characters",
		ok + "scope: {deny: [" + strings.Repeat("change: a,", 1001) + "]}": "more than 1000 rules",
		ok + manyValues: "more than 512 KiB",
	}
	cases[ok+"on: {issue: }"] = "names no label"
	cases[ok+"on: {issue: {label: []}}"] = "from 1 to 20 labels"
	cases[ok+"on: {pull_request: {label: "+strings.Repeat("a", 51)+"}}"] = "longer than 50"
	for _, cost := range []string{"0", "$-1", "€5", "1e3", "$2000000", "NaN"} {
		cases[ok+"limits: {cost: "+cost+"}"] = "write US dollars"
	}
	for _, tokens := range []string{"0", "-1", "5x", "2000B"} {
		cases[ok+"limits: {tokens: "+tokens+"}"] = "write a count"
	}
	for text, want := range cases {
		f, err := taskfile.Parse("task.yml", []byte(text))
		if f != nil || err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "\n") {
			t.Errorf("%.80q: %v; want one error with %s", text, err, want)
		}
	}
}

func TestFileAtTheLimits(t *testing.T) {
	script := strings.Repeat("a", 256<<10)
	f := parse(t, "steps: ["+strings.Repeat("run: a,", 199)+"run: "+script+"]")
	if last := f.Steps[len(f.Steps)-1]; last.Name != "step-200" || last.Run != script {
		t.Errorf("the last step is %s, with %d bytes", last.Name, len(last.Run))
	}
}

func TestAllFaultsAtOnce(t *testing.T) {
	_, err := taskfile.Parse("task.yml", []byte("steps:\n  - &s {run: a, dri: b}\n  - *s\nlimits:\n  memory: 2\n"))
	want := `task.yml:2:17: unknown key "dri" in "steps"; did you mean "dir"?
task.yml:5:11: "memory" cannot be "2"; write a size with a unit, such as 512MiB or 1.5GiB`
	if err == nil || err.Error() != want {
		t.Errorf("got:\n%v", err)
	}
}
