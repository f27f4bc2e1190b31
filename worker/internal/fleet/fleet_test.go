package fleet

import (
	"context"
	"errors"
	"testing"
	"time"

	"go.temporal.io/api/serviceerror"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"

	"github.com/sluice-run/sluice/internal/bucket"
	"github.com/sluice-run/sluice/internal/cluster"
	"github.com/sluice-run/sluice/internal/store"
	"github.com/sluice-run/sluice/internal/task"
)

func must(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func worker(t *testing.T, objects bucket.Bucket, name string, tasks int) *store.Home {
	home, err := store.Open(t.TempDir())
	must(t, err)
	member := cluster.New(objects, cluster.Machine{Holder: cluster.Holder{Host: home.Host()}, Name: name, Worker: true, Timeout: time.Hour})
	must(t, home.Join(t.Context(), objects, member, task.Origin{}), member.Beat(t.Context(), cluster.Status{State: cluster.Up, Tasks: tasks}))
	return home
}

func TestASubTaskThatHasNotBegunGoesToItsParentsHost(t *testing.T) {
	objects := bucket.Folder(t.TempDir())
	parent, err := worker(t, objects, "busy", 9).Task(task.NewID())
	must(t, err)
	must(t, parent.Create(task.Origin{}), parent.Take(t.Context()))
	f := New(Options{Home: worker(t, objects, "idle", 0)})
	for id, want := range map[string]string{parent.ID(): "busy", "": "idle"} {
		if host, err := f.FindHost(t.Context(), task.NewID(), id); err != nil || host.Name != want {
			t.Errorf("want %s, got %+v, %v", want, host, err)
		}
	}
}

type refusing struct {
	client.Client
	with error
}

func (r refusing) DescribeWorkflowExecution(context.Context, string, string) (*workflowservice.DescribeWorkflowExecutionResponse, error) {
	return nil, r.with
}

func TestAMachineIsInTouchOnlyIfItMayUseItsNamespace(t *testing.T) {
	home := worker(t, bucket.Folder(t.TempDir()), "one", 0)
	for answer, inTouch := range map[error]bool{
		serviceerror.NewNotFound("no such workflow"): true, serviceerror.NewNamespaceNotFound("sluice"): false,
		serviceerror.NewPermissionDenied("the key has expired", ""): false, serviceerror.NewUnavailable("down"): false,
	} {
		f := New(Options{Home: home, Temporal: refusing{with: answer}})
		f.connected.Store(&time.Time{})
		if err := f.ping(t.Context()); (err == nil) != inTouch || f.connected.Load().IsZero() == inTouch {
			t.Errorf("after %q: %v", answer, err)
		}
	}
}
