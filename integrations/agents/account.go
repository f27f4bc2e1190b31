package agents

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/sluice-run/sluice/internal/inert"
	"github.com/sluice-run/sluice/internal/wire"
)

const (
	// MaxAnswer bounds a final message, in bytes.
	MaxAnswer = 32 << 10
	// maxLine bounds one event, which may hold a whole file.
	maxLine = 16 << 20
	// maxWidth bounds a line of a command or its output, and excerpt how many are shown.
	maxWidth = 400
	excerpt  = 12

	unexplained = "it gave no reason"
)

// Account turns an agent's output into text for people: what it says, runs and
// edits. The output is the guest's, so the text is safe for a terminal and proves
// nothing. The same output gives the same text, however it is divided into writes.
type Account struct {
	adapter adapter
	to      io.Writer
	// line is the unfinished one, and overlong says that its start was dropped.
	line     []byte
	overlong bool
	text     bytes.Buffer
	// midLine says that the text does not end in a newline.
	midLine bool
	// doing is the verb of the latest tool call, until the agent speaks again.
	doing string
	// said is its latest message since then.
	said, failure string
}

// NewAccount returns an account of one of the agents that Sluice installs.
func NewAccount(agent string, to io.Writer) *Account {
	return &Account{adapter: adapters[agent], to: to}
}

func (a *Account) Write(p []byte) (int, error) {
	for piece := range bytes.Lines(p) {
		if len(a.line)+len(piece) > maxLine {
			a.line, a.overlong = nil, true
		}
		if !a.overlong {
			a.line = append(a.line, piece...)
		}
		if bytes.HasSuffix(piece, []byte("\n")) {
			a.endLine()
		}
	}
	return len(p), a.flush()
}

// Close ends the account. It returns the agent's final message, and the error
// that it reported, if any, as one printable line.
func (a *Account) Close() (answer, failure string, err error) {
	a.endLine()
	a.print("")
	return Answer(a.said), clip(inert.Line(strings.Join(strings.Fields(a.failure), " ")), 1000), a.flush()
}

// Answer returns a final message as text of a bounded size.
func Answer(message string) string {
	return clip(strings.TrimSpace(strings.ToValidUTF8(strings.ReplaceAll(message, "\r\n", "\n"), "\uFFFD")), MaxAnswer)
}

func (a *Account) flush() error {
	_, err := a.text.WriteTo(a.to)
	return err
}

func (a *Account) endLine() {
	line := strings.TrimRight(string(a.line), "\r\n")
	switch {
	case a.overlong:
		a.warn(fmt.Sprintf("a line of more than %d MiB is left out", maxLine>>20))
	// Unlike gjson's check, this one bounds the depth.
	case strings.HasPrefix(line, "{") && json.Valid(a.line):
		a.adapter.read(a, gjson.Parse(line))
	case line != "" && !slices.ContainsFunc(a.adapter.noise, func(start string) bool { return strings.HasPrefix(line, start) }):
		a.print(clip(line, 4*maxWidth) + "\n")
	}
	a.line, a.overlong = a.line[:0], false
}

// print writes whole lines.
func (a *Account) print(text string) {
	if a.midLine {
		text = "\n" + text
	}
	a.text.WriteString(inert.Text(text))
	a.midLine = false
}

// say is for a whole message, and sayMore for a piece of one.
func (a *Account) say(message string) {
	if message = strings.TrimSpace(message); message != "" {
		a.said, a.doing = clip(message, MaxAnswer), ""
		a.print(a.said + "\n")
	}
}

func (a *Account) sayMore(piece string) {
	if a.doing = ""; piece != "" && len(a.said) <= MaxAnswer {
		piece = clip(piece, MaxAnswer+4)
		a.said += piece
		a.text.WriteString(inert.Text(piece))
		a.midLine = !strings.HasSuffix(piece, "\n")
	}
}

// conclude is for a final message that was probably said already.
func (a *Account) conclude(message string) {
	if Answer(message) != Answer(a.said) {
		a.say(message)
	}
}

// verbs tells what the agents' own tools do, by their names in lower case.
var verbs = map[string]string{
	"bash": "run", "run_shell_command": "run",
	"edit": "edit", "multiedit": "edit", "notebookedit": "edit", "replace": "edit",
	"write": "write", "write_file": "write", "read": "read", "read_file": "read",
	"grep": "search", "grep_search": "search", "glob": "search", "list_directory": "list", "webfetch": "fetch", "web_fetch": "fetch",
}

var patchedFile = regexp.MustCompile(`(?m)^\*\*\* \w+ File: (.*)`)

// refusedTool matches what the gate puts in place of a call that a tool rule refused. The
// agent's complaint that it has no such tool is left out.
var refusedTool = regexp.MustCompile(`sluice_refused_[0-9a-f]{12}`)

func (a *Account) call(tool string, input gjson.Result) {
	if refusedTool.MatchString(tool + " " + input.Get("tool").Str) {
		a.act("refused", cmp.Or(input.Get("refused").Str, "a call, under the tool rules"))
		a.lines("  | ", input.Get("reason").Str)
		return
	}
	verb, known := verbs[strings.ToLower(tool)]
	if files := patchedFile.FindAllStringSubmatch(input.Get("patchText").Str, excerpt); files != nil {
		for _, file := range files {
			a.act("edit", relative(file[1]))
		}
		return
	}
	subject := first(input, "command", "pattern", "url")
	if subject == "" {
		subject = relative(first(input, "file_path", "filePath", "notebook_path", "dir_path"))
	}
	if !known || subject == "" {
		verb, subject = clip(inert.Line(tool), maxWidth), input.Raw
	}
	a.act(verb, subject)
	if verb == "edit" {
		a.lines("  - ", first(input, "old_string", "oldString"))
		a.lines("  + ", first(input, "new_string", "newString"))
	}
}

func (a *Account) act(verb, subject string) {
	line, rest, _ := strings.Cut(strings.TrimSpace(subject), "\n")
	a.print("> " + verb + " " + clip(line, maxWidth) + "\n")
	a.lines(">   ", rest)
	// What was said before a tool call is not the final message.
	a.doing, a.said = verb, ""
}

// result shows what a tool returned, if it failed or is worth showing.
func (a *Account) result(output string, failed, show bool) {
	if (failed || a.doing == "refused") && refusedTool.MatchString(output) {
		return
	}
	if failed || show {
		a.lines("  | ", output)
	}
	if failed {
		a.print("  ! it failed\n")
	}
}

// lines shows the beginning and the end of a text.
func (a *Account) lines(prefix, text string) {
	if text = strings.TrimRight(text, " \t\r\n"); text == "" {
		return
	}
	i, total := 0, strings.Count(text, "\n")+1
	for line := range strings.SplitSeq(text, "\n") {
		switch i++; {
		case total <= excerpt+1 || i <= excerpt/3 || i > total-excerpt*2/3:
			a.print(prefix + clip(strings.TrimRight(line, "\r"), maxWidth) + "\n")
		case i == excerpt/3+1:
			a.print(fmt.Sprintf("%s… %d more lines\n", prefix, total-excerpt))
		}
	}
}

func (a *Account) warn(message string) { a.lines("! ", message) }

func (a *Account) fail(reason string) { a.failure = cmp.Or(strings.TrimSpace(reason), unexplained) }

func relative(path string) string { return strings.TrimPrefix(path, wire.Workspace+"/") }

// clip cuts text to at most so many bytes, and shows that it did.
func clip(text string, most int) string {
	if len(text) <= most {
		return text
	}
	return strings.ToValidUTF8(text[:most-len("…")], "") + "…"
}
