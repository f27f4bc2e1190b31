package layer

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func nothing(string, bool) bool { return false }

// state describes everything below root, with the first path of each inode.
func state(root string) map[string]string {
	found, first := map[string]string{}, map[uint64]string{}
	must(0, filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		info := must(entry.Info())
		st := info.Sys().(*syscall.Stat_t)
		if first[st.Ino] == "" {
			first[st.Ino] = path
		}
		content, _ := os.Readlink(path)
		if info.Mode().IsRegular() {
			content = fmt.Sprintf("%x", sha256.Sum256(must(os.ReadFile(path))))
		}
		found[path] = fmt.Sprint(info.Mode(), st.Uid, st.Gid, info.ModTime().UnixNano(), content, first[st.Ino])
		return err
	}))
	return found
}

func reset(root string) {
	must(0, os.RemoveAll(root))
	must(0, os.MkdirAll(root+"/a/b", 0o755))
	for _, name := range []string{"a/b/c", "a/c", "b"} {
		must(0, os.WriteFile(root+"/"+name, []byte(name), 0o644))
	}
	for _, name := range []string{"a/b/c", "a/c", "b", "a/b", "a", "."} {
		must(0, os.Chtimes(root+"/"+name, time.Time{}, time.Unix(1e9, 0)))
	}
}

// disturb does something at random, which need not succeed.
func disturb(random *rand.Rand, root string) {
	pick := func() string {
		path := root
		for range 1 + random.IntN(3) {
			path += "/" + []string{"a", "b", "c", "\xff d"}[random.IntN(4)]
		}
		return path
	}
	switch path := pick(); random.IntN(10) {
	case 0:
		_ = os.RemoveAll(path)
	case 1:
		_ = os.MkdirAll(path, 0o755)
	case 2:
		_ = os.Rename(pick(), path)
	case 3:
		_ = os.Symlink("nowhere", path)
	case 4:
		if from := pick(); isRegular(from) {
			_ = os.Link(from, path)
		}
	case 5:
		_ = os.Chmod(path, 0o750|fs.ModeSetuid)
	case 6:
		_ = os.Lchown(path, 1+random.IntN(3), 7) // only root can
	case 7:
		if isRegular(path) {
			_ = os.Truncate(path, random.Int64N(3*chunkSize))
		}
	default:
		if info, err := os.Lstat(path); err != nil || info.Mode().IsRegular() {
			_ = os.WriteFile(path, bytes.Repeat([]byte{byte(random.Int())}, []int{0, 3, chunkSize, chunkSize + 1}[random.IntN(4)]), 0o644)
		}
	}
}

func isRegular(path string) bool {
	info, err := os.Lstat(path)
	return err == nil && info.Mode().IsRegular()
}

func TestAChainOfArchivesGivesTheSameFiles(t *testing.T) {
	for seed := range uint64(20) {
		root, random := t.TempDir(), rand.New(rand.NewPCG(seed, 0))
		roots := []Root{{Path: root}}
		reset(root)
		index := scanned(roots)
		archives := make([]bytes.Buffer, 4)
		for i := range archives {
			for range 40 {
				disturb(random, root)
			}
			index = must(Save(&archives[i], roots, nothing, index))
		}
		want := state(root)
		reset(root)
		for i := range archives {
			must(0, Load(&archives[i], roots, nothing))
		}
		if got := state(root); !maps.Equal(got, want) {
			t.Fatalf("seed %d:\n got %q\nwant %q", seed, got, want)
		}
	}
}

