package cli

import (
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/extension"
	"github.com/yuin/goldmark/text"
	"mvdan.cc/sh/v3/syntax"
)

const checkout = "../.."

// sandboxCommands are those of the other sluice, which steps have.
var sandboxCommands = []string{"scope", "request-access", "ask-human", "delegate", "mcp", "tool", "tools"}

// page is a file of the manual, taken apart.
type page struct {
	source                         string
	anchors, links, scripts, spans []string
}

func readPage(t *testing.T, path string) page {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(checkout, path))
	if err != nil {
		t.Fatal(err)
	}
	p, unspoken := page{source: string(data)}, regexp.MustCompile(`[^\pL\pN _-]`)
	tree := goldmark.New(goldmark.WithExtensions(extension.Table)).Parser().Parse(text.NewReader(data))
	_ = ast.Walk(tree, func(node ast.Node, entering bool) (ast.WalkStatus, error) {
		if !entering {
			return ast.WalkContinue, nil
		}
		switch node := node.(type) {
		case *ast.Heading:
			title := strings.ToLower(string(node.Lines().Value(data)))
			p.anchors = append(p.anchors, strings.ReplaceAll(unspoken.ReplaceAllString(title, ""), " ", "-"))
		case *ast.Link:
			p.links = append(p.links, string(node.Destination))
		case *ast.Image:
			p.links = append(p.links, string(node.Destination))
		case *ast.FencedCodeBlock:
			if string(node.Language(data)) == "sh" {
				p.scripts = append(p.scripts, string(node.Lines().Value(data)))
			}
		case *ast.CodeSpan:
			var span []byte
			for part := node.FirstChild(); part != nil; part = part.NextSibling() {
				span = append(span, part.(*ast.Text).Value(data)...)
			}
			p.spans = append(p.spans, strings.Join(strings.Fields(string(span)), " "))
		}
		return ast.WalkContinue, nil
	})
	return p
}

// manual returns the README and the pages under docs, by their paths in the checkout.
func manual(t *testing.T) map[string]page {
	t.Helper()
	paths, _ := fs.Glob(os.DirFS(checkout), "docs/*.md")
	pages := map[string]page{}
	for _, path := range append(paths, "README.md") {
		pages[path] = readPage(t, path)
	}
	return pages
}

// findCommand returns the command that args begin with, and the rest of them.
func findCommand(args []string) (*cobra.Command, []string, error) {
	root := new(app).rootCommand()
	root.InitDefaultHelpCmd()
	cmd, rest, err := root.Find(args)
	cmd.InitDefaultHelpFlag()
	if err == nil && cmd.HasSubCommands() && len(rest) > 0 && regexp.MustCompile(`^[a-z-]+$`).MatchString(rest[0]) && rest[0][0] != '-' {
		err = fmt.Errorf("%s has no command %q", cmd.CommandPath(), rest[0])
	}
	return cmd, rest, err
}

// commandLines returns the arguments of each sluice in a script, as they are written.
func commandLines(script string) (lines [][]string, err error) {
	file, err := syntax.NewParser().Parse(strings.NewReader(script), "")
	if err != nil {
		return nil, err
	}
	syntax.Walk(file, func(node syntax.Node) bool {
		if call, ok := node.(*syntax.CallExpr); ok && len(call.Args) > 1 && call.Args[0].Lit() == "sluice" {
			var args []string
			for _, word := range call.Args[1:] {
				args = append(args, script[word.Pos().Offset():word.End().Offset()])
			}
			lines = append(lines, args)
		}
		return true
	})
	return lines, nil
}

func understood(args []string) error {
	cmd, rest, err := findCommand(args)
	if err != nil {
		return err
	}
	if err := cmd.ParseFlags(rest); err != nil {
		return err
	}
	return cmd.ValidateArgs(cmd.Flags().Args())
}

func TestTheManualsCommandLinesAreUnderstood(t *testing.T) {
	for _, wrong := range []string{"sluice rnu x", "sluice audit serach", "sluice run x --detached", "sluice diff", "id=$(sluice ls --limit many)"} {
		if lines, err := commandLines(wrong); err != nil || len(lines) != 1 || understood(lines[0]) == nil {
			t.Errorf("%q passes: %v", wrong, err)
		}
	}
	seen := 0
	for path, p := range manual(t) {
		for _, script := range p.scripts {
			lines, err := commandLines(script)
			if err != nil {
				t.Errorf("%s: %v in\n%s", path, err, script)
			}
			for _, args := range lines {
				seen++
				if err := understood(args); err != nil && !slices.Contains(sandboxCommands, args[0]) {
					t.Errorf("%s: sluice %s: %v", path, strings.Join(args, " "), err)
				}
			}
		}
	}
	if seen < 50 {
		t.Errorf("only %d command lines were found", seen)
	}
}

