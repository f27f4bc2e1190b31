package backup

import (
	"archive/tar"
	"bytes"
	"errors"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"filippo.io/age"
	"github.com/klauspost/compress/zstd"

	"github.com/sluice-run/sluice/internal/store"
	"github.com/sluice-run/sluice/internal/task"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// filled returns a state folder with a parked task.
func filled(t *testing.T) (*store.Home, *store.Task) {
	t.Helper()
	home := must(store.Open(t.TempDir()))
	parked := must(home.Task("abcdefghij"))
	noise := make([]byte, 300<<10)
	must(rand.NewChaCha8([32]byte{}).Read(noise))
	if err := errors.Join(parked.Create(task.Origin{Env: []string{"TOKEN=secret"}}), os.Mkdir(parked.LivePath("sandbox"), 0o700),
		os.WriteFile(parked.LivePath("sandbox", "memory"), noise, 0o600), os.WriteFile(parked.Path("log"), noise, 0o600),
		os.WriteFile(home.Path("server.lock"), nil, 0o600), os.Mkdir(home.Path("tokens"), 0o700), os.Mkdir(home.Path("github"), 0o700)); err != nil {
		t.Fatal(err)
	}
	return home, parked
}

func TestARestoredFolderOpensAndIsHalted(t *testing.T) {
	home, parked := filled(t)
	key := must(age.GenerateX25519Identity())
	var stream bytes.Buffer
	written := must(Write(&stream, home, []age.Recipient{key.Recipient()}))

	dir := filepath.Join(t.TempDir(), "new")
	for want, keys := range map[string][]age.Identity{"--identity": nil, "cannot be decrypted": {must(age.GenerateX25519Identity())}} {
		if _, err := Restore(dir, bytes.NewReader(stream.Bytes()), keys); !errors.Is(err, ErrRefused) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	read := must(Restore(dir, &stream, []age.Identity{key}))
	if read != written || read.Unfinished != 1 {
		t.Errorf("wrote %+v, and read %+v", written, read)
	}
	restored := must(store.Open(dir))
	again := must(restored.Task(parked.ID()))
	if origin, err := again.Origin(); err != nil || origin.Env[0] != "TOKEN=secret" {
		t.Errorf("the sealed origin is %v, %v", origin, err)
	}
	if !bytes.Equal(must(os.ReadFile(again.Path("log"))), must(os.ReadFile(parked.Path("log")))) || restored.Halted() == nil {
		t.Errorf("the log differs, or the folder is not halted: %v", restored.Halted())
	}
	for _, gone := range []string{again.LivePath("sandbox"), restored.Path("server.lock"), restored.Path("tokens"), restored.Path("github"), restored.Path(draftName)} {
		if _, err := os.Stat(gone); !errors.Is(err, fs.ErrNotExist) {
			t.Errorf("%s: %v, want it left out", gone, err)
		}
	}
	if _, err := Restore(dir, &stream, nil); !errors.Is(err, ErrRefused) || !strings.Contains(err.Error(), "not empty") {
		t.Errorf("restoring over a state folder: %v", err)
	}
}

func handMade(manifest string, headers ...tar.Header) []byte {
	var stream bytes.Buffer
	packed := must(zstd.NewWriter(&stream))
	archive := tar.NewWriter(packed)
	must(0, archive.WriteHeader(&tar.Header{Name: manifestName, Size: int64(len(manifest))}))
	must(archive.Write([]byte(manifest)))
	for _, header := range headers {
		must(0, archive.WriteHeader(&header))
	}
	must(0, errors.Join(archive.Close(), packed.Close()))
	return stream.Bytes()
}

func TestABadBackupRestoresNothing(t *testing.T) {
	home, _ := filled(t)
	var stream bytes.Buffer
	must(Write(&stream, home, nil))
	whole := stream.Bytes()
	changed := bytes.Clone(whole)
	changed[len(changed)*3/4] ^= 1
	for name, c := range map[string]struct {
		data []byte
		want string
	}{
		"empty":           {nil, "not a whole backup"},
		"cut":             {whole[:len(whole)*3/4], "cut short"},
		"without its end": {whole[:len(whole)-2], "cut short"},
		"changed":         {changed, "damaged"},
		"newer":           {handMade(`{"format":2}`), "upgrade Sluice"},
		"no keys":         {handMade(`{"format":1}`), "no identity.json"},
		"outside":         {handMade(`{"format":1}`, tar.Header{Name: "state/../x"}), "no part of a state folder"},
		"a link":          {handMade(`{"format":1}`, tar.Header{Name: "state/x", Typeflag: tar.TypeSymlink, Linkname: "/"}), "no part of a state folder"},
	} {
		dir := t.TempDir()
		if _, err := Restore(dir, bytes.NewReader(c.data), nil); !errors.Is(err, ErrRefused) || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: %v, want %q", name, err, c.want)
		}
		if left := must(os.ReadDir(dir)); len(left) > 0 {
			t.Errorf("%s left %v", name, left)
		}
	}
}
