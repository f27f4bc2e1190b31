package workflows

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/sluice-run/sluice/internal/task"
)

const (
	// stageTime bounds one attempt at a stage, and transferTime one that moves a
	// whole repository.
	stageTime    = 15 * time.Minute
	transferTime = time.Hour
	// silence is how long a worker may be quiet before its stage goes to the next.
	silence = 20 * time.Second
)

// stage is one activity as the history shows it.
type stage struct {
	activity string
	summary  string
	// doing begins the task's error if the stage fails.
	doing string
	time  time.Duration
	// queue takes the place of the task's own.
	queue string
	// misses counts the times in a row that one host has not taken it up.
	misses int
}

func execute[Out, In any](ctx workflow.Context, t *run, s stage, in In) (Out, error) {
	var out Out
	if err := t.roomInHistory(ctx); err != nil {
		return out, err
	}
	if err := t.readmit(ctx, s); err != nil {
		return out, err
	}
	ctx = workflow.WithActivityOptions(ctx, workflow.ActivityOptions{
		ScheduleToStartTimeout: t.pickUp(s),
		TaskQueue:              cmp.Or(s.queue, t.hostQueue()),
		Summary:                s.summary,
		StartToCloseTimeout:    cmp.Or(s.time, stageTime),
		HeartbeatTimeout:       silence,
		// This is for a worker that was lost. A stage counts and paces its own failures.
		RetryPolicy: &temporal.RetryPolicy{InitialInterval: 100 * time.Millisecond, MaximumInterval: 2 * time.Second},
	})
	err := workflow.ExecuteActivity(ctx, s.activity, in).Get(ctx, &out)
	if err == nil || temporal.IsCanceledError(err) {
		return out, err
	}
	if t.missedHost(err) {
		if s, err = t.follow(ctx, s, err); err != nil {
			return out, err
		}
		return execute[Out](ctx, t, s, in)
	}
	cause := "it timed out, or its worker was lost"
	if failure, ok := errors.AsType[*temporal.ApplicationError](err); ok && failure.Type() == task.ErrorHalted {
		if err := t.sitOut(ctx, failure.Message()); err != nil {
			return out, err
		}
		return execute[Out](ctx, t, s, in)
	} else if ok {
		cause = failure.Message()
	} else if !temporal.IsTimeoutError(err) {
		cause = err.Error()
	}
	return out, fmt.Errorf("%s: %s", s.doing, cause)
}

// code keeps a user's text as text in a summary, which the Temporal UI shows as
// Markdown. Two of them fit the 400 bytes that Temporal takes.
func code(text string) string { return task.Code(text, 150) }

func (t *run) warn(warning string) {
	if warning != "" && !slices.Contains(t.state.Warnings, warning) {
		t.state.Warnings = append(t.state.Warnings, warning)
	}
}

// vouch keeps the latest head of the journal.
func (t *run) vouch(head task.Head) {
	if head.Seq > t.state.Journal.Seq {
		t.state.Journal = head
	}
}

func (t *run) keep(leases task.Leases) {
	if leases.Leases != nil {
		t.state.Leases = leases.Leases
	}
	t.state.Usage = cmp.Or(leases.Usage, t.state.Usage)
	t.warn(leases.Pending)
	t.vouch(leases.Journal)
}

// record runs a stage that reports only the journal's head.
func (t *run) record(ctx workflow.Context, s stage) error {
	recorded, err := execute[task.Recorded](ctx, t, s, t.ref)
	t.vouch(recorded.Journal)
	return err
}

func (t *run) makePlan(ctx workflow.Context, signed task.Signed[task.Start]) (err error) {
	summary := fmt.Sprintf("Plan %s, for %s", code(t.start.Name), code(t.start.Requester))
	t.plan, err = execute[task.Plan](ctx, t, stage{activity: task.ActivityPlan, summary: summary, doing: "plan the task"}, signed)
	t.warn(t.plan.Warning)
	t.vouch(t.plan.Journal)
	return err
}

func (t *run) place(ctx workflow.Context) error {
	placement, err := execute[task.Placement](ctx, t, stage{activity: task.ActivityPlace, summary: "Place the task on a host", doing: "place the task"}, t.ref)
	if err != nil {
		return err
	}
	t.queue, t.ref.Epoch = placement.Queue, placement.Epoch
	if t.state.Isolation = placement.Isolation; !placement.ParkAtOnce {
		t.grace = 2 * time.Second
	}
	t.warn(placement.Warning)
	return nil
}

// admit waits until the host has room for the sandbox. Nothing is minted before.
func (t *run) admit(ctx workflow.Context) error {
	s := stage{activity: task.ActivityAdmit, summary: "Reserve room on the host", doing: "find room on the host"}
	for {
		admission, err := execute[task.Admission](ctx, t, s, t.ref)
		if err != nil {
			return err
		}
		if t.state.Status, t.state.Queued = task.Queued, admission.Waiting; admission.Waiting == "" {
			t.state.Status = task.Running
		}
		if t.show(ctx); admission.Waiting == "" {
			return nil
		}
		s = stage{activity: task.ActivityQueue, summary: "Wait for room: " + admission.Waiting, doing: s.doing, time: 24 * time.Hour, queue: task.Lobby(t.queue)}
		if admission.Borrows {
			s.queue = ""
		}
	}
}

