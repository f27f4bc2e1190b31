package policy

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/sluice-run/sluice/policy/internal/glob"
	"github.com/sluice-run/sluice/policy/internal/toolcall"
)

const maxToolRule = 1024

var (
	toolName       = regexp.MustCompile(`^[\w.*-]{1,128}(/[\w.*/-]{1,128})?$`)
	conditionStart = regexp.MustCompile(`^[\w.-]+!?=`)
	conditionText  = regexp.MustCompile(`^([\w.-]+)(!?)=(?:"([^"]*)"|([^\s"]*))(?:\s+|$)`)
	shellOperator  = regexp.MustCompile(`(^| )(\|\|?|&&|;|>>?|<)( |$)`)
)

// toolSet is the text of a tool rule: NAME, then a pattern, conditions on
// arguments, or "except" and names.
type toolSet struct {
	name, rest string
}

// condition is ARGUMENT=PATTERN or ARGUMENT!=PATTERN.
type condition struct {
	path, pattern string
	negated       bool
}

// parseConditions returns none for text that does not start with one.
func parseConditions(text string) (conditions []condition, err error) {
	if !conditionStart.MatchString(text) {
		return nil, nil
	}
	for text != "" {
		m := conditionText.FindStringSubmatch(text)
		if m == nil {
			return nil, fmt.Errorf(`%.40q does not name an argument; write each as NAME=PATTERN, with double quotes round a pattern that has spaces`, text)
		}
		conditions, text = append(conditions, condition{path: m[1], pattern: m[3] + m[4], negated: m[2] != ""}), text[len(m[0]):]
	}
	return conditions, nil
}

func parseToolRule(text string) (Rule, error) {
	name, rest := cutWord(text)
	conditions, err := parseConditions(rest)
	if len(conditions) == 0 {
		rest = strings.Join(strings.Fields(rest), " ")
	}
	set := toolSet{name, rest}
	excepted, excepts := set.excepted()
	switch isShell := toolcall.IsShell(strings.ToLower(name)); {
	case len(text) > maxToolRule || strings.Contains(text, glob.Star):
		return Rule{}, fmt.Errorf("a tool rule is at most %d bytes of text; shorten it with a wildcard", maxToolRule)
	case !toolName.MatchString(name) || name == except:
		return Rule{}, fmt.Errorf("%.40q is not a tool's name; write the name, a space and any pattern, as in tool: shell git push *", name)
	case err != nil:
		return Rule{}, err
	case excepts && (len(excepted) == 0 || slices.ContainsFunc(excepted, func(name string) bool { return !toolName.MatchString(name) })):
		return Rule{}, fmt.Errorf("names must follow %q, with spaces between them, as in tool: shell except git go", except)
	case excepts && !isShell && !strings.Contains(name, "*"):
		return Rule{}, fmt.Errorf("%q leaves out some of many tools, or a shell's programs; to speak of an argument, write NAME!=PATTERN", except)
	case isShell && len(conditions) == 0 && shellOperator.MatchString(rest):
		return Rule{}, errors.New(`each simple command is judged alone, without its redirections, so this would never match; ` +
			`write a rule for one command, or match the whole text with command="PATTERN"`)
	}
	return Rule{kind: kindTool, tools: set}, nil
}

func (s toolSet) String() string { return strings.TrimSpace(kindTool + ": " + s.name + " " + s.rest) }

func (s toolSet) excepted() (names []string, ok bool) {
	first, rest := cutWord(s.rest)
	return strings.Fields(rest), first == except
}

func wild(pattern string) string { return strings.ReplaceAll(pattern, "*", glob.Star) }

func matches(pattern, text string) bool { return glob.Text(wild(pattern), text) }

// namesTool knows what each agent calls its shell, and the tools of an MCP server.
func namesTool(pattern, name string) bool {
	pattern = strings.ToLower(pattern)
	server, own, served := strings.Cut(pattern, "/")
	if !served {
		return matches(pattern, name) || (pattern == "shell" || pattern == "bash") && toolcall.IsShell(name)
	}
	if strings.Contains(name, "/") {
		return matches(pattern, name)
	}
	forms := []string{"mcp__" + server + "__" + own, "mcp__" + server + "." + own, "mcp__" + server + "__." + own, "mcp_" + server + "_" + own}
	if !strings.Contains(server, "*") && !toolcall.IsShell(name) {
		forms = append(forms, server+"_"+own)
	}
	return slices.ContainsFunc(forms, func(form string) bool { return matches(plain.Replace(form), plain.Replace(name)) })
}

// plain spells a name as the strictest agent does.
var plain = strings.NewReplacer("-", "_", ".", "_")

