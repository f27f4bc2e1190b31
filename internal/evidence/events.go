package evidence

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"

	"github.com/sluice-run/sluice/internal/journal"
	"github.com/sluice-run/sluice/internal/store"
)

// Event is one line for a log collector. It has one of Record, Entry and Fault.
type Event struct {
	Format int `json:"format"`
	// ID is the same each time that the event is given.
	ID   string `json:"id"`
	Task string `json:"task,omitempty"`
	// Record is a line of the task's journal.
	Record json.RawMessage `json:"record,omitempty"`
	// Entry is one of the ledger's, and Head the same as it was signed.
	Entry *Entry          `json:"entry,omitempty"`
	Head  json.RawMessage `json:"head,omitempty"`
	// Fault says why records are not given.
	Fault *Fault `json:"fault,omitempty"`
}

// Cursor says which events have been given. The zero Cursor is the beginning.
type Cursor struct {
	Format int `json:"format"`
	// Entry is the last of the ledger that has been given, with all of its task's records.
	Entry int64 `json:"entry"`
	// Tasks has the last record given of each task that is not in the ledger up to there.
	Tasks map[string]int64 `json:"tasks,omitempty"`
}

// ReadCursor reads a cursor's file, which need not exist.
func ReadCursor(path string) (Cursor, error) {
	c, err := store.ReadJSON[Cursor](path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return Cursor{Format: Format}, nil
	case err == nil && c.Format > Format:
		err = newerError(c.Format)
	case err == nil && c.Format < 1:
		err = fmt.Errorf("%s is not a cursor; name a file that does not exist yet", path)
	}
	return c, err
}

// Stream gives the events of all tasks: from their journals while they run,
// and then from their bundles. Each task's come in order.
type Stream struct {
	Ledger Ledger
	// Home has the tasks that are running.
	Home   *store.Home
	Cursor Cursor
	// Emit takes each event. Checkpoint is called when Cursor covers all so far.
	Emit       func(Event) error
	Checkpoint func() error

	// read has the place in each running task's journal.
	read map[string]journal.Cursor
	// broken has the running tasks whose journals' faults have been given.
	broken map[string]bool
}

// Poll gives the events that are new.
func (s *Stream) Poll(ctx context.Context) error {
	s.Cursor.Format = Format
	if s.Cursor.Entry > 0 && s.read == nil {
		if last, err := s.Ledger.last(ctx); err != nil {
			return err
		} else if last < s.Cursor.Entry {
			return fmt.Errorf("the cursor is at entry %d, and the ledger ends at %d; `sluice audit ledger` checks it, and a new cursor starts again", s.Cursor.Entry, last)
		}
	}
	numbers, err := s.Ledger.numbers(ctx, s.Cursor.Entry)
	if err != nil {
		return err
	}
	for _, number := range numbers {
		if err := cmp.Or(ctx.Err(), s.entry(ctx, number)); err != nil {
			return err
		}
		if err := s.Checkpoint(); err != nil {
			return err
		}
	}
	live, err := s.Home.Unfinished(ctx)
	if err != nil {
		return err
	}
	before := s.read
	s.read = map[string]journal.Cursor{}
	for _, record := range live {
		if err := s.running(ctx, record, before); err != nil {
			return err
		}
	}
	return s.Checkpoint()
}

func (s *Stream) record(id string, seq int64, line []byte) error {
	if seq <= s.Cursor.Tasks[id] {
		return nil
	}
	err := s.Emit(Event{Format: Format, ID: fmt.Sprintf("%s/%d", id, seq), Task: id, Record: line})
	if err == nil {
		s.Cursor.Tasks = setIn(s.Cursor.Tasks, id, seq)
	}
	return err
}

func (s *Stream) entry(ctx context.Context, number int64) error {
	id := fmt.Sprintf("ledger/%d", number)
	at, err := s.Ledger.entry(ctx, number)
	holds := err == nil
	if holds && at.Task != "" {
		_, err = s.Ledger.Verify(ctx, at.Entry, Visitor{Record: func(line []byte, seq int64) error { return s.record(at.Task, seq, line) }})
	}
	fault, _ := errors.AsType[*Fault](err)
	if fault != nil && fault.Kind == Deleted {
		if _, err := s.Ledger.Find(ctx, at.Task); errors.As(err, new(ExpiredError)) {
			fault = nil
		}
	} else if fault == nil && err != nil {
		return err
	}
	if fault == nil && number > s.Cursor.Entry+1 {
		fault = &Fault{Kind: Dropped, Entry: s.Cursor.Entry + 1, Message: fmt.Sprintf("entry %d was dropped", s.Cursor.Entry+1)}
	}
	if fault != nil {
		if err := s.Emit(Event{Format: Format, ID: id + "/fault", Task: at.Task, Fault: fault}); err != nil {
			return err
		}
	}
	if holds {
		at.Successions = nil // Head has them
		if err := s.Emit(Event{Format: Format, ID: id, Task: at.Task, Entry: &at.Entry, Head: at.line}); err != nil {
			return err
		}
	}
	delete(s.Cursor.Tasks, at.Task)
	s.Cursor.Entry = number
	return nil
}

func (s *Stream) running(ctx context.Context, record *store.Task, before map[string]journal.Cursor) error {
	id := record.ID()
	if _, begun := s.Cursor.Tasks[id]; !begun {
		// A task is still live for a moment after it is in the ledger, which then gives its records.
		if claimed, err := s.Ledger.Claimed(ctx, id); claimed || err != nil {
			return err
		}
	}
	if err := record.Refresh(ctx); err != nil {
		return err
	}
	var unwritten error
	at, err := journal.ReadFrom(record.JournalDir(), before[id], func(r journal.Record, _ journal.Cursor) error {
		var line []byte
		if line, unwritten = json.Marshal(r); unwritten == nil {
			unwritten = cmp.Or(ctx.Err(), s.record(id, r.Seq, line))
		}
		return unwritten
	})
	switch s.read[id] = at; {
	case unwritten != nil:
		return unwritten
	case errors.Is(err, journal.ErrChanged) && !s.broken[id]:
		s.broken = setIn(s.broken, id, true)
		return s.Emit(Event{Format: Format, ID: id + "/fault", Task: id, Fault: &Fault{Kind: Changed, Record: at.Head.Seq + 1, Message: err.Error()}})
	case errors.Is(err, journal.ErrChanged), errors.Is(err, fs.ErrNotExist):
		return nil
	}
	return err
}
