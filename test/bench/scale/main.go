// Scale measures how a server's time and memory grow with its work. The method is in
// docs/performance.md.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"sync"
	"time"

	"github.com/sluice-run/sluice/internal/api"
	"github.com/sluice-run/sluice/internal/control"
	"github.com/sluice-run/sluice/internal/store"
	"github.com/sluice-run/sluice/internal/task"
	"github.com/sluice-run/sluice/test/bench/internal/rig"
)

const (
	config = `sandbox: {driver: container, capacity: {cpus: 4}}
ceiling: {allow: [{change: "** with many"}, {http: "GET http://api.test/**"}]}
`
	limits = "limits: {cpus: 1, memory: 256MiB, disk: 384MiB}\n"
)

func main() {
	benches := []rig.Bench{{Name: "ls", Run: listing}}
	for _, l := range loads {
		benches = append(benches, rig.Bench{Name: l.name, Run: l.measure})
	}
	rig.Main(append(benches, rig.Bench{Name: "waiting", Run: waiting})...)
}

// site is an installation, with a client of its server.
type site struct {
	*rig.Site
	client *api.Client
}

// withSites calls work with n new sites, whose operator's file ends in more.
func withSites(ctx context.Context, o rig.Options, n int, more string, work func([]site) ([]rig.Row, error)) (rows []rig.Row, err error) {
	var sites []site
	defer func() {
		for _, s := range sites {
			err = errors.Join(err, s.Close())
		}
	}()
	for i := range n {
		s, err := rig.NewSite(ctx, o, config+more)
		if err != nil {
			return nil, err
		}
		sites = append(sites, site{Site: s})
		home, err := store.Open(s.Home)
		if err != nil {
			return nil, err
		}
		sites[i].client = api.NewClient(home)
	}
	return work(sites)
}

// start starts n tasks, a few at a time, and returns their IDs.
func (s site) start(ctx context.Context, n int, repo, file string) ([]string, error) {
	const atOnce = 4
	request := control.Request{Repo: repo, Cwd: s.Repo, Env: s.Env,
		Files: control.Files{FileName: "bench.yml", File: []byte(limits + file), Config: s.Dir + "/sluice.yml"}}
	ids, failures := make([]string, n), make([]error, atOnce)
	var all sync.WaitGroup
	for lane := range atOnce {
		all.Go(func() {
			for i := lane; i < n && failures[lane] == nil; i += atOnce {
				var started control.Started
				started, failures[lane] = s.client.Start(ctx, request)
				ids[i] = started.State.ID
			}
		})
	}
	all.Wait()
	return ids, errors.Join(failures...)
}

// finish follows a task until it has succeeded, and counts the bytes of its output.
func (s site) finish(ctx context.Context, id string) (state task.State, output int, err error) {
	err = s.client.Follow(ctx, id, control.Watch{}, func(u control.Update) error {
		for _, event := range u.Events {
			output += len(event.Data)
		}
		if u.State != nil {
			if state = *u.State; len(state.Approvals) > 0 {
				return errors.Join(fmt.Errorf("task %s asks: %s", id, state.Approvals[0].Action), s.client.Cancel(ctx, id))
			}
		}
		return nil
	})
	if err == nil && state.Status != task.Succeeded {
		err = fmt.Errorf("task %s: %s: %s", id, state.Status, state.Error)
	}
	return state, output, err
}

// memory is what the server has resident, in MB. Its program's own pages are left
// out: they never change, and would only bring every ratio nearer to 1.
func (s site) memory() (float64, error) {
	size, err := rig.Memory(s.PID(), "RssAnon")
	return float64(size) / 1e6, err
}

// cpu is the processor time that the server and its ended children have used.
func (s site) cpu() (time.Duration, error) {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", s.PID()))
	if err != nil {
		return 0, err
	}
	text := string(stat)
	var ticks [4]time.Duration
	_, err = fmt.Sscan(strings.Join(strings.Fields(text[strings.LastIndexByte(text, ')')+1:])[11:], " "), &ticks[0], &ticks[1], &ticks[2], &ticks[3])
	return (ticks[0] + ticks[1] + ticks[2] + ticks[3]) * time.Second / 100, err
}

// timed runs a command that must print so many lines or more, and returns milliseconds.
func timed(cmd *exec.Cmd, lines int) (float64, error) {
	began := time.Now()
	out, err := rig.Output(cmd)
	took := time.Since(began)
	if err == nil && strings.Count(string(out), "\n") < lines {
		err = fmt.Errorf("%s printed under %d lines:\n%s", cmd, lines, out)
	}
	return float64(took) / float64(time.Millisecond), err
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(d):
		return nil
	}
}

// choose returns the size for the table, or that for -quick.
func choose[T any](o rig.Options, full, quick T) T {
	if o.Quick {
		return quick
	}
	return full
}
