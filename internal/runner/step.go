package runner

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/sluice-run/sluice/internal/journal"
	"github.com/sluice-run/sluice/internal/task"
	"github.com/sluice-run/sluice/internal/wire"
)

const (
	// maxOutput bounds what a task's steps print, in all.
	maxOutput = 256 << 20
	// askWindow lets requests that were made together be asked about together.
	askWindow = 30 * time.Millisecond
)

// overLimit ends a step that has used up something.
type overLimit string

func (e overLimit) Error() string { return string(e) }

// RunStep runs a step, or goes on with it, until it ends or a request needs
// approval. When stop is closed it freezes the sandbox and returns early.
func (r *Runner) RunStep(ctx context.Context, ref task.Ref, number int, stop <-chan struct{}) (task.StepOutcome, error) {
	return placed(ctx, r, ref, func(ctx context.Context, s *session) (task.StepOutcome, error) {
		p := s.book.progress()
		if number < 0 || number >= len(s.file.Steps) || number > p.succeeded() || !p.ready {
			return task.StepOutcome{}, task.Permanent(fmt.Errorf("it is not the turn of step %d", number+1))
		}
		select {
		case <-s.book.asked: // any ask so far is seen below
		default:
		}
		var err error
		switch {
		case number < len(p.exits):
		case p.destroyed || p.checked != nil:
			err = errEnded
		case len(s.book.openAsks()) > 0:
			err = s.freeze(ctx)
		default:
			err = s.runStep(ctx, number, stop)
		}
		if err != nil {
			return task.StepOutcome{}, err
		}
		return s.outcome(number), nil
	})
}

func (s *session) outcome(number int) task.StepOutcome {
	exits := s.book.progress().exits
	if number >= len(exits) {
		return task.StepOutcome{Asks: s.waitingAsks(), Journal: s.book.head()}
	}
	exit := exits[number]
	outcome := task.StepOutcome{Done: true, Failure: exit.Reason, Changed: len(exit.Paths), Journal: s.book.head()}
	if exit.ExitCode != nil {
		outcome.ExitCode = *exit.ExitCode
	}
	return outcome
}

func (s *session) runStep(ctx context.Context, number int, stop <-chan struct{}) error {
	c, err := s.setting()
	if err != nil {
		return err
	}
	if err := c.mint(ctx); err != nil {
		return err
	}
	if err := s.restore(ctx); err != nil {
		return err
	}
	step, text := s.file.Steps[number], "Go on with step %s"
	if s.book.progress().begun == number {
		if err := s.book.record(journal.Record{Kind: journal.KindCommand, Step: step.Name, Command: step.Run}); err != nil {
			return err
		}
		text = "Run step %s"
	}
	_ = s.log.Append(task.Event{Kind: task.EventStage, Stage: "step", Step: step.Name, Text: fmt.Sprintf(text, step.Name)})
	out, err := s.output(step.Name)
	if err != nil {
		return err
	}
	exit, err := s.execute(ctx, c, number, out, stop)
	if errors.Is(err, errPaused) {
		return nil
	}
	if limit := new(overLimit); errors.As(err, limit) {
		return s.endStep(ctx, journal.Record{Step: step.Name, Reason: limit.Error()})
	}
	if err != nil {
		return err
	}
	return s.endStep(ctx, journal.Record{Step: step.Name, ExitCode: &exit.Code, Reason: failure(exit)})
}

var errPaused = errors.New("the step is paused")

