package workflows_test

import (
	"crypto/ed25519"
	"strings"
	"testing"
	"time"

	"github.com/sluice-run/sluice/internal/task"
)

// resolved checks how the asks were closed, in order.
func (s *story) resolved(want string) {
	s.t.Helper()
	var got []string
	for _, r := range s.resolutions {
		word := "expired"
		if r.Decision != nil {
			decision, _ := r.Decision.Unverified()
			word, _, _ = strings.Cut(decision.Text(), " ")
		}
		got = append(got, word)
	}
	if strings.Join(got, " ") != want {
		s.t.Errorf("the asks were %v, want %s", got, want)
	}
}

func TestAQuickAnswerNeedsNoParking(t *testing.T) {
	s := parkingStory(t)
	s.decide(time.Second, s.ask(1), true)
	s.run(task.Succeeded)
	s.went(opening + "Resolve RunStep " + closing)
}

func TestAStepGoesOnWhateverTheAnswer(t *testing.T) {
	for want, approve := range map[string]bool{"approved": true, "denied": false} {
		s := parkingStory(t)
		s.decide(time.Hour, s.ask(1), approve)
		s.run(task.Succeeded)
		s.went(parking)
		s.resolved(want)
	}
}

func TestSilenceExpiresAnAsk(t *testing.T) {
	s := parkingStory(t)
	asked := s.env.Now()
	if waited := s.run(task.Succeeded).Ended.Sub(asked); waited < expiry || waited > expiry+time.Hour {
		t.Errorf("it waited %s, want %s", waited, expiry)
	}
	s.went(parking)
	s.resolved("expired")
}

func TestABadAnswerLeavesTheWaitOpen(t *testing.T) {
	s := parkingStory(t)
	good := s.decision(s.ask(1)[0], true)
	_, stranger, _ := ed25519.GenerateKey(nil)
	otherContent, late := good, good
	otherContent.Digest, late.At = "another", good.At.Add(2*expiry)
	s.send(1*time.Hour, sign(t, stranger, good), "not signed")
	s.send(2*time.Hour, task.Signed[task.Decision]{Body: sign(t, key, good).Body}, "not signed")
	s.send(3*time.Hour, sign(t, key, otherContent), "something other")
	s.send(4*time.Hour, sign(t, key, s.decision(s.ask(2)[0], true)), "no longer waiting")
	s.send(5*time.Hour, sign(t, key, late), "expired")
	s.decide(6*time.Hour, s.ask(1), false)
	s.run(task.Succeeded)
	s.resolved("denied")
}

func TestEachAskIsDecidedOnceAndByItself(t *testing.T) {
	s := newStory(t)
	s.steps = []task.StepOutcome{{Asks: append(s.ask(1), s.ask(2)...)}}
	s.decide(time.Hour, s.ask(2), false)
	s.send(2*time.Hour, sign(t, key, s.decision(s.ask(2)[0], true)), "no longer waiting")
	s.run(task.Succeeded)
	s.resolved("denied expired")
	s.went(opening + "Park Revoke Resolve Resolve Admit Mint Restore RunStep " + closing)
}

func TestADecisionThatCannotBeRecordedLeavesTheWaitOpen(t *testing.T) {
	s := parkingStory(t)
	s.failures[task.ActivityResolve] = errPermanent
	s.send(time.Hour, sign(t, key, s.decision(s.ask(1)[0], true)), "it cannot be")
	s.env.RegisterDelayedCallback(func() { clear(s.failures) }, 2*time.Hour)
	s.run(task.Succeeded)
	s.resolved("expired")
}

func TestOnlyAYesPassesAGate(t *testing.T) {
	const published = opening + "Check Destroy Revoke Resolve "
	for _, c := range []struct {
		gate, answer string
		status       task.Status
		want         string
	}{
		{"start", "approved", task.Succeeded, "Plan Resolve Place Admit Mint Fetch Boot RunStep " + closing},
		{"start", "denied", task.Denied, "Plan Resolve End"},
		{"start", "expired", task.Denied, "Plan Resolve End"},
		{"publish", "approved", task.Succeeded, published + "Publish Revoke End"},
		{"publish", "denied", task.Denied, published + "End"},
		{"publish", "expired", task.Denied, published + "End"},
	} {
		t.Run(c.gate+" "+c.answer, func(t *testing.T) {
			s := newStory(t)
			if c.gate == "start" {
				s.plan.Asks = s.ask(1)
			} else {
				s.checked.Asks = s.ask(1)
			}
			if c.answer != "expired" {
				s.decide(time.Hour, s.ask(1), c.answer == "approved")
			}
			s.run(c.status)
			s.went(c.want)
			s.resolved(c.answer)
		})
	}
}
