// Package testimage assembles container images for tests.
package testimage

import (
	"archive/tar"
	"bytes"
	"io"
	"path/filepath"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
)

// Entry is one member of a layer.
type Entry struct {
	tar.Header
	Content string
}

// File is a regular file of root's that anyone may run.
func File(name, content string) Entry {
	return Entry{tar.Header{Typeflag: tar.TypeReg, Name: name, Mode: 0o755, Size: int64(len(content))}, content}
}

// Dir is a folder.
func Dir(name string) Entry {
	return Entry{Header: tar.Header{Typeflag: tar.TypeDir, Name: name + "/", Mode: 0o755}}
}

// Symlink is a symbolic link.
func Symlink(name, target string) Entry {
	return Entry{Header: tar.Header{Typeflag: tar.TypeSymlink, Name: name, Linkname: target, Mode: 0o777}}
}

// Link is a hard link.
func Link(name, target string) Entry {
	return Entry{Header: tar.Header{Typeflag: tar.TypeLink, Name: name, Linkname: target}}
}

// Owned returns the entry with another owner and mode.
func (e Entry) Owned(id int, mode int64) Entry {
	e.Uid, e.Gid, e.Mode = id, id, mode
	return e
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Tar returns a plain archive.
func Tar(t *testing.T, entries ...Entry) []byte {
	t.Helper()
	var out bytes.Buffer
	w := tar.NewWriter(&out)
	for _, entry := range entries {
		entry.ModTime = time.Unix(1e9, 0)
		must(t, w.WriteHeader(&entry.Header))
		_, err := io.WriteString(w, entry.Content)
		must(t, err)
	}
	must(t, w.Close())
	return out.Bytes()
}

// New returns an image for Linux on an architecture, with layers that gzip compresses.
func New(t *testing.T, architecture string, env []string, layers ...[]Entry) v1.Image {
	t.Helper()
	image, err := mutate.ConfigFile(empty.Image, &v1.ConfigFile{OS: "linux", Architecture: architecture, Config: v1.Config{Env: env}, RootFS: v1.RootFS{Type: "layers"}})
	must(t, err)
	for _, entries := range layers {
		plain := Tar(t, entries...)
		layer, err := tarball.LayerFromOpener(func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(plain)), nil }, tarball.WithCompressedCaching)
		must(t, err)
		image, err = mutate.AppendLayers(image, layer)
		must(t, err)
	}
	return image
}

// Layout writes an OCI layout, and returns its path.
func Layout(t *testing.T, images ...v1.Image) string {
	t.Helper()
	dir, err := layout.Write(t.TempDir(), empty.Index)
	must(t, err)
	for _, image := range images {
		must(t, dir.AppendImage(image))
	}
	return string(dir)
}

// Archive writes what `docker save` would, and returns its path.
func Archive(t *testing.T, image v1.Image) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "image.tar")
	must(t, tarball.WriteToFile(path, name.MustParseReference("registry.test/saved:1"), image))
	return path
}
