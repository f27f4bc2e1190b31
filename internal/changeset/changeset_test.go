package changeset

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/go-git/go-billy/v5/osfs"
	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/cache"
	"github.com/go-git/go-git/v5/plumbing/storer"
	"github.com/go-git/go-git/v5/storage/filesystem"

	"github.com/sluice-run/sluice/internal/wire"
)

type file struct {
	path    string
	mode    wire.Mode
	content string
}

func regular(path, content string) file { return file{path, wire.ModeRegular, content} }
func symlink(path, target string) file  { return file{path, wire.ModeSymlink, target} }
func deleted(path string) file          { return file{path, wire.ModeDeleted, ""} }

var message = Message{"Fix it", "Sluice", "sluice@example.com", time.Unix(1_700_000_000, 0)}

func stream(t *testing.T, files ...file) *bytes.Buffer {
	t.Helper()
	var b bytes.Buffer
	w := wire.NewFileWriter(&b)
	for _, f := range files {
		// The claimed hash is always wrong.
		if err := w.Write(wire.File{Path: f.path, Mode: f.mode, Hash: [20]byte{1}, Size: int64(len(f.content))}, strings.NewReader(f.content)); err != nil {
			t.Fatal(err)
		}
	}
	if err := w.Close(); err != nil {
		t.Fatal(err)
	}
	return &b
}

// repo is a real bare repository that counts what Build reads and writes.
type repo struct {
	storer.EncodedObjectStorer
	t             *testing.T
	dir           string
	reads, writes int
}

func newRepo(t *testing.T) *repo {
	r := &repo{t: t, dir: t.TempDir()}
	r.git("", "init", "--bare", "--template=", "-b", "main")
	return r
}

func (r *repo) EncodedObject(kind plumbing.ObjectType, id plumbing.Hash) (plumbing.EncodedObject, error) {
	r.reads++
	return r.EncodedObjectStorer.EncodedObject(kind, id)
}

func (r *repo) SetEncodedObject(o plumbing.EncodedObject) (plumbing.Hash, error) {
	r.writes++
	return r.EncodedObjectStorer.SetEncodedObject(o)
}

func (r *repo) try(stdin string, args ...string) (string, error) {
	cmd := exec.CommandContext(r.t.Context(), "git", args...)
	cmd.Dir, cmd.Stdin = r.dir, strings.NewReader(stdin)
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "GIT_CONFIG_NOSYSTEM=1"}
	out, err := cmd.CombinedOutput()
	return strings.TrimSpace(string(out)), err
}

func (r *repo) git(stdin string, args ...string) string {
	r.t.Helper()
	out, err := r.try(stdin, args...)
	if err != nil {
		r.t.Fatalf("git %s: %v\n%s", args[0], err, out)
	}
	return out
}

// commit has git itself make a commit of exactly these files.
func (r *repo) commit(files ...file) string {
	r.t.Helper()
	script := "commit refs/heads/main\nmark :1\ncommitter Test <test@example.com> 1 +0000\ndata 0\n"
	for _, f := range files {
		var quoted string
		for _, c := range []byte(f.path) {
			quoted += fmt.Sprintf(`\%03o`, c)
		}
		if f.mode == wire.ModeSubmodule {
			script += fmt.Sprintf("M 160000 %s \"%s\"\n", strings.Repeat("a", 40), quoted)
		} else {
			script += fmt.Sprintf("M %o inline \"%s\"\ndata %d\n%s\n", f.mode, quoted, len(f.content), f.content)
		}
	}
	id := r.git(script+"\nget-mark :1\n", "fast-import", "--quiet", "--force")
	r.EncodedObjectStorer = filesystem.NewStorage(osfs.New(r.dir), cache.NewObjectLRUDefault())
	return id
}

func (r *repo) build(base string, files ...file) *Commit {
	r.t.Helper()
	c, err := Build(r, base, stream(r.t, files...), message)
	if err != nil {
		r.t.Fatal(err)
	}
	return c
}

// expectTree checks that c's tree is the one that git makes of files.
func (r *repo) expectTree(c *Commit, files ...file) {
	r.t.Helper()
	want := r.commit(files...)
	if trees := strings.Fields(r.git("", "rev-parse", c.ID+"^{tree}", want+"^{tree}")); trees[0] != trees[1] || c.Tree != trees[0] {
		r.t.Fatalf("the tree is not the one that git makes:\n%s", r.git("", "diff-tree", "-r", "-t", want, c.ID))
	}
}

