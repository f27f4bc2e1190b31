package evidence

import (
	"bufio"
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io"
	"slices"
)

// Fingerprint tells a change again in another commit. White space counts.
type Fingerprint struct {
	// Patch covers the changed lines and those around them, but not their numbers.
	Patch string `json:"patch,omitempty"`
	// Lines covers only the changed lines.
	Lines string `json:"lines,omitempty"`
}

// edit stands for one line that a patch adds to a file or takes from it, for a
// file's mode, or for a binary file's content.
type edit struct {
	what [16]byte
	// count is 1, or -1 for a line that is taken.
	count int
}

// readPatch reads what `git diff-tree --patch --binary` prints. each may be nil.
func readPatch(patch io.Reader, each func(edit)) (Fingerprint, error) {
	whole, changed := sha256.New(), sha256.New()
	var file, index []byte
	var inHunk, inBinary bool
	note := func(line []byte) {
		whole.Write(line)
		changed.Write(line)
		if each == nil {
			return
		}
		e := edit{count: 1}
		if line[0] == '-' {
			e.count = -1
		}
		if inHunk {
			line = append([]byte{'+'}, line[1:]...)
		}
		sum := sha256.Sum256(slices.Concat(file, line))
		copy(e.what[:], sum[:])
		each(e)
	}
	for lines := bufio.NewReaderSize(patch, 64<<10); ; {
		line, err := shortLine(lines)
		switch {
		case len(line) == 0:
		case bytes.HasPrefix(line, []byte("diff --git ")):
			file, inHunk, inBinary = bytes.Clone(line), false, false
			whole.Write(line)
			changed.Write(line)
		case inBinary:
		case bytes.HasPrefix(line, []byte("@@")):
			inHunk = true
			whole.Write([]byte("@@\n"))
		case inHunk && (line[0] == '+' || line[0] == '-'):
			note(line)
		case inHunk:
			whole.Write(line)
		case bytes.HasPrefix(line, []byte("index ")):
			index = bytes.Clone(line)
		case string(line) == "GIT binary patch\n":
			// Its index line has both IDs in full. How git packs the content may differ.
			inBinary = true
			note(index)
		case bytes.Contains(line, []byte(" mode ")) && line[0] != '+' && line[0] != '-':
			note(line)
		}
		switch {
		case errors.Is(err, io.EOF) && file == nil:
			return Fingerprint{}, nil
		case errors.Is(err, io.EOF):
			return Fingerprint{Patch: hex.EncodeToString(whole.Sum(nil)), Lines: hex.EncodeToString(changed.Sum(nil))}, nil
		case err != nil:
			return Fingerprint{}, err
		}
	}
}

// shortLine returns the next line or, for one longer than the buffer, its start and a hash.
func shortLine(lines *bufio.Reader) ([]byte, error) {
	line, err := lines.ReadSlice('\n')
	if !errors.Is(err, bufio.ErrBufferFull) {
		return line, err
	}
	start, sum := bytes.Clone(line[:64]), sha256.New()
	for sum.Write(line[1:]); errors.Is(err, bufio.ErrBufferFull); sum.Write(line) {
		line, err = lines.ReadSlice('\n')
	}
	return sum.Sum(start), err
}
