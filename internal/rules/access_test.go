package rules_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/sluice-run/sluice/internal/config"
	"github.com/sluice-run/sluice/internal/rules"
	"github.com/sluice-run/sluice/internal/task"
	"github.com/sluice-run/sluice/internal/taskfile"
	"github.com/sluice-run/sluice/policy"
)

const accessTask = `
scope:
  allow: [{http: GET https://docs.test/**}, {github: read acme/*}]
  ask: [{http: POST https://pay.test/refunds}, {tcp: "db.test:5432"}, {github: read self}]
  deny: [{http: DELETE https://pay.test/**}, {http: "* https://evil.test"}, {github: comment self}]
steps:
  - run: x
  - {name: shut, run: x, scope: {otherwise: deny}}
  - {name: wary, run: x, scope: {otherwise: ask}}`

func weigh(t *testing.T, step int, text string) (rules.Weighed, func(step int) policy.Policy, error) {
	t.Helper()
	file, err := taskfile.Parse("task.yml", []byte(accessTask))
	if err != nil {
		t.Fatal(err)
	}
	cfg, err := config.Parse("sluice.yml", []byte(`{packages: {npm: ["https://npm.test/r"]}, ceiling: {ask: [{http: "* https://hr.test"}, {http: GET https://pay.test/cards}]}}`))
	if err != nil {
		t.Fatal(err)
	}
	in := func(step int) policy.Policy { return file.Policy(cfg.Ceiling, step) }
	rule, err := rules.ParseRequested(text)
	if err != nil {
		return rules.Weighed{}, in, err
	}
	w, err := rules.Setting{Registries: cfg.Packages, Own: "acme/web"}.Weigh(in(step), rule)
	return w, in, err
}

func TestARequestedRuleIsWeighedAsAWhole(t *testing.T) {
	const asks = "allowed false, asked by [task], denied []"
	for _, c := range []struct {
		step       int
		rule, want string
	}{
		{0, "http: get https://DOCS.test/guide/*", "allowed true, asked by [], denied []"},
		{0, "http: GET https://docs.test:*", asks},
		{0, "http: GET https://*", asks},
		{0, "http: GET https://*:*/**?page=*", asks},
		{0, "http: * https://docs.test", "allowed true, asked by [task], denied []"},
		{0, "http: GET https://hr.test/people/**", "asked by [operator task]"},
		{0, "http: * https://pay.test", `asked by [task], denied [the task layer denies "http: DELETE https://pay.test/**"]`},
		{0, "http: GET https://evil.test/a", "allowed false, asked by [], denied [the task layer denies"},
		{1, "http: GET https://new.test", `asked by [], denied [the step "shut" layer has "otherwise: deny"]`},
		{0, "github: read acme/lib", "allowed true, asked by []"},
		{0, "github: * *", asks},
		{0, "github: push acme/lib bot/* main", asks},
		{0, "github: comment acme/web", `asked by [], denied [the task layer denies "github: comment self"]`},
		{0, "aws: s3:Get* arn:aws:s3:::reports/*", asks},
		{0, "aws: *", asks},
		{0, "model: * except big-*", asks},
		{0, "packages: npm", asks},
		{0, "tcp: db.test:5432", asks},
		{0, "tcp: other.test:5432", "asked by [], denied [no rule of the task's scope"},
		{0, "model-tool: anthropic web_search", "asked by [], denied [no rule of the task's scope"},
		{0, "tcp: *.test:5432", "no wildcard"},
		{0, "packages: go", "no registry for go"},
		{0, "change: .github/**", "cannot be asked for ahead"},
		{0, "GET https://new.test", "starts with its kind"},
		{0, "http: GET https://new.test\nhttp: GET https://evil.test", "one method and one URL"},
		{0, "http: GET https://new.test/" + strings.Repeat("é", 200), "the limit is 500"},
	} {
		w, _, err := weigh(t, c.step, c.rule)
		got := fmt.Sprintf("allowed %t, asked by %v, denied %v", w.Allowed, w.Layers, w.Denials)
		if err != nil {
			got = err.Error()
		}
		if !strings.Contains(got, c.want) {
			t.Errorf("%s: got %s, want %s", c.rule, got, c.want)
		}
	}
}

func TestP4AGrantAnswersOnlyWhatItsCardNamed(t *testing.T) {
	for _, c := range []struct {
		rule   string
		step   int
		action string
		want   bool
	}{
		{"http: * https://pay.test", 0, "POST https://pay.test/orders", true},
		{"http: * https://pay.test", 0, "POST https://pay.test.evil.test/orders", false},
		{"http: * https://pay.test", 0, "DELETE https://pay.test/orders", false},
		{"http: * https://pay.test", 0, "POST https://pay.test/refunds", false},
		{"http: * https://pay.test", 0, "GET https://pay.test/cards", false},
		{"http: * https://pay.test", 1, "POST https://pay.test/orders", false},
		{"http: * https://pay.test", 2, "POST https://pay.test/orders", false},
		{"http: POST https://pay.test/refunds", 0, "POST https://pay.test/refunds", true},
		{"http: GET https://pay.test/v1/*", 0, "GET https://pay.test/v1/a%2Fb", false},
		{"tcp: db.test:5432", 0, "tcp: db.test:5432", true},
	} {
		w, in, err := weigh(t, 0, c.rule)
		action, invalid := policy.ParseAction(c.action)
		if err != nil || invalid != nil {
			t.Fatal(err, invalid)
		}
		ask := task.Ask{Grant: &w.Grant, Layers: w.Layers}
		if got := rules.Covers(ask, in(c.step), action); got != c.want {
			t.Errorf("%s covers %s in step %d: got %t", c.rule, c.action, c.step, got)
		}
		if ask.Layers = []string{"another"}; rules.Covers(ask, in(c.step), action) {
			t.Errorf("%s is covered by other approvers than its own", c.action)
		}
		if ask.Layers, w.Grant.Rule = w.Layers, "http: GET https://else.test/**"; rules.Covers(ask, in(c.step), action.Implied()) {
			t.Errorf("%s, as it is implied, is covered by any rule", c.action)
		}
	}
}
