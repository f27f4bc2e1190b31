//go:build integration && full

package e2e

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"go.temporal.io/sdk/client"

	"github.com/sluice-run/sluice/internal/api"
	"github.com/sluice-run/sluice/internal/config"
	"github.com/sluice-run/sluice/internal/control"
	"github.com/sluice-run/sluice/internal/store"
	"github.com/sluice-run/sluice/internal/task"
)

// fate is one way for a task to go.
type fate struct {
	name, file string
	// when is the moment at which act is called, once. Both are nil if nobody acts.
	when func(state task.State, output string) bool
	act  func(s *soak, ctx context.Context, state task.State) error
	ends task.Status
}

func fates() []fate {
	const billing = "credentials: [billing]\nscope: {allow: [{http: 'GET https://api.test/v1/**'}], ask: [{http: 'POST https://api.test/v1/**'}]}"
	var (
		change  = oneStep("curl -fsS https://api.test/v1/rates >rates")
		refund  = billing + oneStep("curl -fsS -d 1 https://api.test/v1/refunds")
		endless = billing + oneStep("curl -fsSN https://api.test/v1/stream")

		asked     = func(state task.State, _ string) bool { return len(state.Approvals) > 0 }
		parked    = func(state task.State, _ string) bool { return len(state.Approvals) > 0 && state.Parked }
		streaming = func(_ task.State, output string) bool { return strings.Contains(output, "streaming") }
		atOnce    = func(task.State, string) bool { return true }
	)
	return []fate{
		{"publishes", billing + change, nil, nil, task.Succeeded},
		{"approved to start", "approve: [start]\n" + billing + change, asked, (*soak).approve, task.Succeeded},
		{"denied its start", "approve: [start]" + change, asked, (*soak).deny, task.Denied},
		{"approved to publish", "approve: [publish]\n" + billing + change, asked, (*soak).approve, task.Succeeded},
		{"approved at once", refund, asked, (*soak).approve, task.Succeeded},
		{"approved when parked", refund, parked, (*soak).approve, task.Succeeded},
		{"denied when parked", refund, parked, (*soak).deny, task.Failed},
		{"cancelled when parked", refund, parked, (*soak).cancel, task.Cancelled},
		{"cancelled while it streams", endless, streaming, (*soak).cancel, task.Cancelled},
		{"cancelled as it starts", endless, atOnce, (*soak).cancel, task.Cancelled},
		{"terminated while it streams", endless, streaming, (*soak).terminate, task.Cancelled},
	}
}

// soak sends tasks through one server, and watches what that has.
type soak struct {
	*shell
	client     *api.Client
	workflows  client.Client
	pid        int
	monitoring string
	// ids has every task so far.
	ids []string
}

// TestSoak is `make soak`. Unless told otherwise it makes a short run.
func TestSoak(t *testing.T) {
	parallel(t)
	tasks := setting("SLUICE_SOAK_TASKS", 33)
	s := &soak{shell: newShell(t, ownServer), monitoring: freeAddress(t)}
	s.env["METRICS_TOKEN"] = "metrics" + s.secret
	s.capacity = "{cpus: 6}" // fewer than there are lanes, so that some tasks queue
	s.configure("monitoring: {address: '" + s.monitoring + "', token: {env: METRICS_TOKEN}}\n")
	s.serveForLong()
	s.client, s.workflows = api.NewClient(s.store()), s.temporal()

	// What is made at first use belongs to the starting point.
	s.send(2 * len(fates()))
	before, folder := s.rest(), s.listFolder()
	began := time.Now()
	s.send(tasks)
	took := time.Since(began)
	after := s.rest()

	t.Logf("%d tasks in %s, at a load average of %s", tasks, took.Round(time.Second), strings.Fields(readFile(t, "/proc/loadavg"))[1])
	for i, g := range gauges {
		t.Logf("%-28s %8.1f before, %8.1f after", g.name, before[i], after[i])
		if after[i] > before[i]+g.slack {
			t.Errorf("%s went from %.1f to %.1f, and may rise by %g", g.name, before[i], after[i], g.slack)
		}
	}
	for _, id := range s.ids {
		s.tornDown(id)
	}
	equal(t, "processes under the state folder", processesUnder(s.home), processesUnder(filepath.Join(s.home, store.SparesDir)))
	equal(t, "spare sandboxes", len(s.glob(store.SparesDir+"/*")), 1)
	equal(t, "the state folder, less what is kept", s.listFolder(), folder)
	for _, pattern := range []string{"live/*", "outbox/*", "mirrors/*/sluice-*/*", "mirrors/*/refs/sluice/*/*"} {
		equal(t, pattern, s.glob(pattern), nil)
	}
	for _, kept := range keptFolders {
		t.Logf("%-28s %8d KB a task", kept, store.DiskUse(filepath.Join(s.home, kept))/int64(len(s.ids))/1000)
	}

	const day = 24 * time.Hour
	expired, err := control.New(s.store(), s.workflows).Expire(t.Context(), "sluice", &config.Config{Retention: config.Retention{Tasks: day, Evidence: day}}, time.Now().Add(2*day))
	must(t, err)
	equal(t, "what retention removes", expired, control.Expired{Tasks: len(s.ids), Bundles: len(s.ids), Mirrors: 1})
	equal(t, "records and mirrors after retention", slices.Concat(s.glob("tasks/*"), s.glob("mirrors/*")), nil)
}