func (t *run) mint(ctx workflow.Context) error {
	summary := "Mint credentials: none needed"
	if len(t.plan.Credentials) > 0 {
		summary = "Mint credentials: " + code(strings.Join(t.plan.Credentials, ", "))
	}
	t.leased = true
	leases, err := execute[task.Leases](ctx, t, stage{activity: task.ActivityMint, summary: summary, doing: "mint credentials"}, t.ref)
	t.keep(leases)
	return err
}

func (t *run) fetch(ctx workflow.Context) (err error) {
	base := t.start.Repo.Base
	if !t.start.Repo.Local && !t.start.Delegated() {
		s := stage{activity: task.ActivityFetch, summary: "Fetch " + code(t.start.Repo.Location), doing: "fetch the repository", time: transferTime}
		base, err = execute[task.Base](ctx, t, s, t.ref)
	}
	t.state.Base = base.Commit
	return err
}

func (t *run) runStep(ctx workflow.Context, turn task.Turn, again bool) (task.StepOutcome, error) {
	number, step := turn.Step, t.plan.Steps[turn.Step]
	s := stage{
		activity: task.ActivityStep,
		summary:  fmt.Sprintf("Step %d of %d, %s: %s", number+1, len(t.plan.Steps), code(step.Name), code(step.Command)),
		doing:    fmt.Sprintf("step %q", step.Name),
		// The host enforces the time limit. This is for a host that is stuck.
		time: t.plan.Time + stageTime,
	}
	if turn.Round > 0 {
		s.summary = fmt.Sprintf("Round %d. %s", turn.Round+1, s.summary)
	}
	if again {
		s.summary = fmt.Sprintf("Go on with step %d, %s", number+1, code(step.Name))
	}
	outcome, err := execute[task.StepOutcome](ctx, t, s, task.StepRef{Ref: t.ref, Turn: turn})
	t.vouch(outcome.Journal)
	t.state.Usage = cmp.Or(outcome.Usage, t.state.Usage)
	return outcome, err
}

func (t *run) park(ctx workflow.Context) (task.Parking, error) {
	parking, err := execute[task.Parking](ctx, t, stage{activity: task.ActivityPark, summary: "Park the sandbox", doing: "park the sandbox"}, t.ref)
	t.vouch(parking.Journal)
	return parking, err
}

func (t *run) restore(ctx workflow.Context) error {
	return t.record(ctx, stage{activity: task.ActivityRestore, summary: "Restore the sandbox", doing: "restore the sandbox"})
}

func (t *run) resolve(ctx workflow.Context, resolution task.Resolution, outcome string) (covered []string, err error) {
	s := stage{activity: task.ActivityResolve, summary: fmt.Sprintf("Record approval %s: %s", resolution.Ask, code(outcome)), doing: "record approval " + resolution.Ask}
	resolved, err := execute[task.Resolved](ctx, t, s, resolution)
	t.vouch(resolved.Journal)
	return resolved.Covered, err
}

func (t *run) check(ctx workflow.Context) (task.Checked, error) {
	s := stage{activity: task.ActivityCheck, summary: "Collect the change and check it", doing: "check the change"}
	checked, err := execute[task.Checked](ctx, t, s, t.ref)
	t.state.Change, t.state.AnswerBlob, t.state.Sensitive = checked.Change, checked.Answer, checked.Sensitive
	t.vouch(checked.Journal)
	return checked, err
}

func (t *run) destroy(ctx workflow.Context) error {
	if !t.booted {
		return nil
	}
	err := t.record(ctx, stage{activity: task.ActivityDestroy, summary: "Destroy the sandbox", doing: "destroy the sandbox"})
	t.booted = err != nil
	return err
}

func (t *run) publish(ctx workflow.Context) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	// A push cannot be called back, so a cancel comes too late from here on.
	ctx, _ = workflow.NewDisconnectedContext(ctx)
	summary := "Publish the branch " + cmp.Or(t.start.Onto.Branch, task.Branch(t.ref.ID))
	if t.plan.PullRequest {
		summary += " and open a pull request"
	}
	t.leased = true
	published, err := execute[task.Published](ctx, t, stage{activity: task.ActivityPublish, summary: summary, doing: "publish", time: transferTime}, t.ref)
	t.state.Branch, t.state.Commit, t.state.PullRequest = published.Branch, published.Commit, published.PullRequest
	t.vouch(published.Journal)
	for _, warning := range published.Warnings {
		t.warn(warning)
	}
	if published.Refusal != "" {
		return unpublishable(published.Refusal)
	}
	return err
}

func (t *run) revoke(ctx workflow.Context) error {
	if !t.leased {
		return nil
	}
	leases, err := execute[task.Leases](ctx, t, stage{activity: task.ActivityRevoke, summary: "Revoke the credentials", doing: "revoke credentials"}, t.ref)
	t.leased = err != nil
	t.keep(leases)
	return err
}

func (t *run) end(ctx workflow.Context, ending task.Ending) error {
	s := stage{activity: task.ActivityEnd, summary: "Close the journal: " + string(ending.Status), doing: "end the task"}
	leases, err := execute[task.Leases](ctx, t, s, ending)
	t.keep(leases)
	return err
}
