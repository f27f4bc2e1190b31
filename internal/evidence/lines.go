package evidence

import (
	"bufio"
	"bytes"
	"errors"
	"io"
)

// maxLine bounds what is read of one line of a bundle.
const maxLine = 64 << 20

var (
	errCut  = errors.New("the last line has no end")
	errLong = errors.New("a line is over 64 MiB")
)

// lines reads JSON lines, or the same as an array that has one element on each line.
type lines struct {
	r     *bufio.Reader
	array bool
	line  []byte
}

func newLines(r io.Reader) *lines {
	l := &lines{r: bufio.NewReaderSize(r, 16<<10)}
	if start, _ := l.r.Peek(2); string(start) == "[\n" { // an error comes again
		_, _ = l.r.Discard(2)
		l.array = true
	}
	return l
}

// next returns a line without its end, which is good until the next call.
func (l *lines) next() ([]byte, error) {
	l.line = l.line[:0]
	for {
		part, err := l.r.ReadSlice('\n')
		l.line = append(l.line, part...)
		switch {
		case len(l.line) > maxLine:
			return nil, errLong
		case errors.Is(err, bufio.ErrBufferFull):
			continue
		case errors.Is(err, io.EOF) && len(l.line) > 0:
			return l.line, errCut
		case err != nil:
			return nil, err
		}
		line := l.line[:len(l.line)-1]
		if !l.array {
			return line, nil
		}
		if string(line) == "]" {
			l.array = false
			return l.next()
		}
		return bytes.TrimSuffix(line, []byte(",")), nil
	}
}
