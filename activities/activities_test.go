package activities

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"syscall"
	"testing"

	"go.temporal.io/sdk/temporal"

	"github.com/sluice-run/sluice/internal/task"
)

func TestOnlyErrorsThatMayPassAreRetried(t *testing.T) {
	for _, c := range []struct {
		err     error
		retried bool
		text    string
	}{
		{errors.Join(errors.New("one"), errors.New("two")), true, "one; two"},
		{fmt.Errorf("wrapped: %w", task.Permanent(errors.New("no"))), false, "wrapped: no"},
		{fmt.Errorf("write: %w", syscall.ENOSPC), false, "the host's disk is full"},
		{syscall.EDQUOT, false, "the host's disk is full"},
		{errors.New(strings.Repeat("é", maxError)), true, "é"},
	} {
		got, ok := errors.AsType[*temporal.ApplicationError](classify(t.Context(), c.err))
		if !ok || got.NonRetryable() == c.retried || !strings.Contains(got.Message(), c.text) || len(got.Message()) > maxError {
			t.Errorf("%.40v became %.200v; want %q, retried: %v", c.err, got, c.text, c.retried)
		}
	}
}

func TestAnActivityActsOnlyOnItsOwnWorkflowsTask(t *testing.T) {
	stage := placed(func(_ context.Context, ref task.Ref) (task.Ref, error) { return ref, nil })
	if got, err := stage(t.Context(), "own", task.Ref{ID: "another", Epoch: 2}); err != nil || got != (task.Ref{ID: "own", Epoch: 2}) {
		t.Errorf("the stage got %+v, %v", got, err)
	}
}
