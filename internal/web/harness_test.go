package web

import (
	"bufio"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sluice-run/sluice/internal/approval"
	"github.com/sluice-run/sluice/internal/control"
	"github.com/sluice-run/sluice/internal/journal"
	"github.com/sluice-run/sluice/internal/store"
	"github.com/sluice-run/sluice/internal/task"
)

const taskID = "k3vq7xw2ma"

// world is control on a real state folder, with a list of states in Temporal's place.
type world struct {
	*control.Control
	t       *testing.T
	record  *store.Task
	states  []task.State
	filters []control.Filter
	head    task.Head
	// read counts the records that have been read.
	read   int
	routes http.Handler
}

func newWorld(t *testing.T) *world {
	home, err := store.Open(filepath.Join(t.TempDir(), "state"))
	must(t, err)
	w := &world{t: t, Control: control.New(home, nil), states: []task.State{{ID: taskID, Name: "fix", Status: task.Running, Created: time.Now()}}}
	w.record, err = home.Task(taskID)
	must(t, err)
	must(t, w.record.Create(task.Origin{}))
	w.routes, err = routes(w.options())
	must(t, err)
	return w
}

func (w *world) options() Options {
	echo := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.WriteString(w, "the Temporal UI, with "+r.Header.Get("Authorization")+r.Header.Get("Sluice-Proxy-Secret")+".")
	})
	return Options{Control: w, Namespace: "sluice", Logger: slog.New(slog.DiscardHandler), History: func() (http.Handler, error) { return echo, nil }}
}

func (w *world) List(_ context.Context, f control.Filter) ([]task.State, error) {
	w.filters = append(w.filters, f)
	states := slices.DeleteFunc(slices.Clone(w.states), func(s task.State) bool { return f.Status != nil && s.Status != f.Status[0] })
	return states[:min(len(states), f.Limit)], f.Check()
}

func (w *world) Get(_ context.Context, id string) (task.State, error) {
	if id != taskID {
		return task.State{}, control.NoSuchTask(id)
	}
	return w.states[0], nil
}

func (w *world) Card(_ context.Context, id string) (approval.Card, error) {
	s := w.states[0]
	ask := s.Approvals[slices.IndexFunc(s.Approvals, func(a task.Ask) bool { return a.ID == id })]
	return approval.Card{Ask: ask, Name: s.Name, Repo: s.Repo, Requester: s.Requester, Outcome: approval.Waiting}, nil
}

func (w *world) Records(ctx context.Context, id string, from journal.Cursor, each func(journal.Record, journal.Cursor) error) error {
	return w.Control.Records(ctx, id, from, func(r journal.Record, at journal.Cursor) error {
		w.read++
		return each(r, at)
	})
}

func (w *world) segment() string { return filepath.Join(w.record.JournalDir(), "000001.jsonl") }

// write adds to the journal without a sync for each record.
func (w *world) write(records ...journal.Record) {
	f, err := os.OpenFile(w.segment(), os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	must(w.t, err)
	out := bufio.NewWriter(f)
	for _, r := range records {
		r.Format, r.Seq, r.Prev, r.Time = journal.Format, w.head.Seq+1, w.head.Hash, time.Now().UTC()
		line, err := json.Marshal(r)
		must(w.t, err)
		sum := sha256.Sum256(line)
		w.head = task.Head{Seq: r.Seq, Hash: hex.EncodeToString(sum[:])}
		_, _ = out.Write(append(line, '\n')) // Flush has the error
	}
	must(w.t, out.Flush())
	must(w.t, f.Close())
}

func (w *world) blob(text string) task.Blob {
	blob, err := w.record.Put(strings.NewReader(text))
	must(w.t, err)
	return blob
}

// get returns a page that must have the status.
func (w *world) get(status int, path string) string {
	w.t.Helper()
	reply := httptest.NewRecorder()
	w.routes.ServeHTTP(reply, httptest.NewRequestWithContext(w.t.Context(), http.MethodGet, path, nil))
	if reply.Code != status {
		w.t.Fatalf("%s gave %d, want %d:\n%s", path, reply.Code, status, reply.Body)
	}
	return reply.Body.String()
}

func (w *world) task(rest string) string {
	w.t.Helper()
	return w.get(http.StatusOK, "/tasks/"+taskID+rest)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func contains(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is missing from:\n%.9000s", part, text[max(strings.Index(text, "<main"), 0):])
		}
	}
}

func lacks(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if i := strings.Index(text, part); i >= 0 {
			t.Errorf("%q is in %q", part, text[max(i-100, 0):min(i+100, len(text))])
		}
	}
}