// execute returns errPaused if it left the sandbox frozen.
func (s *session) execute(ctx context.Context, c *setting, number int, out *output, stop <-chan struct{}) (wire.Exit, error) {
	running, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	p, limit := s.book.progress(), s.file.Limits.Time
	p.stopClock(time.Now())
	deadline := time.NewTimer(limit - p.used)
	defer deadline.Stop()

	// A request can be held as soon as the guest runs, so the watch starts first.
	watched := make(chan error, 1)
	woken := make(chan struct{})
	go func() {
		var cause error
		select {
		case <-running.Done():
			watched <- nil
			return
		case <-deadline.C:
			cause = overLimit(fmt.Sprintf("the task reached its time limit of %s; raise limits.time", limit))
		case <-s.book.asked:
			cause = errPaused
		case <-stop:
			cause = errPaused
		}
		<-woken
		if errors.Is(cause, errPaused) {
			if err := s.freeze(ctx); err != nil {
				cause = err
			}
			time.Sleep(askWindow)
		}
		cancel(cause)
		watched <- cause
	}()

	err := s.wake(ctx, c.rules(number))
	close(woken)
	var exit wire.Exit
	if step := s.file.Steps[number]; err == nil {
		exit, err = s.link.Exec(running, wire.Exec{Number: number, Script: step.Run, Dir: step.Dir, Env: s.environment(number), Offset: out.offset}, out)
	}
	cancel(nil)
	// If the step ended just as it was paused, the guest will say so again.
	if cause := <-watched; cause != nil && !task.IsPermanent(err) {
		return exit, cause
	}
	if errors.As(err, new(overLimit)) {
		return exit, err
	}
	return exit, s.explain(ctx, err)
}

func (s *session) environment(number int) []string {
	step := s.file.Steps[number]
	values := map[string]string{"SLUICE_TASK": s.store.ID(), "SLUICE_STEP": step.Name}
	maps.Copy(values, s.file.Env)
	maps.Copy(values, step.Env)
	for name, value := range s.start.Inputs {
		values[variable("SLUICE_INPUT_", name)] = value
	}
	for _, name := range s.file.Credentials {
		values[variable("SLUICE_CREDENTIAL_", name)] = "sluice-placeholder-" + name
	}
	var env []string
	for _, name := range slices.Sorted(maps.Keys(values)) {
		env = append(env, name+"="+values[name])
	}
	return env
}

func failure(exit wire.Exit) string {
	if exit.Code == 0 {
		return ""
	}
	text := fmt.Sprintf("it exited with status %d", exit.Code)
	if exit.Signal != "" {
		text = fmt.Sprintf("it was ended by %.20s", inert(exit.Signal))
	}
	if exit.DiskFull {
		text += ", and the sandbox's disk is full; raise limits.disk"
	}
	return text
}

// endStep closes the gate, and records the exit with the paths that changed.
func (s *session) endStep(ctx context.Context, exit journal.Record) error {
	if s.gate != nil {
		s.gate.Shut()
	}
	exit.Kind = journal.KindExit
	paths, commit, err := s.survey(ctx)
	// A step that has failed keeps its own reason.
	if err != nil && exit.Reason == "" {
		return err
	}
	exit.Paths = paths
	if err := s.book.record(exit); err != nil || commit == nil {
		return err
	}
	return commit()
}

// output writes a step's output to the log.
type output struct {
	session *session
	step    string
	// offset is how much of this step's output the log has, and total of all steps'.
	offset, total int64
}

// output finds where the log has got to.
func (s *session) output(step string) (*output, error) {
	out := &output{session: s, step: step}
	var err error
	s.logRead, err = s.store.ReadLog(s.logRead, func(event task.Event) error {
		s.printed[event.Step] += int64(len(event.Data))
		return nil
	})
	for _, size := range s.printed {
		out.total += size
	}
	out.offset = s.printed[step]
	return out, err
}

func (o *output) Write(p []byte) (int, error) {
	if o.total += int64(len(p)); o.total > maxOutput {
		return 0, overLimit(fmt.Sprintf("the task reached its output limit of %d MiB", maxOutput>>20))
	}
	if err := o.session.log.Append(task.Event{Kind: task.EventOutput, Step: o.step, Data: p}); err != nil {
		return 0, task.Permanent(fmt.Errorf("store the step's output: %w", err))
	}
	return len(p), nil
}
