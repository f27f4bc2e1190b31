package policy_test

import (
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/sluice-run/sluice/policy"
)

func ExamplePolicy_Judge() {
	read, _ := policy.ParseRule("http", "GET https://billing.example.com/v1/**")
	p := policy.New(policy.Scope{Allow: []policy.Rule{read}})
	for _, text := range []string{"GET https://billing.example.com/v1/invoices", "POST https://billing.example.com/v1/refunds"} {
		a, _ := policy.ParseAction(text)
		fmt.Println(p.Judge(a).Reason)
	}
	// Output:
	// This request is allowed under the task layer's allow rule "http: GET https://billing.example.com/v1/**".
	// This request needs approval under the task layer's "otherwise: ask", as none of its rules covers it.
}

func TestP4StrictestLayerWins(t *testing.T) {
	const h = " https://h.example"
	task := policy.New(policy.Scope{
		Allow: rules(t, "http: *"+h+"/v1/**"),
		Ask:   rules(t, "http: POST"+h+"/v1/**", "change: go.mod"),
		Deny:  rules(t, "http: *"+h+"/v1/keys"),
	}).Narrow("operator", policy.Scope{
		Allow: rules(t, "http: * https://*"),
		Ask:   rules(t, "http: *"+h+"/*/refunds"),
		Deny:  rules(t, "http: DELETE"+h, "change: secrets/**"),
	})
	step := task.Narrow("step", policy.Scope{Allow: rules(t, "http: GET"+h+"/v1/a"), Otherwise: new(policy.Deny)})
	do := func(text string) policy.Action { return action(t, text) }

	for _, c := range []struct {
		policy  policy.Policy
		actions []policy.Action
		want    string
		askedBy []string
	}{
		{task, []policy.Action{do("GET" + h + "/v1/a")}, "allow|task|http: *" + h + "/v1/**", nil},
		{task, []policy.Action{do("POST" + h + "/v1/a")}, "ask|task|http: POST" + h + "/v1/**", []string{"task"}},
		{task, []policy.Action{do("POST" + h + "/v1/keys")}, "deny|task|http: *" + h + "/v1/keys", nil},
		{task, []policy.Action{do("GET" + h + "/v2")}, "ask|task|otherwise: ask", []string{"task"}},
		{task, []policy.Action{do("DELETE" + h + "/v1/a")}, "deny|operator|http: DELETE" + h + "/**", nil},
		{task, []policy.Action{do("GET" + h + "/v2/refunds")}, "ask|operator|http: *" + h + "/*/refunds", []string{"task", "operator"}},
		{task, []policy.Action{do("GET" + h + "/v1/refunds"), do("change: go.mod")}, "ask|operator|http: *" + h + "/*/refunds", []string{"task", "operator"}},
		{task, []policy.Action{do("change: go.mod"), do("change: secrets/a")}, "deny|operator|change: secrets/**", nil},
		{step, []policy.Action{do("GET" + h + "/v1/a")}, "allow|task|http: *" + h + "/v1/**", nil},
		{step, []policy.Action{do("GET" + h + "/v1/b")}, "deny|step|otherwise: deny", nil},
		{step, []policy.Action{do("change: main.go")}, "allow||", nil},
		{step, []policy.Action{do("GET http://other.example/").Implied()}, "allow||", nil},
		{step, []policy.Action{do("GET" + h + "/v1/keys").Implied()}, "deny|task|http: *" + h + "/v1/keys", nil},
		{step, []policy.Action{do("GET" + h + "/v2/refunds").Implied()}, "ask|operator|http: *" + h + "/*/refunds", []string{"operator"}},
	} {
		v := c.policy.Judge(c.actions...)
		if got := fmt.Sprintf("%s|%s|%s", v.Effect, v.Layer, v.Rule); got != c.want || !slices.Equal(v.AskedBy, c.askedBy) {
			t.Errorf("%v: got %s asked by %v, want %s asked by %v", c.actions, got, v.AskedBy, c.want, c.askedBy)
		}
		if v.Reason == "" || !strings.Contains(v.Reason, v.Layer) || !strings.Contains(v.Reason, v.Rule) {
			t.Errorf("%v: the reason %q does not name the layer and the rule", c.actions, v.Reason)
		}
	}
}

func TestZeroValuesDeny(t *testing.T) {
	get := action(t, "GET https://h.example/")
	all := policy.Scope{Otherwise: new(policy.Allow)}
	open := policy.New(all)
	if v := open.Judge(get); v.Effect != policy.Allow {
		t.Fatalf("the open policy gave %+v", v)
	}
	for name, v := range map[string]policy.Verdict{
		"zero policy":          policy.Policy{}.Judge(get),
		"narrowed zero policy": policy.Policy{}.Narrow("a", all).Judge(get),
		"no action":            open.Judge(),
		"zero action":          open.Judge(get, policy.Action{}),
		"implied zero action":  open.Judge(policy.Action{}.Implied()),
		"path outside":         open.Judge(policy.Change("a/../../b")),
		"zero deny rule":       open.Narrow("a", policy.Scope{Deny: []policy.Rule{{}}}).Judge(get),
		"zero allow rule":      open.Narrow("a", policy.Scope{Allow: []policy.Rule{{}}, Otherwise: new(policy.Deny)}).Judge(get),
		"unknown effect":       open.Narrow("a", policy.Scope{Otherwise: new(policy.Effect(7))}).Judge(get),
	} {
		if v.Effect != policy.Deny || v.Reason == "" {
			t.Errorf("%s: %+v", name, v)
		}
	}
}

func TestP4PoliciesShareNothing(t *testing.T) {
	get := action(t, "GET https://h.example/")
	base := policy.New(policy.Scope{}).Narrow("a", policy.Scope{}).Narrow("b", policy.Scope{})
	scope := policy.Scope{Deny: rules(t, "http: GET https://h.example")}
	narrowed := base.Narrow("c", scope)
	base.Narrow("d", policy.Scope{})
	scope.Deny[0] = rules(t, "change: a")[0]
	if narrowed.Judge(get).Effect != policy.Deny || base.Judge(get).Effect != policy.Ask {
		t.Errorf("narrowed: %+v, base: %+v", narrowed.Judge(get), base.Judge(get))
	}
}

func TestVerdictJSON(t *testing.T) {
	want := policy.Verdict{Effect: policy.Ask, Layer: "task", Rule: "r", Reason: "why", AskedBy: []string{"task"}}
	data, err := json.Marshal(want)
	if err != nil || string(data) != `{"verdict":"ask","layer":"task","rule":"r","reason":"why","asked_by":["task"]}` {
		t.Fatalf("%s, %v", data, err)
	}
	var got policy.Verdict
	if err := json.Unmarshal(data, &got); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("%+v, %v", got, err)
	}
	if err := json.Unmarshal([]byte(`{"verdict":"yes"}`), &got); err == nil || got.Effect != policy.Deny {
		t.Errorf("an unknown effect gave %v, %v", got.Effect, err)
	}
}
