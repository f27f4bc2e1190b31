package web

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"reflect"
	"regexp"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/sluice-run/sluice/internal/control"
	"github.com/sluice-run/sluice/internal/journal"
	"github.com/sluice-run/sluice/internal/task"
)

const hostile = "javascript:\"'><hostile onload=x>\u202e\x1b]\x00\u200b{{.}}"

// poison makes every text in a value hostile, whatever fields are added to its type.
func poison(v reflect.Value, depth int) {
	switch {
	case !v.CanSet() || depth > 6:
	case v.Kind() == reflect.String:
		v.SetString(hostile)
	case v.Kind() == reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		poison(v.Elem(), depth+1)
	case v.Kind() == reflect.Slice && v.Type().Elem().Kind() != reflect.Uint8:
		v.Set(reflect.MakeSlice(v.Type(), 1, 1))
		poison(v.Index(0), depth+1)
	case v.Kind() == reflect.Struct:
		for i := range v.NumField() {
			poison(v.Field(i), depth+1)
		}
	}
}

// kinds finds every kind of record in the journal's source.
func kinds(t *testing.T) (all []journal.Kind) {
	entries, err := os.ReadDir("../journal")
	must(t, err)
	for _, entry := range entries {
		source, _ := os.ReadFile("../journal/" + entry.Name()) // a folder has none
		for _, match := range regexp.MustCompile(`Kind\w+ +Kind = "(\w+)"`).FindAllSubmatch(source, -1) {
			all = append(all, journal.Kind(match[1]))
		}
	}
	if len(all) < 29 {
		t.Fatalf("only these kinds were found: %v", all)
	}
	return all
}

func TestGuestTextIsOnlyEverText(t *testing.T) {
	w := newWorld(t)
	state := &w.states[0]
	poison(reflect.ValueOf(state).Elem(), 0)
	text := w.blob(hostile + "\xff")
	ask := &state.Approvals[0]
	state.ID, state.Status, ask.Task, ask.Headers, ask.Body = taskID, task.Waiting, taskID, text, text
	for _, kind := range append(kinds(t), hostile) {
		var r journal.Record
		poison(reflect.ValueOf(&r).Elem(), 0)
		r.Kind, r.Answer = kind, text
		r.Review.Shown = w.blob("diff --git a/" + hostile + " b/" + hostile + "\n" + hostile + "\n@@ -1 +1 @@" + hostile + "\n+" + hostile + "\n")
		w.write(journal.Record{Kind: kind}, r)
	}
	must(t, w.record.Log().Append(task.Event{Kind: task.EventOutput, Data: []byte(hostile)}))
	must(t, w.record.Log().Append(task.Event{Kind: hostile, Text: hostile}))

	escaped := url.QueryEscape(hostile)
	pages := []string{w.get(200, "/tasks?repo="+escaped+"&trigger="+escaped), w.get(200, "/waiting"), w.get(404, "/tasks/"+escaped),
		w.task(""), w.task("?show=everything&page=1"), w.task("/output"), w.task("/change")}
	for seq := range w.head.Seq {
		pages = append(pages, w.task(fmt.Sprint("/records/", seq+1)))
	}
	for _, page := range pages {
		contains(t, page, `&lt;hostile`, `\u202e`)
		lacks(t, page, "<hostile", `"'>`, "\u202e", "\x1b", "\x00", "\u200b", "\xff", `href="javascript`, "ZgotmplZ")
	}
}

func request(n int, verdict, action string) []journal.Record {
	records := []journal.Record{{Kind: journal.KindRequest, Exchange: uint64(n), Verdict: verdict, Action: action, Reason: "the task's rule"}}
	if verdict == "allow" {
		records = append(records, journal.Record{Kind: journal.KindReply, Exchange: uint64(n), Action: action, Status: 200 + n%2})
	}
	return records
}

func heapInUse() uint64 {
	runtime.GC()
	var m runtime.MemStats
	runtime.ReadMemStats(&m)
	return m.HeapAlloc
}

func TestAHundredThousandRequestsAreReadOnceAndFolded(t *testing.T) {
	w := newWorld(t)
	var records []journal.Record
	for n := range 100_000 {
		verdict := "allow"
		if n%1000 == 999 {
			verdict = "deny"
		}
		records = append(records, request(n, verdict, fmt.Sprintf("GET https://host%d.test/item/%d", n%2000, n))...)
	}
	w.write(records...)
	before, began := heapInUse(), time.Now()
	page := w.task("")
	first := time.Since(began)
	contains(t, page, "99,898 more requests", "98 more requests", "<dd>99,900</dd>", "99,698 elsewhere")
	kept := int64(heapInUse() - before)
	if len(page) > 30<<10 || kept > 3<<20 {
		t.Errorf("the page has %d bytes, and %d are kept", len(page), kept)
	}

	w.write(request(0, "deny", "GET https://new.test/")...)
	w.read, began = 0, time.Now()
	contains(t, w.task(""), "99 more requests")
	t.Logf("the first look took %s and keeps %d KiB; the next took %s", first, kept>>10, time.Since(began))
	contains(t, w.task("?show=requests&page=500"), "/item/49900<", "/item/49999<", "HTTP 201", "Page 500 of 1,001")
	contains(t, w.task("?show=refused&page=1"), "/item/999<", "/item/99999<")
	contains(t, w.task("?show=requests&at=150000"), "Page 751 of")
	contains(t, w.task("/records/150000"), "&#34;seq&#34;: 150000")
	if w.read > 1000 {
		t.Errorf("%d records were read again", w.read)
	}
}

