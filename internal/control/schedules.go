package control

import (
	"context"
	"crypto/hmac"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	commonpb "go.temporal.io/api/common/v1"
	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/temporal"

	"github.com/sluice-run/sluice/internal/task"
	"github.com/sluice-run/sluice/internal/taskfile"
)

const (
	schedulePrefix = "sluice/"
	// CatchUp is how late a scheduled run may still start.
	CatchUp = time.Hour
	runWait = time.Minute
)

// Schedule is a task's `on.schedule`, as Temporal has it.
type Schedule struct {
	// Name is "owner/name/task".
	Name string `json:"name"`
	Repo string `json:"repo"`
	Task string `json:"task"`
	task.Timetable
	Paused  bool      `json:"paused"`
	Created time.Time `json:"created"`
	// Next is when it is due, whether or not it is paused, and Last when it was.
	Next time.Time `json:"next,omitzero"`
	Last time.Time `json:"last,omitzero"`
	// Missed counts the runs that were due while no server was up.
	Missed int `json:"missed"`
}

func (c *Control) handle(ctx context.Context, name string) client.ScheduleHandle {
	return c.temporal.ScheduleClient().GetHandle(ctx, schedulePrefix+name)
}

// Schedules lists the schedules by name. A new one may take a moment to appear.
func (c *Control) Schedules(ctx context.Context) ([]Schedule, error) {
	all := []Schedule{}
	list, err := c.temporal.ScheduleClient().List(ctx, client.ScheduleListOptions{PageSize: pageSize})
	for err == nil && list.HasNext() {
		var entry *client.ScheduleListEntry
		if entry, err = list.Next(); err != nil {
			break
		}
		if name, ours := strings.CutPrefix(entry.ID, schedulePrefix); ours {
			if s, failed := c.Schedule(ctx, name); failed == nil {
				all = append(all, s)
			} else if KindOf(failed) != NotFound {
				err = failed
			}
		}
	}
	if err != nil {
		return nil, fmt.Errorf("list the schedules: %w", err)
	}
	slices.SortFunc(all, func(a, b Schedule) int { return strings.Compare(a.Name, b.Name) })
	return all, nil
}

// Schedule returns the schedule with exactly that name.
func (c *Control) Schedule(ctx context.Context, name string) (Schedule, error) {
	d, err := c.handle(ctx, name).Describe(ctx)
	if isNotFound(err) {
		return Schedule{}, Errorf(NotFound, "there is no schedule %.200q; `sluice schedules` lists them", name)
	}
	if err != nil {
		return Schedule{}, err
	}
	s := Schedule{Name: name, Paused: d.Schedule.State.Paused, Created: d.Info.CreatedAt, Missed: d.Info.NumActionsMissedCatchupWindow}
	if action, ok := d.Schedule.Action.(*client.ScheduleWorkflowAction); ok && len(action.Args) == 1 {
		payload, _ := action.Args[0].(*commonpb.Payload)
		tick := decode[task.Tick](payload)
		s.Repo, s.Task, s.Timetable = tick.Repo, tick.Task, tick.Timetable
	}
	if next := d.Info.NextActionTimes; len(next) > 0 {
		s.Next = next[0]
	}
	if recent := d.Info.RecentActions; len(recent) > 0 {
		s.Last = recent[len(recent)-1].ScheduleTime
	}
	return s, nil
}

// PutSchedule makes a schedule, or changes its times and leaves it paused if it was.
func (c *Control) PutSchedule(ctx context.Context, tick task.Tick) error {
	calendars, err := taskfile.Calendars(tick.Cron...)
	if err != nil {
		return err
	}
	ranges := func(values []int) (all []client.ScheduleRange) {
		for _, v := range values {
			if last := len(all) - 1; last >= 0 && all[last].End == v-1 {
				all[last].End = v
			} else {
				all = append(all, client.ScheduleRange{Start: v, End: v})
			}
		}
		return all
	}
	spec := client.ScheduleSpec{TimeZoneName: tick.Zone}
	for _, on := range calendars {
		spec.Calendars = append(spec.Calendars, client.ScheduleCalendarSpec{Minute: ranges(on.Minutes), Hour: ranges(on.Hours),
			DayOfMonth: ranges(on.Days), Month: ranges(on.Months), DayOfWeek: ranges(on.Weekdays)})
	}
	action := &client.ScheduleWorkflowAction{ID: "tick/" + tick.Name(), Workflow: task.TickWorkflow, TaskQueue: task.TickQueue, Args: []any{tick}}
	_, err = c.temporal.ScheduleClient().Create(ctx, client.ScheduleOptions{ID: schedulePrefix + tick.Name(), Spec: spec, Action: action,
		Overlap: enumspb.SCHEDULE_OVERLAP_POLICY_SKIP, CatchupWindow: CatchUp})
	if !errors.Is(err, temporal.ErrScheduleAlreadyRunning) {
		return err
	}
	return c.handle(ctx, tick.Name()).Update(ctx, client.ScheduleUpdateOptions{DoUpdate: func(in client.ScheduleUpdateInput) (*client.ScheduleUpdate, error) {
		now := in.Description.Schedule
		now.Spec, now.Action = &spec, action
		return &client.ScheduleUpdate{Schedule: &now}, nil
	}})
}

