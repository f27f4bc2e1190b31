package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/sluice-run/sluice/internal/changecheck"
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

// RunStep runs a turn, or goes on with it, until it ends or something needs
// approval. When stop is closed it freezes the sandbox and returns early.
func (r *Runner) RunStep(ctx context.Context, ref task.Ref, number int, stop <-chan struct{}) (task.StepOutcome, error) {
	return placed(ctx, r, ref, func(ctx context.Context, s *session) (task.StepOutcome, error) {
		p, next := s.book.progress(), s.course().next
		if number < 0 || number > len(p.exits) || number == len(p.exits) && next == nil || !p.ready && !p.lost {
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
		case p.lost:
		case s.setupDone():
			err = task.Permanent(errors.New("what setup left has not been saved"))
		case !s.book.waits():
			err = s.runStep(ctx, *next, stop)
		}
		if err == nil && s.book.waits() && (s.running || s.link == nil) {
			err = s.freeze(ctx)
		}
		if err := s.survive(err); err != nil {
			return task.StepOutcome{}, err
		}
		outcome := s.outcome(number)
		outcome.Usage = s.book.usage()
		return outcome, nil
	})
}

func (s *session) outcome(number int) task.StepOutcome {
	// shownOutput keeps outputs from filling the history. The journal has them whole.
	const shownOutput = 200
	exits := s.book.progress().exits
	if number >= len(exits) {
		outcome := task.StepOutcome{Asks: s.waitingAsks(), SubTasks: s.book.openSubTasks(), Journal: s.book.head()}
		// A person's answer, or a sub-task's, is kept for the step that runs again.
		if len(outcome.Asks)+len(outcome.SubTasks) == 0 {
			outcome.Lost = s.lostCause()
		}
		return outcome
	}
	exit, after := exits[number], s.courseAfter(exits[:number+1])
	outcome := task.StepOutcome{
		Done: true, Failure: exit.Reason, Denied: exit.Verdict == denial, SentBack: exit.Reason != "" && !after.failed,
		SetUp: s.setupDone(), Next: after.next, Outputs: map[string]string{}, Changed: len(exit.Paths), Journal: s.book.head(),
	}
	if exit.ExitCode != nil {
		outcome.ExitCode = *exit.ExitCode
	}
	for name, value := range exit.Outputs {
		outcome.Outputs[name] = fmt.Sprintf("%.*s", shownOutput, changecheck.Mask(value))
	}
	return outcome
}

