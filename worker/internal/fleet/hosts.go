package fleet

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"math/rand/v2"
	"slices"
	"time"

	"go.temporal.io/api/serviceerror"
	"go.temporal.io/api/workflowservice/v1"

	"github.com/sluice-run/sluice/internal/cluster"
	"github.com/sluice-run/sluice/internal/store"
	"github.com/sluice-run/sluice/internal/task"
)

const (
	// chosenTime is how long a task that was sent to a host may be missing from its count.
	chosenTime = 5 * time.Second
	// unstarted is how long a task may be stored and have no workflow.
	unstarted = time.Minute
)

// FindHost returns the machine that holds a task or, if none that lives does, the worker
// that has least to do. A sub-task that none has taken goes with its parent. It changes nothing.
func (f *Fleet) FindHost(ctx context.Context, id, parent string) (task.Host, error) {
	if _, err := f.member.Self(); err != nil {
		return task.Host{}, err
	}
	t, err := f.Home.Task(id)
	if err != nil {
		return f.choose(ctx) // planning refuses it
	}
	holder, err := t.Holder(ctx)
	if err == nil && holder.Host == "" && parent != "" {
		return f.FindHost(ctx, parent, "")
	}
	if task.IsPermanent(err) || err == nil && holder.Host == "" {
		return f.choose(ctx) // the next stage says if something is wrong with its record
	} else if err != nil {
		return task.Host{}, err
	}
	// A machine that is back in a new term may still have the sandbox.
	machine, err := f.member.Settled(ctx, holder.Host)
	if err != nil || machine.Worker && (machine.State == cluster.Up || machine.Holder == holder && machine.State.Lives()) {
		return hostOf(machine), err
	}
	return f.choose(ctx)
}

func hostOf(m cluster.Machine) task.Host {
	return task.Host{Name: m.Name, Queue: task.HostQueue(m.Host)}
}

func (f *Fleet) choose(ctx context.Context) (task.Host, error) {
	all, err := f.member.Machines(ctx)
	if err != nil {
		return task.Host{}, err
	}
	all = slices.DeleteFunc(all, func(m cluster.Machine) bool { return !m.Worker || m.State != cluster.Up || f.member.Quiet(m.Host) })
	if len(all) == 0 {
		return task.Host{}, errors.New("no worker is up")
	}
	rand.Shuffle(len(all), func(i, j int) { all[i], all[j] = all[j], all[i] })
	f.mu.Lock()
	defer f.mu.Unlock()
	for host, times := range f.chosen {
		if f.chosen[host] = slices.DeleteFunc(times, func(t time.Time) bool { return time.Since(t) > chosenTime }); len(f.chosen[host]) == 0 {
			delete(f.chosen, host)
		}
	}
	load := func(m cluster.Machine) float64 {
		return float64(m.Tasks+len(f.chosen[m.Host])+1) / float64(max(m.CPUs, 1))
	}
	best := slices.MinFunc(all, func(a, b cluster.Machine) int { return cmp.Compare(load(a), load(b)) })
	f.chosen[best.Host] = append(f.chosen[best.Host], time.Now())
	return hostOf(best), nil
}

// sweep takes the tasks that have lost their host and cannot wait for their workflow to
// notice: those with a secret to revoke, and those whose workflow has closed, which the
// janitor then ends. One that only waits stays, since its host may come back.
func (f *Fleet) sweep(ctx context.Context) error {
	if _, err := f.member.Self(); err != nil || f.draining.Load() {
		return nil //nolint:nilerr // the keeper reports it
	}
	unfinished, err := f.Home.Unfinished(ctx)
	if err != nil || len(unfinished) == 0 {
		return err
	}
	withSecrets, err := f.Home.WithSecrets(ctx)
	if err != nil {
		return err
	}
	// Revoking needs nothing of Temporal.
	for _, t := range withSecrets {
		err = errors.Join(err, f.adopt(ctx, t, true))
	}
	running, unlisted := f.runningTasks(ctx)
	for _, t := range unfinished {
		if unlisted == nil && !running[t.ID()] {
			err = errors.Join(err, f.adopt(ctx, t, false))
		}
	}
	return errors.Join(err, unlisted)
}

func (f *Fleet) runningTasks(ctx context.Context) (map[string]bool, error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	running := map[string]bool{}
	request := &workflowservice.ListWorkflowExecutionsRequest{Query: "WorkflowType = '" + task.Workflow + "' AND ExecutionStatus = 'Running'"}
	for {
		page, err := f.Temporal.ListWorkflow(ctx, request)
		for _, execution := range page.GetExecutions() {
			running[execution.GetExecution().GetWorkflowId()] = true
		}
		if request.NextPageToken = page.GetNextPageToken(); err != nil || len(request.NextPageToken) == 0 {
			return running, err
		}
	}
}

// orphaned reports whether a task is unfinished, and seems to have no holder that lives.
func (f *Fleet) orphaned(ctx context.Context, t *store.Task) (store.Marker, bool, error) {
	marker, err := t.Marker(ctx)
	if errors.Is(err, fs.ErrNotExist) {
		return marker, false, nil
	} else if err != nil {
		return marker, false, err
	}
	lives, err := f.member.Lives(ctx, marker.Holder)
	return marker, !lives && err == nil, err
}

// adopt takes an orphan if it is urgent, or has no workflow that runs.
func (f *Fleet) adopt(ctx context.Context, t *store.Task, urgent bool) error {
	if t.Held() == nil {
		return nil
	}
	marker, orphaned, err := f.orphaned(ctx, t)
	if !orphaned {
		return err
	}
	if !urgent {
		switch described, err := f.Temporal.DescribeWorkflowExecution(ctx, t.ID(), ""); {
		case errors.As(err, new(*serviceerror.NotFound)):
			if time.Since(marker.Created) < unstarted {
				return nil
			}
		case err != nil, described.GetWorkflowExecutionInfo().GetCloseTime() == nil:
			return err
		}
	}
	if err := f.Runner.Arrive(ctx, t.ID()); !errors.Is(err, task.ErrMoved) {
		return err
	}
	return nil
}