// DeleteSchedule removes a schedule, if it is there. A run that has begun goes on.
func (c *Control) DeleteSchedule(ctx context.Context, name string) error {
	if err := c.handle(ctx, name).Delete(ctx); !isNotFound(err) {
		return err
	}
	return nil
}

// findSchedule takes a whole name, or as much of its end as only one has.
func (c *Control) findSchedule(ctx context.Context, name string) (Schedule, error) {
	all, err := c.Schedules(ctx)
	if err != nil {
		return Schedule{}, err
	}
	all = slices.DeleteFunc(all, func(s Schedule) bool {
		return !strings.HasSuffix(strings.ToLower("/"+s.Name), strings.ToLower("/"+name))
	})
	switch len(all) {
	case 0:
		return Schedule{}, Errorf(NotFound, "there is no schedule %.200q; `sluice schedules` lists them", name)
	case 1:
		return all[0], nil
	}
	return Schedule{}, Errorf(Invalid, "%.200q is the name of %d schedules; write all of it, as in %s", name, len(all), all[0].Name)
}

// PauseSchedule pauses a schedule, or lets it go on. What was due meanwhile is not run.
func (c *Control) PauseSchedule(ctx context.Context, name string, paused bool) (Schedule, error) {
	s, err := c.findSchedule(ctx, name)
	if err != nil {
		return s, err
	}
	if s.Paused = paused; paused {
		return s, c.handle(ctx, s.Name).Pause(ctx, client.SchedulePauseOptions{Note: "Paused by " + c.operator})
	}
	return s, c.handle(ctx, s.Name).Unpause(ctx, client.ScheduleUnpauseOptions{Note: "Resumed by " + c.operator})
}

// RunSchedule starts a scheduled task now, even if its schedule is paused.
func (c *Control) RunSchedule(ctx context.Context, name string) (task.State, error) {
	s, err := c.findSchedule(ctx, name)
	if err != nil {
		return task.State{}, err
	}
	tick := task.Tick{Repo: s.Repo, Task: s.Task, Timetable: s.Timetable, Due: time.Now().UTC(), Nonce: rand.Text()}
	tick.Proof = c.proof(tick)
	var ticked task.Ticked
	run, err := c.temporal.ExecuteWorkflow(ctx, client.StartWorkflowOptions{
		ID: "tick/" + s.Name + "-" + tick.Nonce, TaskQueue: task.TickQueue, WorkflowExecutionTimeout: runWait}, task.TickWorkflow, tick)
	if err == nil {
		err = run.Get(ctx, &ticked)
	}
	switch {
	case temporal.IsTimeoutError(err):
		return task.State{}, Errorf(Failed, "no task was started within a minute; check that `sluice serve` watches %s, and read its log", s.Repo)
	case err != nil:
		return task.State{}, err
	case ticked.Task == "":
		return task.State{}, Errorf(Conflict, "%s", ticked.Refusal)
	}
	return c.Get(ctx, ticked.Task)
}

func (c *Control) proof(tick task.Tick) []byte {
	return c.home.KeyedHash(fmt.Sprintf("sluice run now\n%q %q %d", tick.Name(), tick.Nonce, tick.Due.Unix()))
}

// Ordered reports whether RunSchedule made a tick.
func (c *Control) Ordered(tick task.Tick) bool { return hmac.Equal(tick.Proof, c.proof(tick)) }
