package evidence

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"time"

	"github.com/sluice-run/sluice/internal/bucket"
	"github.com/sluice-run/sluice/internal/store"
)

// receiptFile, in a task's record, has the number of its entry in the ledger.
const receiptFile = "ledger-entry"

// claim settles which bundle is a task's. Of all who sign one, the first to claim wins.
type claim struct {
	Format    int    `json:"format"`
	Statement string `json:"statement"`
	// After is an entry that comes before the task's, which bounds the search for that.
	After int64     `json:"after"`
	Time  time.Time `json:"time"`
}

func claimKey(id string) string { return claimsDir + "/" + id + ".json" }

// Bundled reports whether this machine has seen a task's bundle into the ledger. From
// then on, the task's record and its history may be removed.
func Bundled(record *store.Task) bool {
	_, err := os.Stat(record.Path(receiptFile))
	return err == nil
}

// Sign gives a task that has ended its bundle, and that its entry in the ledger. It
// may be repeated after a crash, or run on several machines at once: the task has one
// of each.
func Sign(ctx context.Context, home *store.Home, record *store.Task, history History) error {
	if Bundled(record) {
		return nil
	}
	l := Open(home)
	c, _, err := bucket.ReadJSON[claim](ctx, l.Objects, claimKey(record.ID()))
	if errors.Is(err, fs.ErrNotExist) {
		c, err = l.store(ctx, home, record, history)
	}
	if err != nil {
		return err
	}
	number, err := l.append(ctx, home, c.After, Entry{Task: record.ID(), Statement: c.Statement})
	if err != nil {
		return err
	}
	return store.WriteFile(record.Path(receiptFile), fmt.Appendln(nil, number))
}

// store writes a task's bundle, and returns the claim that stands.
func (l Ledger) store(ctx context.Context, home *store.Home, record *store.Task, history History) (claim, error) {
	d, err := describe(ctx, home, record, history)
	if err != nil {
		return claim{}, err
	}
	key, successions := home.Signer()
	d.Successions = successions
	e, line, err := sign(key, statementPayload, d.statement(d.journalDigest))
	if err != nil {
		return claim{}, err
	}
	own := claim{Format: Format, Statement: e.digest(), Time: time.Now().UTC()}
	content, w := io.Pipe()
	defer content.Close()
	go func() {
		buffered := bufio.NewWriterSize(w, 64<<10)
		_, _ = buffered.Write(line) // Flush reports it
		w.CloseWithError(errors.Join(d.write(buffered), buffered.Flush()))
	}()
	if err := l.Objects.Put(ctx, bundleKey(d.Task, own.Statement), content); err != nil {
		return claim{}, err
	}
	if own.After, err = l.last(ctx); err != nil {
		return claim{}, err
	}
	if _, err = bucket.SwapJSON(ctx, l.Objects, claimKey(d.Task), "", own); !errors.Is(err, bucket.ErrConflict) {
		return own, err
	}
	first, _, err := bucket.ReadJSON[claim](ctx, l.Objects, claimKey(d.Task))
	if err == nil && first.Statement != own.Statement {
		err = l.Objects.Delete(ctx, bundleKey(d.Task, own.Statement))
	}
	return first, err
}

// append adds an entry, unless one past after has its task. Each number can be taken
// once, and whoever finds it taken reads that entry, so writers need no lock.
func (l Ledger) append(ctx context.Context, home *store.Home, after int64, entry Entry) (number int64, err error) {
	last, err := l.last(ctx)
	if err != nil {
		return 0, err
	}
	entry.Format = Format
	for number = min(after, last); ; number++ {
		if number > last {
			key, successions := home.Signer()
			entry.Number, entry.Time, entry.Successions = number, time.Now().UTC(), successions
			_, line, err := sign(key, entryPayload, entry)
			if err != nil {
				return 0, err
			}
			if _, err = l.Objects.Swap(ctx, entryKey(number), "", line); !errors.Is(err, bucket.ErrConflict) {
				return number, err
			}
		}
		// A gap or a bad entry is for Check to report, and must not keep later tasks out.
		taken, err := l.entry(ctx, number)
		if err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.As(err, new(*Fault)) {
			return 0, err
		}
		if entry.Task != "" && taken.Task == entry.Task {
			return number, nil
		}
		entry.Prev = taken.digest
	}
}

// Claimed reports whether a task has been given a bundle, on any machine and however long ago.
func (l Ledger) Claimed(ctx context.Context, id string) (bool, error) {
	_, _, err := bucket.Read(ctx, l.Objects, claimKey(id))
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	return err == nil, err
}
