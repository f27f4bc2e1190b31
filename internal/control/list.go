package control

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	workflowpb "go.temporal.io/api/workflow/v1"
	"go.temporal.io/api/workflowservice/v1"

	"github.com/sluice-run/sluice/internal/journal"
	"github.com/sluice-run/sluice/internal/task"
)

const (
	// maxRefresh bounds the open tasks that one listing reads afresh. The rest
	// are as visibility has them, which may be a moment behind.
	maxRefresh = 200
	pageSize   = 200
)

// Statuses returns every status, in the order of a task's life.
func Statuses() []task.Status {
	return []task.Status{task.Queued, task.Running, task.Waiting, task.Succeeded, task.Failed, task.Denied, task.Cancelled}
}

// Filter selects tasks. The zero Filter selects all.
type Filter struct {
	// Status keeps the tasks that have one of these.
	Status []task.Status
	// Each of these that is set must be the task's search attribute. Repo may also be a URL.
	Repo, Name, Requester, Trigger string
	// Limit keeps the newest so many.
	Limit int
	// Before is the ID of a task. It keeps those that are listed after that one.
	Before string
	// Since, if set, leaves out those that ended before it.
	Since time.Time
}

// Check returns an error if f makes no sense.
func (f Filter) Check() error {
	for _, status := range f.Status {
		if !slices.Contains(Statuses(), status) {
			return Errorf(Invalid, "%.40q is not a status; use one of %v", status, Statuses())
		}
	}
	if f.Limit < 0 {
		return Errorf(Invalid, "the limit cannot be negative; 0 lists every task")
	}
	if max(len(f.Repo), len(f.Name), len(f.Requester), len(f.Trigger)) > maxPath {
		return Errorf(Invalid, "a filter may have %d bytes", maxPath)
	}
	if f.Before != "" {
		return CheckTaskID(f.Before)
	}
	return nil
}

// attributes returns the search attributes that a task must have.
func (f Filter) attributes() map[string]string {
	wanted := map[string]string{}
	for name, value := range map[string]string{task.AttributeRepository: task.RepoName(f.Repo), task.AttributeTask: f.Name,
		task.AttributeRequester: f.Requester, task.AttributeTrigger: f.Trigger} {
		if value != "" {
			wanted[name] = task.Keyword(value)
		}
	}
	return wanted
}

// selects has the last word. A query only spares it tasks that cannot match.
func (f Filter) selects(state task.State) bool {
	has := state.Attributes()
	for name, value := range f.attributes() {
		if has[name] != value {
			return false
		}
	}
	return len(f.Status) == 0 || slices.Contains(f.Status, state.Status)
}

// plainValue matches what can stand between quotes in a query as it is.
var plainValue = regexp.MustCompile(`^[\w./@:+ -]+$`)

// query returns what the open and the closed tasks have in common.
func (f Filter) query() string {
	query := "WorkflowType = '" + task.Workflow + "'"
	wanted := f.attributes()
	for _, name := range task.AttributeNames() {
		if plainValue.MatchString(wanted[name]) {
			// A task from a release without search attributes has none.
			query += fmt.Sprintf(" AND (%s = '%s' OR %[1]s IS NULL)", name, wanted[name])
		}
	}
	return query
}

// closedQuery is empty if no closed task can match.
func (f Filter) closedQuery() string {
	var closings []string
	for _, status := range Statuses() {
		if status.Final() && (len(f.Status) == 0 || slices.Contains(f.Status, status)) {
			closings = append(closings, map[task.Status]string{task.Succeeded: "'Completed'", task.Denied: "'Failed'",
				task.Failed: "'Failed', 'TimedOut'", task.Cancelled: "'Canceled', 'Terminated'"}[status])
		}
	}
	if len(closings) == 0 {
		return ""
	}
	// The first term adds nothing, except that the embedded server has an index for it.
	query := "ExecutionStatus != 'Running' AND ExecutionStatus IN (" + strings.Join(closings, ", ") + ")"
	if !f.Since.IsZero() {
		query += " AND CloseTime >= '" + f.Since.UTC().Format(time.RFC3339) + "'"
	}
	return query
}

// position orders tasks, newest first.
type position struct {
	started time.Time
	id      string
}

func positionOf(info *workflowpb.WorkflowExecutionInfo) position {
	// Visibility keeps microseconds.
	return position{info.GetStartTime().AsTime().Truncate(time.Microsecond), info.GetExecution().GetWorkflowId()}
}

