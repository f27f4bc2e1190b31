package git

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/sluice-run/sluice/internal/wire"
)

var message = Message{"Fix it", "Sluice", "sluice@example.com", time.Unix(1_700_000_000, 0)}

func testEnv(more ...string) []string {
	return append([]string{"PATH=" + os.Getenv("PATH"), "GIT_CONFIG_NOSYSTEM=1"}, more...)
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %#v, want %#v", what, got, want)
	}
}

func wantPermanent(t *testing.T, err error, says string) {
	t.Helper()
	if !Permanent(err) || !strings.Contains(err.Error(), says) {
		t.Errorf("got %v (permanent: %v), want a permanent error with %q", err, Permanent(err), says)
	}
}

// sh runs a script in dir as a user would, and returns what it printed.
func sh(t *testing.T, dir, script string, args ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "sh", append([]string{"-ec", script, "sh"}, args...)...)
	cmd.Dir = dir
	cmd.Env = testEnv("GIT_AUTHOR_NAME=Test", "GIT_AUTHOR_EMAIL=test@example.com", "GIT_COMMITTER_NAME=Test", "GIT_COMMITTER_EMAIL=test@example.com")
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", script, err, out)
	}
	return strings.TrimSpace(string(out))
}

// newRepo returns a work tree with two commits on main, after running script.
func newRepo(t *testing.T, script string) string {
	t.Helper()
	dir, err := filepath.EvalSymlinks(t.TempDir())
	check(t, err)
	sh(t, dir, `git init -q -b main --template=
		echo one >file; mkdir dir; echo kept >dir/kept; echo '*.log' >.gitignore
		git add .; git commit -qm First; echo two >file; git commit -qam Second
	`+script)
	return dir
}

func open(t *testing.T, location string, env ...string) *Mirror {
	t.Helper()
	m, err := Open(t.Context(), Options{Dir: t.TempDir(), Env: testEnv(env...)}, location)
	check(t, err)
	return m
}

func pin(t *testing.T, m *Mirror, id string, dirty bool) Base {
	t.Helper()
	base, err := m.Pin(t.Context(), id, dirty)
	check(t, err)
	return base
}

// changes returns a changeset that writes pairs of a path and its content.
func changes(t *testing.T, pairs ...string) io.Reader {
	t.Helper()
	var b bytes.Buffer
	w := wire.NewFileWriter(&b)
	for ; len(pairs) > 0; pairs = pairs[2:] {
		check(t, w.Write(wire.File{Path: pairs[0], Mode: wire.ModeRegular, Size: int64(len(pairs[1]))}, strings.NewReader(pairs[1])))
	}
	check(t, w.Close())
	return &b
}

func commit(t *testing.T, m *Mirror, id string, base Base, pairs ...string) string {
	t.Helper()
	change, err := m.Commit(t.Context(), id, base.Commit, changes(t, pairs...), message)
	check(t, err)
	return change.Commit
}

// checkout unpacks an export as a guest would, and checks that it is a sound
// and clean clone.
func checkout(t *testing.T, m *Mirror, base Base, origin string) string {
	t.Helper()
	var b bytes.Buffer
	check(t, m.Export(t.Context(), base, origin, &b))
	dir, inTree := t.TempDir(), false
	for files := wire.NewFileReader(&b); ; {
		f, err := files.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		check(t, err)
		inGit := strings.HasPrefix(f.Path, ".git/")
		if inTree = inTree || !inGit; inGit == inTree || inGit != (f.Hash == [20]byte{}) {
			t.Fatalf("%q is out of order, or wrong about its hash %x", f.Path, f.Hash)
		}
		content, err := io.ReadAll(files)
		check(t, err)
		path := filepath.Join(dir, f.Path)
		check(t, os.MkdirAll(filepath.Dir(path), 0o755))
		switch f.Mode {
		case wire.ModeSymlink:
			check(t, os.Symlink(string(content), path))
		case wire.ModeSubmodule:
			check(t, os.Mkdir(path, 0o755))
		default:
			check(t, os.WriteFile(path, content, fs.FileMode(f.Mode&0o777)))
		}
	}
	equal(t, "the clone", sh(t, dir, "git read-tree HEAD; git fsck --strict; git status --porcelain; git rev-parse HEAD"), base.Commit)
	return dir
}

// fingerprint describes every file below dir, with its time of change.
func fingerprint(t *testing.T, dir string) string {
	t.Helper()
	var b strings.Builder
	check(t, filepath.Walk(dir, func(path string, info fs.FileInfo, err error) error {
		if err == nil && !info.IsDir() {
			b.WriteString(path + " " + info.ModTime().String() + "\n")
		}
		return err
	}))
	return b.String()
}
