package gate

import (
	"slices"
	"testing"

	"github.com/sluice-run/sluice/internal/journal"
	"github.com/sluice-run/sluice/policy"
)

// doubter makes every request ask, and checks it once it may go.
type doubter func() error

func (d doubter) Claim(string, policy.URL) Claim {
	return Claim{Reading: &Reading{Confirm: d, Asks: []Leak{{Layer: "operator", Reason: "It could leak."}}}}
}

func TestP5AProtocolsLastCheckWaitsForTheApproval(t *testing.T) {
	w := newWorld(t, echo, anything...)
	var checks list[bool]
	var outcome error
	w.rules.Protocols = []Protocol{doubter(func() error {
		checks.add(slices.ContainsFunc(w.records.all(), func(r journal.Record) bool { return r.Kind == journal.KindRequest }))
		return outcome
	})}
	w.gate.Open(w.rules)
	send := func(refusal string) answer {
		c := w.start(w.request("POST https://example.com/", "a"))
		(<-w.desk.asked).decide(refusal)
		return c.answer()
	}
	w.want(send("not now"), 403, "not now")
	outcome = Refusal("it has moved")
	w.want(send(""), 403, "it has moved")
	w.wantSent(0)
	outcome = nil
	w.want(send(""), 200, "got a")
	if got := checks.all(); !slices.Equal(got, []bool{true, true}) {
		t.Errorf("whether each check came after a record: %v", got)
	}
}