// serveForLong starts a server that outlasts the tests' patience.
func (s *soak) serveForLong() {
	log, err := os.Create(filepath.Join(s.dir, "serve.log"))
	must(s.t, err)
	defer log.Close()
	usual := s.command("sluice", "serve", "--log-format", "json")
	server, err := os.StartProcess(usual.Path, usual.Args, &os.ProcAttr{
		Dir: "/", Env: usual.Env, Files: []*os.File{nil, log, log}, Sys: &syscall.SysProcAttr{Pdeathsig: syscall.SIGTERM},
	})
	must(s.t, err)
	s.t.Cleanup(func() {
		must(s.t, server.Signal(syscall.SIGTERM))
		_, err := server.Wait()
		must(s.t, err)
	})
	s.pid = server.Pid
	eventually(s.t, "the server", func() bool { return strings.Contains(readFile(s.t, log.Name()), `"msg":"serving"`) })
}

// send takes n tasks to their ends, eight at a time, with each fate in turn.
func (s *soak) send(n int) {
	all, ids, env := fates(), make([]string, n), s.command("sluice").Env
	var next atomic.Int64
	var lanes sync.WaitGroup
	for range 8 {
		lanes.Go(func() {
			for i := int(next.Add(1)) - 1; i < n && !s.t.Failed(); i = int(next.Add(1)) - 1 {
				var err error
				if ids[i], err = s.meet(all[i%len(all)], env); err != nil {
					s.t.Errorf("task %s, %s: %v", ids[i], all[i%len(all)].name, err)
				}
			}
		})
	}
	lanes.Wait()
	if s.ids = append(s.ids, ids...); s.t.Failed() {
		s.t.FailNow()
	}
}

func (s *soak) meet(f fate, env []string) (id string, err error) {
	ctx, cancel := context.WithTimeout(s.t.Context(), patience)
	defer cancel()
	started, err := s.client.Start(ctx, control.Request{Repo: s.repo, Cwd: s.repo, Env: env,
		Files: control.Files{FileName: "soak.yml", File: []byte(f.file + small()), Config: s.env["SLUICE_CONFIG"]}})
	if err != nil {
		return "", err
	}
	state, output, acted := started.State, "", f.act == nil
	err = s.client.Follow(ctx, state.ID, control.Watch{}, func(u control.Update) error {
		for _, event := range u.Events {
			output += string(event.Data)
		}
		if u.State != nil {
			state = *u.State
		}
		if acted || !f.when(state, output) {
			return nil
		}
		acted = true
		return f.act(s, ctx, state)
	})
	if err != nil || !acted || state.Status != f.ends {
		err = errors.Join(err, fmt.Errorf("it is %s, want %s: %s\n%s", state.Status, f.ends, state.Error, output), s.cancel(s.t.Context(), state))
	}
	return state.ID, err
}

