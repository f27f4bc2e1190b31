package guest

import (
	"fmt"
	"os"
	"testing"

	"github.com/sluice-run/sluice/internal/wire"
)

func TestLineEndsAreConvertedAsGitWould(t *testing.T) {
	contents := []string{"a\nb\n", "a\r\nb\r\n", "a\r\nb\n", "a\rb\r\n", "a\x00\r\n", "\x01\r\n", "$Id$\n", ""}
	kinds := []string{"plain", "auto", "text", "crlf", "autocrlf", "lf", "binary", "ident", "sub/crlf"}
	each := func(do func(name string, i, j int)) {
		for _, kind := range kinds {
			for i := range contents {
				for _, j := range []int{1, 2, len(contents)} {
					do(fmt.Sprintf("%s/%d-%d", kind, i, j), i, j)
				}
			}
		}
	}
	w := clone(t, func(root string) {
		each(func(name string, i, _ int) { put(root, name, contents[i], wire.ModeRegular) })
		// The base keeps these files as they are: git reads this one last.
		put(root, ".git/info/attributes", "* -text -ident\n", wire.ModeRegular)
		put(root, ".gitattributes", "# a comment\nauto/* text=auto\r\ntext/* text\n**/crlf/* eol=crlf\nautocrlf/* text=auto eol=crlf\n"+
			"lf/* eol=lf\nbinary/* eol=crlf binary\nident/* ident\n", wire.ModeRegular)
		put(root, "sub/.gitattributes", "crlf/1-* -text\n", wire.ModeRegular)
	})
	must(0, os.Remove(w.path(".git/info/attributes")))
	checkedOut := t.TempDir()
	git(t, w.root, "checkout-index", "--all", "--prefix="+checkedOut+"/")
	each(func(name string, i, j int) {
		got, want := must(os.ReadFile(w.path(name))), must(os.ReadFile(checkedOut+"/"+name))
		if string(got) != string(want) && name[:5] != "ident" {
			t.Errorf("%s, %q in the base, is %q and git has %q", name, contents[i], got, want)
		}
		// Each is written anew, as git checked it out or with other content.
		if j < len(contents) {
			want = []byte(contents[j])
		}
		put(w.root, name, string(want), wire.ModeRegular)
		put(w.root, name+"-new", string(want), wire.ModeRegular)
	})
	checkAgainstGit(t, w)
}
