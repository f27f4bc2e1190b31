package guest

import (
	"bytes"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
)

// maxConverted is the size above which a file is taken as it is.
const maxConverted = 32 << 20

// attributes finds the gitattributes that convert a file between the workspace
// and the repository: text, eol and ident. Filters and encodings are not applied.
type attributes struct {
	root string
	// rules caches those in force in each folder, weakest first.
	rules map[string][]attributeRule
}

type attributeRule struct {
	pattern ignoreRule
	words   []string
}

func newAttributes(root string) attributes {
	return attributes{root: root, rules: map[string][]attributeRule{}}
}

func (a attributes) in(dir string) []attributeRule {
	rules, known := a.rules[dir]
	if known {
		return rules
	}
	if dir != "." {
		rules = slices.Clip(a.in(path.Dir(dir)))
	}
	for line := range ruleLines(path.Join(a.root, dir, ".gitattributes")) {
		words := strings.Fields(line)
		if len(words) < 2 || words[0][0] == '#' {
			continue
		}
		if pattern, ok := parseRule(dir, words[0]); ok && !pattern.negated {
			rules = append(rules, attributeRule{pattern, words[1:]})
		}
	}
	a.rules[dir] = rules
	return rules
}

// conversion is what the attributes say of one file.
type conversion struct {
	// text and eol are as written, such as "text=auto", or empty.
	text, eol string
	ident     bool
}

func (a attributes) of(name string) (c conversion) {
	for _, rule := range a.in(path.Dir(name)) {
		if !rule.pattern.matches(widen(name), false) {
			continue
		}
		for _, word := range rule.words {
			switch word {
			case "text", "-text", "text=auto":
				c.text = word
			case "binary":
				c.text = "-text"
			case "!text":
				c.text = ""
			case "eol=lf", "eol=crlf":
				c.eol = word
			case "-eol", "!eol":
				c.eol = ""
			case "ident", "-ident", "!ident":
				c.ident = word == "ident"
			}
		}
	}
	if c.text == "" && c.eol != "" {
		c.text = "text"
	}
	if c.text == "-text" {
		c.text, c.eol = "", ""
	}
	return c
}

var (
	lf, crlf   = []byte("\n"), []byte("\r\n")
	expandedID = regexp.MustCompile(`\$Id:[^$\n]*\$`)
)

// store converts a file as git does when it is added. A file that is text only by
// guess keeps its line ends if the base had it with CRLF.
func (c conversion) store(content []byte, baseHasCRLF bool) []byte {
	if c.text == "text" || c.text == "text=auto" && !baseHasCRLF && !looksBinary(content) {
		content = bytes.ReplaceAll(content, crlf, lf)
	}
	if c.ident {
		content = expandedID.ReplaceAllLiteral(content, []byte("$Id$"))
	}
	return content
}

// checkOut gives a file the line ends that git would. hasCRLF says that the base
// has one in it, and the result that this makes it keep its line ends.
func (c conversion) checkOut(file string, hasCRLF bool) (keepsCRLF bool, err error) {
	guess := c.text == "text=auto"
	if c.eol != "eol=crlf" && (!guess || !hasCRLF) {
		return hasCRLF, nil
	}
	if info, err := os.Lstat(file); err != nil || !info.Mode().IsRegular() || info.Size() > maxConverted {
		return hasCRLF, err
	}
	content, err := os.ReadFile(file)
	switch {
	case err != nil || guess && looksBinary(content):
		return false, err
	case guess && hasCRLF:
		return true, nil
	}
	return hasCRLF, os.WriteFile(file, bytes.ReplaceAll(bytes.ReplaceAll(content, crlf, lf), lf, crlf), 0)
}

// looksBinary is git's guess: a NUL, a CR by itself, or too many control characters.
func looksBinary(content []byte) bool {
	var printable, control int
	for i, b := range bytes.TrimSuffix(content, []byte{0x1a}) {
		switch {
		case b == 0 || b == '\r' && !bytes.HasPrefix(content[i:], crlf):
			return true
		case b == '\r' || b == '\n':
		case b == 0x7f || b < ' ' && !strings.ContainsRune("\b\t\f\x1b", rune(b)):
			control++
		default:
			printable++
		}
	}
	return printable/128 < control
}

// crlfSpotter notes whether what is written to it has a CRLF.
type crlfSpotter struct{ found, afterCR bool }

func (s *crlfSpotter) Write(p []byte) (int, error) {
	s.found = s.found || s.afterCR && bytes.HasPrefix(p, lf) || bytes.Contains(p, crlf)
	s.afterCR = bytes.HasSuffix(p, []byte("\r"))
	return len(p), nil
}
