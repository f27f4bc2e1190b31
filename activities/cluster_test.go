package activities

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"go.temporal.io/sdk/temporal"

	"github.com/sluice-run/sluice/internal/bucket"
	"github.com/sluice-run/sluice/internal/runner"
	"github.com/sluice-run/sluice/internal/store"
	"github.com/sluice-run/sluice/internal/task"
)

func TestP7AnOutageOfTheBucketIsNoFailureOfAStage(t *testing.T) {
	home, err := store.Open(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	late, cancel := context.WithCancel(t.Context())
	cancel()
	outage := fmt.Errorf("write to the bucket: %w", bucket.ErrUnavailable)
	for _, c := range []struct {
		ctx   context.Context
		cause error
		want  string
	}{{t.Context(), outage, task.ErrorMoved}, {t.Context(), errors.New("another fault"), "Transient"}, {late, outage, "Transient"}} {
		_, err := holding(c.ctx, runner.New(home, nil), task.NewID(), func() (int, error) { return 0, c.cause })
		if failure, ok := errors.AsType[*temporal.ApplicationError](classify(t.Context(), err)); !ok || failure.Type() != c.want {
			t.Errorf("want %s, got %v", c.want, failure)
		}
	}
}
