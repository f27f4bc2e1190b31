// Package patch reads a page of a diff that git wrote, in memory that does not
// grow with the diff.
package patch

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"strings"
)

const (
	// A page ends after so many lines or bytes.
	pageLines = 1500
	pageBytes = 256 << 10
	// MaxLine is how much of a line is kept.
	MaxLine = 4096
)

// Page is a part of a diff.
type Page struct {
	Files []File
	// More says that another page follows.
	More bool
}

// File is as much of one file's change as is on the page. Its texts are the guest's.
type File struct {
	Path string
	// Notes are git's, such as "new file mode 100644".
	Notes []string
	// Continued says that it began on an earlier page.
	Continued      bool
	Added, Removed int
	Lines          []Line
}

// Line is a line of a hunk.
type Line struct {
	// Kind is hunk, add, del, same or note.
	Kind string
	// Old and New are its numbers, or zero where it has none.
	Old, New int
	Text     string
	// Cut counts the bytes that are left out at its end.
	Cut int64
}

// Read returns a page. They count from 1.
func Read(r io.Reader, number int) (Page, error) {
	lines := bufio.NewReaderSize(r, MaxLine)
	var p parser
	for at, count, size := 1, 0, 0; ; count++ {
		text, cut, err := readLine(lines)
		switch {
		case errors.Is(err, io.EOF) && at < number:
			return Page{}, nil
		case errors.Is(err, io.EOF):
			return Page{Files: p.files}, nil
		case err != nil:
			return Page{}, err
		}
		begins := strings.HasPrefix(text, "diff --git ")
		if p.binary && !begins {
			count--
			continue
		}
		if count >= pageLines || size >= pageBytes {
			if at == number {
				return Page{Files: p.files, More: true}, nil
			}
			at, count, size = at+1, 0, 0
			p.turnPage(begins)
		}
		size += len(text)
		p.add(text, cut, begins)
	}
}

func readLine(r *bufio.Reader) (text string, cut int64, err error) {
	piece, err := r.ReadSlice('\n')
	text = strings.TrimSuffix(string(piece), "\n")
	for errors.Is(err, bufio.ErrBufferFull) {
		piece, err = r.ReadSlice('\n')
		if cut += int64(len(piece)); err == nil {
			cut--
		}
	}
	if errors.Is(err, io.EOF) && text != "" {
		err = nil
	}
	return text, cut, err
}

// parser tells git's lines from a file's by their first character, which git chooses.
type parser struct {
	files          []File
	inHunk, binary bool
	before, after  int
}

func (p *parser) turnPage(atFile bool) {
	last := p.files[len(p.files)-1]
	if p.files = nil; !atFile {
		p.files = []File{{Path: last.Path, Continued: true}}
	}
}

func (p *parser) add(text string, cut int64, begins bool) {
	if begins || len(p.files) == 0 {
		p.files, p.inHunk, p.binary = append(p.files, File{Path: pathOf(text)}), false, false
		return
	}
	f, line := &p.files[len(p.files)-1], Line{Kind: "note", Text: text, Cut: cut}
	switch {
	case strings.HasPrefix(text, "@@ "):
		p.inHunk, line.Kind = true, "hunk"
		_, after, _ := strings.Cut(text, " +")
		// Git wrote both numbers.
		_, _ = fmt.Sscanf(text, "@@ -%d", &p.before)
		_, _ = fmt.Sscanf(after, "%d", &p.after)
	case !p.inHunk:
		if p.binary = text == "GIT binary patch"; p.binary {
			f.Notes = append(f.Notes, "binary, not shown")
		} else if !strings.HasPrefix(text, "index ") && !strings.HasPrefix(text, "--- ") && !strings.HasPrefix(text, "+++ ") {
			f.Notes = append(f.Notes, text)
		}
		return
	case strings.HasPrefix(text, "+"):
		line.Kind, line.New, line.Text = "add", p.after, text[1:]
		p.after++
		f.Added++
	case strings.HasPrefix(text, "-"):
		line.Kind, line.Old, line.Text = "del", p.before, text[1:]
		p.before++
		f.Removed++
	case strings.HasPrefix(text, " "):
		line.Kind, line.Old, line.New, line.Text = "same", p.before, p.after, text[1:]
		p.before++
		p.after++
	}
	f.Lines = append(f.Lines, line)
}

// pathOf reads "diff --git a/PATH b/PATH". Nothing is renamed, so the halves are alike.
// A path that git has quoted stays so.
func pathOf(header string) string {
	both := strings.TrimPrefix(header, "diff --git ")
	before, after := both[:len(both)/2], strings.TrimPrefix(both[len(both)/2:], " ")
	if path := strings.Replace(before, "a/", "", 1); path == strings.Replace(after, "b/", "", 1) {
		return path
	}
	return both
}
