package evidence

import (
	"bytes"
	"errors"
	"io"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/sluice-run/sluice/internal/journal"
	"github.com/sluice-run/sluice/internal/store"
	"github.com/sluice-run/sluice/internal/task"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// site is an installation.
type site struct {
	t    *testing.T
	home *store.Home
}

func newSite(t *testing.T) site { return site{t, must(store.Open(t.TempDir()))} }

func (s site) ledger() Ledger { return Open(s.home) }

const taskFile = "scope: {allow: [http: GET https://api.test/**]}\nsteps: [{name: fix, run: 'true', scope: {otherwise: deny}}]\n"

// run is a task that has begun.
type run struct {
	site
	*store.Task
	journal *journal.Journal
}

func (s site) begin(name, repo string, lineage ...task.Delegation) run {
	r := run{site: s, Task: must(s.home.Task(task.NewID()))}
	must(0, r.Create(task.Origin{}))
	if s.home.Member() != nil {
		must(0, r.Take(s.t.Context()))
	}
	r.journal = must(journal.Open(r.JournalDir(), func(journal.Record) {}))
	s.t.Cleanup(func() { must(0, r.journal.Close()) })
	start := task.Start{Format: task.Format, ID: r.ID(), Name: name, FileName: name + ".yml", Requester: "github:ada-l", At: time.Now().UTC(),
		File: r.blob(taskFile), Repo: task.Repo{Location: repo}, Lineage: lineage}
	for i := range lineage {
		lineage[i].Request = r.blob(`{"run":"true","deny":["http: GET https://api.test/private"]}`)
	}
	return r.add(journal.Record{Kind: journal.KindStart, Start: new(must(task.Sign(s.home.SigningKey(), start)))})
}

func (r run) blob(text string) task.Blob { return must(r.Put(strings.NewReader(text))) }

func (r run) add(records ...journal.Record) run {
	for _, record := range records {
		must(0, r.journal.Append(record))
	}
	return r
}

// end leaves the task as one that has no bundle yet.
func (r run) end() run {
	r.add(journal.Record{Kind: journal.KindEnd, Ending: &task.Ending{Status: task.Succeeded}})
	must(0, r.Finish())
	return r
}

func (r run) sign(heads ...task.Head) run {
	must(0, Sign(r.t.Context(), r.home, r.Task, History{Heads: heads}))
	return r
}

func (s site) finished(records ...journal.Record) run {
	return s.begin("fix", "https://github.test/acme/web.git").add(records...).end().sign()
}

func request(verdict, action, credential string) journal.Record {
	return journal.Record{Kind: journal.KindRequest, Verdict: verdict, Action: action, Credential: credential}
}

func (r run) entry() Entry { return must(r.ledger().Find(r.t.Context(), r.ID())) }

func (r run) bundlePath() string { return r.home.Path(bundleKey(r.ID(), r.entry().Statement)) }

func (r run) bundle() []byte {
	content := must(r.ledger().Export(r.t.Context(), r.entry()))
	defer content.Close()
	return must(io.ReadAll(content))
}

func (s site) verify(bundle []byte) (*Bundle, error) {
	return Verify(bytes.NewReader(bundle), s.home.PublicKeys(), Visitor{})
}

func (r run) segment() string { return r.JournalDir() + "/000001.jsonl" }

func replaceIn(path, old, text string) {
	content := string(must(os.ReadFile(path)))
	if !strings.Contains(content, old) {
		panic(path + " does not have " + old)
	}
	must(0, os.WriteFile(path, []byte(strings.Replace(content, old, text, 1)), 0o600))
}

func wantFault(t *testing.T, err error, kind FaultKind, record int64) {
	t.Helper()
	if f, ok := errors.AsType[*Fault](err); !ok || f.Kind != kind || f.Record != record {
		t.Errorf("got %#v, want %q at record %d", err, kind, record)
	}
}
