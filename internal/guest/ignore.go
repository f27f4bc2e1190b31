package guest

import (
	"os"
	"path"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
)

// ignores is the gitignore rules in force in a folder, weakest first. go-git's
// matcher is not used, because it takes a rule about a folder for one about the
// files in it, and so lets ignored files through after a rule such as "!*/".
type ignores []ignoreRule

type ignoreRule struct {
	// dir is the folder of the rule's file with its slash, or empty at the top.
	dir      string
	glob     string
	anchored bool
	dirOnly  bool
	negated  bool
}

// globDialect turns what git and doublestar read differently into doublestar's.
var globDialect = strings.NewReplacer(
	`\\`, `\\`, `\{`, `\{`, `\}`, `\}`, "{", `\{`, "}", `\}`,
	"[:digit:]", "0-9", "[:alpha:]", "a-zA-Z", "[:alnum:]", "a-zA-Z0-9",
	"[:upper:]", "A-Z", "[:lower:]", "a-z", "[:xdigit:]", "0-9a-fA-F", "[:space:]", " \t\n\r",
)

// with adds the rules of a file that governs dir. Like git, it passes over a
// file that is a symlink or cannot be read.
func (rules ignores) with(dir, file string) ignores {
	if info, err := os.Lstat(file); err != nil || !info.Mode().IsRegular() {
		return rules
	}
	text, err := os.ReadFile(file)
	if err != nil {
		return rules
	}
	rules = slices.Clip(rules)
	for line := range strings.Lines(strings.TrimPrefix(string(text), "\ufeff")) {
		line = strings.TrimSuffix(strings.TrimSuffix(line, "\n"), "\r")
		for strings.HasSuffix(line, " ") && !strings.HasSuffix(line, `\ `) {
			line = line[:len(line)-1]
		}
		if line == "" || line[0] == '#' {
			continue
		}
		var rule ignoreRule
		if dir != "." {
			rule.dir = dir + "/"
		}
		line, rule.negated = strings.CutPrefix(line, "!")
		line, rule.dirOnly = strings.CutSuffix(line, "/")
		rule.anchored = strings.Contains(line, "/")
		if strings.HasSuffix(line, "/**") {
			line += "/*" // what is inside, and not the folder itself
		}
		rule.glob = globDialect.Replace(strings.TrimPrefix(line, "/"))
		rules = append(rules, rule)
	}
	return rules
}

// match reports whether the rules ignore this very path. The caller keeps track
// of ignored folders above it.
func (rules ignores) match(name string, isDir bool) bool {
	for _, rule := range slices.Backward(rules) {
		subject := path.Base(name)
		if rule.anchored {
			subject = strings.TrimPrefix(name, rule.dir)
		}
		if matched, _ := doublestar.Match(rule.glob, subject); matched && (isDir || !rule.dirOnly) {
			return !rule.negated
		}
	}
	return false
}
