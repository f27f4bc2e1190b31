package guest

import (
	"fmt"
	"iter"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
)

// ignores is the gitignore rules in force in a folder, weakest first. go-git's
// matcher is not used, because it takes a rule about a folder for one about the
// files in it, and so lets ignored files through after a rule such as "!*/".
type ignores []ignoreRule

type ignoreRule struct {
	// dir is the folder of the rule's file with its slash, or empty at the top.
	dir      string
	glob     *regexp.Regexp
	anchored bool
	dirOnly  bool
	negated  bool
}

// ruleLines gives the lines of a file of rules. Like git, it passes over a file
// that is a symlink or cannot be read.
func ruleLines(file string) iter.Seq[string] {
	var text []byte
	if info, err := os.Lstat(file); err == nil && info.Mode().IsRegular() {
		text, _ = os.ReadFile(file)
	}
	return strings.Lines(strings.TrimPrefix(string(text), "\ufeff"))
}

// parseRule reads a pattern from a file in dir.
func parseRule(dir, pattern string) (rule ignoreRule, ok bool) {
	if dir != "." {
		rule.dir = widen(dir) + "/"
	}
	pattern, rule.negated = strings.CutPrefix(pattern, "!")
	pattern, rule.dirOnly = strings.CutSuffix(pattern, "/")
	rule.anchored = strings.Contains(pattern, "/")
	rule.glob = compileGlob(strings.TrimPrefix(pattern, "/"))
	return rule, rule.glob != nil
}

// matches takes a path that has been widened.
func (rule ignoreRule) matches(name string, isDir bool) bool {
	subject := path.Base(name)
	if rule.anchored {
		subject = strings.TrimPrefix(name, rule.dir)
	}
	return (isDir || !rule.dirOnly) && rule.glob.MatchString(subject)
}

// with adds the rules of a file that governs dir.
func (rules ignores) with(dir, file string) ignores {
	rules = slices.Clip(rules)
	for line := range ruleLines(file) {
		line = trimSpaces(strings.TrimSuffix(strings.TrimSuffix(line, "\n"), "\r"))
		if line == "" || line[0] == '#' {
			continue
		}
		if rule, ok := parseRule(dir, line); ok {
			rules = append(rules, rule)
		}
	}
	return rules
}

// match reports whether the rules ignore this very path. The caller keeps track
// of ignored folders above it.
func (rules ignores) match(name string, isDir bool) bool {
	name = widen(name)
	for _, rule := range slices.Backward(rules) {
		if rule.matches(name, isDir) {
			return !rule.negated
		}
	}
	return false
}

// trimSpaces drops the spaces at a line's end, unless a backslash keeps them.
func trimSpaces(line string) string {
	trimmed := strings.TrimRight(line, " ")
	if backslashes := len(trimmed) - len(strings.TrimRight(trimmed, `\`)); backslashes%2 == 1 && trimmed != line {
		return trimmed + " "
	}
	return trimmed
}

// widen makes a rune of each byte, since git matches bytes and regexp runes.
func widen(s string) string {
	runes := make([]rune, len(s))
	for i := range len(s) {
		runes[i] = rune(s[i])
	}
	return string(runes)
}

// globPart is the next part of a glob: stars, a class, or one character.
var globPart = regexp.MustCompile(`(?s)^(?:\*+|\[[!^]?\]?(?:\[:[a-z]+:\]|\\.|[^\]\\])*\]|\\?.)`)

// classPart is the next member of a class: a named set, a range or one character.
var classPart = regexp.MustCompile(`(?s)^(?:(\[:[a-z]+:\])|\\?(.)(?:-\\?(.))?)`)

// compileGlob returns nil for a glob that is malformed, and so matches nothing.
// Glob libraries differ from git on braces, classes, "**" and bytes outside ASCII.
func compileGlob(glob string) *regexp.Regexp {
	expr := `(?s)^`
	for rest, atStart := widen(glob), true; rest != ""; {
		part := globPart.FindString(rest)
		rest = rest[len(part):]
		anyDepth := atStart && strings.HasPrefix(part, "**")
		switch {
		case anyDepth && rest == "":
			expr += `.*`
		case anyDepth && rest[0] == '/':
			expr, part, rest = expr+`(?:.*/)?`, "/", rest[1:]
		case part[0] == '*':
			expr += `[^/]*`
		case part == "?":
			expr += `[^/]`
		case part == `\` || part == "[" || part == "[]" || part == "[!]" || part == "[^]":
			return nil
		case part[0] == '[':
			expr += classExpr(part[1 : len(part)-1])
		default:
			expr += regexp.QuoteMeta(strings.TrimPrefix(part, `\`))
		}
		atStart = part == "/"
	}
	compiled, _ := regexp.Compile(expr + "$")
	return compiled
}

// classExpr translates what is between brackets. A class never matches a slash.
func classExpr(class string) string {
	negated := class[0] == '!' || class[0] == '^'
	if negated {
		class = class[1:]
	}
	members := ""
	for class != "" {
		m := classPart.FindStringSubmatch(class)
		class, members = class[len(m[0]):], members+m[1]
		if ends := []rune(m[2] + m[3]); len(ends) > 0 {
			members += fmt.Sprintf(`\x%02x-\x%02x`, ends[0], slices.Max(ends))
		}
	}
	set, err := regexp.Compile("[" + members + "]")
	excluded := `[^/`
	for r := range rune(256) {
		if err != nil || set.MatchString(string(r)) == negated {
			excluded += fmt.Sprintf(`\x%02x`, r)
		}
	}
	return excluded + "]"
}
