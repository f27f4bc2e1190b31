package journal

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/sluice-run/sluice/internal/task"
)

// Cursor is the place after a record. The zero Cursor is a journal's beginning.
type Cursor struct {
	// Head is that record's.
	Head    task.Head
	segment string
	offset  int64
}

// ReadFrom calls each for every record after from, with the place after that
// record. It checks the chain as it goes, and returns where it got to.
func ReadFrom(dir string, from Cursor, each func(Record, Cursor) error) (Cursor, error) {
	names, err := segments(dir)
	if err != nil {
		return from, err
	}
	for _, name := range names {
		if name < from.segment {
			continue
		}
		if name > from.segment {
			from.segment, from.offset = name, 0
		}
		if err := from.read(dir, each); err != nil {
			return from, err
		}
	}
	return from, nil
}

// read moves the cursor to the last whole line of its segment.
func (c *Cursor) read(dir string, each func(Record, Cursor) error) error {
	f, err := os.Open(filepath.Join(dir, c.segment))
	if err != nil {
		return err
	}
	defer f.Close()
	if _, err := f.Seek(c.offset, io.SeekStart); err != nil {
		return err
	}
	lines := bufio.NewReaderSize(f, 64<<10)
	for {
		line, err := lines.ReadBytes('\n')
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		var r Record
		if err := json.Unmarshal(line, &r); err != nil {
			return fmt.Errorf("%w: record %d cannot be read", ErrChanged, c.Head.Seq+1)
		}
		if r.Format > Format {
			return fmt.Errorf("the journal has format %d and this Sluice reads %d; upgrade Sluice", r.Format, Format)
		}
		if r.Seq != c.Head.Seq+1 || r.Prev != c.Head.Hash {
			return fmt.Errorf("%w: the chain breaks between records %d and %d", ErrChanged, c.Head.Seq, r.Seq)
		}
		c.Head = task.Head{Seq: r.Seq, Hash: hash(line[:len(line)-1])}
		c.offset += int64(len(line))
		if err := each(r, *c); err != nil {
			return err
		}
	}
}
