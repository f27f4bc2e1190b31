package urlmatch

import (
	"errors"
	"slices"
	"strings"

	"github.com/sluice-run/sluice/policy/internal/glob"
	"github.com/sluice-run/sluice/policy/internal/weburl"
)

// param is a decoded query parameter. In a pattern, its value may hold glob.Star.
type param struct {
	name, value string
}

func parseQuery(raw string) (string, error) {
	query, err := weburl.Escape(raw)
	if err != nil || query == "" {
		return "", err
	}
	if strings.Contains(query, ";") || strings.Contains(query, "%00") {
		return "", errors.New("the pattern's query has a ; or a %00; separate parameters with &, and write a semicolon in a value as %3B")
	}
	for field := range strings.SplitSeq(query, "&") {
		if name, _, _ := strings.Cut(field, "="); name == "" || strings.Contains(name, "*") {
			return "", errors.New("each parameter in a pattern needs a name without *; write ?name=value or ?name=*, or leave the query out to match any")
		}
	}
	return query, nil
}

func params(query, separators string) []param {
	var all []param
	for field := range strings.FieldsFuncSeq(query, func(r rune) bool { return strings.ContainsRune(separators, r) }) {
		name, value, _ := strings.Cut(strings.ReplaceAll(field, "+", " "), "=")
		all = append(all, param{weburl.Unescape(name), weburl.Unescape(value)})
	}
	return all
}

func wanted(pattern string) []param { return params(strings.ReplaceAll(pattern, "*", glob.Star), "&") }

func (p param) admits(got param) bool { return p.name == got.name && glob.Text(p.value, got.value) }

// querySurely wants the pattern's parameters and no others, in any order,
// whether or not a semicolon separates them.
func querySurely(pattern, query string) bool {
	if pattern == "" {
		return true
	}
	want := wanted(pattern)
	for _, separators := range []string{"&", "&;"} {
		have := params(query, separators)
		for _, w := range want {
			if !slices.ContainsFunc(have, w.admits) {
				return false
			}
		}
		for _, got := range have {
			if !slices.ContainsFunc(want, func(w param) bool { return w.admits(got) }) {
				return false
			}
		}
	}
	return true
}

// queryPossibly wants each of the pattern's parameters somewhere in the query.
// One without a value stands for any value.
func queryPossibly(pattern, query string) bool {
	if pattern == "" {
		return true
	}
	var have []param
	for _, reading := range []string{query, weburl.Unescape(query)} {
		for _, got := range slices.Concat(params(reading, "&"), params(reading, "&;")) {
			have = append(have, got.loose())
		}
	}
	for _, w := range wanted(pattern) {
		if w.value == "" {
			w.value = glob.Star
		}
		if !slices.ContainsFunc(have, w.loose().admits) {
			return false
		}
	}
	return true
}

// loose drops what frameworks ignore: case, surrounding space, and [] after a name.
func (p param) loose() param {
	name := strings.TrimSuffix(strings.TrimSpace(p.name), "[]")
	return param{glob.Fold(name), glob.Fold(strings.TrimSpace(p.value))}
}
