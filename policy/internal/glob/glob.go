// Package glob matches text and paths against wildcards. Text takes one pass, and
// a path a time bounded by the product of the numbers of segments.
//
// The wildcards are control bytes, which no URL path holds, so that a literal
// asterisk (%2A) stays literal after a pattern has been decoded.
package glob

import (
	"strings"

	"golang.org/x/text/cases"
	"golang.org/x/text/unicode/norm"
)

const (
	// Star stands for any text within one segment.
	Star = "\x00"
	// Deep stands for any number of segments, where it is a whole one itself.
	Deep = "\x01"
)

// Text reports whether text matches a pattern in which Star is the wildcard.
func Text(pattern, text string) bool {
	prefix, pattern, wild := strings.Cut(pattern, Star)
	text, ok := strings.CutPrefix(text, prefix)
	if !ok || !wild {
		return ok && text == ""
	}
	for {
		piece, rest, more := strings.Cut(pattern, Star)
		if !more {
			return strings.HasSuffix(text, piece)
		}
		// The first place leaves the most for the pieces that follow.
		if _, text, ok = strings.Cut(text, piece); !ok {
			return false
		}
		pattern = rest
	}
}

// Path reports whether a slash-separated path matches a pattern. A lone Star
// matches an empty segment only if empty is set.
func Path(pattern, path string, empty bool) bool {
	want, have := strings.Split(pattern, "/"), strings.Split(path, "/")
	return match(len(want), len(have),
		func(p int) bool { return want[p] == Deep },
		func(p, t int) bool {
			if have[t] == "" && !empty {
				return want[p] == ""
			}
			return Text(want[p], have[t])
		})
}

// match goes back only to the latest wildcard. That is enough, because a later
// wildcard can take up whatever an earlier one could have.
func match(patternLen, textLen int, wild func(p int) bool, same func(p, t int) bool) bool {
	p, t := 0, 0
	afterWild, taken := -1, 0
	for t < textLen {
		switch {
		case p < patternLen && wild(p):
			p++
			afterWild, taken = p, t
		case p < patternLen && same(p, t):
			p++
			t++
		case afterWild >= 0:
			taken++
			p, t = afterWild, taken
		default:
			return false
		}
	}
	for p < patternLen && wild(p) {
		p++
	}
	return p == patternLen
}

// Fold gives one spelling to texts that differ only in case or in how their
// accents are composed.
func Fold(s string) string {
	if !strings.ContainsFunc(s, func(r rune) bool { return r >= 0x80 }) {
		return strings.ToLower(s)
	}
	// Going through upper case also joins the dotless i with i, as Java and NTFS do.
	return norm.NFC.String(strings.ToLower(strings.ToUpper(cases.Fold().String(norm.NFD.String(s)))))
}
