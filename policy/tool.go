package policy

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/sluice-run/sluice/policy/internal/toolcall"
)

const (
	kindTool = "tool"
	// maxShown is how much of a tool's arguments an action's String has.
	maxShown = 300
)

// toolCall is a call of a tool.
type toolCall struct {
	server, name, arguments string
	// elsewhere has the tools that are left out, with spaces between.
	elsewhere string
}

// Tool names a call of one of an agent's tools, as a model makes it. Its arguments
// are a JSON object, or any text. It passes unless a rule restricts it.
func Tool(name, arguments string) Action { return MCPTool("", name, arguments) }

// MCPTool is Tool for a tool of an MCP server. Rules name it as SERVER/NAME.
func MCPTool(server, name, arguments string) Action {
	return Action{kind: kindTool, implied: true, tool: toolCall{server: server, name: name, arguments: arguments}}
}

// Tool returns the tool's name and its server, if any, of an action that Tool or MCPTool made.
func (a Action) Tool() (server, name string, ok bool) {
	return a.tool.server, a.tool.name, a.kind == kindTool
}

// Remote returns a copy of a tool's call as a network action, to which Otherwise applies.
func (a Action) Remote() Action {
	a.implied = false
	return a
}

// Without returns a copy of a tool's call in which no rule applies to these very tools,
// each SERVER/NAME or the name that a model calls. It is for calls that are judged again on their way to a server.
func (a Action) Without(tools ...string) Action {
	a.tool.elsewhere = strings.ToLower(strings.Join(tools, " "))
	return a
}

// RestrictsTools reports whether any call of a tool could be denied, or ask.
func (p Policy) RestrictsTools() bool {
	return slices.ContainsFunc(p.layers, func(l layer) bool {
		return slices.ContainsFunc(slices.Concat(l.scope.Deny, l.scope.Ask), func(r Rule) bool { return r.kind == kindTool || r.kind == "" })
	})
}

func (c toolCall) fullName() string {
	if c.server == "" {
		return c.name
	}
	return c.server + "/" + c.name
}

func (c toolCall) uses() []toolcall.Use {
	elsewhere := strings.Fields(c.elsewhere)
	return slices.DeleteFunc(toolcall.Read(c.fullName(), c.arguments), func(u toolcall.Use) bool {
		return slices.ContainsFunc(elsewhere, func(tool string) bool { return isTool(tool, u.Name) })
	})
}

// String shows a shell's command, or else the arguments, cut short if they are long.
func (c toolCall) String() string {
	text := c.arguments
	var compact bytes.Buffer
	if json.Compact(&compact, []byte(text)) == nil {
		text = compact.String()
	}
	var shell struct{ Command string }
	if toolcall.IsShell(strings.ToLower(c.fullName())) && json.Unmarshal(compact.Bytes(), &shell) == nil && shell.Command != "" {
		text = shell.Command
	}
	return strings.TrimSpace(kindTool + ": " + printable(c.fullName()) + " " + printable(text))
}

func printable(text string) string {
	var out strings.Builder
	for _, r := range text {
		switch {
		case out.Len() >= maxShown:
			return out.String() + "…"
		case unicode.IsPrint(r):
			out.WriteRune(r)
		default:
			out.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return out.String()
}

// parseToolAction reads a name, then JSON, arguments as NAME=VALUE, a shell's command or any text.
func parseToolAction(text string) (Action, error) {
	name, arguments := cutWord(text)
	if !toolName.MatchString(name) || strings.Contains(name, "*") {
		return Action{}, errors.New("expected one tool's name, then its arguments; write them as in tool: shell make test, or tool: Write file_path=a.txt")
	}
	object := map[string]string{}
	switch conditions, err := parseConditions(arguments); {
	case strings.HasPrefix(arguments, "{") && json.Valid([]byte(arguments)):
	case err == nil && len(conditions) > 0:
		for _, c := range conditions {
			object[c.path] = c.pattern
		}
	case toolcall.IsShell(strings.ToLower(name)):
		object["command"] = arguments
	}
	if len(object) > 0 {
		var encoded strings.Builder
		encoder := json.NewEncoder(&encoded)
		encoder.SetEscapeHTML(false)
		_ = encoder.Encode(object) // strings always can be
		arguments = encoded.String()
	}
	if server, own, ok := strings.Cut(name, "/"); ok {
		return MCPTool(server, own, arguments), nil
	}
	return Tool(name, arguments), nil
}

func cutWord(text string) (word, rest string) {
	text = strings.TrimSpace(text)
	if i := strings.IndexFunc(text, unicode.IsSpace); i >= 0 {
		return text[:i], strings.TrimSpace(text[i:])
	}
	return text, ""
}

// toolNotes returns what a verdict's reason must say besides. It names every rule
// that asks, so that an approval for one of them is not taken for the others.
func (p Policy) toolNotes(v Verdict, a subject) (notes string) {
	for _, l := range p.layers {
		for _, rule := range l.scope.Ask {
			if v.Effect == Ask && rule.String() != v.Rule && rule.possibly(a) {
				notes += fmt.Sprintf(` The %s layer's rule "%s" asks too.`, l.name, rule)
			}
		}
	}
	if slices.ContainsFunc(a.uses, func(u toolcall.Use) bool { return u.Unread }) {
		notes += " It is malformed, too long or too deeply nested to be read, so it may be anything."
	}
	return notes
}
