package guest

import (
	"bytes"
	"crypto/sha1"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/sluice-run/sluice/internal/wire"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func git(t *testing.T, dir string, args ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "git", append([]string{"-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "core.fsync=none"}, args...)...)
	cmd.Dir, cmd.Env = dir, []string{"PATH=" + os.Getenv("PATH"), "GIT_CONFIG_NOSYSTEM=1"}
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("git %q: %v\n%s", args, err, out)
	}
	return string(out)
}

// staged maps each path in git's index to its mode and hash.
func staged(t *testing.T, dir string) map[string]string {
	t.Helper()
	files := map[string]string{}
	for entry := range strings.SplitSeq(git(t, dir, "ls-files", "--stage", "-z"), "\x00") {
		if state, name, ok := strings.Cut(entry, " 0\t"); ok {
			files[name] = state
		}
	}
	return files
}

// put writes a file, in place of whatever is in its way.
func put(root, name, content string, mode wire.Mode) {
	full := filepath.Join(root, name)
	for dir := filepath.Dir(full); dir != root; dir = filepath.Dir(dir) {
		if info, err := os.Lstat(dir); err == nil && !info.IsDir() {
			_ = os.Remove(dir)
		}
	}
	_ = os.MkdirAll(filepath.Dir(full), 0o755)
	if info, err := os.Lstat(full); err == nil && (!info.Mode().IsRegular() || mode == wire.ModeSymlink) {
		_ = os.RemoveAll(full)
	}
	if mode == wire.ModeSymlink {
		must(0, os.Symlink(content, full))
		return
	}
	must(0, errors.Join(os.WriteFile(full, []byte(content), 0o644), os.Chmod(full, fs.FileMode(mode).Perm())))
}

// clone commits all that fill writes, ignored or not, and a submodule, and
// unpacks that commit.
func clone(t *testing.T, fill func(root string)) *tree {
	t.Helper()
	source := t.TempDir()
	git(t, source, "init", "--quiet", "--template=")
	fill(source)
	git(t, source, "add", "--all", "--force")
	git(t, source, "update-index", "--add", "--cacheinfo", "160000,"+strings.Repeat("1", 40)+",vendor/module")
	git(t, source, "commit", "--quiet", "--message=base")

	var stream bytes.Buffer
	out := wire.NewFileWriter(&stream)
	add := func(file wire.File) {
		full := filepath.Join(source, file.Path)
		content, _ := os.ReadFile(full)
		if file.Mode == wire.ModeSymlink {
			content = []byte(must(os.Readlink(full)))
		}
		file.Size = int64(len(content))
		must(0, out.Write(file, bytes.NewReader(content)))
	}
	must(0, fs.WalkDir(os.DirFS(source), ".git", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() && name != ".git/index" {
			add(wire.File{Path: name, Mode: wire.ModeRegular})
		}
		return err
	}))
	for name, state := range staged(t, source) {
		file := wire.File{Path: name, Hash: [20]byte(must(hex.DecodeString(state[7:])))}
		must(fmt.Sscanf(state, "%o", &file.Mode))
		add(file)
	}
	must(0, out.Close())
	return must(unpack(t.TempDir(), os.Getuid(), &stream))
}

// checkAgainstGit compares the base plus the changes with what git stages.
func checkAgainstGit(t *testing.T, w *tree) {
	t.Helper()
	got := map[string]string{}
	for name, file := range w.base {
		got[name] = fmt.Sprintf("%o %x", file.mode, file.hash)
	}
	var stream bytes.Buffer
	must(0, w.writeChanges(&stream, true))
	for files := wire.NewFileReader(&stream); ; {
		file, err := files.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		state := fmt.Sprintf("%o %x", file.Mode, sha1.Sum(fmt.Appendf(nil, "blob %d\x00%s", file.Size, must(io.ReadAll(files)))))
		if err != nil || got[file.Path] == state {
			t.Fatalf("%q has not changed: %v", file.Path, err)
		}
		if got[file.Path] = state; file.Mode == wire.ModeDeleted {
			delete(got, file.Path)
		}
	}
	git(t, w.root, "add", "--all")
	want := staged(t, w.root)
	all := maps.Clone(want)
	maps.Copy(all, got)
	for name := range all {
		if got[name] != want[name] {
			rules, _ := os.ReadFile(w.path(strings.Split(name, "/")[0] + "/.gitignore"))
			t.Errorf("%q is %q, and for git %q; rules %q", name, got[name], want[name], rules)
		}
	}
}

