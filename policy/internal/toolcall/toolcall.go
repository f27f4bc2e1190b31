// Package toolcall reads what a call of an agent's tool would do: which tools it
// uses, with which arguments, and which commands it runs.
package toolcall

import (
	"encoding/json"
	"fmt"
	"path"
	"slices"
	"strings"
	"unicode"

	"github.com/sluice-run/sluice/policy/internal/glob"
)

const (
	maxDepth     = 32
	maxArguments = 100_000
	maxPath      = 256
)

// Use is one tool's part in a call.
type Use struct {
	// Name is in lower case.
	Name      string
	Arguments []Argument
	// Commands are those of a shell tool.
	Commands []Command
	// Unread says that there is more than could be read, which may be anything.
	Unread bool
}

// Argument is a string, number or truth value. Its Path is its keys in lower case,
// with dots between. A list's items share one.
type Argument struct {
	Path, Value string
	// Doubtful says that a tool may not find it at Path: one of its keys is empty, has
	// a dot of its own, or is not ASCII.
	Doubtful bool
	// Folded is Value as glob.Fold spells it. Cleaned is Value as a path without its
	// dots, or empty if it has none.
	Folded, Cleaned string
}

// newArgument works out the readings once, however many rules will look at them.
func newArgument(at, value string, doubtful bool) Argument {
	a := Argument{Path: at, Value: value, Doubtful: doubtful, Folded: glob.Fold(value)}
	if strings.Contains(value, "./") || strings.HasSuffix(value, "/..") {
		a.Cleaned = path.Clean(value)
	}
	return a
}

// shells are the agents' tools that run commands, and scriptKeys the arguments that hold those.
var (
	shells     = strings.Fields("shell bash run_shell_command exec_command shell_command local_shell write_stdin monitor")
	scriptKeys = strings.Fields("command cmd commands chars")
)

// IsShell reports whether a tool, named in lower case, runs commands.
func IsShell(name string) bool { return slices.Contains(shells, name) }

// Read reads a call. Arguments that are not a JSON object are the one argument "input".
func Read(name, arguments string) []Use {
	use := Use{Name: strings.TrimPrefix(strings.ToLower(name), "functions.")}
	switch text := strings.TrimSpace(arguments); {
	case text == "":
	case text[0] == '{' && json.Valid([]byte(text)):
		decoder := json.NewDecoder(strings.NewReader(text))
		decoder.UseNumber()
		use.Unread = !use.readValue(decoder, "", false, 0)
	default:
		use.Arguments = []Argument{newArgument("input", arguments, false)}
		if use.Name == "exec" {
			return append([]Use{use}, readProgram(arguments)...)
		}
		// An agent may mend broken JSON, and run that.
		use.Unread = text[0] == '{' || IsShell(use.Name)
	}
	use.readCommands()
	return []Use{use}
}

// readValue keeps both values of a key that comes twice, since readers differ on which counts.
func (u *Use) readValue(decoder *json.Decoder, at string, doubtful bool, depth int) bool {
	token, err := decoder.Token()
	if err != nil || depth > maxDepth || len(u.Arguments) == maxArguments || len(at) > maxPath {
		return false
	}
	opening, nests := token.(json.Delim)
	if !nests {
		if token != nil {
			u.Arguments = append(u.Arguments, newArgument(at, fmt.Sprint(token), doubtful))
		}
		return true
	}
	for decoder.More() {
		inner, doubt := at, doubtful
		if opening == '{' {
			token, _ := decoder.Token() // the text is valid
			key := fmt.Sprint(token)
			inner = strings.TrimPrefix(at+"."+strings.ToLower(strings.ToUpper(key)), ".")
			doubt = doubt || key == "" || strings.ContainsFunc(key, func(r rune) bool { return r == '.' || r > unicode.MaxASCII })
		}
		if !u.readValue(decoder, inner, doubt, depth+1) {
			return false
		}
	}
	_, err = decoder.Token()
	return err == nil
}

func (u *Use) readCommands() {
	if !IsShell(u.Name) {
		return
	}
	var s script
	var argv []string
	for _, argument := range u.Arguments {
		if argument.Path == "command" {
			argv = append(argv, argument.Value)
		} else if slices.Contains(scriptKeys, argument.Path) {
			s.read(argument.Value, 0)
			argument.Path = "command" // so that one rule fits every agent
			u.Arguments = append(u.Arguments, argument)
		}
	}
	// OpenAI's own shell tool takes a program and its arguments as a list.
	if len(argv) == 1 {
		s.read(argv[0], 0)
	} else {
		s.add(argv, 0)
	}
	// What is typed into a running program need not be a script.
	u.Commands, u.Unread = append(u.Commands, s.commands...), u.Unread || s.unread && u.Name != "write_stdin"
}
