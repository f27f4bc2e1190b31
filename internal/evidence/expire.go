package evidence

import (
	"context"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/sluice-run/sluice/internal/store"
)

// maxExpired is how many bundles one entry expires.
const maxExpired = 5000

// Expire removes the bundles of the tasks that ended before a time, and returns how
// many those were. The ledger says so first, and keeps every entry, so it still tells
// them from a bundle that was deleted. One that is missing already stays a fault.
func Expire(ctx context.Context, home *store.Home, before time.Time) (int, error) {
	l := Open(home)
	var due []int64
	var candidates []int64
	err := l.rows(ctx, nil, func(r row) {
		if r.Outline != nil && r.Outline.Ended.Before(before) {
			candidates = append(candidates, r.Entry)
		}
	})
	if err != nil {
		return 0, err
	}
	for _, number := range candidates {
		// The index is only a cache, so it removes nothing on its own word.
		b, err := l.statementOf(ctx, number)
		if err != nil && !spoiltObject(err) {
			return 0, err
		}
		if err == nil && b.Ended.Before(before) {
			due = append(due, number)
		}
	}
	for numbers := range slices.Chunk(due, maxExpired) {
		last, err := l.last(ctx)
		if err == nil {
			_, err = l.append(ctx, home, last, Entry{Expires: numbers})
		}
		if err != nil {
			return 0, err
		}
	}
	return len(due), l.removeExpired(ctx)
}

// removeExpired also finishes what a crash cut short.
func (l Ledger) removeExpired(ctx context.Context) error {
	expired := map[string]row{}
	if err := l.rows(ctx, []string{`"expired_by"`}, func(r row) { expired[r.Task] = r }); err != nil || len(expired) == 0 {
		return err
	}
	bundles, err := l.Objects.List(ctx, bundlesDir, "")
	if err != nil {
		return err
	}
	expiries := map[int64]link{}
	for _, object := range bundles {
		id, _, _ := strings.Cut(path.Base(object.Key), "-")
		r, ok := expired[id]
		if !ok {
			continue
		}
		if _, known := expiries[r.ExpiredBy]; !known {
			if expiries[r.ExpiredBy], err = l.entry(ctx, r.ExpiredBy); err != nil {
				return err
			}
		}
		if slices.Contains(expiries[r.ExpiredBy].Expires, r.Entry) {
			if err := l.Objects.Delete(ctx, object.Key); err != nil {
				return err
			}
		}
	}
	return nil
}