func (p position) compare(q position) int {
	return cmp.Or(q.started.Compare(p.started), strings.Compare(p.id, q.id))
}

type listed struct {
	position
	state task.State
}

// listing is one call of List on its way.
type listing struct {
	control *Control
	filter  Filter
	// after is the position of Filter.Before.
	after     *position
	found     []listed
	seen      map[string]bool
	refreshed int
}

// List returns the tasks that filter selects, newest first.
func (c *Control) List(ctx context.Context, filter Filter) ([]task.State, error) {
	if err := filter.Check(); err != nil {
		return nil, err
	}
	l := &listing{control: c, filter: filter, seen: map[string]bool{}}
	query := filter.query()
	if filter.Before != "" {
		reply, err := c.temporal.DescribeWorkflowExecution(ctx, filter.Before, "")
		if isNotFound(err) {
			return nil, NoSuchTask(filter.Before)
		} else if err != nil {
			return nil, fmt.Errorf("list the tasks: %w", err)
		}
		l.after = new(positionOf(reply.GetWorkflowExecutionInfo()))
		query += " AND StartTime <= '" + l.after.started.Add(time.Millisecond).Format(time.RFC3339Nano) + "'"
	}
	// The open ones come first, so that a task which closes meanwhile is in one of the two.
	for _, clause := range []string{"ExecutionStatus = 'Running'", filter.closedQuery()} {
		if clause == "" {
			continue
		}
		if err := l.read(ctx, query+" AND "+clause); err != nil {
			return nil, err
		}
	}
	states := []task.State{}
	for _, found := range l.found {
		states = append(states, found.state)
	}
	return states, nil
}

// read adds the tasks of a query, until no further one can be among the newest.
func (l *listing) read(ctx context.Context, query string) error {
	request := &workflowservice.ListWorkflowExecutionsRequest{PageSize: pageSize, Query: query}
	if limit := l.filter.Limit; limit > 0 && limit < pageSize {
		request.PageSize = int32(limit + 1)
	}
	for {
		page, err := l.control.temporal.ListWorkflow(ctx, request)
		if err != nil {
			return fmt.Errorf("list the tasks: %w", err)
		}
		for _, info := range page.GetExecutions() {
			if l.beyond(info) {
				return nil
			}
			if err := l.add(ctx, info); err != nil {
				return err
			}
		}
		if request.NextPageToken, request.PageSize = page.GetNextPageToken(), pageSize; len(request.NextPageToken) == 0 {
			return nil
		}
	}
}

// beyond reports whether the list is full of tasks that are newer than this one and
// all after it. Temporal lists open tasks by their start, and closed ones by their end.
func (l *listing) beyond(info *workflowpb.WorkflowExecutionInfo) bool {
	if l.filter.Limit == 0 || len(l.found) < l.filter.Limit {
		return false
	}
	latest := info.GetStartTime()
	if isClosed(info) {
		latest = info.GetCloseTime()
	}
	return latest.AsTime().Before(l.found[len(l.found)-1].started)
}

func (l *listing) add(ctx context.Context, info *workflowpb.WorkflowExecutionInfo) (err error) {
	next := listed{positionOf(info), stateOf(info)}
	if !task.ValidID(next.id) || l.seen[next.id] || l.after != nil && next.compare(*l.after) <= 0 {
		return nil
	}
	if !isClosed(info) && l.refreshed < maxRefresh && !l.control.unmoved(next.state) {
		l.refreshed++
		if next.state, err = l.control.Get(ctx, next.id); KindOf(err) == NotFound {
			return nil
		} else if err != nil {
			return err
		}
	} else if next.state.Approvals, err = l.control.vouch(next.state); err != nil {
		return err
	}
	if !l.filter.selects(next.state) {
		return nil
	}
	l.seen[next.id] = true
	i, _ := slices.BinarySearchFunc(l.found, next, func(a, b listed) int { return a.compare(b.position) })
	if l.found = slices.Insert(l.found, i, next); l.filter.Limit > 0 {
		l.found = l.found[:min(len(l.found), l.filter.Limit)]
	}
	return nil
}

// unmoved reports whether a listed task still waits as visibility has it. A decision, an
// expiry and a task's end are each in the journal before anyone is told of them.
func (c *Control) unmoved(state task.State) bool {
	if !state.Parked || len(state.Approvals) == 0 || len(state.Children) > 0 || state.AnswerBlob.Size > 0 || c.home.External() != nil {
		return false
	}
	record, err := c.stored(state.ID)
	return err == nil && journal.EndsAt(record.JournalDir(), state.Journal)
}
