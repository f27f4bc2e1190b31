package weburl

import (
	"slices"
	"strings"

	"golang.org/x/text/unicode/norm"
)

// dataSlash stands for a slash that was decoded but does not separate segments.
const dataSlash = "\x02"

// Reading is a rule's path and a request's path as one server would take them.
type Reading struct {
	Pattern, Path string
}

// habits are what a server, or a proxy before it, may or may not do to a path,
// in the order in which it would. The decoding comes twice, for the two of them.
var habits = []func(string) string{
	dropParams,
	decode, splitAtSlash, splitAtBackslash, cutAtQuery, dropParams,
	decode, norm.NFKC.String, splitAtSlash, splitAtBackslash, cutAtQuery, dropParams,
	trimSpaces, trimDots, mergeSlashes, dropTrailingSlash,
}

// Reader lists readings. It remembers what each habit made of a request's path,
// so that a path built to be costly is worked through once, not once per rule.
// The zero value is ready for use.
type Reader struct {
	done map[step]string
}

type step struct {
	habit int
	path  string
}

// shortPath is a length up to which remembering costs more than it saves.
const shortPath = 128

func (rd *Reader) apply(s step) string {
	if len(s.path) <= shortPath {
		return habits[s.habit](s.path)
	}
	result, ok := rd.done[s]
	if !ok {
		if rd.done == nil {
			rd.done = map[step]string{}
		}
		result = habits[s.habit](s.path)
		rd.done[s] = result
	}
	return result
}

// Readings returns every distinct result of a mix of habits, applied alike to
// both paths, starting with the one as written. It reports false if there are
// too many to check.
func (rd *Reader) Readings(written Reading) ([]Reading, bool) {
	all := []Reading{written}
	for i, habit := range habits {
		for _, r := range all {
			if next := (Reading{habit(r.Pattern), rd.apply(step{i, r.Path})}); !slices.Contains(all, next) {
				all = append(all, next)
			}
		}
		if len(all) > maxReadings {
			return nil, false
		}
	}
	return all, true
}

func eachSegment(path string, change func(string) string) string {
	segments := strings.Split(path, "/")
	for i, segment := range segments {
		segments[i] = change(segment)
	}
	return strings.Join(segments, "/")
}

func decode(path string) string {
	if !strings.Contains(path, "%") {
		return path
	}
	return eachSegment(path, func(s string) string { return strings.ReplaceAll(Unescape(s), "/", dataSlash) })
}

func splitAtSlash(path string) string { return strings.ReplaceAll(path, dataSlash, "/") }

func splitAtBackslash(path string) string { return strings.ReplaceAll(path, `\`, "/") }

// cutAtQuery is what follows when a proxy passes a decoded path on as a URL.
func cutAtQuery(path string) string {
	if i := strings.IndexAny(path, "?#"); i >= 0 {
		return path[:i]
	}
	return path
}

func dropParams(path string) string {
	if !strings.Contains(path, ";") {
		return path
	}
	return eachSegment(path, func(s string) string {
		name, _, _ := strings.Cut(s, ";")
		return name
	})
}

func trimSpaces(path string) string {
	if !strings.Contains(path, " ") {
		return path
	}
	return eachSegment(path, func(s string) string { return strings.Trim(s, " ") })
}

// trimDots is what Windows does to a file name.
func trimDots(path string) string {
	if !strings.Contains(path, "./") && !strings.HasSuffix(path, ".") {
		return path
	}
	return eachSegment(path, func(s string) string { return strings.TrimRight(s, ". ") })
}

func mergeSlashes(path string) string {
	for strings.Contains(path, "//") {
		path = strings.ReplaceAll(path, "//", "/")
	}
	return path
}

func dropTrailingSlash(path string) string { return strings.TrimRight(path, "/") }
