package changeset

import (
	"fmt"
	"slices"
	"sort"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/filemode"
	"github.com/go-git/go-git/v5/plumbing/object"
	"github.com/go-git/go-git/v5/plumbing/storer"

	"github.com/sluice-run/sluice/internal/wire"
)

// node is one entry of the tree being edited.
type node struct {
	mode filemode.FileMode
	// hash is zero for a new folder, and out of date for a changed one.
	hash plumbing.Hash
	// children is nil until the folder has been opened.
	children map[string]*node
	changed  bool
}

// editor changes a tree in memory. It reads a folder only when a path enters it.
type editor struct {
	objects storer.EncodedObjectStorer
	root    *node
	opened  int
}

func newEditor(objects storer.EncodedObjectStorer, root plumbing.Hash) *editor {
	return &editor{objects: objects, root: &node{mode: filemode.Dir, hash: root}}
}

// apply makes the changes and returns those that made a difference. The
// entries must be sorted, so that a file is in place before a path through it.
func (t *editor) apply(entries []*entry) ([]*entry, error) {
	idle := map[*entry]bool{}
	// Deletions go first, as they make room for what takes their place.
	for _, deleting := range []bool{true, false} {
		for _, e := range entries {
			if (e.Mode == wire.ModeDeleted) != deleting {
				continue
			}
			changed, err := t.edit(t.root, e.Path, e)
			if err != nil {
				return nil, err
			}
			idle[e] = !changed
		}
	}
	// Deleting what was never there is harmless, but not through a new symlink.
	for _, e := range entries {
		if idle[e] && e.Mode == wire.ModeDeleted {
			if err := t.checkWay(e.Path); err != nil {
				return nil, err
			}
		}
	}
	return slices.DeleteFunc(entries, func(e *entry) bool { return idle[e] }), nil
}

// edit applies e below dir, where rest is what remains of its path.
func (t *editor) edit(dir *node, rest string, e *entry) (changed bool, err error) {
	if err := t.open(dir); err != nil {
		return false, err
	}
	name, below, deeper := strings.Cut(rest, "/")
	child := dir.children[name]
	switch {
	case child == nil && e.Mode == wire.ModeDeleted:
	case deeper:
		if child == nil {
			child = &node{mode: filemode.Dir}
			dir.children[name] = child
		}
		if child.mode != filemode.Dir {
			return false, through(e.Path, below, child)
		}
		changed, err = t.edit(child, below, e)
		if changed && len(child.children) == 0 {
			delete(dir.children, name)
		}
	case child != nil && child.mode == filemode.Dir:
		return false, refuse("%.200q is a folder that still has files", e.Path)
	case e.Mode == wire.ModeDeleted:
		delete(dir.children, name)
		changed = true
	default:
		mode := filemode.FileMode(e.Mode)
		changed = child == nil || child.mode != mode || child.hash != e.Hash
		dir.children[name] = &node{mode: mode, hash: e.Hash}
	}
	dir.changed = dir.changed || changed
	return changed, err
}

// checkWay refuses a path that leads through anything but opened folders.
func (t *editor) checkWay(path string) error {
	for dir, rest := t.root, path; ; {
		name, below, deeper := strings.Cut(rest, "/")
		if dir, rest = dir.children[name], below; dir == nil || !deeper {
			return nil
		}
		if dir.mode != filemode.Dir {
			return through(path, below, dir)
		}
	}
}

func through(path, below string, n *node) error {
	kind := "file"
	switch n.mode {
	case filemode.Symlink:
		kind = "symlink"
	case filemode.Submodule:
		kind = "submodule"
	}
	return refuse("%.200q leads through the %s %.200q", path, kind, path[:len(path)-len(below)-1])
}

func (t *editor) open(dir *node) error {
	if dir.children != nil {
		return nil
	}
	if t.opened++; t.opened > MaxFolders {
		return refuse("it touches over %d folders; list generated files in .gitignore", MaxFolders)
	}
	dir.children = map[string]*node{}
	if dir.hash.IsZero() {
		return nil
	}
	tree, err := object.GetTree(t.objects, dir.hash)
	if err != nil {
		return fmt.Errorf("read the base's tree %s: %w", dir.hash, err)
	}
	for _, e := range tree.Entries {
		if dir.children[e.Name] != nil {
			return refuse("the base's tree %s names %.200q twice", dir.hash, e.Name)
		}
		dir.children[e.Name] = &node{mode: e.Mode, hash: e.Hash}
	}
	return nil
}

// store writes the changed trees and returns the root's ID.
func (t *editor) store() (plumbing.Hash, error) { return t.root.store(t.objects) }

func (n *node) store(objects storer.EncodedObjectStorer) (plumbing.Hash, error) {
	if !n.changed {
		return n.hash, nil
	}
	tree := &object.Tree{Entries: make([]object.TreeEntry, 0, len(n.children))}
	for name, child := range n.children {
		hash, err := child.store(objects)
		if err != nil {
			return plumbing.ZeroHash, err
		}
		tree.Entries = append(tree.Entries, object.TreeEntry{Name: name, Mode: child.mode, Hash: hash})
	}
	sort.Sort(object.TreeEntrySorter(tree.Entries))
	return store(objects, tree)
}