// isTool reports whether a name can only be that of one tool, given as SERVER/NAME or as
// a model calls it. Unlike namesTool, it errs towards no.
func isTool(tool, name string) bool {
	server, own, served := strings.Cut(tool, "/")
	if !served || tool == name {
		return tool == name
	}
	// A server's name has no underscore, so each of these ends where the name does.
	prefixes := []string{"mcp__" + server + "__", "mcp_" + server + "_"}
	if !strings.Contains(server, "--") {
		space := "mcp__" + plain.Replace(server)
		prefixes = append(prefixes, space+"__", space+".", space+"__.")
	}
	return slices.ContainsFunc(prefixes, func(prefix string) bool {
		rest, ok := strings.CutPrefix(name, prefix)
		return ok && plain.Replace(rest) == plain.Replace(own)
	})
}

// possibly reports whether any part of a call may be in the set.
func (s toolSet) possibly(uses []toolcall.Use) bool {
	return slices.ContainsFunc(uses, func(u toolcall.Use) bool { return s.has(u, false) })
}

// surely reports whether all of a call is. A program that only calls other tools is those.
func (s toolSet) surely(uses []toolcall.Use) bool {
	if len(uses) > 1 && !s.has(uses[0], true) {
		uses = uses[1:]
	}
	return len(uses) > 0 && !slices.ContainsFunc(uses, func(u toolcall.Use) bool { return !s.has(u, true) })
}

func (s toolSet) has(u toolcall.Use, surely bool) bool {
	if !namesTool(s.name, u.Name) {
		return false
	}
	excepted, excepts := s.excepted()
	conditions, _ := parseConditions(s.rest) // it was checked with the rule
	switch {
	case s.rest == "":
		return true
	case excepts && !toolcall.IsShell(strings.ToLower(s.name)):
		// Beside a server, a bare name is one of that server's tools.
		server, _, served := strings.Cut(s.name, "/")
		return !slices.ContainsFunc(excepted, func(name string) bool {
			return namesTool(name, u.Name) || served && namesTool(server+"/"+name, u.Name)
		})
	case u.Unread:
		return !surely
	case excepts:
		return holds(u.Commands, surely, func(c toolcall.Command) bool {
			return !c.Guessed && !slices.ContainsFunc(excepted, func(name string) bool { return matches(name, c.Program) })
		})
	case len(conditions) > 0:
		return !slices.ContainsFunc(conditions, func(c condition) bool { return !c.metBy(u.Arguments, surely) })
	case toolcall.IsShell(u.Name):
		// A last wildcard may stand for no word at all.
		bare := strings.TrimSuffix(s.rest, " *")
		return holds(u.Commands, surely, func(c toolcall.Command) bool {
			return matches(s.rest, c.Text) || matches(s.rest, c.Written) || matches(bare, c.Text) || matches(bare, c.Written)
		})
	case surely && s.rest != "*":
		return false // a caller can add an argument that matches, and that the tool ignores
	default:
		return slices.ContainsFunc(u.Arguments, condition{pattern: s.rest}.takes(surely))
	}
}

// holds reports whether a test holds for any item or, with all, for each of at least one.
func holds[T any](items []T, all bool, test func(T) bool) bool {
	if all {
		return len(items) > 0 && !slices.ContainsFunc(items, func(item T) bool { return !test(item) })
	}
	return slices.ContainsFunc(items, test)
}

// metBy counts an argument that is missing as unlike any pattern. One that is doubtful
// may be there or missing.
func (c condition) metBy(arguments []toolcall.Argument, surely bool) bool {
	takes, at := c.takes(surely), strings.ToLower(c.path)
	present, taken, refused := false, false, false
	for _, a := range arguments {
		if a.Path == at {
			present = present || !a.Doubtful
			ok := takes(a)
			taken, refused = taken || ok, refused || !ok
		}
	}
	if surely {
		return !refused && (present || c.negated)
	}
	return taken || c.negated && !present
}

// takes returns a test that reads a value as it is, in any case, and as a path without its dots.
func (c condition) takes(surely bool) func(toolcall.Argument) bool {
	exact, folded := wild(c.pattern), wild(glob.Fold(c.pattern))
	return func(a toolcall.Argument) bool {
		asItIs := glob.Text(exact, a.Value)
		readings := [...]bool{asItIs, glob.Text(folded, a.Folded), asItIs}
		if a.Cleaned != "" {
			readings[2] = glob.Text(exact, a.Cleaned)
		}
		return holds(readings[:], surely, func(matched bool) bool { return matched != c.negated })
	}
}
