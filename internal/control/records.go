package control

import (
	"context"
	"errors"
	"io"
	"io/fs"

	"github.com/sluice-run/sluice/internal/journal"
	"github.com/sluice-run/sluice/internal/task"
)

// Records calls each for the records of a task's journal that come after from, with
// the place after each. A task that has not been planned yet has none.
func (c *Control) Records(ctx context.Context, id string, from journal.Cursor, each func(journal.Record, journal.Cursor) error) error {
	record, err := c.record(id)
	if err != nil {
		return err
	}
	_, err = journal.ReadFrom(record.JournalDir(), from, func(r journal.Record, at journal.Cursor) error {
		if err := ctx.Err(); err != nil {
			return err
		}
		return each(r, at)
	})
	if errors.Is(err, fs.ErrNotExist) {
		return Errorf(NotFound, "the journal of task %s is missing", id)
	}
	return err
}

// Blob opens what one of a task's records refers to.
func (c *Control) Blob(_ context.Context, id string, blob task.Blob) (io.ReadCloser, error) {
	r, err := c.open(id, blob)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, Errorf(NotFound, "task %s no longer has the content with the SHA-256 %s", id, blob.SHA256)
	}
	return r, err
}

// LogTail returns the events in the last so many bytes of a task's log, and whether
// that is all of it.
func (c *Control) LogTail(_ context.Context, id string, bytes int64) (events []task.Event, whole bool, err error) {
	record, err := c.record(id)
	if err != nil {
		return nil, false, err
	}
	size, err := record.LogSize()
	if err != nil {
		return nil, false, err
	}
	// A step may print as fast as this reads.
	room := 2 * bytes
	_, err = record.ReadLog(max(size-bytes, 0), func(event task.Event) error {
		if room -= int64(1 + len(event.Text) + len(event.Data)); room < 0 {
			return errBatchFull
		}
		events = append(events, event)
		return nil
	})
	if errors.Is(err, errBatchFull) {
		err = nil
	}
	return events, size <= bytes, err
}