func TestPagesHaveEveryRowOnceAndAreTheSameWhenMadeAgain(t *testing.T) {
	w := newWorld(t)
	rows := func(page string) string { return page[strings.Index(page, "<ol"):strings.Index(page, "</ol>")] }
	var whenLast string
	for n := range 250 {
		w.write(journal.Record{Kind: journal.KindToolCall, Tool: &journal.Tool{ID: fmt.Sprint(n), Name: "Bash", Content: fmt.Sprintf(`{"command":"call-%d"}`, n)}},
			journal.Record{Kind: journal.KindToolResult, Tool: &journal.Tool{ID: fmt.Sprint(n), Content: fmt.Sprintf("gave-%d.", n)}})
		if n == 199 {
			whenLast = rows(w.task("?page=2"))
		}
	}
	all := w.task("?page=1") + w.task("?page=2") + w.task("?page=3")
	for n := range 250 {
		if calls, results := strings.Count(all, fmt.Sprintf(">call-%d<", n)), strings.Count(all, fmt.Sprintf("gave-%d.", n)); calls != 1 || results != 1 {
			t.Errorf("call %d is there %d times, and its result %d", n, calls, results)
		}
	}
	if rows(w.task("?page=2")) != whenLast {
		t.Error("a page changed when it was made again")
	}
}

func TestTheTimelineTellsWhatHappened(t *testing.T) {
	w := newWorld(t)
	lease := func(name string) journal.Record {
		return journal.Record{Kind: journal.KindLease, Lease: &task.Lease{Credential: name, State: task.LeaseLive, Scope: "its scope"}}
	}
	w.write(lease("github"), lease("billing"),
		journal.Record{Kind: journal.KindModel, Exchange: 1, Action: "anthropic opus"},
		request(1, "allow", "POST https://model.test/v1/messages")[0],
		journal.Record{Kind: journal.KindToolVerdict, Action: "tool: Bash rm x", Verdict: "deny", Tool: &journal.Tool{}},
		journal.Record{Kind: journal.KindDelegate, Verdict: "allow", Command: "review it", SubTask: &task.SubTask{ID: "childchild"}},
		journal.Record{Kind: journal.KindToolCall, Exchange: 1, Tool: &journal.Tool{Name: "Bash", Content: `{"command":"ls","command" :"rm x","n":null}`}},
		journal.Record{Kind: journal.KindUsage, Step: "fix", Exchange: 1, Status: 200, Usage: &task.Usage{Calls: 1, Output: 1200, Cost: task.Dollars(0.42)}},
		journal.Record{Kind: journal.KindDecision, Approval: taskID + "-1", Verdict: "deny", Reason: "nobody approved it in time"},
		journal.Record{Kind: "from_the_future", Action: "something new", Verdict: "deny", Reason: "why not"})
	page := w.task("")
	contains(t, page, "anthropic opus", "1,200 tokens · $0.42", "<dd>$0.42</dd>", "command: ls\ncommand: rm x\nn: null", ">expired<",
		"github, billing", `href="/tasks/childchild"`, "review it", "From the future", "something new", "why not", `href="/namespaces/sluice/workflows/`+taskID+`"`, "data-live")
	lacks(t, page, "/v1/messages")
	contains(t, w.task("?show=requests"), "/v1/messages")
	contains(t, w.task("?show=refused"), "tool: Bash rm x")
	contains(t, w.task("?show=leases"), "its scope")
	w.states[0].Status = task.Failed
	lacks(t, w.task(""), "data-live")
}

func TestAChangedJournalIsShownAsFarAsItHolds(t *testing.T) {
	w := newWorld(t)
	for n := range 3 {
		w.write(request(n, "deny", fmt.Sprintf("GET https://host%d.test/", n))...)
	}
	data, err := os.ReadFile(w.segment())
	must(t, err)
	must(t, os.WriteFile(w.segment(), []byte(strings.Replace(string(data), "host1", "other", 1)), 0o600))
	page := w.task("")
	contains(t, page, "host0.test", "the chain breaks between records 2 and 3")
	lacks(t, page, "host2.test")
}

