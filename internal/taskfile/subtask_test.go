package taskfile_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/sluice-run/sluice/internal/taskfile"
	"github.com/sluice-run/sluice/policy"
)

const delegating = `
credentials: [billing, reports]
approve: [start, publish]
scope:
  allow: [{http: "* https://a.test/**"}, {http: GET https://b.test/**}]
  deny: [{http: DELETE https://a.test/**}]
setup: [{run: make}]
steps:
  - name: script
    run: x
    root: true
    scope: {ask: [{http: POST https://a.test/x}], deny: [{http: GET https://b.test/y}]}
  - {name: fix, agent: claude-code, prompt: fix}
  - {name: review, agent: codex, prompt: review}
`

func parseDelegating(t *testing.T) *taskfile.File {
	t.Helper()
	f, err := taskfile.Parse("task.yml", []byte(delegating))
	if err != nil {
		t.Fatal(err)
	}
	return f
}

func TestP4NoRequestGivesASubTaskMoreThanItsStep(t *testing.T) {
	random := rand.New(rand.NewPCG(4, 9))
	pick := func(from ...string) string { return from[random.IntN(len(from))] }
	rules := func() (texts []string) {
		for range random.IntN(3) {
			texts = append(texts, fmt.Sprintf("http: %s https://%s.test/%s", pick("*", "GET", "POST"), pick("a", "b", "c"), pick("**", "x", "y")))
		}
		return texts
	}
	ceiling, narrowed := &policy.Scope{Otherwise: new(policy.Allow)}, 0
	for range 300 {
		above, step := parseDelegating(t), 1
		for depth := range taskfile.MaxDepth {
			request := taskfile.SubTask{Run: "x", Allow: rules(), Ask: rules(), Deny: rules(), Otherwise: pick("", "ask", "deny")}
			below, err := above.Delegate(step, fmt.Sprint("sub-task ", depth), request)
			if err != nil {
				t.Fatal(err)
			}
			for range 20 {
				action, _ := policy.ParseAction(fmt.Sprintf("%s https://%s.test/%s", pick("GET", "POST", "DELETE"), pick("a", "b", "c"), pick("x", "y")))
				parent, child := above.Policy(ceiling, step).Judge(action), below.Policy(ceiling, 1).Judge(action)
				unasked := slices.ContainsFunc(parent.AskedBy, func(layer string) bool { return !slices.Contains(child.AskedBy, layer) })
				if child.Effect > parent.Effect || child.Effect == policy.Ask && unasked {
					t.Fatalf("with %+v, %s: the parent has %+v and the child %+v", request, action, parent, child)
				}
				if child.Effect < parent.Effect {
					narrowed++
				}
			}
			above = below
		}
	}
	if narrowed == 0 {
		t.Error("no sub-task's own scope counted")
	}
}

func TestASubTasksStep(t *testing.T) {
	for _, c := range []struct {
		from    int
		request taskfile.SubTask
		want    string
	}{
		{1, taskfile.SubTask{Run: "ls"}, `ls; implies ""; [billing reports]`},
		{2, taskfile.SubTask{Run: "ls", Credentials: []string{"reports"}}, `ls; implies ""; [reports]`},
		{3, taskfile.SubTask{Prompt: "go", NoCredentials: true}, `codex: go; implies "openai"; []`},
		{2, taskfile.SubTask{Prompt: "go", Agent: "review"}, `codex: go; implies ""; [billing reports]`},
		{1, taskfile.SubTask{Prompt: "go"}, `claude-code: go; implies ""; [billing reports]`},
		{0, taskfile.SubTask{Run: "ls"}, "cannot delegate"},
		{1, taskfile.SubTask{}, "either a prompt"},
		{1, taskfile.SubTask{Run: "ls", Prompt: "go"}, "either a prompt"},
		{1, taskfile.SubTask{Run: "a\x00"}, "zero byte"},
		{1, taskfile.SubTask{Run: strings.Repeat("a", taskfile.MaxPrompt+1)}, "more than 256 KiB"},
		{1, taskfile.SubTask{Run: "ls", Name: "../x"}, "is not a name"},
		{1, taskfile.SubTask{Prompt: "go", Agent: "gemini"}, "name one of claude-code, codex"},
		{1, taskfile.SubTask{Run: "ls", Credentials: []string{"admin"}}, `has no credential "admin"`},
		{1, taskfile.SubTask{Run: "ls", Allow: []string{"GET https://a.test/"}}, "is not a rule"},
		{1, taskfile.SubTask{Run: "ls", Deny: []string{"http: FETCH https://a.test/"}}, "not a known HTTP method"},
		{1, taskfile.SubTask{Run: "ls", Ask: []string{"change: **"}}, "publishes nothing"},
		{1, taskfile.SubTask{Run: "ls", Otherwise: "allow"}, "use ask or deny"},
	} {
		sub, err := parseDelegating(t).Delegate(c.from, "sub", c.request)
		got := fmt.Sprint(err)
		if err == nil {
			step := sub.Steps[1]
			got = fmt.Sprintf("%s; implies %q; %v", step.Text(), step.ImpliedProvider(), sub.Credentials)
			if len(sub.Steps) != 2 || step.Root || sub.ApproveStart || sub.ApprovePublish {
				t.Errorf("%+v gave %+v", c.request, sub)
			}
		}
		if !strings.Contains(got, c.want) {
			t.Errorf("%.200v from step %d: %s, want %s", c.request, c.from, got, c.want)
		}
	}
}

func TestP10ASubTasksRulesAreBoundedInAll(t *testing.T) {
	long := strings.Repeat("a", 1000)
	for _, c := range []struct {
		rule string
		most int
	}{{"tool: * *" + long + "b", 2}, {"http: GET https://a.test/" + long, 15}} {
		for _, n := range []int{c.most, c.most + 1} {
			request := taskfile.SubTask{Ask: []string{c.rule}, Deny: slices.Repeat([]string{c.rule}, n-1)}
			if err := request.CheckSize(); (err != nil) != (n > c.most) {
				t.Errorf("%d of %.20q: %v", n, c.rule, err)
			}
		}
	}
}
