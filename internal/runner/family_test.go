package runner

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/sluice-run/sluice/integrations/mcp"
	"github.com/sluice-run/sluice/internal/config"
	"github.com/sluice-run/sluice/internal/gate"
	"github.com/sluice-run/sluice/internal/journal"
	"github.com/sluice-run/sluice/internal/store"
	"github.com/sluice-run/sluice/internal/task"
	"github.com/sluice-run/sluice/internal/taskfile"
	"github.com/sluice-run/sluice/internal/wire"
	"github.com/sluice-run/sluice/policy"
)

// member is a task with a journal and no sandbox.
type member struct {
	*setting
	t *testing.T
}

func (m member) must(err error) {
	m.t.Helper()
	if err != nil {
		m.t.Fatal(err)
	}
}

func newMember(t *testing.T, r *Runner, file *taskfile.File, lineage []task.Delegation) member {
	m := member{t: t}
	record, err := r.home.Task(task.NewID())
	m.must(err)
	m.must(record.Create(task.Origin{}))
	m.setting = &setting{session: newSession(r, record), config: &config.Config{}}
	m.start, m.file = task.Start{ID: record.ID(), Lineage: lineage}, file
	m.start.Issue.Repo = "acme/web"
	m.must(m.book.open())
	t.Cleanup(m.close)
	r.sessions[record.ID()] = m.session
	return m
}

// newRoot returns a task on an issue, with one step. Settings come before that in its file.
func newRoot(t *testing.T, settings string) member {
	home, homeErr := store.Open(t.TempDir())
	file, err := taskfile.Parse("task.yml", []byte(settings+"\nsteps: [{name: only, run: a}]\n"))
	member{t: t}.must(errors.Join(homeErr, err))
	return newMember(t, New(home, nil), file, nil)
}

func (m member) child(request taskfile.SubTask) member {
	request.Run = "a"
	file, err := m.file.Delegate(0, "only", request)
	m.must(err)
	child := newMember(m.t, m.runner, file, append(m.start.Lineage, task.Delegation{Task: m.start.ID}))
	m.write(journal.Record{Kind: journal.KindDelegate, SubTask: &task.SubTask{ID: child.start.ID, Start: &task.Signed[task.Start]{}}})
	m.must(errors.Join(m.joinFamily(), child.joinFamily()))
	return child
}

func (m member) write(records ...journal.Record) {
	m.t.Helper()
	for _, r := range records {
		m.must(m.book.record(r))
	}
}

// approveOnce stands for a person's yes.
func (m member) approveOnce(id string) {
	m.t.Helper()
	e := m.book.find(id)
	decision := task.Decision{Format: task.Format, Ask: id, Digest: e.Digest, Approve: true, At: e.Asked.Add(-1)}
	signed, err := task.Sign(m.runner.home.SigningKey(), decision)
	m.must(err)
	_, err = m.book.closeAsk(journal.Record{Kind: journal.KindDecision, Approval: id, Verdict: policy.Allow.String(), Decision: &signed}, decision)
	m.must(err)
}

// restart has these members read from their journals alone.
func (m member) restart(others ...member) {
	m.t.Helper()
	all := append([]member{m}, others...)
	for _, each := range all {
		each.close()
		each.book = newBook(each.store)
		m.must(each.book.open())
	}
	for _, each := range all {
		m.must(each.joinFamily())
	}
}

func TestASubTasksQuestionIsNoMorePublicThanItsParents(t *testing.T) {
	if !newRoot(t, "").knowsNothingPrivate() {
		t.Error("a task that knows nothing may not ask in public")
	}
	if newRoot(t, "credentials: [billing]").child(taskfile.SubTask{NoCredentials: true}).knowsNothingPrivate() {
		t.Error("a sub-task may repeat in public what its parent knows")
	}
}

