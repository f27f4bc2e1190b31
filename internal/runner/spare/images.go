package spare

import (
	"os"
	"slices"

	"github.com/sluice-run/sluice/sandbox"
)

// images are the files that a spare was started from, apart from the default image's. It
// does not keep them in the cache, where they may be pruned and then made again under the
// same names. While they are open, no such copy can be taken for them.
type images []*os.File

// openImages reports whether they were all there.
func openImages(spec sandbox.Spec) (opened images, ok bool) {
	all := []sandbox.Image{spec.Image}
	for _, mount := range slices.Concat(spec.Mounts, spec.Services) {
		all = append(all, mount.Image)
	}
	for _, image := range all {
		if image == (sandbox.Image{}) {
			continue
		}
		for _, path := range []string{image.Disk, image.Tree} {
			f, err := os.Open(path)
			if err != nil {
				opened.close()
				return nil, false
			}
			opened = append(opened, f)
		}
	}
	return opened, true
}

// gone reports whether any is no longer what its name leads to.
func (all images) gone() bool {
	return slices.ContainsFunc(all, func(f *os.File) bool {
		held, unread := f.Stat()
		named, missing := os.Stat(f.Name())
		return unread != nil || missing != nil || !os.SameFile(held, named)
	})
}

func (all images) close() {
	for _, f := range all {
		_ = f.Close() // it was never written
	}
}
