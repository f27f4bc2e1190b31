package main

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"time"

	"github.com/sluice-run/sluice/internal/store"
	"github.com/sluice-run/sluice/internal/task"
	"github.com/sluice-run/sluice/test/bench/internal/rig"
)

// run starts `sluice run` on a task file with this text.
func (t *trial) run(ctx context.Context, text string) (*process, error) {
	path, err := t.Write("task.yml", text)
	if err != nil {
		return nil, err
	}
	cmd := t.Command(ctx, "run", path)
	cmd.Cancel = func() error { return cmd.Process.Signal(os.Interrupt) }
	return start(cmd)
}

// finish waits for a task to succeed.
func (t *trial) finish(run *process) error {
	if err := run.wait(); err != nil || t.isolation != "" {
		return err
	}
	state, err := t.latest(context.Background())
	t.isolation = state.Isolation
	return err
}

// cancel ends a task as Ctrl-C does.
func (t *trial) cancel(run *process) error {
	signalled := run.Process.Signal(os.Interrupt)
	if err := run.wait(); signalled != nil {
		return errors.Join(signalled, err)
	}
	return nil
}

// awaitSpares returns once the server has made them, so that this slows neither side.
func (t *trial) awaitSpares(ctx context.Context) error {
	for ctx.Err() == nil {
		if ready, err := filepath.Glob(filepath.Join(t.Home, store.SparesDir, "[^.]*")); err != nil || len(ready) == t.spares {
			return err
		}
		time.Sleep(100 * time.Millisecond)
	}
	return errors.New("the server made no spare sandbox")
}

func (t *trial) latest(ctx context.Context) (task.State, error) {
	states, err := rig.JSON[[]task.State](ctx, t.Site, "ls")
	if err != nil || len(states) == 0 {
		return task.State{}, errors.Join(err, errors.New("there is no task to look at"))
	}
	return states[0], nil
}

// awaitParked returns the task that was just started, once it has parked with an ask.
func (t *trial) awaitParked(ctx context.Context) (task.State, error) {
	for {
		time.Sleep(time.Second)
		state, err := t.latest(ctx)
		if err != nil || state.Parked && len(state.Approvals) > 0 {
			return state, err
		}
		if state.Status == task.Failed {
			return state, errors.New(state.Error)
		}
	}
}
