package yamlfile

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"regexp"
	"strings"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"
)

// decodeText returns the file as UTF-8 with LF line ends and no byte order mark.
func (d *document) decodeText(data []byte) (string, bool) {
	switch {
	case bytes.HasPrefix(data, []byte{0xff, 0xfe}):
		data = fromUTF16(data, binary.LittleEndian)
	case bytes.HasPrefix(data, []byte{0xfe, 0xff}):
		data = fromUTF16(data, binary.BigEndian)
	}
	text := strings.TrimLeft(string(data), "\ufeff")
	text = strings.ReplaceAll(strings.ReplaceAll(text, "\r\r\n", "\n"), "\r\n", "\n")
	text = strings.ReplaceAll(text, "\r", "\n")
	line, column := 1, 1
	for i, r := range text {
		switch {
		case r == '\n':
			line, column = line+1, 0
		case r == 0, r == utf8.RuneError && !strings.HasPrefix(text[i:], "\ufffd"):
			d.fail(line, column, "the file is not UTF-8 text; save it as UTF-8")
			return "", false
		case unicode.IsControl(r) && r != '\t' && r != '\u0085', '\ufdd0' <= r && r <= '\ufdef', r == '\ufffe', r == '\uffff':
			d.fail(line, column, fmt.Sprintf("the file has the unprintable character %U; remove it", r))
			return "", false
		}
		column++
	}
	return text, true
}

// fromUTF16 turns a broken code unit into a byte that is not UTF-8 either.
func fromUTF16(data []byte, order binary.ByteOrder) []byte {
	var out []byte
	for ; len(data) >= 2; data = data[2:] {
		r := rune(order.Uint16(data))
		if utf16.IsSurrogate(r) {
			if len(data) < 4 {
				break
			}
			if r = utf16.DecodeRune(r, rune(order.Uint16(data[2:]))); r == utf8.RuneError {
				break
			}
			data = data[2:]
		}
		out = utf8.AppendRune(out, r)
	}
	if len(data) > 0 {
		out = append(out, 0xff)
	}
	return out
}

// The parser takes three Unicode separators for line ends, as YAML 1.1 did, and
// refuses a script whose first line starts with a tab. These characters pass
// through it as noncharacters, which decodeText keeps out of the file.
var (
	disguiseRunes = strings.NewReplacer("\u0085", "\ufdd0", "\u2028", "\ufdd1", "\u2029", "\ufdd2", "\ufeff", "\ufdd3")
	undisguise    = strings.NewReplacer("\ufdd0", "\u0085", "\ufdd1", "\u2028", "\ufdd2", "\u2029", "\ufdd3", "\ufeff", "\ufdd4", "\t")

	leadingTab = regexp.MustCompile(`(:[ \t]+(?:&\S+[ \t]+)?\|[+-]?[ \t]*(?:#.*)?\n(?: *\n)* +)\t`)
	tabbedGap  = regexp.MustCompile(`(?m)^\t[ \t]*$`)
	directive  = regexp.MustCompile(`\A((?:#.*\n|\n)*%YAML +1\.)2`)
)

// disguise rewrites valid YAML 1.2 that the parser would refuse. Every
// character keeps its line and column.
func disguise(text string) string {
	if strings.Contains(text, "\t") {
		text = tabbedGap.ReplaceAllString(text, "")
		text = leadingTab.ReplaceAllString(text, "${1}\ufdd4")
	}
	return disguiseRunes.Replace(directive.ReplaceAllString(text, "${1}1"))
}
