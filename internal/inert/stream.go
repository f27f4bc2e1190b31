package inert

import (
	"io"
	"strconv"
	"strings"
	"unicode/utf8"
)

const (
	// maxSequence bounds what is held back as a possible escape sequence.
	maxSequence = 64
	// maxStyle bounds the colour sequences that are remembered between writes.
	maxStyle = 16
	reset    = "\x1b[0m"
	// joiners hold emoji and some scripts together.
	joiners = "\u200c\u200d\ufe0e\ufe0f"
)

// Copy is Text for a stream.
func Copy(w io.Writer, r io.Reader) error {
	buf := make([]byte, 32<<10)
	for held := 0; ; {
		n, err := r.Read(buf[held:])
		n += held
		whole := n
		if err == nil {
			whole = wholeRunes(buf[:n])
		}
		if _, err := io.WriteString(w, Text(string(buf[:whole]))); err != nil {
			return err
		}
		if err == io.EOF {
			return nil
		}
		if err != nil {
			return err
		}
		held = copy(buf, buf[whole:n])
	}
}

// wholeRunes returns the length of p without a last character that is cut short.
func wholeRunes(p []byte) int {
	for i := len(p) - 1; i >= 0 && i > len(p)-utf8.UTFMax; i-- {
		if utf8.RuneStart(p[i]) {
			if !utf8.FullRune(p[i:]) {
				return i
			}
			break
		}
	}
	return len(p)
}

// Output makes a program's output inert, wherever it is cut into pieces. It
// favours reading over showing every byte: cursor movements are dropped, and a
// carriage return ends the line instead of overwriting it.
type Output struct {
	// Colour keeps colours and emphasis. They are reset at the end of each line
	// and piece, so they never reach what is written in between.
	Colour bool

	held    string
	style   []string
	midLine bool
	afterCR bool
}

// Next returns what to show for the next piece of output.
func (o *Output) Next(piece []byte) string {
	data := append([]byte(o.held), piece...)
	whole := wholeRunes(data)
	s, cut := string(data[:whole]), string(data[whole:])
	var b strings.Builder
	styled := false
	unstyle := func() {
		if styled {
			b.WriteString(reset)
			styled = false
		}
	}
	for len(s) > 0 {
		text := ""
		switch n := strings.IndexAny(s, "\x1b\r\n"); {
		case n != 0:
			if n < 0 {
				n = len(s)
			}
			text, s = Keeping(s[:n], "\t"+joiners), s[n:]
		case s[0] == '\r':
			if o.midLine {
				unstyle()
				b.WriteByte('\n')
				o.midLine, o.afterCR = false, true
			}
			s = s[1:]
		case s[0] == '\n':
			if !o.afterCR {
				unstyle()
				b.WriteByte('\n')
			}
			o.midLine, o.afterCR, s = false, false, s[1:]
		default:
			switch n, complete := controlSequence(s); {
			case !complete:
				s, cut = "", s+cut
			case n == 0:
				text, s = Line("\x1b"), s[1:]
			default:
				if o.Colour && s[n-1] == 'm' && o.restyle(s[2:n-1]) {
					unstyle()
				}
				s = s[n:]
			}
		}
		if text != "" {
			if !styled && len(o.style) > 0 {
				b.WriteString(strings.Join(o.style, ""))
				styled = true
			}
			b.WriteString(text)
			o.midLine, o.afterCR = true, false
		}
	}
	unstyle()
	o.held = cut
	return b.String()
}

// Flush returns what was held back, and forgets the colour.
func (o *Output) Flush() string {
	held := Line(o.held)
	*o = Output{Colour: o.Colour}
	return held
}

// controlSequence returns the length of the ECMA-48 control sequence at the
// start of s, or 0 if there is none. It is not complete if s is too short to tell.
func controlSequence(s string) (n int, complete bool) {
	for i := 1; i < len(s); i++ {
		switch c := s[i]; {
		case i == 1 && c == '[':
		case i == 1 || i >= maxSequence || c < 0x20 || c > 0x7e:
			return 0, true
		case c >= 0x40:
			return i + 1, true
		}
	}
	return 0, false
}

// restyle takes up the parameters of a colour sequence, and reports whether the
// style changed. Only known ones are kept, and they are written anew.
func (o *Output) restyle(parameters string) (changed bool) {
	var codes []int
	for field := range strings.SplitSeq(parameters, ";") {
		code, err := strconv.ParseUint("0"+field, 10, 8)
		if err != nil {
			return false
		}
		codes = append(codes, int(code))
	}
	for len(codes) > 0 {
		code, n := codes[0], 1
		known := code <= 4 || code >= 22 && code <= 24 || code >= 30 && code <= 49 || code >= 90 && code <= 97 || code >= 100 && code <= 107
		if code == 38 || code == 48 {
			switch {
			case len(codes) >= 3 && codes[1] == 5:
				n = 3
			case len(codes) >= 5 && codes[1] == 2:
				n = 5
			default:
				return changed
			}
		}
		if code == 0 {
			o.style = nil
		} else if known {
			fields := make([]string, n)
			for i := range fields {
				fields[i] = strconv.Itoa(codes[i])
			}
			o.style = append(o.style[max(0, len(o.style)-maxStyle+1):], "\x1b["+strings.Join(fields, ";")+"m")
		}
		changed, codes = changed || known, codes[n:]
	}
	return changed
}
