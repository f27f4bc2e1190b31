package inert

import (
	"encoding/json"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"
)

func TestLineAndText(t *testing.T) {
	for in, want := range map[string]string{
		"plain é 日本 🙂":          "plain é 日本 🙂",
		"a\x1b[2Jb":             `a\x1b[2Jb`,
		"a\rb\nc\td\x00\x7f":    `a\rb\nc\td\x00\x7f`,
		"\u009b\x9b\xff":        `\u009b\x9b\xff`,
		"\u202eexe\u2066\u200f": `\u202eexe\u2066\u200f`,
		"\u200b\u2028\u3164":    `\u200b\u2028\u3164`,
		"\U000e0041\ufe0f":      `\U000e0041\ufe0f`,
	} {
		if got := Line(in); got != want {
			t.Errorf("Line(%q) = %q, want %q", in, got, want)
		}
	}
	if got, want := Text("a\tb\r\n"), "a\tb\\r\n"; got != want {
		t.Errorf("Text gave %q, want %q", got, want)
	}
}

func active(s string) bool {
	return !utf8.ValidString(s) || strings.ContainsFunc(s, func(r rune) bool {
		return unicode.IsControl(r) && r != '\n' && r != '\t' || unicode.Is(unicode.Bidi_Control, r)
	})
}

func TestJSONKeepsItsValue(t *testing.T) {
	const in = "a\x1b\x7f\u009b\u202e\U000e0041é\n"
	encoded, err := json.Marshal(in)
	if err != nil {
		t.Fatal(err)
	}
	var out string
	if safe := JSON(encoded); json.Unmarshal(safe, &out) != nil || out != in || active(string(safe)) {
		t.Errorf("%q reads as %q", safe, out)
	}
}
