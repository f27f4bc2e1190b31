package changeset

import (
	"fmt"
	"regexp"
	"strings"
	"unicode/utf8"

	"github.com/sluice-run/sluice/internal/wire"
)

// CheckPath returns an error if a checkout of path could, on any filesystem,
// write outside the work tree or into a repository's own folder.
func CheckPath(path string) error {
	switch {
	case len(path) > wire.MaxPath:
		return fmt.Errorf("the path %.200q is over %d bytes", path, wire.MaxPath)
	case strings.HasPrefix(path, "/"):
		return fmt.Errorf("the path %.200q is absolute", path)
	case strings.Contains(path, "\x00"):
		return fmt.Errorf("the path %.200q has a NUL byte", path)
	}
	for name := range strings.SplitSeq(path, "/") {
		switch {
		case name == "" || name == ".":
			return fmt.Errorf(`the path %.200q has an empty or "." component`, path)
		case strings.Contains(`\`+name+`\`, `\..\`):
			return fmt.Errorf(`the path %.200q has a ".." component`, path)
		case dotGit.matches(name):
			return fmt.Errorf("the path %.200q names .git", path)
		}
	}
	return nil
}

// reserved is a name that means something to git, with the other spellings
// under which NTFS and HFS+ would open the same file.
type reserved struct {
	name string
	ntfs *regexp.Regexp
}

var (
	dotGit        = newReserved(".git", `git~1`)
	gitmodules    = newReserved(".gitmodules", `gitmod~[1-4]`+hashedShortNames("gi7eba"))
	gitattributes = newReserved(".gitattributes", `gitatt~[1-4]`+hashedShortNames("gi7d29"))
)

// newReserved takes a pattern for the name's 8.3 forms. On NTFS a backslash
// separates names, trailing dots and spaces do not count, and a colon starts
// the name of a stream.
func newReserved(name, short string) reserved {
	return reserved{name, regexp.MustCompile(`(?i)(^|\\)(` + regexp.QuoteMeta(name) + `|` + short + `)[. ]*($|[:\\])`)}
}

// hashedShortNames lists the 8.3 forms that NTFS falls back to: a start of the
// stem, a tilde, and a number that fills the eight characters.
func hashedShortNames(stem string) string {
	var b strings.Builder
	for n := range len(stem) + 1 {
		fmt.Fprintf(&b, `|%s~[1-9][0-9]{%d}`, stem[:n], len(stem)-n)
	}
	return b.String()
}

func (r reserved) matches(name string) bool {
	// Every spelling has one of these, and most names have neither.
	if !strings.ContainsAny(name, "gG~") {
		return false
	}
	return r.ntfs.MatchString(name) || strings.EqualFold(onHFS(name), r.name)
}

// onHFS returns name as git takes HFS+ to read it: without the characters that
// it ignores, and only as far as it is valid Unicode.
func onHFS(name string) string {
	var b strings.Builder
	for name != "" {
		c, size := utf8.DecodeRuneInString(name)
		name = name[size:]
		switch {
		case c == utf8.RuneError && size == 1, c == 0xfffe, c == 0xffff:
			return b.String()
		case c >= 0x200c && c <= 0x200f, c >= 0x202a && c <= 0x202e, c >= 0x206a && c <= 0x206f, c == 0xfeff:
		default:
			b.WriteRune(c)
		}
	}
	return b.String()
}
