package inert

import (
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"
	"testing/iotest"
	"unicode"
	"unicode/utf8"
)

func TestOutput(t *testing.T) {
	for _, c := range []struct {
		pieces []string
		colour bool
		want   string
	}{
		{[]string{"a\r\nb\r", "\nc"}, false, "a\nb\nc"},
		{[]string{"\r10%\r20%\r\n\n"}, false, "10%\n20%\n\n"},
		{[]string{"a\x1b[", "2Jb\x1b", "[1;1Hc"}, true, "abc"},
		{[]string{"\x1b]52;c;eA==\a"}, true, `\x1b]52;c;eA==\x07`},
		{[]string{"\xe2\x80", "\xaex"}, true, `\u202ex`},
		{[]string{"\xc3", "\xa9"}, false, "é"},
		{[]string{"\x1b[31mred\x1b[m."}, false, "red."},
		{[]string{"\x1b[31mred\x1b[m."}, true, "\x1b[31mred\x1b[0m."},
		{[]string{"\x1b[38;5;9ma", "b"}, true, "\x1b[38;5;9ma\x1b[0m\x1b[38;5;9mb\x1b[0m"},
		{[]string{"\x1b[8;5mseen\x1b[>4;2m"}, true, "seen"},
		{[]string{"\x1b[41ma\nb\n"}, true, "\x1b[41ma\x1b[0m\n\x1b[41mb\x1b[0m\n"},
		{[]string{"end\x1b[3"}, true, `end\x1b[3`},
	} {
		o, got := Output{Colour: c.colour}, ""
		for _, piece := range c.pieces {
			got += o.Next([]byte(piece))
		}
		if got += o.Flush(); got != c.want {
			t.Errorf("%q gave %q, want %q", c.pieces, got, c.want)
		}
	}
}

func hostile(r *rand.Rand) string {
	parts := []string{"\x1b", "[", "]", "m", "31", "8", ";", "?", "H", "\a", "\b", "\r", "\n", "\x9b", "\xc2", "\xe2", "\x80", "\xae",
		"\u202e", "\u2067", "\u009d", "\x1b[1m", "\x1b[0m", "\x7f", "é", "🙂", "text"}
	var b strings.Builder
	for range r.IntN(30) {
		b.WriteString(parts[r.IntN(len(parts))])
	}
	return b.String()
}

func active(s string) bool {
	return !utf8.ValidString(s) || strings.ContainsFunc(s, func(r rune) bool {
		return unicode.IsControl(r) && r != '\n' && r != '\t' || unicode.Is(unicode.Bidi_Control, r)
	})
}

func TestNothingActiveSurvivesHoweverItIsCut(t *testing.T) {
	r, colour := rand.New(rand.NewPCG(1, 2)), regexp.MustCompile("\x1b\\[[0-9;]+m")
	for range 3000 {
		in := hostile(r)
		pieces, whole, shown := Output{Colour: true}, Output{}, ""
		for rest := in; rest != ""; {
			n := 1 + r.IntN(len(rest))
			out := pieces.Next([]byte(rest[:n]))
			if used := colour.FindAllString(out, -1); len(used) > 0 && used[len(used)-1] != reset {
				t.Fatalf("%q: the colour of %q is not reset", in, out)
			}
			shown, rest = shown+colour.ReplaceAllString(out, ""), rest[n:]
		}
		shown += pieces.Flush()
		if want := whole.Next([]byte(in)) + whole.Flush(); active(shown) || shown != want {
			t.Fatalf("%q: %q in pieces, and %q whole", in, shown, want)
		}

		var copied strings.Builder
		if err := Copy(&copied, iotest.OneByteReader(strings.NewReader(in))); err != nil || copied.String() != Text(in) || active(Text(in)) {
			t.Fatalf("%q: Copy gave %q and %v, and Text %q", in, copied.String(), err, Text(in))
		}
	}
}
