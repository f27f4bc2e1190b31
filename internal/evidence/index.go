package evidence

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"

	"github.com/sluice-run/sluice/internal/flock"
	"github.com/sluice-run/sluice/internal/store"
)

// indexFormat is the version of a row. An index of another is made anew.
const indexFormat = 1

// row is a line of the index, which has one for each of the ledger's entries.
type row struct {
	Format int   `json:"format"`
	Entry  int64 `json:"entry"`
	// Digest is the entry's.
	Digest string `json:"digest"`
	Task   string `json:"task,omitempty"`
	// Newest is the highest rank of the entries so far.
	Newest int `json:"newest,omitempty"`
	// ExpiredBy is the entry that expired the task's bundle. Then nothing below is set.
	ExpiredBy int64 `json:"expired_by,omitempty"`
	// Unread says that the entry or its bundle was missing, or did not hold.
	Unread bool `json:"unread,omitempty"`

	Outline     *Outline    `json:"outline,omitempty"`
	Commits     []string    `json:"commits,omitempty"`
	Fingerprint Fingerprint `json:"fingerprint,omitzero"`
	Credentials []Use       `json:"credentials,omitempty"`
	Hosts       []Use       `json:"hosts,omitempty"`
	// Abridged says that only the journal has all of those.
	Abridged bool `json:"abridged,omitempty"`
}

var errBadIndex = errors.New("the index is damaged")

// lastRow returns the zero row if the index has none that can be used.
func (l Ledger) lastRow() (last row) {
	f, err := os.Open(l.Index)
	if err != nil {
		return row{}
	}
	defer f.Close()
	size, _ := f.Seek(0, io.SeekEnd) // 0 on failure
	for length := int64(16 << 10); size > 0; length *= 8 {
		tail := make([]byte, min(length, size))
		if _, err := f.ReadAt(tail, size-int64(len(tail))); err != nil || tail[len(tail)-1] != '\n' {
			break
		}
		start := bytes.LastIndexByte(tail[:len(tail)-1], '\n')
		if start < 0 && length < size {
			continue
		}
		if json.Unmarshal(tail[start+1:], &last) == nil && last.Format == indexFormat {
			return last
		}
		break
	}
	return row{}
}

// rows brings the index up to date, and calls each for every row that has one of the
// texts in it, or for all if there are none.
func (l Ledger) rows(ctx context.Context, texts []string, each func(row)) error {
	if err := l.Update(ctx); err != nil {
		return err
	}
	// After a rebuild it goes on from where it was.
	var done int64
	read := func() error {
		return l.scan(func(line []byte) error {
			if len(texts) > 0 && !slices.ContainsFunc(texts, func(text string) bool { return bytes.Contains(line, []byte(text)) }) {
				return nil
			}
			var r row
			if json.Unmarshal(line, &r) != nil {
				return errBadIndex
			}
			if r.Entry > done {
				done = r.Entry
				each(r)
			}
			return nil
		})
	}
	return l.locked(func() error {
		err := read()
		if errors.Is(err, errBadIndex) {
			if err = l.update(ctx, row{}); err == nil {
				err = read()
			}
		}
		return err
	})
}

// Update adds to the index what the ledger has gained.
func (l Ledger) Update(ctx context.Context) error {
	return l.locked(func() error {
		if err := l.update(ctx, l.lastRow()); !errors.Is(err, errBadIndex) {
			return err
		}
		return l.update(ctx, row{})
	})
}

// Rebuild makes the index anew from the ledger and the bundles.
func (l Ledger) Rebuild(ctx context.Context) error {
	return l.locked(func() error { return l.update(ctx, row{}) })
}

func (l Ledger) locked(work func() error) error {
	lock, err := flock.File(context.Background(), l.Index+".lock", flock.Exclusive)
	if err != nil {
		return err
	}
	defer lock.Close()
	return work()
}

func (l Ledger) scan(each func(line []byte) error) error {
	f, err := os.Open(l.Index)
	if err != nil {
		return err
	}
	defer f.Close()
	lines := bufio.NewScanner(f)
	lines.Buffer(make([]byte, 256<<10), maxLine)
	for lines.Scan() {
		if line := lines.Bytes(); !bytes.HasPrefix(line, []byte(`{"format":`)) || !bytes.HasSuffix(line, []byte("}")) {
			return errBadIndex
		} else if err := each(line); err != nil {
			return err
		}
	}
	return lines.Err()
}

// update adds the entries after last, or starts anew if the ledger does not have that one.
func (l Ledger) update(ctx context.Context, last row) error {
	flags := os.O_WRONLY | os.O_CREATE | os.O_APPEND
	if at, err := l.entry(ctx, last.Entry); err != nil && !spoiltObject(err) {
		return err
	} else if last.Entry == 0 || at.digest != last.Digest {
		last, flags = row{}, flags|os.O_TRUNC
	}
	numbers, err := l.numbers(ctx, last.Entry)
	if err != nil {
		return err
	}
	f, err := os.OpenFile(l.Index, flags, 0o600)
	if err != nil {
		return err
	}
	defer f.Close()
	for i, number := range numbers {
		if ctx.Err() != nil {
			return ctx.Err()
		}
		r, expires, err := l.rowOf(ctx, number, last.Newest)
		if err != nil {
			return err
		}
		last = r
		if len(expires) > 0 { // this replaces the file
			if err := l.forget(expires, r); err != nil || i == len(numbers)-1 {
				return err
			}
			return l.update(ctx, r)
		}
		if err := json.NewEncoder(f).Encode(r); err != nil {
			return err
		}
	}
	return f.Close()
}

// spoiltObject reports whether err says that an object is gone or does not hold.
func spoiltObject(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.As(err, new(*Fault))
}

func (l Ledger) rowOf(ctx context.Context, number int64, newest int) (r row, expires []int64, err error) {
	at, err := l.entry(ctx, number)
	r = row{Format: indexFormat, Entry: number, Digest: at.digest, Task: at.Task, Newest: newest}
	if err == nil && l.rank(at) < newest {
		at.Expires = nil
	} else if err == nil {
		r.Newest = l.rank(at)
	}
	if err == nil && at.Task != "" {
		var b *Bundle
		if b, err = l.statementAt(ctx, at.Entry); err == nil {
			r.Outline, r.Commits, r.Fingerprint, r.Credentials, r.Hosts = &b.Outline, b.commits(), b.Change.Fingerprint, b.Credentials, b.Hosts
			r.Abridged = slices.Contains(b.Abridged, "hosts") || slices.Contains(b.Abridged, "credentials")
		}
	}
	if r.Unread = spoiltObject(err); r.Unread {
		err = nil
	}
	return r, at.Expires, err
}

// forget leaves only the IDs of the tasks that an entry expires, and adds that entry's row.
func (l Ledger) forget(numbers []int64, by row) error {
	numbers = slices.Sorted(slices.Values(numbers))
	return store.WriteStream(l.Index, func(w io.Writer) error {
		out := bufio.NewWriter(w)
		err := l.scan(func(line []byte) error {
			var r struct {
				Entry        int64
				Digest, Task string
			}
			if json.Unmarshal(line, &r) != nil {
				return errBadIndex
			}
			if _, expired := slices.BinarySearch(numbers, r.Entry); expired {
				return json.NewEncoder(out).Encode(row{Format: indexFormat, Entry: r.Entry, Digest: r.Digest, Task: r.Task, ExpiredBy: by.Entry})
			}
			_, err := fmt.Fprintf(out, "%s\n", line)
			return err
		})
		return errors.Join(err, json.NewEncoder(out).Encode(by), out.Flush())
	})
}
