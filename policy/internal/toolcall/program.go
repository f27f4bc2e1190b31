package toolcall

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Codex has one tool, whose input is a JavaScript program that calls the others, as
// in tools.exec_command({cmd: "make"}). The program is not run here, only scanned.

const maxUses = 200

var (
	token = regexp.MustCompile(`(?s)//[^\n]*|/\*.*?\*/|"(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*'|` + "`(?:[^`\\\\]|\\\\.)*`" + `|[\w$]+|\S`)
	// codeEscape matches an escape in a string.
	codeEscape = regexp.MustCompile(`(?s)\\(?:u[0-9a-fA-F]{4}|x[0-9a-fA-F]{2}|.)`)
	hole       = regexp.MustCompile(`\$\{[^{}]*\}`)
	constant   = regexp.MustCompile(`^(?:\d+|true|false)$`)
)

// readProgram returns a use for each tool that a program names.
func readProgram(code string) (uses []Use) {
	if len(code) > maxScript {
		return []Use{{Name: "shell", Unread: true}}
	}
	tokens := slices.DeleteFunc(token.FindAllString(code, -1), func(t string) bool { return strings.HasPrefix(t, "//") || strings.HasPrefix(t, "/*") })
	guessed := false
	for i := 0; i+2 < len(tokens); i++ {
		name, quoted := literal(tokens[i+2])
		switch {
		case tokens[i] != "tools":
			continue
		case tokens[i+1] == ".":
			name = tokens[i+2]
		case tokens[i+1] != "[" || !quoted:
			continue
		}
		if len(uses) == maxUses {
			return append(uses, Use{Name: "shell", Unread: true})
		}
		use := Use{Name: strings.ToLower(name)}
		use.readCall(tokens[i+3:])
		use.readCommands()
		if IsShell(use.Name) && len(use.Commands) == 0 && use.Name != "write_stdin" && !guessed {
			use.Commands, guessed = guessCommands(tokens), true
		}
		uses = append(uses, use)
	}
	return uses
}

// readCall takes the arguments that are written out in the call that tokens begin with.
func (u *Use) readCall(tokens []string) {
	depth := 0
	for i, t := range tokens {
		switch t {
		case "(":
			depth++
		case ")":
			depth--
		}
		if depth <= 0 && t != "]" || i+1 == len(tokens) {
			return
		}
		value, quoted := literal(t)
		if !quoted && !constant.MatchString(t) || !slices.Contains([]string{",", "}", ")"}, tokens[i+1]) {
			continue
		}
		if i >= 2 && tokens[i-1] == ":" {
			key, _ := literal(tokens[i-2])
			u.Arguments = append(u.Arguments, newArgument(strings.ToLower(key), value, false))
		} else if tokens[i-1] == "(" && depth == 1 {
			u.Arguments = append(u.Arguments, newArgument("input", value, false))
		}
	}
}

// guessCommands takes any string for a command, where the program works its own out.
func guessCommands(tokens []string) []Command {
	var s script
	for _, t := range tokens {
		if text, quoted := literal(t); quoted {
			s.read(text, 0)
		}
	}
	return s.commands
}

// literal returns the value of a string, and any other token as it is.
func literal(t string) (value string, quoted bool) {
	if len(t) < 2 || !strings.ContainsAny(t[:1], "\"'`") {
		return t, false
	}
	if t[0] == '`' {
		t = hole.ReplaceAllLiteralString(t, "$_")
	}
	return codeEscape.ReplaceAllStringFunc(t[1:len(t)-1], func(escape string) string {
		if r, _, _, err := strconv.UnquoteChar(escape, 0); err == nil {
			return string(r)
		}
		return escape[1:]
	}), true
}