func (r *repo) fsck(commits ...string) {
	r.t.Helper()
	if out := r.git("", append([]string{"fsck", "--strict", "--no-dangling"}, commits...)...); out != "" {
		r.t.Fatalf("git fsck: %s", out)
	}
}

func TestEveryKindOfChangeSurvives(t *testing.T) {
	r := newRepo(t)
	kept := []file{regular("same", "same"), regular("lib/kept", "kept"), {"vendor/sub", wire.ModeSubmodule, ""}}
	base := r.commit(append([]file{
		regular("run", "echo"), regular("edit", "old"), regular("a/b/c/last", "x"), regular("was-file", "x"),
		regular("was-dir/x", "x"), regular("was-dir/y/z", "x"), symlink("was-link", "lib"), {"was-sub", wire.ModeSubmodule, ""},
	}, kept...)...)
	written := []file{
		{"run", wire.ModeExecutable, "echo"}, regular("edit", "new\r\n"), regular("binary", "\x00\xff\x01"), regular("empty", ""),
		regular("was-file/inner", "x"), symlink("was-dir", "../outside"), regular("was-link/x", "x"), regular("was-sub/x", "x"),
		regular("lib.go", "sorts before lib/"), regular("lib0", "sorts after lib/"), regular("lib-x/y", "x"),
		regular("with space", "x"), regular("new\nline", "x"), regular(`"quo'ted"`, "x"), regular("\xff\xfe/\xe9", "x"),
		regular("-rf", "x"), regular(`back\slash`, "x"), regular(".github/x", "x"), regular(".gitmodules", ""), regular("...", "x"),
	}
	gone := []file{deleted("a/b/c/last"), deleted("was-file"), deleted("was-dir/x"), deleted("was-dir/y/z"), deleted("was-link"), deleted("was-sub")}
	c := r.build(base, slices.Concat(written, gone, []file{regular("same", "same"), deleted("never/there")})...)

	var want []Change
	for _, f := range slices.Concat(written, gone) {
		change := Change{Path: f.path, Mode: f.mode, Size: int64(len(f.content))}
		if f.mode != wire.ModeDeleted {
			change.Hash = plumbing.NewHash(r.git(f.content, "hash-object", "--stdin"))
		}
		want = append(want, change)
	}
	slices.SortFunc(want, func(a, b Change) int { return strings.Compare(a.Path, b.Path) })
	if !slices.Equal(c.Changes, want) {
		t.Errorf("changes:\n got %v\nwant %v", c.Changes, want)
	}
	r.fsck(c.ID)
	if got, want := r.git("", "log", "-1", "--format=%P|%an|%ce|%ct|%B", c.ID), base+"|Sluice|sluice@example.com|1700000000|Fix it"; got != want {
		t.Errorf("the commit is %q, want %q", got, want)
	}
	r.expectTree(c, slices.Concat(kept, written)...)
}

func TestRandomChangesGiveGitsTreeInAnyOrder(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	tree := func() map[string]file {
		files := map[string]file{}
		for range random.IntN(25) {
			names := make([]string, 1+random.IntN(3))
			for i := range names {
				names[i] = []string{"a", "a.b", "a-", "a0"}[random.IntN(4)]
			}
			path := strings.Join(names, "/")
			maps.DeleteFunc(files, func(p string, _ file) bool { return strings.HasPrefix(p, path+"/") || strings.HasPrefix(path, p+"/") })
			files[path] = file{path, []wire.Mode{wire.ModeRegular, wire.ModeExecutable, wire.ModeSymlink}[random.IntN(3)], fmt.Sprint(random.IntN(2))}
		}
		return files
	}
	r := newRepo(t)
	var made []string
	for range 15 {
		before, after := tree(), tree()
		base := r.commit(slices.Collect(maps.Values(before))...)
		changes := slices.Collect(maps.Values(after))
		for path := range before {
			if _, ok := after[path]; !ok {
				changes = append(changes, deleted(path))
			}
		}
		c := r.build(base, changes...)
		slices.Reverse(changes)
		if again := r.build(base, changes...); again.ID != c.ID {
			t.Fatalf("another order gave %s, not %s", again.ID, c.ID)
		}
		r.expectTree(c, slices.Collect(maps.Values(after))...)
		made = append(made, c.ID)
	}
	r.fsck(made...)
}

