package runner_test

import (
	"context"
	"crypto/ed25519"
	"errors"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/sluice-run/sluice/internal/config"
	"github.com/sluice-run/sluice/internal/journal"
	"github.com/sluice-run/sluice/internal/runner"
	"github.com/sluice-run/sluice/internal/store"
	"github.com/sluice-run/sluice/internal/task"
	"github.com/sluice-run/sluice/sandbox"
	"github.com/sluice-run/sluice/sandbox/qemu"
)

// noSandboxes is a host on which tasks can be placed. These tests are of what the
// runner refuses, so none may get as far as a sandbox.
type noSandboxes struct{ t *testing.T }

func (h noSandboxes) Driver(context.Context, *config.Config, config.Env, task.Level) (sandbox.Driver, error) {
	return h, nil
}
func (noSandboxes) At(dir string) sandbox.Sandbox { return qemu.At(dir, sandbox.Tools{}) }
func (noSandboxes) Isolation() sandbox.Isolation  { return sandbox.Isolation{Name: "none"} }

func (h noSandboxes) Start(context.Context, string, sandbox.Spec) error {
	h.t.Error("a sandbox was started")
	return errors.ErrUnsupported
}

// fixture is a task as control leaves it, before its workflow has done anything.
type fixture struct {
	*runner.Runner
	t     *testing.T
	home  *store.Home
	start task.Start
}

func newFixture(t *testing.T, file string) *fixture {
	t.Helper()
	home, err := store.Open(t.TempDir())
	must(t, err)
	record, err := home.Task(task.NewID())
	must(t, err)
	must(t, record.Create(task.Origin{}))
	start := task.Start{Format: task.Format, ID: record.ID(), Name: "task", FileName: "task.yml", Repo: task.Repo{Location: t.TempDir(), Local: true}}
	start.File, err = record.Put(strings.NewReader(file))
	must(t, err)
	f := &fixture{t: t, home: home, start: start}
	f.restart()
	return f
}

// restart leaves the runner nothing but what is on disk.
func (f *fixture) restart() { f.Runner = runner.New(f.home, noSandboxes{f.t}) }

func (f *fixture) plan() task.Plan {
	f.t.Helper()
	plan, err := f.Plan(f.t.Context(), f.start.ID, sign(f.t, f.home.SigningKey(), f.start))
	must(f.t, err)
	return plan
}

func (f *fixture) place() task.Ref {
	f.t.Helper()
	placement, err := f.Place(f.t.Context(), f.start.ID)
	must(f.t, err)
	return task.Ref{ID: f.start.ID, Epoch: placement.Epoch}
}

// allRefused tries every stage that needs a placement.
func (f *fixture) allRefused(ref task.Ref, why string) {
	f.t.Helper()
	ctx := f.t.Context()
	for _, err := range []error{
		errOf(f.Mint(ctx, ref)), errOf(f.Fetch(ctx, ref)), errOf(f.Boot(ctx, ref)), errOf(f.RunStep(ctx, ref, 0, nil)),
		errOf(f.Park(ctx, ref)), errOf(f.Restore(ctx, ref)), errOf(f.Check(ctx, ref)), errOf(f.Publish(ctx, ref)),
	} {
		refused(f.t, err, why)
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func errOf[T any](_ T, err error) error { return err }

func refused(t *testing.T, err error, why string) {
	t.Helper()
	if !task.IsPermanent(err) || !strings.Contains(err.Error(), why) {
		t.Errorf("got %v, want a permanent error with %q", err, why)
	}
}

func sign[T task.Signable](t *testing.T, key ed25519.PrivateKey, value T) task.Signed[T] {
	t.Helper()
	signed, err := task.Sign(key, value)
	must(t, err)
	return signed
}

const twoSteps = "steps: [{run: a}, {run: b}]\n"

var stranger = ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))

func TestOnlyASignedStartOfThisTaskIsPlanned(t *testing.T) {
	f := newFixture(t, twoSteps)
	another := f.start
	another.ID = task.NewID()
	tryForgeries := func() {
		t.Helper()
		for _, forged := range []task.Signed[task.Start]{
			{Body: sign(t, f.home.SigningKey(), f.start).Body}, sign(t, stranger, f.start), sign(t, f.home.SigningKey(), another),
		} {
			refused(t, errOf(f.Plan(t.Context(), f.start.ID, forged)), "not signed")
		}
	}
	tryForgeries()
	refused(t, errOf(f.Place(t.Context(), f.start.ID)), "no such task")
	f.plan()
	// A second workflow under the task's ID cannot take up the first one's work.
	tryForgeries()
}

