package origin

import (
	"archive/tar"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"syscall"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/sluice-run/sluice/internal/task"
)

const maxMembers = 10_000

// files opens a file of a folder or an archive, and gives its size.
type files func(name string) (io.ReadCloser, int64, error)

func (f files) open(name string) (io.ReadCloser, error) {
	r, _, err := f(name)
	return r, task.Permanent(err)
}

// Local calls use with the one image in an OCI layout, in an archive of one, or in
// an archive from `docker save`.
func Local(name string, use func(Image) error) error {
	image, closer, err := openLocal(name)
	if closer != nil {
		defer closer.Close()
	}
	if err != nil {
		return task.Permanent(err)
	}
	return use(image)
}

func openLocal(name string) (Image, io.Closer, error) {
	if info, err := os.Stat(name); err == nil && info.IsDir() {
		root, err := os.OpenRoot(name)
		if err != nil {
			return Image{}, nil, err
		}
		image, err := files(func(name string) (io.ReadCloser, int64, error) {
			return regular(root.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0))
		}).image()
		return image, root, err
	}
	archive, _, err := regular(os.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0))
	if err != nil {
		return Image{}, nil, err
	}
	members, err := index(archive)
	if err != nil {
		return Image{}, archive, fmt.Errorf("it cannot be read as a plain tar archive (%w); decompress it, or save it again", err)
	}
	image, err := members.image()
	return image, archive, err
}

// regular refuses a pipe or a device, which might never end.
func regular(f *os.File, err error) (*os.File, int64, error) {
	if err != nil {
		return nil, 0, err
	}
	info, err := f.Stat()
	if err != nil || !info.Mode().IsRegular() {
		return nil, 0, errors.Join(fmt.Errorf("%s is not a regular file", f.Name()), f.Close())
	}
	return f, info.Size(), nil
}

func index(archive *os.File) (files, error) {
	type member struct {
		offset, size int64
		link         string
	}
	members, entries := map[string]member{}, tar.NewReader(archive)
	for n := 0; ; n++ {
		header, err := entries.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return nil, err
		}
		if n >= maxMembers || len(header.Name)+len(header.Linkname) > 1024 {
			return nil, fmt.Errorf("it has over %d members, or a name of over 1 KiB", maxMembers)
		}
		m := member{size: header.Size}
		if m.offset, err = archive.Seek(0, io.SeekCurrent); err != nil {
			return nil, err
		}
		// Docker saves a layer that occurs twice as a link.
		if header.Typeflag == tar.TypeSymlink {
			m.link = path.Join(path.Dir(header.Name), header.Linkname)
		}
		members[path.Join("/", header.Name)] = m
	}
	return func(name string) (io.ReadCloser, int64, error) {
		m, ok := members[path.Join("/", name)]
		if m.link != "" {
			m, ok = members[path.Join("/", m.link)]
		}
		if !ok {
			return nil, 0, fmt.Errorf("%.200q in the archive: %w", name, fs.ErrNotExist)
		}
		return io.NopCloser(io.NewSectionReader(archive, m.offset, m.size)), m.size, nil
	}, nil
}

func (f files) image() (Image, error) {
	raw, err := document(f.open("manifest.json"))
	if err == nil {
		return f.saved(raw)
	}
	if errors.Is(err, fs.ErrNotExist) {
		raw, err = document(f.open("index.json"))
	}
	if errors.Is(err, fs.ErrNotExist) {
		return Image{}, errors.New("it has no index.json or manifest.json; name an OCI layout, or an archive from `docker save`")
	}
	if err != nil {
		return Image{}, err
	}
	return f.layout(raw)
}

var errSeveral = errors.New("it holds several images; save the one that you want by itself")

func (f files) layout(raw []byte) (Image, error) {
	var top v1.IndexManifest
	if err := json.Unmarshal(raw, &top); err != nil {
		return Image{}, fmt.Errorf("its index.json cannot be read: %w", err)
	}
	chosen, err := choose(top.Manifests)
	if err != nil {
		return Image{}, err
	}
	if other, err := choose(slices.DeleteFunc(top.Manifests, func(d v1.Descriptor) bool { return d.Digest == chosen.Digest })); err == nil {
		return Image{}, fmt.Errorf("%w (%s, %s)", errSeveral, chosen.Digest, other.Digest)
	}
	s := shelf{blob: func(h v1.Hash) (io.ReadCloser, error) { return f.open(path.Join("blobs", h.Algorithm, h.Hex)) }}
	s.manifest = func(h v1.Hash) ([]byte, error) { return document(s.blob(h)) }
	image, err := s.descend(raw)
	image.Digest = chosen.Digest.String()
	return image, err
}

// saved reads Docker's format, which has no manifest to take a digest of.
func (f files) saved(raw []byte) (Image, error) {
	var images []struct {
		Config string
		Layers []string
	}
	if err := json.Unmarshal(raw, &images); err != nil || len(images) == 0 {
		return Image{}, errors.New("its manifest.json is not as `docker save` writes it")
	}
	if len(images) > 1 {
		return Image{}, errSeveral
	}
	config, err := document(f.open(images[0].Config))
	if err != nil {
		return Image{}, err
	}
	var layers []Layer
	for _, name := range images[0].Layers[:min(len(images[0].Layers), maxLayers+1)] {
		r, size, err := f(name)
		if err != nil {
			return Image{}, err
		}
		_ = r.Close() // only read
		layers = append(layers, Layer{Size: size, Open: func() (io.ReadCloser, error) { return f.open(name) }})
	}
	image, err := assemble(config, layers)
	image.Digest = image.ID
	return image, err
}