func TestAnArchiveHoldsOnlyWhatChanged(t *testing.T) {
	root := t.TempDir()
	roots := []Root{{Path: root}}
	must(0, os.WriteFile(root+"/large", make([]byte, 1<<20), 0o644))
	index := scanned(roots)
	var archive bytes.Buffer
	if must(Save(&archive, roots, nothing, index)); archive.Len() != 0 {
		t.Errorf("no change took %d bytes", archive.Len())
	}
	must(0, os.WriteFile(root+"/holes", nil, 0o644))
	must(0, os.Truncate(root+"/holes", 1<<36))
	must(0, syscall.Mkfifo(root+"/pipe", 0o640))
	if must(Save(&archive, roots, nothing, index)); archive.Len() > 1000 {
		t.Errorf("a file of holes and a pipe took %d bytes", archive.Len())
	}
	reset(root)
	must(0, Load(&archive, roots, nothing))
	if holes, pipe := must(os.Stat(root+"/holes")), must(os.Stat(root+"/pipe")); holes.Size() != 1<<36 || pipe.Mode().Type() != fs.ModeNamedPipe {
		t.Errorf("loaded %d bytes of holes, and a pipe of mode %s", holes.Size(), pipe.Mode())
	}
}

func TestWhatIsLeftOutIsNeitherSavedNorOverwritten(t *testing.T) {
	root := t.TempDir()
	roots := []Root{{Path: root}}
	only := func(name string) Filter { return func(path string, _ bool) bool { return path == root+name } }
	reset(root)
	index := scanned(roots)
	must(0, os.RemoveAll(root+"/a"))
	must(0, os.WriteFile(root+"/b", []byte("secret"), 0o644))
	var archive bytes.Buffer
	must(Save(&archive, roots, only("/b"), index))
	reset(root)
	must(0, Load(&archive, roots, only("/a/b/c")))
	if b := must(os.ReadFile(root + "/b")); string(b) != "b" || !isRegular(root+"/a/b/c") || isRegular(root+"/a/c") {
		t.Errorf("after loading: %q", state(root))
	}
}

// What setup left at one commit may be a tracked file at the next.
func TestAnArchiveDoesNotReplaceWhatOnlyItsLoaderLeavesOut(t *testing.T) {
	root := t.TempDir()
	roots := []Root{{Path: root}}
	reset(root)
	index := scanned(roots)
	must(0, os.WriteFile(root+"/b", []byte("poison"), 0o644))
	must(0, os.WriteFile(root+"/a/c", []byte("new"), 0o644))
	var archive bytes.Buffer
	must(Save(&archive, roots, nothing, index))
	reset(root)
	must(0, Load(&archive, roots, func(path string, _ bool) bool { return path == root+"/b" }))
	if b, c := must(os.ReadFile(root+"/b")), must(os.ReadFile(root+"/a/c")); string(b) != "b" || string(c) != "new" {
		t.Errorf("after loading, b has %q and a/c %q", b, c)
	}
}

func TestALinkIsReplacedAndNeverFollowed(t *testing.T) {
	root, outside := t.TempDir(), t.TempDir()
	roots := []Root{{Path: root}}
	index := scanned(roots)
	reset(root)
	var archive bytes.Buffer
	must(Save(&archive, roots, nothing, index))
	must(0, os.RemoveAll(root+"/a"))
	must(0, os.Symlink(outside, root+"/a"))
	must(0, Load(&archive, roots, nothing))
	if len(state(outside)) != 1 || !isRegular(root+"/a/b/c") {
		t.Errorf("inside: %q, outside: %q", state(root), state(outside))
	}
}

func TestACutArchiveIsAnError(t *testing.T) {
	root := t.TempDir()
	roots := []Root{{Path: root}}
	index := scanned(roots)
	reset(root)
	var archive bytes.Buffer
	must(Save(&archive, roots, nothing, index))
	for size := 1; size < archive.Len(); size++ {
		if Load(bytes.NewReader(archive.Bytes()[:size]), roots, nothing) == nil {
			t.Fatalf("%d of %d bytes were taken for the whole", size, archive.Len())
		}
	}
	if err := Load(&archive, []Root{{Path: t.TempDir()}}, nothing); err == nil || !strings.Contains(err.Error(), "does not keep") {
		t.Errorf("an archive of another root gave %v", err)
	}
}

// scanned returns once any change will be noticed.
func scanned(roots []Root) Index {
	index, steady, err := Scan(roots, nothing)
	time.Sleep(time.Until(steady))
	return must(index, err)
}
