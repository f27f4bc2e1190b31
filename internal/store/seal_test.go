package store

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/sluice-run/sluice/internal/bucket"
	"github.com/sluice-run/sluice/internal/task"
)

// flaky fails every use of a lasting secret while it is down. Their locks still work.
type flaky struct {
	bucket.Bucket
	down atomic.Bool
}

func (f *flaky) Swap(ctx context.Context, key string, old bucket.Version, data []byte) (bucket.Version, error) {
	if f.down.Load() && !strings.HasSuffix(key, ".lock") {
		return "", bucket.ErrUnavailable
	}
	return f.Bucket.Swap(ctx, key, old, data)
}

// spend replaces a secret with next, and returns the one that it was given.
func spend(t *testing.T, home *Home, next string, meanwhile func()) (had string) {
	t.Helper()
	if err := home.ReplaceSecret(t.Context(), "token", func(secret []byte) ([]byte, error) {
		had = string(secret)
		meanwhile()
		return []byte(next), nil
	}); err != nil {
		t.Error(err)
	}
	return had
}

func TestASpentSecretIsNotUsedAgainAfterAFailedWrite(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		objects := &flaky{Bucket: bucket.Folder(t.TempDir())}
		a, b := joinAt(t, t.TempDir(), objects).home, joinAt(t, t.TempDir(), objects).home
		spend(t, a, "1", func() {})
		spend(t, a, "2", func() { objects.down.Store(true) })
		objects.down.Store(false)
		if had := spend(t, b, "3", func() {}); had != "2" {
			t.Errorf("another machine was given %q", had)
		}
	})
}

func TestAMachineThatWasPausedPutsNoOlderSecretBack(t *testing.T) {
	objects := bucket.Folder(t.TempDir())
	a, b := joinAt(t, t.TempDir(), objects), joinAt(t, t.TempDir(), objects)
	spend(t, a.home, "older", func() {
		lose(t, a)
		spend(t, b.home, "newer", func() {})
	})
	if had := spend(t, b.home, "", func() {}); had != "newer" {
		t.Errorf("got %q", had)
	}
}

func TestDiscardSparesATaskThatHasStartedAfterAll(t *testing.T) {
	a := holder(t, bucket.Folder(t.TempDir()))
	must(0, errors.Join(a.add("1\n"), a.Discard()))
	if must(0, a.add("2\n")); a.text() != "1\n2\n" {
		t.Errorf("got %q", a.text())
	}
	unstarted := joinAt(t, t.TempDir(), bucket.Folder(t.TempDir()))
	must(0, errors.Join(unstarted.Create(task.Origin{}), unstarted.Discard()))
	if unstarted.home.hasTasks() || !unstarted.Finished(t.Context()) {
		t.Error("a task that never started is left")
	}
}