func TestWhatASubTaskReadInAnotherRepositoryHoldsTheReportBack(t *testing.T) {
	root := newRoot(t, "")
	between := root.child(taskfile.SubTask{})
	deepest := between.child(taskfile.SubTask{})
	heldBack := func() bool {
		checked := task.Checked{Answer: task.Blob{Size: 1}}
		root.must(root.guardAnswer(&checked))
		return checked.Sensitive
	}
	if heldBack() {
		t.Error("it is held back for nothing")
	}
	const read = "GET https://api.github.test/repos/acme/other"
	deepest.write(
		journal.Record{Kind: journal.KindRequest, Exchange: 1, Action: read, Verdict: policy.Allow.String(), Credential: task.GitHubAccess + " (acme/other contents:read)"},
		journal.Record{Kind: journal.KindReply, Exchange: 1, Action: read, Status: http.StatusOK},
		journal.Record{Kind: journal.KindExit, Step: "only"},
	)
	if !heldBack() {
		t.Error("it would be posted")
	}
	if root.restart(between, deepest); !heldBack() {
		t.Error("after a restart, it would be posted")
	}
}

func TestP5OnlyOneExchangeClaimsAnApproval(t *testing.T) {
	root := newRoot(t, "")
	var id string
	for exchange := range uint64(2) {
		var err error
		id, err = desk{root.book, root.session}.Ask(exchange, task.Ask{Kind: task.AskRequest, Digest: "same"})
		root.must(err)
	}
	root.approveOnce(id)
	for range 2 {
		d := desk{root.book, root.session}
		root.must(d.Claim(1, id))
		if err := d.Claim(0, id); !errors.Is(err, gate.ErrUsed) {
			t.Errorf("an identical request got %v", err)
		}
		root.restart()
	}
}

func TestP4ADroppedServersHostStaysClosed(t *testing.T) {
	root := newRoot(t, "mcp: {tracker: {url: 'https://tracker.test/mcp', credential: tracker}}")
	deepest := root.child(taskfile.SubTask{NoCredentials: true}).child(taskfile.SubTask{})
	for address, closed := range map[string]bool{"https://tracker.test:8443/rpc": true, "https://other.test/": false} {
		u, err := policy.ParseURL(address)
		root.must(err)
		if refusal := droppedServers(deepest.file.Dropped).Claim(http.MethodPost, u).Refusal; (refusal != "") != closed {
			t.Errorf("%s: the refusal is %q", address, refusal)
		}
	}
}

func TestP10AFamilyHasOneCountOfWhatItSends(t *testing.T) {
	const upload = "POST https://a.test/up"
	root := newRoot(t, "")
	a, b := root.child(taskfile.SubTask{}), root.child(taskfile.SubTask{})
	send := func(m member, kib int64) {
		m.must(lookout{m.book}.Sent(upload, kib<<10))
		m.write(journal.Record{Kind: journal.KindReply, Action: upload, Sent: kib << 10})
	}
	paused := func(m member) bool {
		m.config.Watch = task.Watch{task.SymptomSent: 100 << 10}
		waits, err := m.askIfUnusual(0)
		m.must(err)
		return waits
	}
	if send(a, 60); paused(b) {
		t.Fatal("it is paused below the limit")
	}
	if (lookout{b.book}).Admit(upload, 60<<10) == nil {
		t.Error("a body that reaches the limit may go")
	}
	if send(b, 60); !paused(b) {
		t.Fatal("the two have sent more than the limit unasked")
	}
	b.approveOnce(b.book.openAsks()[0].ID)
	send(a, 99)
	if root.restart(a, b); paused(root) || paused(a) {
		t.Error("the approval did not start the count afresh for all")
	}
	if send(b, 1); !paused(root) {
		t.Error("the limit is reached again unasked")
	}
}

