package host

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

const (
	releaseSuffix = "-" + FirecrackerRelease + "-x86_64"
	archiveName   = "firecracker" + releaseSuffix + ".tgz"
)

// printing returns a program that prints a line.
func printing(line string) string { return "#!/bin/sh\necho '" + line + "'\n" }

// release returns an archive laid out as Firecracker's are. Each program prints its name.
func release(t *testing.T, programs ...string) string {
	t.Helper()
	var archive bytes.Buffer
	zipped := gzip.NewWriter(&archive)
	files := tar.NewWriter(zipped)
	var err error
	for _, program := range programs {
		for _, name := range []string{program + releaseSuffix + ".debug", program + releaseSuffix} {
			content := printing(name)
			err = errors.Join(err, files.WriteHeader(&tar.Header{Name: "release" + releaseSuffix + "/" + name, Size: int64(len(content))}))
			_, written := io.WriteString(files, content)
			err = errors.Join(err, written)
		}
	}
	if err := errors.Join(err, files.Close(), zipped.Close()); err != nil {
		t.Fatal(err)
	}
	return archive.String()
}

func checksum(archive string) string {
	return fmt.Sprintf("%x  %s\n", sha256.Sum256([]byte(archive)), archiveName)
}

// publish serves an archive and a checksum, less those that are empty, and returns
// the URL of the releases.
func publish(t *testing.T, archive, sum string) string {
	t.Helper()
	mux := http.NewServeMux()
	for name, content := range map[string]string{archiveName: archive, archiveName + ".sha256.txt": sum} {
		if content != "" {
			mux.Handle("/releases/"+FirecrackerRelease+"/"+name, http.RedirectHandler("/assets/"+name, http.StatusFound))
			mux.HandleFunc("/assets/"+name, func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, content) })
		}
	}
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	return server.URL + "/releases/"
}

// installedSay runs the installed Firecracker and its jailer, and returns what they print.
func installedSay(t *testing.T, cache string) string {
	t.Helper()
	program, err := findFirecracker(cache, nil)
	if err != nil {
		return ""
	}
	var said []byte
	for _, path := range []string{program, jailerFor(program)} {
		if path != "" {
			out, err := exec.CommandContext(t.Context(), path).Output()
			if err != nil {
				t.Fatal(err)
			}
			said = append(said, out...)
		}
	}
	return string(said)
}

func TestSetupInstallsOnlyAWholeReleaseWithItsPublishedChecksum(t *testing.T) {
	whole, partial := release(t, "seccompiler-bin", "jailer", "firecracker"), release(t, "firecracker")
	for name, c := range map[string]struct{ archive, sum, refusal string }{
		"good":             {whole, checksum(whole), ""},
		"a wrong checksum": {whole, checksum(partial), "does not have its published checksum"},
		"a blank checksum": {whole, " ", "does not have its published checksum"},
		"a huge checksum":  {whole, checksum(whole) + strings.Repeat(" ", 8<<10), "is larger than"},
		"no checksum":      {whole, "", "404"},
		"no archive":       {"", checksum(whole), "404"},
		"no jailer":        {partial, checksum(partial), "lacks firecracker or its jailer"},
		"not an archive":   {"<html>", checksum("<html>"), "unpack"},
	} {
		t.Run(name, func(t *testing.T) {
			setup := Setup{Wish: Wish{Releases: publish(t, c.archive, c.sum)}, Cache: t.TempDir(), Download: true}
			err, want := setup.Run(t.Context(), nil, io.Discard), ""
			if c.refusal == "" {
				want = "firecracker" + releaseSuffix + "\njailer" + releaseSuffix + "\n"
			}
			if said := fmt.Sprint(err); (err == nil) != (c.refusal == "") || err != nil && (!strings.Contains(said, c.refusal) || !strings.Contains(said, "--firecracker")) {
				t.Errorf("got the error %v, want %q", err, c.refusal)
			}
			if got := installedSay(t, setup.Cache); got != want {
				t.Errorf("what is installed says %q, want %q", got, want)
			}
		})
	}
}

func TestSetupCopiesTheOperatorsFirecrackerAndKeepsTheOneBefore(t *testing.T) {
	cache := t.TempDir()
	install := func(name string, files map[string]string) error {
		dir := t.TempDir()
		for file, line := range files {
			if err := os.WriteFile(filepath.Join(dir, file), []byte(printing(line)), 0o700); err != nil {
				t.Fatal(err)
			}
		}
		err := Setup{Wish: Wish{Firecracker: filepath.Join(dir, name)}, Cache: cache}.Run(t.Context(), nil, io.Discard)
		return errors.Join(err, os.RemoveAll(dir))
	}
	var before []string
	for _, c := range []struct {
		name  string
		files map[string]string
		want  string
	}{
		{"firecracker", map[string]string{"firecracker": "Firecracker v1", "jailer": "Jailer v1"}, "Firecracker v1\nJailer v1\n"},
		{"firecracker-v2", map[string]string{"firecracker-v2": "Firecracker v2", "jailer-v2": "Jailer v2", "jailer": "other"}, "Firecracker v2\nJailer v2\n"},
		{"firecracker", map[string]string{"firecracker": "Firecracker v3"}, "Firecracker v3\n"},
	} {
		if err := install(c.name, c.files); err != nil {
			t.Fatal(err)
		}
		if got := installedSay(t, cache); got != c.want {
			t.Errorf("what is installed says %q, want %q", got, c.want)
		}
		program, _ := findFirecracker(cache, nil)
		before = append(before, program)
	}
	for i, program := range before {
		if content, _ := os.ReadFile(program); string(content) != printing(fmt.Sprint("Firecracker v", i+1)) {
			t.Errorf("%s, which a parked VM may need, now holds %q", program, content)
		}
	}
	for _, name := range []string{"jailer", "."} {
		if err := install(name, map[string]string{"jailer": "Jailer v4"}); !strings.Contains(fmt.Sprint(err), "does not run as Firecracker") {
			t.Errorf("installing %q: got the error %v", name, err)
		}
	}
	if got := installedSay(t, cache); got != "Firecracker v3\n" {
		t.Errorf("after a refusal, what is installed says %q", got)
	}
}
