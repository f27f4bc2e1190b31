package runner

import (
	"cmp"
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
	// askWindow lets requests that were made together be asked about together.
	askWindow = 30 * time.Millisecond
	// watchInterval is how often a running sandbox is looked at from outside.
	watchInterval = 500 * time.Millisecond
	// haltTime is how long a guest that has reached a limit gets to end its steps.
	haltTime = 20 * time.Second
)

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
	record := journal.Record{Step: step.Name}
	if err == nil {
		record.ExitCode, record.Reason = &exit.Code, failure(exit)
		err = cmp.Or(s.exceeded(), s.over(exit.Limit))
	}
	if limit, ok := errors.AsType[overLimit](err); ok {
		record.Reason, err = limit.Error(), s.halt(ctx, limit)
	}
	// A step that could not start has failed like any other, and the work so far is kept.
	if refusal, ok := errors.AsType[guestFailure](err); ok {
		record.Reason, err = refusal.Error(), nil
	}
	if err != nil {
		return err
	}
	if record.Reason != "" {
		s.warn(record.Reason)
	}
	return s.endStep(ctx, record)
}

// halt ends the steps' processes, so that the work so far can be collected. If
// the guest will not, the task fails at once, which destroys the sandbox.
func (s *session) halt(ctx context.Context, limit overLimit) error {
	brief, cancel := context.WithTimeout(ctx, haltTime)
	defer cancel()
	if s.link != nil && s.link.Kill(brief) == nil {
		return nil
	}
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return task.Permanent(errors.New(limit.Error() + "; the sandbox stopped answering, so its changes are lost"))
}

var errPaused = errors.New("the step is paused")

// execute returns errPaused if it left the sandbox frozen.
func (s *session) execute(ctx context.Context, c *setting, number int, out *output, stop <-chan struct{}) (wire.Exit, error) {
	running, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	// A request can be held as soon as the guest runs, so the watch starts first.
	watched := make(chan error, 1)
	woken := make(chan struct{})
	go func() {
		cause := s.watch(running, stop)
		if cause == nil {
			watched <- nil
			return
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
		exit, err = s.link.Exec(running, wire.Exec{Number: number, Script: step.Run, Dir: step.Dir, Env: c.environment(number), Offset: out.offset}, out)
	}
	cancel(nil)
	// If the step ended just as it was paused, the guest will say so again.
	// A limit says more than the silence of a guest that has reached it.
	if cause := <-watched; cause != nil && (!task.IsPermanent(err) || errors.Is(err, errSilent) && errors.As(cause, new(overLimit))) {
		return exit, cause
	}
	if errors.As(err, new(overLimit)) {
		return exit, err
	}
	return exit, s.explain(ctx, err)
}

// watch returns why the step must not run on, or nil when ctx ends.
func (s *session) watch(ctx context.Context, stop <-chan struct{}) error {
	p := s.book.progress()
	p.stopClock(time.Now())
	deadline, ticks := time.NewTimer(s.file.Limits.Time-p.used), time.NewTicker(watchInterval)
	defer deadline.Stop()
	defer ticks.Stop()
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-deadline.C:
			return s.over(limitTime)
		case <-s.book.asked:
			return errPaused
		case <-stop:
			return errPaused
		case <-ticks.C:
			if err := s.exceeded(); err != nil {
				return err
			}
		}
	}
}

func (c *setting) environment(number int) []string {
	s := c.session
	step := s.file.Steps[number]
	values := map[string]string{"SLUICE_TASK": s.store.ID(), "SLUICE_STEP": step.Name}
	maps.Copy(values, s.file.Env)
	maps.Copy(values, step.Env)
	c.tools().Under(values)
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
	if exit.Signal != "" {
		return fmt.Sprintf("it was ended by %.20s", inert(exit.Signal))
	}
	return fmt.Sprintf("it exited with status %d", exit.Code)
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
	if o.total += int64(len(p)); o.total > o.session.file.Limits.Output {
		return 0, o.session.over(limitOutput)
	}
	if err := o.session.log.Append(task.Event{Kind: task.EventOutput, Step: o.step, Data: p}); err != nil {
		return 0, task.Permanent(fmt.Errorf("store the step's output: %w", err))
	}
	return len(p), nil
}
