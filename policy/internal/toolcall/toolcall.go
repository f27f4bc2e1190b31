// Package toolcall reads what a call of an agent's tool would do: which tools it
// uses, with which arguments, and which commands it runs.
package toolcall

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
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
type Argument struct{ Path, Value string }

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
		use.Unread = !use.readValue(decoder, "", 0)
	default:
		use.Arguments = []Argument{{"input", arguments}}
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
func (u *Use) readValue(decoder *json.Decoder, path string, depth int) bool {
	token, err := decoder.Token()
	if err != nil || depth > maxDepth || len(u.Arguments) == maxArguments || len(path) > maxPath {
		return false
	}
	opening, nests := token.(json.Delim)
	if !nests {
		if token != nil {
			u.Arguments = append(u.Arguments, Argument{path, fmt.Sprint(token)})
		}
		return true
	}
	for decoder.More() {
		inner := path
		if opening == '{' {
			key, _ := decoder.Token() // the text is valid
			inner = strings.TrimPrefix(path+"."+strings.ToLower(strings.ToUpper(fmt.Sprint(key))), ".")
		}
		if !u.readValue(decoder, inner, depth+1) {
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
			u.Arguments = append(u.Arguments, Argument{"command", argument.Value}) // so that one rule fits every agent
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