func TestASuccessNeedsEachStageOnRecord(t *testing.T) {
	exit, failed := journal.Record{Kind: journal.KindExit, Step: "only"}, journal.Record{Kind: journal.KindExit, Step: "only", Reason: "it failed"}
	unchanged := journal.Record{Kind: journal.KindChange, Change: &task.Change{}}
	changed := journal.Record{Kind: journal.KindChange, Change: &task.Change{Commit: "abc"}}
	denied := journal.Record{Kind: journal.KindChange, Change: changed.Change, Verdict: denial}
	published := journal.Record{Kind: journal.KindPublish, Published: &task.Published{}}
	for i, c := range []struct {
		delegated bool
		records   []journal.Record
		lack      string
	}{
		{false, []journal.Record{exit, unchanged}, ""},
		{false, []journal.Record{exit, changed, published}, ""},
		{true, []journal.Record{exit, changed}, ""},
		{true, nil, "steps"},
		{false, []journal.Record{failed, changed, published}, "steps"},
		{true, []journal.Record{exit}, "not checked"},
		{true, []journal.Record{exit, denied}, "denied"},
		{false, []journal.Record{exit, changed}, "not published"},
		{false, []journal.Record{exit, unchanged, {Kind: journal.KindAsk, Ask: &task.Ask{Kind: task.AskReport}}}, "nobody approved"},
	} {
		m := newRoot(t, "")
		if c.delegated {
			m = m.child(taskfile.SubTask{})
		}
		m.write(c.records...)
		if got := m.shortOfSuccess(); (got == "") != (c.lack == "") || !strings.Contains(got, c.lack) {
			t.Errorf("case %d lacks %q, want %q", i, got, c.lack)
		}
	}
}

func TestHostToolsAreRefusedBeforeTheyRun(t *testing.T) {
	root := newRoot(t, "scope: {deny: [{tool: sluice/ask_human question=*salary*}, {tool: sluice/request_access}]}")
	box := toolbox{root.hostTools(0), 0, root.file.Policy(nil, 0)}
	for _, c := range []struct{ tool, arguments, refusal string }{
		{delegateToolName, `{"run":"a","credentials":["readonly"]}`, ""},
		{delegateToolName, `{"run":"a","credentials":["readonly"],"credentials":null}`, "keep one"},
		{delegateToolName, `{"run":"a","credentials":["readonly"],"credentialſ":null}`, "keep one"},
		{questionToolName, `{"question":"Tabs?"}`, ""},
		{questionToolName, `{"question":"Which salary?"}`, "deny rule"},
		{accessToolName, `{}`, "deny rule"},
		{questionToolName, `{"question":"` + strings.Repeat("a", maxAsking) + `"}`, "the limit is"},
	} {
		u, err := policy.ParseURL("http://" + wire.ToolsHost + wire.ToolsPath + "/" + c.tool)
		root.must(err)
		got := box.Claim(http.MethodPost, u).Read(nil, []byte(c.arguments)).Refusal
		if (got == "") != (c.refusal == "") || !strings.Contains(got, c.refusal) {
			t.Errorf("%s %.80s: the refusal is %q", c.tool, c.arguments, got)
		}
	}
}

func TestAsksAboutToolsAreTheFamilys(t *testing.T) {
	offered := func(m member, instructions string) offer {
		o, err := mcpServer{setting: m.setting, MCPServer: m.file.MCP[0]}.consider(t.Context(), mcp.Listing{Instructions: instructions})
		m.must(err)
		return o
	}
	for limit, want := range map[int]int{3: 3, 50: 1 + maxToolAsks} {
		root := newRoot(t, fmt.Sprintf("limits: {asks: %d}\nmcp: {tracker: {url: 'https://tracker.test/mcp'}}", limit))
		members, asked := []member{root.child(taskfile.SubTask{}), root.child(taskfile.SubTask{})}, 0
		for i := range 2 * maxToolAsks {
			m := members[i%2]
			if id, err := m.askTools(t.Context(), "", offered(m, fmt.Sprint(i))); err == nil {
				m.write(journal.Record{Kind: journal.KindDecision, Approval: id, Verdict: denial, Reason: "no"})
				asked++
			}
		}
		if asked != want {
			t.Errorf("with a limit of %d, the family asked %d times, want %d", limit, asked, want)
		}
		if offered(root, "0").refusal == "" {
			t.Error("a no to one member does not hold for another")
		}
	}
}
