package evidence

import (
	"context"
	"time"
)

// Older calls each with the entries after a number, in order, for as long as they were
// made before a time. It passes over one that does not hold, which Check reports.
func (l Ledger) Older(ctx context.Context, after int64, before time.Time, each func(Entry) error) error {
	numbers, err := l.numbers(ctx, after)
	if err != nil {
		return err
	}
	for _, number := range numbers {
		found, err := l.entry(ctx, number)
		if spoiltObject(err) {
			continue
		}
		if err != nil || !found.Time.Before(before) {
			return err
		}
		if err := each(found.Entry); err != nil {
			return err
		}
	}
	return nil
}
