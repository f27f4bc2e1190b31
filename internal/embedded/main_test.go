//go:build integration

package embedded

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"
)

const (
	testQueue = "test"
	// childDirVariable makes the test binary a server for its parent to kill.
	childDirVariable = "EMBEDDED_TEST_CHILD_DIR"
)

// shared serves the tests that neither stop a server nor damage its state.
var shared *Server

func TestMain(m *testing.M) {
	run := func() error { return withShared(m) }
	if dir := os.Getenv(childDirVariable); dir != "" {
		run = func() error { return serveUntilKilled(dir) }
	}
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func withShared(m *testing.M) error {
	dir, err := os.MkdirTemp("", "embedded")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	if shared, err = Start(context.Background(), Options{Dir: dir}); err != nil {
		return err
	}
	w := newWorker(shared)
	if err := w.Start(); err != nil {
		return err
	}
	code := m.Run()
	w.Stop()
	if err := shared.Close(); err != nil || code == 0 {
		return err
	}
	return errors.New("tests failed")
}

// waiter retries an activity, sleeps and takes an Update, all at once, and
// returns the Update's argument.
func waiter(ctx workflow.Context, delay time.Duration) (string, error) {
	var answer string
	err := workflow.SetUpdateHandler(ctx, "answer", func(ctx workflow.Context, text string) error {
		answer = text
		return workflow.UpsertMemo(ctx, map[string]any{"answer": text})
	})
	if err != nil {
		return "", err
	}
	workflow.SetCurrentDetails(ctx, "Waiting for an answer")
	retried := workflow.ExecuteActivity(workflow.WithActivityOptions(ctx, workflow.ActivityOptions{
		Summary:             "Fail once",
		StartToCloseTimeout: 10 * time.Second,
		RetryPolicy:         &temporal.RetryPolicy{InitialInterval: delay},
	}), failOnce)
	if err := workflow.Sleep(ctx, delay); err != nil {
		return "", err
	}
	if err := workflow.Await(ctx, func() bool { return answer != "" }); err != nil {
		return "", err
	}
	return answer, retried.Get(ctx, nil)
}

func failOnce(ctx context.Context) error {
	if activity.GetInfo(ctx).Attempt == 1 {
		return temporal.NewApplicationError("the first attempt fails", "Planned")
	}
	return nil
}

func newWorker(s *Server) worker.Worker {
	w := worker.New(s.Client(), testQueue, worker.Options{})
	w.RegisterWorkflow(waiter)
	w.RegisterActivity(failOnce)
	return w
}

// startWaiter returns once the waiter's timer and its activity's retry are pending.
func startWaiter(ctx context.Context, c client.Client, id string, delay time.Duration) error {
	options := client.StartWorkflowOptions{ID: id, TaskQueue: testQueue, StaticSummary: "A patient workflow"}
	if _, err := c.ExecuteWorkflow(ctx, options, waiter, delay); err != nil {
		return err
	}
	for {
		state, err := c.DescribeWorkflowExecution(ctx, id, "")
		if err != nil {
			return err
		}
		if pending := state.GetPendingActivities(); len(pending) == 1 && pending[0].GetLastFailure() != nil {
			return nil
		}
		time.Sleep(5 * time.Millisecond)
	}
}

// finishWaiter answers a waiter and checks that it runs to its end.
func finishWaiter(t *testing.T, c client.Client, id string) {
	t.Helper()
	ctx := testContext(t)
	update, err := c.UpdateWorkflow(ctx, client.UpdateWorkflowOptions{
		WorkflowID: id, UpdateName: "answer", Args: []any{"yes"}, WaitForStage: client.WorkflowUpdateStageCompleted,
	})
	must(t, err)
	must(t, update.Get(ctx, nil))
	var result string
	must(t, c.GetWorkflow(ctx, id, "").Get(ctx, &result))
	if result != "yes" {
		t.Fatalf("the workflow returned %q, want the Update's argument", result)
	}
}

// startServer starts a server that fails the test if it logs an error.
func startServer(t *testing.T, dir string) *Server {
	t.Helper()
	var logged logBuffer
	s, err := Start(testContext(t), Options{Dir: dir, Logger: slog.New(slog.NewTextHandler(&logged, nil))})
	must(t, err)
	t.Cleanup(func() {
		must(t, s.Close())
		for line := range strings.Lines(logged.String()) {
			if strings.Contains(line, `msg="temporal: `) {
				t.Errorf("the server logged: %s", line)
			}
		}
	})
	return s
}

type logBuffer struct {
	mu   sync.Mutex
	text strings.Builder
}

func (b *logBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *logBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}

// testContext ends a test that would otherwise hang.
func testContext(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(cancel)
	return ctx
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
