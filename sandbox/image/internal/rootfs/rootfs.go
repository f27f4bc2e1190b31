// Package rootfs lays an image's layers over one another. Names, owners and links
// exist only in memory, and contents in one spool file, so nothing that a layer
// says can lead to a path on the host.
package rootfs

import (
	"archive/tar"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path"
	"slices"
	"strings"
	"time"
)

// Bounds on one path. Real images stay far below them.
const (
	maxName  = 255
	maxPath  = 4000
	maxDepth = 128
	maxLinks = 40
	maxSteps = 512
)

// Limits bounds what all of an image's layers together may unpack to.
type Limits struct {
	// Bytes counts what is decompressed. Beyond Grace, it may be at most Ratio
	// times what has been read.
	Bytes, Grace, Ratio int64
	// Entries counts files, folders, links and whiteouts, and Names the bytes of
	// their names and link targets.
	Entries, Names int
}

// DefaultLimits returns the limits that docs/images.md states.
func DefaultLimits() Limits {
	return Limits{Bytes: 32 << 30, Grace: 256 << 20, Ratio: 200, Entries: 1_000_000, Names: 128 << 20}
}

// inode is what hard links share.
type inode struct {
	kind         byte
	mode         int64
	uid, gid     int
	modified     time.Time
	target       string
	offset, size int64
}

// node is one name.
type node struct {
	*inode
	name     string
	parent   *node
	children map[string]*node
	// depth and length are those of its path.
	depth, length int
	// layer is the last that wrote it or anything below it, and purged the last
	// that hid what lower layers had put in it.
	layer, purged int
}

// FS is a root filesystem in the making.
type FS struct {
	limits Limits
	spool  *os.File
	root   *node
	layer  int
	// What counts against the limits so far.
	read, unpacked, spooled int64
	entries, names          int
}

// New returns an empty filesystem, which keeps contents in an empty file.
func New(spool *os.File, limits Limits) *FS {
	return &FS{limits: limits, spool: spool, root: &node{inode: folder(0o755), children: map[string]*node{}}}
}

func folder(mode int64) *inode {
	return &inode{kind: tar.TypeDir, mode: mode, modified: time.Unix(0, 0)}
}

// count charges one entry to the limits.
func (f *FS) count(nameBytes int) error {
	f.entries++
	f.names += nameBytes
	if f.entries > f.limits.Entries {
		return fmt.Errorf("the image has more than %d entries", f.limits.Entries)
	}
	if f.names > f.limits.Names {
		return fmt.Errorf("the image's names take more than %d MiB", f.limits.Names>>20)
	}
	return nil
}

// put replaces whatever dir has under name.
func (f *FS) put(dir *node, name string, content *inode) (*node, error) {
	n := &node{inode: content, name: strings.Clone(name), parent: dir, depth: dir.depth + 1, length: dir.length + 1 + len(name), layer: f.layer}
	if len(name) > maxName || n.length > maxPath || n.depth > maxDepth {
		return nil, fmt.Errorf("a path may have %d bytes and %d parts, and a name %d bytes", maxPath, maxDepth, maxName)
	}
	if content.kind == tar.TypeDir {
		n.children = map[string]*node{}
	}
	dir.children[n.name] = n
	return n, f.count(len(name) + len(content.target))
}

var errMissing = errors.New("there is no such file")

// walk follows a path as a process inside the image would, so ".." and absolute
// links stop at its root.
type walk struct {
	*FS
	// create makes missing folders.
	create       bool
	links, steps int
	// followed is told of each link, and where it led.
	followed func(link, to *node)
}

func (w *walk) from(at *node, name string) (_ *node, err error) {
	if path.IsAbs(name) {
		at = w.root
	}
	for part := range strings.SplitSeq(name, "/") {
		if w.steps++; w.steps > maxSteps || w.links > maxLinks {
			return nil, errors.New("its path is too deep, or has a loop of links")
		}
		if at.children == nil {
			return nil, fmt.Errorf("%.80q is not a folder", at.path())
		}
		next := at.children[part]
		switch {
		case part == "" || part == "." || part == ".." && at.parent == nil:
			next = at
		case part == "..":
			next = at.parent
		case next == nil && w.create:
			next, err = w.put(at, part, folder(0o755))
		case next == nil:
			err = errMissing
		case next.kind == tar.TypeSymlink:
			link := next
			w.links++
			if next, err = w.from(at, link.target); err == nil && w.followed != nil {
				w.followed(link, next)
			}
		}
		if err != nil {
			return nil, err
		}
		at = next
	}
	return at, nil
}

func (f *FS) find(name string) (*node, error) { return (&walk{FS: f}).from(f.root, name) }

// path is relative to the root, and has no link in it.
func (n *node) path() string {
	if n.parent == nil {
		return "."
	}
	if n.parent.parent == nil {
		return n.name
	}
	return n.parent.path() + "/" + n.name
}

// Each visits every entry in the order of their names, a folder before what it
// holds. No entry's path leads through a link, and none is a device or a pipe.
func (f *FS) Each(ctx context.Context, visit func(*tar.Header, io.Reader) error) error {
	first := map[*inode]*node{}
	var descend func(dir *node, prefix string) error
	descend = func(dir *node, prefix string) error {
		for _, name := range slices.Sorted(maps.Keys(dir.children)) {
			n := dir.children[name]
			if n.kind == dropped {
				continue
			}
			header := &tar.Header{
				Typeflag: n.kind, Name: prefix + name, Linkname: n.target, Size: n.size,
				Mode: n.mode, Uid: n.uid, Gid: n.gid, ModTime: n.modified,
			}
			if other := first[n.inode]; other != nil {
				header.Typeflag, header.Linkname, header.Size = tar.TypeLink, other.path(), 0
			} else if n.kind == tar.TypeReg {
				first[n.inode] = n
			}
			err := context.Cause(ctx)
			if err == nil {
				err = visit(header, io.NewSectionReader(f.spool, n.offset, header.Size))
			}
			if err == nil && n.children != nil {
				err = descend(n, prefix+name+"/")
			}
			if err != nil {
				return err
			}
		}
		return nil
	}
	return descend(f.root, "")
}