func (s *soak) approve(ctx context.Context, state task.State) error {
	_, err := s.client.Decide(ctx, state.Approvals[0].ID, control.Answer{Approve: true})
	return err
}

func (s *soak) deny(ctx context.Context, state task.State) error {
	_, err := s.client.Decide(ctx, state.Approvals[0].ID, control.Answer{})
	return err
}

func (s *soak) cancel(ctx context.Context, state task.State) error {
	return s.client.Cancel(ctx, state.ID)
}

func (s *soak) terminate(ctx context.Context, state task.State) error {
	return s.workflows.TerminateWorkflow(ctx, state.ID, "", "the soak")
}

// gauges are what must come back, each to within its slack. One thing left behind by
// one fate in eleven is over that in 1,000 tasks.
var gauges = []struct {
	name  string
	slack float64
	read  func(s *soak, metrics map[string]float64) float64
}{
	{"goroutines", 10, func(_ *soak, m map[string]float64) float64 { return m["go_goroutines"] }},
	{"descriptors", 2, func(_ *soak, m map[string]float64) float64 { return m["process_open_fds"] }},
	{"children, with zombies", 0, func(s *soak, _ map[string]float64) (n float64) {
		all, _ := filepath.Glob("/proc/[0-9]*")
		for _, path := range all {
			if pid, _ := strconv.Atoi(filepath.Base(path)); status(pid, "PPid") == strconv.Itoa(s.pid) {
				n++
			}
		}
		return n
	}},
	{"live heap, MB", 4, func(_ *soak, m map[string]float64) float64 { return m["go_memstats_heap_alloc_bytes"] / 1e6 }},
	// Go cannot move what lives, so a heap that has been busy keeps more pages partly filled.
	{"resident and not a file, MB", 48, func(s *soak, _ map[string]float64) float64 {
		kilobytes, err := strconv.ParseFloat(strings.TrimSuffix(status(s.pid, "RssAnon"), " kB"), 64)
		must(s.t, err)
		return kilobytes * 1024 / 1e6
	}},
}

// rest leaves the server alone until its caches have lapsed, and reads the gauges just
// after the next collection of garbage.
func (s *soak) rest() (values []float64) {
	idleUntil(time.Now().Add(80 * time.Second))
	var metrics map[string]float64
	lapsed := float64(time.Now().Unix())
	eventually(s.t, "a collection", func() bool {
		metrics = s.metrics()
		return metrics["go_memstats_last_gc_time_seconds"] > lapsed
	})
	time.Sleep(time.Second) // for it to be swept
	metrics = s.metrics()
	s.t.Logf("%.1f MB of the heap's pages are in use", metrics["go_memstats_heap_inuse_bytes"]/1e6)
	for _, g := range gauges {
		values = append(values, g.read(s, metrics))
	}
	return values
}

func (s *soak) metrics() map[string]float64 {
	text := fetch(s.t, http.MethodGet, "http://"+s.monitoring+"/metrics", s.env["METRICS_TOKEN"], "").text
	contains(s.t, text, "\ngo_goroutines ", "\nprocess_open_fds ", "\ngo_memstats_heap_alloc_bytes ")
	values := map[string]float64{}
	for line := range strings.Lines(text) {
		name, value, _ := strings.Cut(strings.TrimSpace(line), " ")
		values[name], _ = strconv.ParseFloat(value, 64) // a comment has none
	}
	return values
}

// keptFolders grow with each task, until retention.
var keptFolders = []string{"tasks", "evidence", "temporal", "mirrors"}

func (s *soak) glob(pattern string) []string {
	paths, err := filepath.Glob(filepath.Join(s.home, pattern))
	must(s.t, err)
	return paths
}

// listFolder names all that is in the state folder and is not meant to grow. Of a record
// it gives only the names of its parts.
func (s *soak) listFolder() []string {
	names := map[string]bool{}
	for _, path := range s.glob("tasks/*/*") {
		names["tasks/ID/"+filepath.Base(path)] = true
	}
	for _, pattern := range []string{"*", "temporal/*", "mirrors/*/*"} {
		for _, path := range s.glob(pattern) {
			names[strings.TrimPrefix(path, s.home+"/")] = true
		}
	}
	return slices.Sorted(maps.Keys(names))
}
