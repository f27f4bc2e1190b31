package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/sluice-run/sluice/internal/task"
	"github.com/sluice-run/sluice/test/bench/internal/rig"
)

// load is a kind of work, which is measured at one size and at ten times that.
type load struct {
	name, unit  string
	full, quick int
	// run does n units of it, and returns how many it saw done.
	run func(ctx context.Context, s site, n int) (done int, err error)
}

// served counts the requests that have reached api.test.
var served atomic.Int64

var loads = []load{
	{"tasks", "tasks", 10, 3, func(ctx context.Context, s site, n int) (done int, err error) {
		ids, err := s.start(ctx, n, s.Repo, "steps: [{run: 'true'}]\n")
		for ; err == nil && done < n; done++ {
			_, _, err = s.finish(ctx, ids[done])
		}
		return done, err
	}},
	{"requests", "requests", 2000, 300, func(ctx context.Context, s site, n int) (int, error) {
		before := served.Load()
		_, _, err := s.run(ctx, "scope: {allow: [{http: 'GET http://api.test/**'}]}\n", fmt.Sprintf("curl -fsS 'http://api.test/items/[1-%d]'", n))
		return int(served.Load() - before), err
	}},
	{"log", "MB of log", 20, 4, func(ctx context.Context, s site, n int) (int, error) {
		_, output, err := s.run(ctx, "", fmt.Sprintf("seq -f 'line %%.0f of what a long build prints, and it is about as long as they are' 1e9 | head -c %dMB", n))
		return output / 1e6, err
	}},
	{"files", "new files", 1000, 200, func(ctx context.Context, s site, n int) (int, error) {
		// The content differs in each run, so that the mirror has none of it yet.
		state, _, err := s.run(ctx, "", fmt.Sprintf(`for d in $(seq %d); do mkdir $d; for f in $(seq 100); do echo "%s $d $f" >$d/$f.txt; done; done`, n/100, task.NewID()))
		return state.Change.Files, err
	}},
}

// run runs a task of one step.
func (s site) run(ctx context.Context, keys, script string) (state task.State, output int, err error) {
	ids, err := s.start(ctx, 1, s.Repo, fmt.Sprintf("%ssteps: [{run: %q}]\n", keys, script))
	if err != nil {
		return state, 0, err
	}
	return s.finish(ctx, ids[0])
}

// measure gives each size a server of its own, so that neither has the other's heap.
func (l load) measure(ctx context.Context, o rig.Options) ([]rig.Row, error) {
	service := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { served.Add(1) }))
	defer service.Close()
	n := choose(o, l.full, l.quick)
	return withSites(ctx, o, 2, fmt.Sprintf("hosts: {api.test: {address: %q}}\n", service.Listener.Addr()), func(sites []site) ([]rig.Row, error) {
		var large, small rig.Samples
		times, err := rig.SideBySide(choose(o, 3, 1), l.sampler(ctx, sites[0], 10*n, &large), l.sampler(ctx, sites[1], n, &small))
		if err != nil {
			return nil, err
		}
		work, beside := fmt.Sprintf("%d %s: ", 10*n, l.unit), strconv.Itoa(n)
		return []rig.Row{
			{Work: work + "time", Beside: beside, Unit: "s", Ours: times[0], Theirs: times[1], AtMost: 11},
			{Work: work + "peak memory", Beside: beside, Unit: "MB", Ours: large[1:], Theirs: small[1:], AtMost: 2},
		}, nil
	})
}

// sampler returns seconds, and adds the server's highest memory meanwhile to peaks.
func (l load) sampler(ctx context.Context, s site, n int, peaks *rig.Samples) func() (float64, error) {
	return func() (float64, error) {
		watching, stop := context.WithCancel(ctx)
		unread := make(chan error)
		go func() {
			var peak, size float64
			var err error
			for err == nil && sleep(watching, 20*time.Millisecond) == nil {
				size, err = s.memory()
				peak = max(peak, size)
			}
			*peaks = append(*peaks, peak)
			unread <- err
		}()
		began := time.Now()
		done, err := l.run(ctx, s, n)
		took := time.Since(began)
		if stop(); err == nil && done != n {
			err = fmt.Errorf("%d %s, and not %d", done, l.unit, n)
		}
		return took.Seconds(), errors.Join(err, <-unread)
	}
}
