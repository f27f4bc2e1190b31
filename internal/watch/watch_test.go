package watch_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sluice-run/sluice/internal/journal"
	"github.com/sluice-run/sluice/internal/task"
	"github.com/sluice-run/sluice/internal/watch"
)

// story writes a journal, on a clock of its own.
type story struct {
	watch.State
	now time.Time
	seq int64
}

func newStory() *story { return &story{now: time.Unix(1e9, 0)} }

func (s *story) after(d time.Duration, r journal.Record) {
	s.now, s.seq = s.now.Add(d), s.seq+1
	r.Time, r.Seq, r.Step = s.now, s.seq, "work"
	s.Apply(r)
}

// call has a model think for a while, and its command run.
func (s *story) call(command string, runs time.Duration) {
	s.after(8*time.Second, journal.Record{Kind: journal.KindToolCall, Tool: &journal.Tool{Name: "Bash", Content: fmt.Sprintf(`{"command":%q}`, command)}})
	s.after(runs, journal.Record{Kind: journal.KindToolResult, Tool: &journal.Tool{}})
}

func (s *story) request(d time.Duration, verdict, action, content string) {
	s.after(d, journal.Record{Kind: journal.KindRequest, Verdict: verdict, Action: action, Content: content})
}

func TestDefaults(t *testing.T) {
	const get, post, quick = "GET https://a.example/job", "POST https://a.example/rpc", 10 * time.Millisecond
	for name, c := range map[string]struct {
		times int
		each  func(s *story, i int)
		want  task.Symptom
	}{
		"one call over and over":   {20, func(s *story, _ int) { s.call("ls", quick) }, task.SymptomCalls},
		"three calls in turn":      {60, func(s *story, i int) { s.call(fmt.Sprint(i%3), quick) }, task.SymptomCalls},
		"a slow call without end":  {191, func(s *story, _ int) { s.call("make", time.Minute) }, task.SymptomCalls},
		"one request over again":   {1000, func(s *story, _ int) { s.request(quick, "allow", post, "a") }, task.SymptomRequests},
		"a scan":                   {100, func(s *story, i int) { s.request(quick, "deny", fmt.Sprint(get, i), "") }, task.SymptomRefusals},
		"uploads":                  {64, func(s *story, _ int) { s.Sent(post, 1<<20) }, task.SymptomSent},
		"tests between edits":      {500, func(s *story, i int) { s.call(fmt.Sprint("edit ", i), quick); s.call("make test", quick) }, ""},
		"an agent polling a job":   {150, func(s *story, _ int) { s.call("sleep 10", 10*time.Second); s.call("status", quick) }, ""},
		"a script polling an hour": {3600, func(s *story, _ int) { s.request(time.Second, "allow", get, "") }, ""},
		"installing packages":      {20_000, func(s *story, i int) { s.request(0, "allow", fmt.Sprint(get, i), ""); s.Sent(get, 600) }, ""},
		"calls with other bodies":  {5000, func(s *story, i int) { s.request(0, "allow", post, fmt.Sprint(i)) }, ""},
		"streamed bodies":          {5000, func(s *story, _ int) { s.request(0, "allow", post, journal.ContentUnread) }, ""},
		"refused telemetry":        {5000, func(s *story, _ int) { s.request(time.Second, "deny", post, "") }, ""},
	} {
		s := newStory()
		for i := range c.times {
			if reached := s.Reached(watch.Limits{}); reached != nil {
				t.Fatalf("%s: %v after %d", name, reached, i)
			}
			c.each(s, i)
		}
		if reached := s.Reached(watch.Limits{}); c.want == "" && reached != nil || c.want != "" && !slices.Equal(reached, []task.Symptom{c.want}) {
			t.Errorf("%s: got %v, want %q", name, reached, c.want)
		}
	}
}

func TestApprovalDoublesTheLimitUpToTheOperators(t *testing.T) {
	s, limits := newStory(), watch.Limits{Task: task.Watch{task.SymptomCalls: 3}, Operator: task.Watch{task.SymptomCalls: 10}}
	var got []string
	for range 4 {
		calls := 0
		for ; s.Reached(limits) == nil; calls++ {
			s.call("ls", 0)
		}
		s.call("other", 0) // what was seen stays seen
		ask := s.Ask(limits, s.Reached(limits)[0], 0)
		if !strings.Contains(ask.Reason, fmt.Sprintf("same tool call %d times", calls)) || !slices.Equal(ask.Notes, []string{"repeated: tool: Bash ls"}) {
			t.Errorf("the card says %q and %q", ask.Reason, ask.Notes)
		}
		got = append(got, fmt.Sprint(calls, ask.Layers))
		s.Approve(task.SymptomCalls, 0)
	}
	if want := []string{"3 [task]", "6 [task]", "10 [operator]", "10 [operator]"}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestTheCardSaysWhereDataWent(t *testing.T) {
	s := newStory()
	s.Sent("tcp: db.example:5432", 70<<20)
	for i := range 1000 {
		s.Sent(fmt.Sprintf("PUT https://h%d.example/secret", i), 1<<10)
	}
	notes := s.Ask(watch.Limits{}, task.SymptomSent, 0).Notes
	if len(notes) != 5 || notes[0] != "sent 70 MiB to db.example:5432" || notes[1] != "sent 937 KiB to other servers" || notes[2] != "sent 1 KiB to h0.example" {
		t.Errorf("got %q", notes)
	}
}

func TestAnApprovedBodyExcusesOnlyItself(t *testing.T) {
	const upload, other = "POST https://a.example/up", "POST https://a.example/other"
	s := newStory()
	s.Excuse(1, upload, 100<<20)
	s.Sent(upload, 70<<20)
	s.Sent(other, 1)
	if got := s.Share().Sent; got != 1 {
		t.Errorf("while it is sent, the count is %d", got)
	}
	// The rest of it never left.
	s.Settle(journal.Record{Kind: journal.KindReply, Exchange: 1})
	if s.Sent(upload, 2); s.Share().Sent != 3 {
		t.Errorf("afterwards, the count is %d", s.Share().Sent)
	}
}

func TestRefusedDelegationsAreRefusals(t *testing.T) {
	s := newStory()
	for range 100 {
		s.after(time.Millisecond, journal.Record{Kind: journal.KindDelegate, Verdict: "deny", Action: "delegate to a sub-task"})
	}
	if got := s.Reached(watch.Limits{}); !slices.Equal(got, []task.Symptom{task.SymptomRefusals}) {
		t.Errorf("reached %v", got)
	}
}