func TestNoDifferenceGivesNoCommit(t *testing.T) {
	r := newRepo(t)
	base := r.commit(regular("a/b", "x"))
	for _, files := range [][]file{nil, {regular("a/b", "x"), deleted("a/c")}} {
		if c := r.build(base, files...); c != nil || r.writes != 0 {
			t.Errorf("%v gave %v and %d writes", files, c, r.writes)
		}
	}
	r.expectTree(r.build(base, deleted("a/b")))
}

func TestOnlyChangedTreesAreTouched(t *testing.T) {
	r := newRepo(t)
	var files []file
	for i := range 50 {
		files = append(files, regular(fmt.Sprintf("d%d/file", i), fmt.Sprint(i)))
	}
	r.build(r.commit(files...), regular("d7/file", "new"))
	if r.reads != 3 || r.writes != 4 {
		t.Errorf("read %d objects and wrote %d, want a commit and two trees, and those with a blob", r.reads, r.writes)
	}
}

func TestAnAuthorCannotAddHeaders(t *testing.T) {
	r := newRepo(t)
	msg := Message{Text: "a\x00b", AuthorName: "A <x>\nparent 1", AuthorEmail: "b>\n@example.com"}
	c, err := Build(r, r.commit(), stream(t, regular("a", "x")), msg)
	if err != nil {
		t.Fatal(err)
	}
	r.fsck(c.ID)
	if got := r.git("", "log", "-1", "--format=%an|%ae|%s", c.ID); got != "A xparent 1|b@example.com|ab" {
		t.Errorf("got %q", got)
	}
}

// header returns an entry's head with no content after it.
func header(path string, size int64) []byte {
	b := binary.BigEndian.AppendUint32(nil, uint32(len(path)))
	b = binary.BigEndian.AppendUint32(b, uint32(wire.ModeRegular))
	return append(binary.BigEndian.AppendUint64(append(b, make([]byte, 20)...), uint64(size)), path...)
}

type zeros struct{}

func (zeros) Read(p []byte) (int, error) {
	clear(p)
	return len(p), nil
}

