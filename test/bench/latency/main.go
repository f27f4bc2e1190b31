// Command latency measures how soon a task starts, steps and resumes, and what a
// parked one takes on disk, each beside the bare parts. docs/performance.md has the method.
package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"time"

	"github.com/sluice-run/sluice/test/bench/internal/rig"
)

func main() {
	rig.Main(
		rig.Bench{Name: "start-qemu", Run: under("qemu", 1, startQEMU)},
		rig.Bench{Name: "unready-qemu", Run: under("qemu", 0, startQEMU)},
		rig.Bench{Name: "start-gvisor", Run: under("gvisor", 1, startGVisor)},
		rig.Bench{Name: "unready-gvisor", Run: under("gvisor", 0, startGVisor)},
		rig.Bench{Name: "step-container", Run: under("container", 0, step)},
		rig.Bench{Name: "step-gvisor", Run: under("gvisor", 0, step)},
		rig.Bench{Name: "step-qemu", Run: under("qemu", 0, step)},
		rig.Bench{Name: "resume", Run: under("qemu", 0, resume)},
		rig.Bench{Name: "parked", Run: under("qemu", 0, parked)},
	)
}

// trial is a warm server with one driver, and a worker of no-op activities on its Temporal.
type trial struct {
	*rig.Site
	noOps
	// isolation is what the site's tasks run under, once one has ended.
	isolation       string
	samples, spares int
}

type measure func(context.Context, *trial) ([]rig.Row, error)

func under(driver string, spares int, run measure) func(context.Context, rig.Options) ([]rig.Row, error) {
	return func(ctx context.Context, o rig.Options) (rows []rig.Row, err error) {
		ctx, cancel := context.WithTimeout(ctx, 10*time.Minute)
		defer cancel()
		service := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "reply") }))
		defer service.Close()
		t := &trial{samples: 7, spares: spares}
		if o.Quick {
			t.samples = 3
		}
		t.Site, err = rig.NewSite(ctx, o, fmt.Sprintf("sandbox: {driver: %s, spares: %d}\nhosts: {service.test: {address: %q}}\n", driver, spares, service.Listener.Addr()))
		if err != nil {
			return nil, err
		}
		defer func() { err = errors.Join(err, t.Close()) }()
		if t.noOps, err = startNoOps(ctx, t.Site); err != nil {
			return nil, err
		}
		defer t.stop()
		// This also makes a VM's template.
		if _, err := t.firstOutput(ctx); err != nil {
			return nil, err
		}
		return run(ctx, t)
	}
}

func ms(d time.Duration) float64 { return d.Seconds() * 1000 }

// firstOutput is the time from starting `sluice run` until it prints what its step did.
func (t *trial) firstOutput(ctx context.Context) (float64, error) {
	run, err := t.run(ctx, "steps: [{run: echo first}]")
	if err != nil {
		return 0, err
	}
	at, err := run.await("first")
	return ms(at.Sub(run.began)), errors.Join(err, t.finish(run), t.awaitSpares(ctx))
}

// withEight adds eight no-op activities to a measurement.
func (t *trial) withEight(ctx context.Context, bare func(context.Context) (float64, error)) func() (float64, error) {
	return func() (float64, error) {
		alone, err := bare(ctx)
		if err != nil {
			return 0, err
		}
		whole, _, err := t.activities(ctx, 8)
		return alone + ms(whole), err
	}
}

func (t *trial) row(work, beside string, most float64, ours, theirs func() (float64, error)) ([]rig.Row, error) {
	samples, err := rig.SideBySide(t.samples, ours, theirs)
	if err != nil {
		return nil, err
	}
	return []rig.Row{{Work: work + ", " + t.isolation, Beside: beside, Unit: "ms", Ours: samples[0], Theirs: samples[1], AtMost: most}}, nil
}

// startRow has a target only for the server as it comes, with a spare.
func (t *trial) startRow(ctx context.Context, beside string, most float64, theirs func() (float64, error)) ([]rig.Row, error) {
	work := "`sluice run` to the first output"
	if t.spares == 0 {
		work, most = "The same with no spare", 0
	}
	return t.row(work, beside, most, func() (float64, error) { return t.firstOutput(ctx) }, theirs)
}

func startQEMU(ctx context.Context, t *trial) ([]rig.Row, error) {
	vm, err := newBareVM(ctx, t)
	if err != nil {
		return nil, err
	}
	return t.startRow(ctx, "a bare cold boot", 0.2, func() (float64, error) { return vm.coldBoot(ctx) })
}

func startGVisor(ctx context.Context, t *trial) ([]rig.Row, error) {
	runsc, err := newBareRunsc(t.Dir)
	if err != nil {
		return nil, err
	}
	return t.startRow(ctx, "bare `runsc run` and eight no-op activities", 1.25, t.withEight(ctx, runsc.run))
}

// step times the stretch from one step to a later one, which leaves out starting and ending.
func step(ctx context.Context, t *trial) ([]rig.Row, error) {
	const more = 20
	return t.row("One more no-op step", "one more no-op activity", 2, func() (float64, error) {
		run, err := t.run(ctx, "steps:\n- run: 'true'\n- run: echo first\n"+strings.Repeat("- run: 'true'\n", more-1)+"- run: echo last\n")
		if err != nil {
			return 0, err
		}
		first, noFirst := run.await("first")
		last, noLast := run.await("last")
		return ms(last.Sub(first)) / more, errors.Join(noFirst, noLast, t.finish(run))
	}, func() (float64, error) {
		_, between, err := t.activities(ctx, more+1)
		return ms(between) / more, err
	})
}

const asking = "scope: {ask: [{http: 'POST http://service.test/**'}]}\n"

func resume(ctx context.Context, t *trial) (rows []rig.Row, err error) {
	vm, err := newBareVM(ctx, t)
	if err == nil {
		err = vm.bootAndSave(ctx)
	}
	if err != nil {
		return nil, err
	}
	run, err := t.run(ctx, asking+fmt.Sprintf("steps: [{run: 'for n in $(seq %d); do curl -fsSN -d $n http://service.test/$n; done; curl -fsS -d end http://service.test/end'}]", t.samples+1))
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, t.cancel(run)) }()
	// Each measurement leaves the task parked, so that it does not disturb the other.
	state, err := t.awaitParked(ctx)
	if err != nil {
		return nil, err
	}
	return t.row("Decision to the held reply, parked", "a bare restore and first command, and eight no-op activities", 1.25, func() (float64, error) {
		decided, err := rig.JSON[struct{ At time.Time }](ctx, t.Site, "approve", state.Approvals[0].ID)
		if err != nil {
			return 0, err
		}
		at, err := run.await("reply")
		if err == nil {
			state, err = t.awaitParked(ctx)
		}
		return ms(at.Sub(decided.At)), err
	}, t.withEight(ctx, vm.restore))
}