var oddNames = []string{"a", "b", "ab", "a.log", "A", "1", "é", "\xff", "a b", "a ", "-", "]", "[a]", "{a,b}", "*", `\`, "#a", "!a", "a\nb"}

func pick[T any](r *rand.Rand, from ...T) T { return from[r.IntN(len(from))] }

func scatter(r *rand.Rand, root string, n int) {
	for range n {
		name := pick(r, "", "", "a/", "b/", "é/", "a/b/", "b/a/") + pick(r, oddNames...)
		put(root, name, pick(r, "one", "two", "\xff\r\n"), pick(r, wire.ModeRegular, wire.ModeRegular, wire.ModeExecutable, wire.ModeSymlink))
	}
}

func TestUnpackGivesACleanClone(t *testing.T) {
	w := clone(t, func(root string) {
		scatter(rand.New(rand.NewPCG(1, 1)), root, 80)
		put(root, "empty", "", wire.ModeRegular)
	})
	if out := git(t, w.root, "status", "--porcelain") + git(t, w.root, "fsck", "--strict"); out != "" {
		t.Error(out)
	}
	checkAgainstGit(t, w)
}

func TestUnpackStaysInsideTheWorkspace(t *testing.T) {
	for _, name := range []string{"../out", "/out", "link/out", "link"} {
		var stream bytes.Buffer
		out := wire.NewFileWriter(&stream)
		must(0, errors.Join(
			out.Write(wire.File{Path: "link", Mode: wire.ModeSymlink, Size: 2}, strings.NewReader("..")),
			out.Write(wire.File{Path: name, Mode: wire.ModeRegular}, nil), out.Close()))
		if _, err := unpack(t.TempDir(), os.Getuid(), &stream); err == nil {
			t.Errorf("%s was unpacked", name)
		}
	}
}

func TestChangesThatAreEasyToMiss(t *testing.T) {
	w := clone(t, func(root string) {
		put(root, "large", strings.Repeat("x", 5<<20), wire.ModeRegular)
		put(root, "touched", "same", wire.ModeRegular)
		put(root, "disguised", "one", wire.ModeRegular)
	})
	before := must(os.Stat(w.path("disguised"))).ModTime()
	put(w.root, "disguised", "two", wire.ModeRegular)
	must(0, os.Chtimes(w.path("disguised"), before, before))
	put(w.root, "touched", "same", wire.ModeRegular)
	put(w.root, "large", strings.Repeat("x", 5<<20+1), wire.ModeRegular)
	put(w.root, ".git/info/exclude", "private\n", wire.ModeRegular)
	put(w.root, "private", "x", wire.ModeRegular)
	must(0, syscall.Mkfifo(w.path("pipe"), 0o644))
	git(t, w.root, "read-tree", "HEAD") // or git itself may trust the times
	checkAgainstGit(t, w)
}

// Each top folder is a case of its own, so that few runs of git check many.
func TestChangesAreWhatGitWouldStage(t *testing.T) {
	const cases = 150
	r := rand.New(rand.NewPCG(2, 2))
	rules := func() (text string) {
		for range 1 + r.IntN(4) {
			text += pick(r, "", "", "", "!", "!", "/", "**/", "a/", "*/", "a/**/", "!/b/")
			for range 1 + r.IntN(2) {
				text += pick(r, "a", "b", "*", "*", "?", ".log", "é", "\xff", "[ab]", "[!a]", "[^a-b]", "[]a]", "[b-a]", "[a-]", "[", "[!]", `[\]]`,
					"[[:upper:][:digit:]]", "[[:punct:]]", "[[:odd:]]", "{a,b}", `\*`, `\\`, `\ `, `\`, `\#`, `\!`, "#", " ")
			}
			text += pick(r, "", "", "", "", "/", "/**", "/*", "/**/", "  ") + pick(r, "\n", "\n", "\r\n")
		}
		return text
	}
	w := clone(t, func(root string) {
		for i := range cases {
			if dir := filepath.Join(root, fmt.Sprint(i)); i%3 == 0 {
				scatter(r, dir, 10)
			}
		}
	})
	for i := range cases {
		dir := w.path(fmt.Sprint(i))
		must(0, os.RemoveAll(filepath.Join(dir, pick(r, oddNames[:7]...))))
		scatter(r, dir, 25)
		put(dir, ".gitignore", rules(), wire.ModeRegular)
		put(dir, pick(r, "a", "b", "é")+"/.gitignore", rules(), wire.ModeRegular)
	}
	checkAgainstGit(t, w)
}