func (s *session) runStep(ctx context.Context, turn task.Turn, stop <-chan struct{}) error {
	if err := s.stayOrGo(ctx); err != nil {
		return err
	}
	c, err := s.setting()
	if err != nil {
		return err
	}
	if cleared, err := c.mayBegin(turn); !cleared {
		return err
	}
	if wait, err := c.askIfUnusual(turn.Step); wait || err != nil {
		return err
	}
	if err := errors.Join(c.markOwnRepository(), c.mint(ctx)); err != nil {
		return err
	}
	if equipped, err := c.equip(ctx, turn.Step); !equipped {
		return err
	}
	if err := s.restore(ctx); err != nil {
		return err
	}
	if err := s.announce(turn); err != nil {
		return err
	}
	out, err := s.output(turn)
	if err != nil {
		return err
	}
	exit, err := s.execute(ctx, c, turn, out, stop)
	if errors.Is(err, errPaused) {
		_, err = c.askIfUnusual(turn.Step)
		return err
	}
	step := s.file.Steps[turn.Step]
	record := journal.Record{Step: step.Name}
	if err == nil {
		record.Outputs, record.Reason = namedOutputs(step.Outputs, exit)
		record.ExitCode, record.Reason = &exit.Code, cmp.Or(failure(exit), record.Reason)
		err = cmp.Or(s.exceeded(), s.over(exit.Limit), s.keepReport(out.report, &record))
	}
	if limit, ok := errors.AsType[overLimit](err); ok {
		record.Reason, record.Final, err = limit.Error(), true, s.halt(ctx, limit.Error(), (*wire.Link).Kill)
	}
	if errors.Is(err, errTimeout) {
		record.Reason = fmt.Sprintf("it ran for its whole timeout of %s", step.Timeout)
		err = s.halt(ctx, record.Reason, (*wire.Link).Stop)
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

// announce records a turn that is new, and tells the log.
func (s *session) announce(turn task.Turn) error {
	step := s.file.Steps[turn.Step]
	text := "Go on with step " + step.Name
	if s.book.progress().begun == turn.Number {
		if err := s.dropTranscript(); err != nil {
			return err
		}
		// The turn runs only after wake has recorded that the sandbox does.
		if err := s.book.preface(journal.Record{Kind: journal.KindCommand, Step: step.Name, Command: step.Text()}); err != nil {
			return err
		}
		if text = "Run step " + step.Name; turn.Round > 0 {
			text += fmt.Sprintf(", round %d", turn.Round+1)
		}
	}
	_ = s.log.Append(task.Event{Kind: task.EventStage, Stage: "step", Step: step.Name, Text: text})
	return nil
}

// halt ends the steps' processes, so that the work so far can be collected. If
// the guest will not, the task fails at once, which destroys the sandbox.
func (s *session) halt(ctx context.Context, why string, end func(*wire.Link, context.Context) error) error {
	brief, cancel := context.WithTimeout(ctx, haltTime)
	defer cancel()
	if s.link != nil && end(s.link, brief) == nil {
		return nil
	}
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return task.Permanent(errors.New(why + "; the sandbox stopped answering, so its changes are lost"))
}

var (
	errPaused  = errors.New("the step is paused")
	errTimeout = errors.New("the step has reached its timeout")
)

// execute returns errPaused if it left the sandbox frozen.
func (s *session) execute(ctx context.Context, c *setting, turn task.Turn, out *output, stop <-chan struct{}) (wire.Exit, error) {
	running, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	go c.keeper.Maintain(running)
	// A request can be held as soon as the guest runs, so the watch starts first.
	watched := make(chan error, 1)
	woken := make(chan struct{})
	go func() {
		cause := s.watch(running, s.file.Steps[turn.Step].Timeout, stop)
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

	err := s.wake(ctx, c.rules(turn.Step))
	close(woken)
	var exit wire.Exit
	if err == nil {
		exit, err = c.run(running, turn, out)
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

// run has a sandbox that is awake run a turn.
func (c *setting) run(ctx context.Context, turn task.Turn, out *output) (wire.Exit, error) {
	step := c.file.Steps[turn.Step]
	feedback, err := c.feedback()
	if err == nil && !step.Setup {
		err = c.inform(ctx)
	}
	if err == nil && !step.Setup {
		err = c.tendServices(ctx)
	}
	if err != nil {
		return wire.Exit{}, err
	}
	call := wire.Exec{
		Number: turn.Number, Script: step.Run, Dir: step.Dir, Root: step.Root, Env: c.environment(turn),
		Feedback: feedback, Outputs: step.Outputs, Offset: out.offset,
	}
	var exit wire.Exit
	switch {
	case step.Agent != nil:
		exit, err = c.runAgent(ctx, step, call, out)
	case c.isShell(turn):
		exit, err = c.runShell(ctx, call, out)
	default:
		exit, err = c.link.Exec(ctx, call, out)
	}
	if err == nil && !step.Setup && exit.Limit == "" {
		_ = c.tendServices(ctx) // only to tell of those that ended meanwhile
	}
	return exit, err
}

// watch returns why the step must not run on, or nil when ctx ends.
func (s *session) watch(ctx context.Context, timeout time.Duration, stop <-chan struct{}) error {
	if err := s.book.overWatch(); err != nil {
		return err
	}
	p := s.book.progress()
	p.stopClock(time.Now())
	left, late := s.timeLeft(), s.over(limitTime)
	if own := timeout - (p.used - p.usedBefore); timeout > 0 && own < left {
		left, late = own, errTimeout
	}
	deadline, ticks := time.NewTimer(left), time.NewTicker(watchInterval)
	defer deadline.Stop()
	defer ticks.Stop()
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-deadline.C:
			return late
		case <-s.book.asked:
			return errPaused
		case <-stop:
			return errPaused
		case <-ticks.C:
			if s.runner.home.Halted() != nil || s.store.Held() != nil {
				return errPaused
			}
			if s.timeLeft() <= 0 { // sub-tasks beside this one use the same time
				return s.over(limitTime)
			}
			if err := s.exceeded(); err != nil {
				return err
			}
		}
	}
}

func (c *setting) environment(turn task.Turn) []string {
	s := c.session
	step := s.file.Steps[turn.Step]
	values := map[string]string{
		"SLUICE_TASK": s.store.ID(), "SLUICE_STEP": step.Name, "SLUICE_ROUND": fmt.Sprint(turn.Round + 1),
		"SLUICE_CONTEXT": wire.ContextDir, "SLUICE_OUTPUTS": wire.OutputsDir,
	}
	for name, value := range s.course().outputs {
		values[variable("SLUICE_OUTPUT_", name)] = value
	}
	maps.Copy(values, c.ghVariables())
	maps.Copy(values, c.awsVariables())
	maps.Copy(values, s.file.Env)
	maps.Copy(values, step.Env)
	c.tools().Under(values)
	// Other tasks get what setup leaves, so it must not depend on this one.
	if step.Setup {
		delete(values, "SLUICE_TASK")
	} else {
		for name, value := range s.start.Inputs {
			values[variable("SLUICE_INPUT_", name)] = value
		}
	}
	for _, name := range s.file.Credentials {
		values[variable("SLUICE_CREDENTIAL_", name)] = placeholder(name)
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
	if s.settingUp() {
		return s.book.record(exit)
	}
	commit, err := s.survey(ctx, &exit)
	if err == nil {
		err = s.checkpoint(ctx, &exit)
	}
	// A step that has failed keeps its own reason, unless the sandbox's end may be that.
	if err != nil && (exit.Reason == "" || !exit.Final && errors.As(err, new(loss))) {
		return err
	}
	if err := s.book.record(exit); err != nil || commit == nil {
		return err
	}
	return commit()
}
