package toolcall

import (
	"errors"
	"io"
	"path"
	"regexp"
	"runtime"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

const (
	maxScript = 256 << 10
	// maxNesting bounds scripts within scripts, and maxFrames the parser's recursion.
	maxNesting = 4
	maxFrames  = 2000
	// maxWrapping is how many words may come before the command that a wrapper runs.
	maxWrapping = 12
	// maxExpansion is how much of an expansion's source stands for it.
	maxExpansion = 100
	// maxRead bounds the text of all the commands of one call.
	maxRead = 16 * maxScript
)

// Command is a simple command, without quotes, assignments and redirections.
type Command struct {
	// Program is without its folder. Text starts with it, and Written with the word as it was.
	Program, Text, Written string
	// Guessed says that it may only be the tail of a wrapper's own arguments.
	Guessed bool
}

var (
	// wrappers run a command that is among their arguments.
	wrappers     = strings.Fields("sudo doas env command builtin exec nohup nice ionice setsid stdbuf time timeout xargs watch busybox npx")
	findActions  = strings.Fields("-exec -execdir -ok -okdir")
	interpreters = strings.Fields("sh bash dash zsh ksh ash")
	scriptFlag   = regexp.MustCompile(`^-[a-z]*c[a-z]*$`)
	escaped      = regexp.MustCompile(`(?s)\\(.)`)
	escapedQuote = regexp.MustCompile("\\\\([\"$`\\\\])")
)

// script gathers commands.
type script struct {
	commands []Command
	size     int
	unread   bool
}

func (s *script) read(text string, nesting int) {
	if s.size += len(text); len(text) > maxScript || nesting > maxNesting || s.size > maxRead {
		s.unread = true
		return
	}
	file, err := syntax.NewParser().Parse(shallow{strings.NewReader(text)}, "")
	if err != nil {
		s.unread = true
		return
	}
	syntax.Walk(file, func(node syntax.Node) bool {
		if statement, ok := node.(*syntax.Stmt); ok {
			s.readStatement(text, statement, nesting)
		}
		return true
	})
}

func (s *script) readStatement(source string, statement *syntax.Stmt, nesting int) {
	call, ok := statement.Cmd.(*syntax.CallExpr)
	if !ok {
		return
	}
	words := make([]string, len(call.Args))
	for i, word := range call.Args {
		words[i] = unquote(source, word.Parts, escaped)
	}
	s.add(words, nesting)
	// A shell that is given no script of its own reads one from its input.
	if len(words) == 0 || !slices.Contains(interpreters, path.Base(words[0])) ||
		slices.ContainsFunc(words[1:], func(word string) bool { return !strings.HasPrefix(word, "-") }) {
		return
	}
	for _, redirection := range statement.Redirs {
		if redirection.Hdoc != nil {
			s.read(unquote(source, redirection.Hdoc.Parts, nil), nesting+1)
		} else if redirection.Op == syntax.WordHdoc {
			s.read(unquote(source, redirection.Word.Parts, escaped), nesting+1)
		}
	}
}

// shallow fails when its reader has recursed too far. The parser has no such limit
// of its own, and reads a little at a time.
type shallow struct{ io.Reader }

func (s shallow) Read(p []byte) (int, error) {
	if runtime.Callers(maxFrames, make([]uintptr, 1)) > 0 {
		return 0, errors.New("the script is nested too deeply")
	}
	return s.Reader.Read(p)
}

// unquote returns a word as its program gets it, but that expansions stay as they were written.
func unquote(source string, parts []syntax.WordPart, escapes *regexp.Regexp) string {
	var word strings.Builder
	for _, part := range parts {
		switch part := part.(type) {
		case *syntax.Lit:
			if escapes == nil {
				word.WriteString(part.Value)
			} else {
				word.WriteString(escapes.ReplaceAllString(part.Value, "$1"))
			}
		case *syntax.SglQuoted:
			word.WriteString(part.Value)
		case *syntax.DblQuoted:
			word.WriteString(unquote(source, part.Parts, escapedQuote))
		default:
			from, to := part.Pos().Offset(), min(part.End().Offset(), uint(len(source)))
			if from < to && to-from <= maxExpansion {
				word.WriteString(source[from:to])
			} else {
				word.WriteString("$_")
			}
		}
	}
	return word.String()
}

// add takes a command, and any that it runs in turn.
func (s *script) add(words []string, nesting int) {
	if len(words) == 0 {
		return
	}
	s.addOne(words, nesting, false)
	program := path.Base(words[0])
	for i := 1; i < len(words) && s.size <= maxRead; i++ {
		if i <= maxWrapping && slices.Contains(wrappers, program) || program == "find" && slices.Contains(findActions, words[i-1]) {
			s.addOne(words[i:], nesting, true)
		}
	}
}

func (s *script) addOne(words []string, nesting int, guessed bool) {
	written, program := strings.Join(words, " "), path.Base(words[0])
	if s.size += len(written); s.size > maxRead {
		s.unread = true
		return
	}
	rest := written[len(words[0]):]
	s.commands = append(s.commands, Command{Program: program, Text: program + rest, Written: written, Guessed: guessed})
	if program == "eval" {
		s.read(rest, nesting+1)
	}
	if i := slices.IndexFunc(words, scriptFlag.MatchString); i > 0 && i+1 < len(words) && slices.Contains(interpreters, program) {
		s.read(words[i+1], nesting+1)
	}
}
