// Package inert makes untrusted text safe for a terminal. What it returns cannot
// move the cursor, change a mode or the direction of the text, or hide a
// character. Whatever could is spelled out, as in \x1b or \u202e.
package inert

import (
	"fmt"
	"io"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/sluice-run/sluice/internal/inert"
)

// Line returns s as one line, with nothing left out.
func Line(s string) string { return inert.Line(s) }

// Text is Line, but keeps newlines and tabs.
func Text(s string) string { return inert.Text(s) }

// Copy is Text for a stream.
func Copy(w io.Writer, r io.Reader) error { return inert.Copy(w, r) }

// Output makes a program's output inert, wherever it is cut into pieces.
type Output = inert.Output

// JSON returns the same JSON value as encoded, which encoding/json wrote, with
// escapes for the characters that that package leaves active.
func JSON(encoded []byte) []byte {
	out := make([]byte, 0, len(encoded))
	for _, r := range string(encoded) {
		if inert.Visible(r) || r == '\n' {
			out = utf8.AppendRune(out, r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			out = fmt.Appendf(out, `\u%04x`, unit)
		}
	}
	return out
}