func TestP1HostileChangesetsAreRefused(t *testing.T) {
	r := newRepo(t)
	base := r.commit(regular("file", "x"), regular("dir/a", "x"), regular("dir/b", "x"), symlink("link", "dir"), file{"sub", wire.ModeSubmodule, ""})
	refused := func(why string, in io.Reader) {
		t.Helper()
		c, err := Build(r, base, in, message)
		if c != nil || !errors.Is(err, ErrRefused) || !strings.Contains(err.Error(), why) || r.writes != 0 {
			t.Errorf("got %v, %v and %d writes; want a refusal with %q", c, err, r.writes, why)
		}
	}
	// Each set also has a good file, which must not be stored either.
	refusedSet := func(why string, files ...file) {
		t.Helper()
		refused(why, stream(t, append([]file{regular("-good", "good")}, files...)...))
	}
	for why, paths := range map[string][]string{
		"names .git": {
			".git", ".git/hooks/pre-commit", "dir/.git/config", ".GiT/x", "git~1/x", "GIT~1", ".git./x", ".git . /x", ".git::$INDEX_ALLOCATION/x",
			`.git\config`, `a\.git\config`, `a\git~1`, ".g\u200cit/x", "\ufeff.git\u202e/x", ".git\xff/x",
		},
		`".."`:                 {"..", "../x", "dir/../../x", `dir\..\x`},
		`empty or "."`:         {".", "./x", "dir//x", "dir/"},
		"absolute":             {"/etc/x"},
		"NUL":                  {"a\x00b"},
		`the symlink "link"`:   {"link/a", "link/new/x"},
		`the file "dir/a"`:     {"dir/a/x"},
		`the submodule "sub"`:  {"sub/x"},
		"still has files":      {"dir"},
		"deep":                 {strings.Repeat("d/", MaxDepth) + "x"},
		"name of over 255 byt": {strings.Repeat("n", MaxName+1)},
	} {
		for _, path := range paths {
			refusedSet(why, regular(path, "x"))
			refusedSet(why, deleted(path))
		}
	}
	refusedSet("twice", regular("x", "1"), regular("x", "2"))
	refusedSet("twice", deleted("file"), regular("file", "2"))
	refusedSet(`the symlink "new"`, regular("new/x", "x"), symlink("new", "/tmp"))
	refusedSet(`the symlink "new"`, deleted("new/x"), symlink("new", "/tmp"))
	refusedSet(`the file "new"`, regular("new", "x"), regular("new/x", "x"))
	refusedSet("still has files", deleted("dir/a"), symlink("dir", "/tmp"))
	refusedSet(".gitmodules a symlink", symlink(".gitmodules", "x"))
	refusedSet(".gitmodules a symlink", symlink("dir/GITMOD~1", "x"))
	refusedSet(".gitmodules a symlink or a folder", regular(".gitmodules/x", "x"))
	refusedSet(".gitattributes a folder", regular(".gitattributes/x", "x"))
	refusedSet("submodule", file{"new", wire.ModeSubmodule, ""})
	refusedSet("unknown mode", file{"new", 0o104755, "x"})
	refusedSet("unknown mode", file{"new", 0o40000, ""})
	refusedSet("has content", file{"file", wire.ModeDeleted, "x"})
	refusedSet("target", symlink("new", ""))
	refusedSet("target", symlink("new", "a\x00b"))
	refusedSet("target", symlink("new", strings.Repeat("x", wire.MaxPath)))

	var many, deep []file
	for i := range MaxPaths {
		many = append(many, regular(fmt.Sprint(i), ""))
	}
	for i := range MaxFolders / 100 {
		deep = append(deep, regular(fmt.Sprint(i, strings.Repeat("/d", 101)), ""))
	}
	refusedSet("over 20000 paths", many...)
	refusedSet("over 40000 folders", deep...)
	refused("limit for a file", bytes.NewReader(header("big", MaxFileSize+1)))
	refused("over 256 MiB", io.MultiReader(
		bytes.NewReader(header("a", 85_000_000)), io.LimitReader(zeros{}, 85_000_000),
		bytes.NewReader(header("b", 85_000_000)), io.LimitReader(zeros{}, 85_000_000),
		bytes.NewReader(header("c", MaxFileSize))))
	refused("malformed", bytes.NewReader(header("negative", -1)))
	whole := stream(t, regular("a", "content")).Bytes()
	for n := range len(whole) {
		refused("broken", bytes.NewReader(whole[:n]))
	}
}

func TestTheHostsOwnFailuresAreNotRefusals(t *testing.T) {
	r := newRepo(t)
	base := r.commit()
	broken := errors.New("disk failed")
	if _, err := Build(r, base, iotest.ErrReader(broken), message); !errors.Is(err, broken) || errors.Is(err, ErrRefused) {
		t.Errorf("a failing reader gave %v", err)
	}
	if _, err := Build(r, strings.Repeat("1", 40), stream(t), message); err == nil || errors.Is(err, ErrRefused) {
		t.Errorf("a missing base gave %v", err)
	}
}

func TestP1EveryNameThatFsckRefusesIsRefused(t *testing.T) {
	r := newRepo(t)
	blob := r.git("target", "hash-object", "-w", "--stdin")
	var names []string
	var script string
	for _, before := range []string{"", "x", `x\`, "\u200d"} {
		for _, stem := range []string{".git", ".GIT", "git~1", "git~2", ".g\u206ait", ".gitmodules", ".git\u200cModules", "gitmod~4", "gitmod~5", "GI7EBA~9", "gi7~1234", "~1234567"} {
			for _, after := range []string{"", "x", ". ", ":x", "\ufeff", "\xc0", "\uffff"} {
				names = append(names, before+stem+after)
				script += fmt.Sprintf("120000 blob %s\t%s\x00\x00", blob, before+stem+after)
			}
		}
	}
	trees := strings.Fields(r.git(script, "mktree", "-z", "--batch"))
	report, err := r.try("", "fsck", "--strict", "--no-dangling")
	if err == nil || len(trees) != len(names) {
		t.Fatalf("git made %d trees of %d, and fsck said %q", len(trees), len(names), report)
	}
	for i, name := range names {
		byGit := strings.Contains(report, "error in tree "+trees[i])
		err := checkFile(wire.File{Path: name, Mode: wire.ModeSymlink, Size: 1})
		if byGit != (err != nil) {
			t.Errorf("%q: refused by fsck: %v; by us: %v", name, byGit, err)
		}
	}
}