func TestStagesAreRefusedOutOfOrder(t *testing.T) {
	f, ctx := newFixture(t, twoSteps), t.Context()
	ref := task.Ref{ID: f.start.ID, Epoch: 1}
	f.allRefused(task.Ref{ID: "../" + ref.ID}, "not a task ID")
	f.allRefused(ref, "no such task")
	f.plan()
	f.allRefused(ref, "not placed")
	ref = f.place()
	for _, step := range []int{-1, 0, 1, 2} {
		refused(t, errOf(f.RunStep(ctx, ref, step, nil)), "not the turn")
	}
	refused(t, errOf(f.Check(ctx, ref)), "no finished work")
	refused(t, errOf(f.Publish(ctx, ref)), "no finished change")

	for range 2 {
		must(t, errOf(f.End(ctx, ref.ID, task.Ending{Status: task.Cancelled})))
	}
	f.allRefused(ref, "it has ended")
	if _, err := os.Stat(f.home.Path("live", ref.ID)); err == nil {
		t.Error("the live folder is left")
	}
}

func TestAWrongEpochIsRefused(t *testing.T) {
	f := newFixture(t, twoSteps)
	f.plan()
	ref := f.place()
	f.restart()
	f.allRefused(task.Ref{ID: ref.ID, Epoch: ref.Epoch - 1}, "not placed")
	f.allRefused(task.Ref{ID: ref.ID, Epoch: ref.Epoch + 1}, "not placed")
	must(t, errOf(f.Mint(t.Context(), ref)))
}

func (f *fixture) resolve(ask task.Ask, key ed25519.PrivateKey, change func(*task.Decision)) error {
	decision := task.Decision{Format: task.Format, Ask: ask.ID, Digest: ask.Digest, Approve: true, By: "operator", At: time.Now()}
	if change != nil {
		change(&decision)
	}
	signed := sign(f.t, key, decision)
	return errOf(f.Resolve(f.t.Context(), f.start.ID, task.Resolution{Ask: ask.ID, Decision: &signed}))
}

func TestOnlyASignedYesToThisAskAdmitsATask(t *testing.T) {
	f := newFixture(t, twoSteps+"approve: [start]")
	ask, key := f.plan().Asks[0], f.home.SigningKey()
	refused(t, f.resolve(ask, stranger, nil), "not signed")
	refused(t, f.resolve(ask, key, func(d *task.Decision) { d.Digest = "another" }), "something other")
	refused(t, f.resolve(ask, key, func(d *task.Decision) { d.Ask = task.AskID(task.NewID(), 1) }), "something other")
	refused(t, f.resolve(ask, key, func(d *task.Decision) { d.At = ask.Expires }), "expired")
	refused(t, f.resolve(task.Ask{ID: task.AskID(ask.Task, 2)}, key, nil), "not waiting")
	refused(t, errOf(f.Place(t.Context(), ask.Task)), "nobody has approved")

	for range 2 {
		must(t, f.resolve(ask, key, nil))
		f.restart()
	}
	f.place()
}

func TestANoStands(t *testing.T) {
	for name, no := range map[string]func(*fixture, task.Ask) error{
		"denied": func(f *fixture, ask task.Ask) error {
			return f.resolve(ask, f.home.SigningKey(), func(d *task.Decision) { d.Approve = false })
		},
		"expired": func(f *fixture, ask task.Ask) error {
			return errOf(f.Resolve(f.t.Context(), ask.Task, task.Resolution{Ask: ask.ID}))
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, twoSteps+"approve: [start]")
			ask := f.plan().Asks[0]
			must(t, no(f, ask))
			f.restart()
			refused(t, f.resolve(ask, f.home.SigningKey(), nil), "already decided otherwise")
			if again := f.plan().Asks; len(again) > 0 {
				t.Errorf("planning again asks again: %v", again)
			}
			refused(t, errOf(f.Place(t.Context(), ask.Task)), "nobody has approved")
		})
	}
}

func TestASuccessThatTheJournalLacksEndsAsAFailure(t *testing.T) {
	for _, status := range []task.Status{task.Succeeded, task.Running} {
		f := newFixture(t, twoSteps)
		f.plan()
		must(t, errOf(f.End(t.Context(), f.start.ID, task.Ending{Status: status, Error: "all is well"})))
		record, err := f.home.Task(f.start.ID)
		must(t, err)
		var ending task.Ending
		must(t, errOf(journal.Read(record.JournalDir(), func(r journal.Record, _ task.Head) error {
			if r.Ending != nil {
				ending = *r.Ending
			}
			return nil
		})))
		if ending.Status != task.Failed || strings.Contains(ending.Error, "all is well") {
			t.Errorf("%s is on record as %+v", status, ending)
		}
	}
}
