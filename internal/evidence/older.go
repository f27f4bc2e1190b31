package evidence

import (
	"context"
	"time"
)

// Older calls each with the entries after a number, in order, for as long as they were
// made before a time. It stops at one that does not hold.
func (l Ledger) Older(ctx context.Context, after int64, before time.Time, each func(Entry) error) error {
	numbers, err := l.numbers(ctx, after)
	if err != nil {
		return err
	}
	for _, number := range numbers {
		found, err := l.entry(ctx, number)
		if err != nil || !found.Time.Before(before) {
			return err
		}
		if err := each(found.Entry); err != nil {
			return err
		}
	}
	return nil
}