func TestTheCommandsAndFlagsInTheManualsTextExist(t *testing.T) {
	// One is a task's own tool, and the other a line that a key signs.
	others := append([]string{"count", "succession", "COMMAND"}, sandboxCommands...)
	flags := regexp.MustCompile(`[ \[]--([a-z-]+)`)
	for path, p := range manual(t) {
		for _, span := range p.spans {
			words := strings.Fields(span)
			if len(words) < 2 || words[0] != "sluice" || slices.Contains(others, words[1]) {
				continue
			}
			cmd, _, err := findCommand(words[1:])
			if err != nil {
				t.Errorf("%s: %s: %v", path, span, err)
				continue
			}
			for _, flag := range flags.FindAllStringSubmatch(span, -1) {
				if cmd.Flag(flag[1]) == nil {
					t.Errorf("%s: %s: there is no --%s", path, span, flag[1])
				}
			}
		}
	}
}

func TestTheManualHasEveryCommandAndKey(t *testing.T) {
	pages := manual(t)
	names := func(path, name string) {
		starts := regexp.MustCompile(`^` + regexp.QuoteMeta(name) + `($|[ .])`)
		if !slices.ContainsFunc(pages[path].spans, starts.MatchString) {
			t.Errorf("%s lacks `%s`", path, name)
		}
	}
	var visit func(*cobra.Command)
	visit = func(cmd *cobra.Command) {
		if cmd.IsAvailableCommand() {
			names("docs/commands.md", cmd.CommandPath())
		}
		for _, below := range cmd.Commands() {
			visit(below)
		}
	}
	visit(new(app).rootCommand())
	for kind, path := range map[string]string{"task": "docs/task-file.md", "config": "docs/configuration.md"} {
		for key := range formats()[kind].schema.Properties {
			names(path, key)
		}
	}
}

func TestTheManualsLinksLeadSomewhere(t *testing.T) {
	pages := manual(t)
	for path, p := range pages {
		if path != "README.md" && !slices.Contains(pages["README.md"].links, path) {
			t.Errorf("the README does not lead to %s", path)
		}
		for _, link := range p.links {
			to, err := url.Parse(link)
			if err != nil {
				t.Errorf("%s: %v", path, err)
			}
			if err != nil || to.IsAbs() {
				continue
			}
			target := path
			if to.Path != "" {
				target = filepath.Join(filepath.Dir(path), to.Path)
			}
			if _, err := os.Stat(filepath.Join(checkout, target)); err != nil {
				t.Errorf("%s: %v", path, err)
			} else if to.Fragment != "" && !slices.Contains(pages[target].anchors, to.Fragment) {
				t.Errorf("%s: %s has no heading for #%s", path, target, to.Fragment)
			}
		}
	}
}

// Markdown drops the cells that a row has too many, and says nothing.
func TestTheManualsTablesAreWhole(t *testing.T) {
	for path, p := range manual(t) {
		columns := 0
		for number, line := range strings.Split(p.source, "\n") {
			bars := strings.Count(line, "|") - strings.Count(line, `\|`)
			switch {
			case !strings.HasPrefix(line, "|"):
				columns = 0
			case columns == 0:
				columns = bars - 1
			case bars-1 != columns:
				t.Errorf("%s:%d has %d cells, and its table %d", path, number+1, bars-1, columns)
			}
		}
	}
}

func TestTheTestsThatTheManualNamesExist(t *testing.T) {
	declaration, declared := regexp.MustCompile(`(?m)^func (Test\w+)`), map[string]bool{}
	err := filepath.WalkDir(checkout, func(path string, _ fs.DirEntry, err error) error {
		if err != nil || !strings.HasSuffix(path, "_test.go") {
			return err
		}
		source, err := os.ReadFile(path)
		for _, match := range declaration.FindAllSubmatch(source, -1) {
			declared[string(match[1])] = true
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	name := regexp.MustCompile(`^Test\w+$`)
	for path, p := range manual(t) {
		for _, span := range p.spans {
			if name.MatchString(span) && !declared[span] {
				t.Errorf("%s names %s, which does not exist", path, span)
			}
		}
	}
}

func TestEachChapterLeadsToItsPages(t *testing.T) {
	pages, link, chapters := manual(t), regexp.MustCompile(`\]\(docs/([a-z-]+\.md)\)`), 0
	for line := range strings.Lines(pages["README.md"].source) {
		row := link.FindAllStringSubmatch(line, -1)
		if !strings.HasPrefix(line, "|") || row == nil {
			continue
		}
		chapters++
		for _, detail := range row[1:] {
			if !slices.ContainsFunc(pages["docs/"+row[0][1]].links, func(to string) bool { return strings.HasPrefix(to, detail[1]) }) {
				t.Errorf("%s does not lead to %s", row[0][1], detail[1])
			}
		}
	}
	if chapters == 0 {
		t.Error("the README has no table of chapters")
	}
}
