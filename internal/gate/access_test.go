package gate

import (
	"testing"

	"github.com/sluice-run/sluice/policy"
)

func TestP4AGrantAnswersThePolicyAndNoOtherReasonToAsk(t *testing.T) {
	w := newWorld(t, echo, asking, "deny POST https://example.com/never")
	w.rules.Access = func(string, policy.Action) string { return "granted-1" }
	w.rules.Sent = func(action string) string {
		return map[string]string{"POST https://example.com/again": "It was sent before."}[action]
	}
	w.rules.Hint = "Ask for it.\n"
	w.gate.Open(w.rules)

	w.want(w.do("POST https://example.com/new", "ten"), 200, "got ten")
	if r := w.records.all()[0]; r.Approval != "granted-1" {
		t.Errorf("the journal has %+v", r)
	}
	w.want(w.do("POST https://example.com/never", "ten"), 403, "\".\nAsk for it.\n")

	go func() { (<-w.desk.asked).decide("no") }()
	w.want(w.do("POST https://example.com/again", "ten"), 403, "again: no\n")
	w.wantSent(1)
}