func TestACardSaysWhatItLeavesOutAndHowToDecide(t *testing.T) {
	w := newWorld(t)
	state := &w.states[0]
	for n := range maxCards + 1 {
		state.Approvals = append(state.Approvals, task.Ask{ID: task.AskID(taskID, n+1), Task: taskID, Kind: task.AskRequest,
			Action: "POST https://api.test/", Body: w.blob(strings.Repeat("x", cardBytes+7))})
	}
	last := task.AskID(taskID, maxCards+1)
	page := w.task("")
	contains(t, page, "The last 7 bytes: NOT SHOWN", "sluice approve "+taskID+"-1", "?ask="+last)
	lacks(t, page, "sluice approve "+last, "<form")
	contains(t, w.task("?ask="+last), "sluice approve "+last)
	state.Approvals[maxCards].Kind = task.AskQuestion
	page = w.task("?ask=" + last)
	contains(t, page, "Question "+last, "sluice answer "+last)
	lacks(t, page, "sluice approve "+last)
}

func TestTheChangeIsMaskedAndPaged(t *testing.T) {
	w := newWorld(t)
	w.states[0].Change = task.Change{Files: 3, Diff: w.blob("+the secret")}
	w.write(journal.Record{Kind: journal.KindChange, Change: &w.states[0].Change, Review: &task.Review{Shown: w.blob(
		"diff --git a/a b/c b/a b/c\nindex 1..2\n--- a/a b/c\n+++ b/a b/c\n@@ -7,2 +9,2 @@\n--- a/forged\n+++ b/forged\n+diff --git a/x b/x\n+" + strings.Repeat("y", 5000) + "\n" +
			"diff --git a/image b/image\nnew file mode 100644\nGIT binary patch\nliteral 3\n" + strings.Repeat("zbase85\n", 3000) +
			"diff --git a/long b/long\n@@ -0,0 +1,2000 @@\n" + strings.Repeat("+line\n", 2000))}})
	first := w.task("/change")
	contains(t, first, "are masked here", "<code>a b/c</code>", "<td>7</td><td></td><td>-- a/forged", "<td>9</td><td>&#43;&#43; b/forged",
		"905 more bytes: NOT SHOWN", "binary, not shown", "change?page=2")
	lacks(t, first, "the secret", "zbase85", "<code>x</code>")
	second := w.task("/change?page=2")
	contains(t, second, "<code>long</code>", "continued", "<td>2000</td>")
	if lines := strings.Count(first+second, "<td>line</td>"); lines != 2000 {
		t.Errorf("the pages have %d lines", lines)
	}
	w.get(404, "/tasks/"+taskID+"/change?page=3")
}

func TestOnlyTheEndOfALongOutputIsShown(t *testing.T) {
	w := newWorld(t)
	for _, text := range []string{"the beginning", strings.Repeat("a line\n", tailBytes/7), "\x1b[31mthe", " end\n"} {
		must(t, w.record.Log().Append(task.Event{Kind: task.EventOutput, Data: []byte(text)}))
	}
	page := w.task("/output")
	contains(t, page, "\nthe end\n", "sluice logs "+taskID)
	lacks(t, page, "the beginning")
}

func TestTheListPassesItsFiltersOnAndPages(t *testing.T) {
	w := newWorld(t)
	for range listRows {
		w.states = append(w.states, task.State{ID: task.NewID(), Status: task.Running})
	}
	page := w.get(200, "/tasks?repo=acme/web&task=fix&requester=+github:a&trigger=label&status=running")
	want := control.Filter{Repo: "acme/web", Name: "fix", Requester: "github:a", Trigger: "label", Status: []task.Status{task.Running}, Limit: listRows + 1}
	if !reflect.DeepEqual(w.filters[0], want) {
		t.Errorf("the filter was %+v", w.filters[0])
	}
	contains(t, page, "before="+w.states[listRows-1].ID+"&amp;repo=acme%2Fweb&amp;requester=github%3Aa&amp;status=running&amp;task=fix&amp;trigger=label", "<option selected>label")
	lacks(t, page, w.states[listRows].ID)
}

func TestBadRequestsAreToldWhy(t *testing.T) {
	w := newWorld(t)
	own := "/tasks/" + taskID
	for path, want := range map[string]string{"/tasks?status=odd": "is not a status", "/tasks?before=x": "not a task ID",
		own + "?show=odd": "nothing to show", own + "?page=-1": "a number from 1", own + "/records/x": "a number from 1"} {
		contains(t, w.get(400, path), want)
	}
	for path, want := range map[string]string{own + "/records/9": "has no record 9", own + "/odd": "no such page", "/static/v/..%2Ftemplates%2Flist.html": "no such file"} {
		contains(t, w.get(404, path), want)
	}
	reply := httptest.NewRecorder()
	if w.routes.ServeHTTP(reply, httptest.NewRequestWithContext(t.Context(), http.MethodPost, own, nil)); reply.Code != http.StatusMethodNotAllowed {
		t.Errorf("POST gave %d", reply.Code)
	}
}
