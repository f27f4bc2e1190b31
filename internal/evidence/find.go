package evidence

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"time"

	"github.com/sluice-run/sluice/internal/bucket"
)

// ErrNoBundle means that the ledger does not have a task.
var ErrNoBundle = errors.New("the ledger has no such task")

// ExpiredError is a bundle that was removed for its age.
type ExpiredError struct {
	Task string
	At   time.Time
}

func (e ExpiredError) Error() string {
	return fmt.Sprintf("the bundle of task %s expired on %s, as `retention` in sluice.yml had it", e.Task, e.At.Format(time.DateOnly))
}

// Find returns a task's entry. The error is ErrNoBundle, an ExpiredError or a *Fault if
// it has no bundle to read.
func (l Ledger) Find(ctx context.Context, id string) (Entry, error) {
	var found row
	err := l.rows(ctx, []string{`"task":"` + id + `"`}, func(r row) {
		if r.Task == id && found.Entry == 0 {
			found = r
		}
	})
	switch {
	case err != nil:
		return Entry{}, err
	case found.Entry == 0:
		return Entry{}, ErrNoBundle
	case found.ExpiredBy > 0:
		expiry, err := l.entry(ctx, found.ExpiredBy)
		if err == nil {
			err = ExpiredError{Task: id, At: expiry.Time}
		}
		return Entry{}, err
	}
	at, err := l.entry(ctx, found.Entry)
	if errors.Is(err, fs.ErrNotExist) || err == nil && at.Task != id {
		err = &Fault{Kind: Dropped, Entry: found.Entry, Task: id, Message: fmt.Sprintf("entry %d of the ledger, for task %s, was dropped", found.Entry, id)}
	}
	return at.Entry, err
}

// Export opens an entry's bundle, as it is stored.
func (l Ledger) Export(ctx context.Context, entry Entry) (io.ReadCloser, error) {
	r, _, err := l.Objects.Get(ctx, bundleKey(entry.Task, entry.Statement))
	if errors.Is(err, fs.ErrNotExist) {
		err = &Fault{Kind: Deleted, Entry: entry.Number, Task: entry.Task,
			Message: fmt.Sprintf("the bundle of task %s, signed on %s, was deleted", entry.Task, entry.Time.Format(time.DateOnly))}
	} else if errors.Is(err, bucket.ErrForeign) {
		err = faultf(Changed, "the bundle cannot be read: %v", bucket.ErrForeign)
	}
	return r, err
}

// Verify is the function Verify for an entry's bundle, which must be the one that the entry names.
func (l Ledger) Verify(ctx context.Context, entry Entry, visit Visitor) (*Bundle, error) {
	return l.read(ctx, entry, func(b *Bundle, rest *lines) error { return b.readRest(rest, visit) })
}

func (l Ledger) read(ctx context.Context, entry Entry, more func(*Bundle, *lines) error) (*Bundle, error) {
	r, err := l.Export(ctx, entry)
	if err != nil {
		return nil, err
	}
	defer r.Close()
	lines := newLines(r)
	b, err := readStatement(lines, l.Keys)
	if err != nil {
		return nil, err
	}
	if b.digest != entry.Statement {
		return nil, faultf(Changed, "the bundle is not the one in entry %d of the ledger", entry.Number)
	}
	return b, more(b, lines)
}

// statementAt reads no more of a bundle than its statement.
func (l Ledger) statementAt(ctx context.Context, entry Entry) (*Bundle, error) {
	return l.read(ctx, entry, func(*Bundle, *lines) error { return nil })
}

func (l Ledger) statementOf(ctx context.Context, number int64) (*Bundle, error) {
	at, err := l.entry(ctx, number)
	if err != nil {
		return nil, err
	}
	return l.statementAt(ctx, at.Entry)
}
