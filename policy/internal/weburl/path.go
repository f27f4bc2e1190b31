package weburl

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"
)

const (
	maxSegments = 512
	maxReadings = 128
)

var errHiddenDots = errors.New("the URL's path has a disguised . or .. segment, which servers read differently; write the path without it")

// Path returns the canonical form of an escaped path, which is empty or starts
// with a slash. No reading of the result has a dot segment, so none can climb
// out of a prefix.
func Path(raw string) (string, error) {
	var kept []string
	segments := strings.Split(strings.TrimPrefix(raw, "/"), "/")
	for i, segment := range segments {
		if !IsDots(segment) {
			escaped, err := Escape(segment)
			if err != nil {
				return "", err
			}
			if IsDots(escaped) {
				return "", errHiddenDots
			}
			kept = append(kept, escaped)
			continue
		}
		if segment == ".." && len(kept) > 0 {
			kept = kept[:len(kept)-1]
		}
		if i == len(segments)-1 {
			kept = append(kept, "")
		}
	}
	path := "/" + strings.Join(kept, "/")
	if err := checkDecoded(path); err != nil {
		return "", err
	}
	if err := checkReadings(path); err != nil {
		return "", err
	}
	return path, nil
}

// IsDots reports whether a segment is "." or "..".
func IsDots(segment string) bool { return segment == "." || segment == ".." }

func checkDecoded(path string) error {
	decoded := Unescape(Unescape(path))
	switch {
	case Unescape(decoded) != decoded:
		return errors.New("the URL's path is percent-encoded more than twice; encode it once")
	case strings.ContainsFunc(decoded, unicode.IsControl):
		return errors.New("the URL's path has an encoded control character; remove it")
	case overlong(decoded):
		return errors.New("the URL's path has an overlong UTF-8 sequence, which some servers read as ASCII; use the shortest encoding")
	case strings.Count(decoded, "/")+strings.Count(decoded, `\`) > maxSegments:
		return fmt.Errorf("the URL's path has more than %d segments; shorten it", maxSegments)
	}
	return nil
}

// overlong finds ASCII spelled in two or more bytes, such as C0 AE for a dot.
func overlong(s string) bool {
	for i := 0; i+1 < len(s); i++ {
		lead, next := s[i], s[i+1]
		if (lead == 0xc0 || lead == 0xc1) && next&0xc0 == 0x80 || slices.Contains([]byte{0xe0, 0xf0, 0xf8, 0xfc}, lead) && next&0xfe == 0x80 {
			return true
		}
	}
	return false
}

func checkReadings(path string) error {
	readings, ok := new(Reader).Readings(Reading{Path: path})
	if !ok {
		return errors.New("the URL's path can be read in too many ways; remove needless escapes, semicolons and slashes")
	}
	for _, reading := range readings {
		if slices.ContainsFunc(strings.Split(reading.Path, "/"), IsDots) {
			return errHiddenDots
		}
	}
	return nil
}
