package weburl

import (
	"errors"
	"strconv"
	"strings"
)

const (
	upperHex = "0123456789ABCDEF"
	reserved = ":/?[]@!$&'()*+,;="
)

// Escape normalises percent-encoding as RFC 3986 section 6.2.2 does. A
// reserved character stays as it came, encoded or not, since the two can differ
// in meaning.
func Escape(s string) (string, error) {
	var out strings.Builder
	out.Grow(len(s))
	for i := 0; i < len(s); i++ {
		c, encoded := escapeAt(s, i)
		if encoded {
			i += 2
		} else if c == '%' {
			return "", errors.New("the URL has a % without two hex digits after it; write a percent sign as %25")
		}
		if unreserved(c) || !encoded && strings.IndexByte(reserved, c) >= 0 {
			out.WriteByte(c)
		} else {
			out.Write([]byte{'%', upperHex[c>>4], upperHex[c&15]})
		}
	}
	return out.String(), nil
}

// Unescape decodes s once, and leaves a stray % as it is.
func Unescape(s string) string {
	if !strings.Contains(s, "%") {
		return s
	}
	out := make([]byte, 0, len(s))
	for i := 0; i < len(s); i++ {
		c, encoded := escapeAt(s, i)
		if encoded {
			i += 2
		}
		out = append(out, c)
	}
	return string(out)
}

// escapeAt returns the byte that starts at s[i], and whether it takes three bytes there.
func escapeAt(s string, i int) (c byte, encoded bool) {
	if s[i] == '%' && i+2 < len(s) {
		if n, err := strconv.ParseUint(s[i+1:i+3], 16, 8); err == nil {
			return byte(n), true
		}
	}
	return s[i], false
}

func unreserved(c byte) bool {
	return 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || '0' <= c && c <= '9' || c == '-' || c == '.' || c == '_' || c == '~'
}
