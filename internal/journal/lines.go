package journal

import (
	"bufio"
	"errors"
	"io"
	"os"
	"path/filepath"
)

// Tear is part of a record that a crash or a full disk left at the end of a segment.
// What it was about never happened.
type Tear struct {
	// After is the number of the last whole record before it.
	After int64 `json:"after"`
	Bytes int   `json:"bytes"`
}

// Lines yields each whole line with its newline, as it is and unchecked, until yield
// returns false. It returns the tears that it passed.
func Lines(dir string, yield func(line []byte) bool) (torn []Tear, err error) {
	names, err := segments(dir)
	if err != nil {
		return nil, err
	}
	var count int64
	for _, name := range names {
		f, err := os.Open(filepath.Join(dir, name))
		if err != nil {
			return nil, err
		}
		lines := bufio.NewReaderSize(f, 64<<10)
		line, err := lines.ReadBytes('\n')
		for ; err == nil && yield(line); count++ {
			line, err = lines.ReadBytes('\n')
		}
		_ = f.Close() // it was only read
		if !errors.Is(err, io.EOF) {
			return torn, err
		}
		if len(line) > 0 {
			torn = append(torn, Tear{After: count, Bytes: len(line)})
		}
	}
	return torn, nil
}
