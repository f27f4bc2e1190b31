package layer

import (
	"bufio"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// Scan returns the state of the roots, and saves nothing. A change that is made before
// the time steady may never be noticed.
func Scan(roots []Root, omit Filter) (now Index, steady time.Time, err error) {
	s := &saver{omit: omit}
	now, err = s.walk(roots, Index{})
	return now, s.steady, err
}

// Save writes what differs from since, and returns the state that it saw. Sockets
// and devices are left out.
func Save(w io.Writer, roots []Root, omit Filter, since Index) (Index, error) {
	buffered := bufio.NewWriterSize(w, chunkSize)
	s := &saver{omit: omit, out: gob.NewEncoder(buffered), linked: map[fileID]string{}}
	now, err := s.walk(roots, since)
	if err == nil && s.begun {
		err = s.out.Encode(entry{Kind: kindEnd})
	}
	if err != nil {
		return Index{}, err
	}
	return now, buffered.Flush()
}

type fileID struct{ device, inode uint64 }

type saver struct {
	omit Filter
	// out is nil in a scan.
	out   *gob.Encoder
	begun bool
	// way leads to the current folder. The first entered of them have been written.
	way     []entry
	entered int
	// linked has the first path of each file that has several.
	linked map[fileID]string
	buffer []byte
	steady time.Time
}

// stamp returns a number that changes whenever the file does. A second change within one
// tick would not show, so a save waits until that has passed, and a scan notes when.
func (s *saver) stamp(st *unix.Stat_t) uint64 {
	if age := time.Since(time.Unix(st.Ctim.Unix())); age >= 0 && age < tick {
		if steady := time.Now().Add(tick - age); steady.After(s.steady) {
			s.steady = steady
		}
		if s.out != nil {
			time.Sleep(time.Until(s.steady))
		}
	}
	return stampOf(st)
}

func (s *saver) walk(roots []Root, since Index) (now Index, err error) {
	for _, root := range slices.SortedFunc(slices.Values(roots), func(a, b Root) int { return strings.Compare(a.Path, b.Path) }) {
		n, err := s.folder(nil, root.Upper, root.Path, root.Path, find(since.roots, root.Path))
		if err != nil {
			return Index{}, failed(root.Path, err)
		}
		now.roots = append(now.roots, n)
	}
	return now, nil
}

// write first enters the folders on the way that have not been.
func (s *saver) write(entries ...entry) error {
	if s.out == nil {
		return nil
	}
	if !s.begun {
		if err := s.out.Encode(Format); err != nil {
			return err
		}
		s.begun = true
	}
	for _, e := range slices.Concat(s.way[s.entered:], entries) {
		if err := s.out.Encode(e); err != nil {
			return err
		}
	}
	s.entered = len(s.way)
	return nil
}

func describe(k kind, name string, st *unix.Stat_t) entry {
	return entry{Kind: k, Name: name, Mode: st.Mode &^ unix.S_IFMT, UID: st.Uid, GID: st.Gid, Modified: st.Mtim}
}

// folder visits name in parent. In an overlay, upper is the upper folder's parent.
func (s *saver) folder(parent, upper *os.File, name, at string, old node) (node, error) {
	if len(s.way) >= maxDepth {
		return node{}, fmt.Errorf("it is more than %d folders deep", maxDepth)
	}
	dir, err := openFolder(parent, name)
	if err != nil {
		return node{}, err
	}
	defer dir.Close()
	var st unix.Stat_t
	if err := unix.Fstat(int(dir.Fd()), &st); err != nil {
		return node{}, err
	}
	now, self, listed := node{name: name, stamp: s.stamp(&st)}, describe(kindFolder, name, &st), dir
	changed := now.stamp != old.stamp
	if upper != nil {
		inUpper := name
		if parent == nil {
			inUpper = "."
		}
		if upper, err = openFolder(upper, inUpper); err != nil {
			return node{}, err
		}
		defer upper.Close()
		// The index does not have the image's files, so it cannot tell which are gone.
		if listed, self.Listed = upper, changed; changed && s.out != nil {
			if self.Names, err = dir.Readdirnames(0); err != nil {
				return node{}, err
			}
		}
	}
	names, err := listed.Readdirnames(0)
	if err != nil {
		return node{}, err
	}
	s.way = append(s.way, self)
	if changed {
		if err := s.write(); err != nil {
			return node{}, err
		}
	}
	below, err := s.contents(dir, upper, at, names, old.children())
	if err != nil {
		return node{}, err
	}
	if now.below = &below; old.below != nil && slices.Equal(below, *old.below) {
		now.below = old.below
	}
	if s.entered == len(s.way) {
		err = s.write(entry{Kind: kindLeave})
		s.entered--
	}
	s.way = s.way[:len(s.way)-1]
	return now, err
}

func (s *saver) contents(dir, upper *os.File, at string, names []string, old []node) ([]node, error) {
	slices.Sort(names)
	nodes := make([]node, 0, len(names))
	for _, name := range names {
		n, err := s.visit(dir, upper, name, path.Join(at, name), find(old, name))
		if err != nil && !vanished(err) {
			return nil, failed(path.Join(at, name), err)
		}
		if err == nil && n.name != "" {
			nodes = append(nodes, n)
		}
	}
	for _, n := range old {
		if upper != nil || find(nodes, n.name).name != "" || s.omit(path.Join(at, n.name), n.below != nil) {
			continue
		}
		if err := s.write(entry{Kind: kindDeleted, Name: n.name}); err != nil {
			return nil, err
		}
	}
	return nodes, nil
}

// visit returns the zero node for what is left out.
func (s *saver) visit(dir, upper *os.File, name, at string, old node) (node, error) {
	var st unix.Stat_t
	if err := unix.Fstatat(int(dir.Fd()), name, &st, unix.AT_SYMLINK_NOFOLLOW); err != nil {
		return node{}, err
	}
	if s.omit(at, isFolder(&st)) {
		return node{}, nil
	}
	if isFolder(&st) {
		return s.folder(dir, upper, name, at, old)
	}
	now := node{name: name, stamp: s.stamp(&st)}
	if now.stamp == old.stamp || s.out == nil {
		return now, nil
	}
	switch st.Mode & unix.S_IFMT {
	case unix.S_IFREG:
		return now, s.file(dir, name, at)
	case unix.S_IFIFO:
		return now, s.write(describe(kindPipe, name, &st))
	case unix.S_IFLNK:
		target := make([]byte, unix.PathMax)
		n, err := unix.Readlinkat(int(dir.Fd()), name, target)
		if err != nil {
			return node{}, err
		}
		link := describe(kindSymlink, name, &st)
		link.Target = string(target[:n])
		return now, s.write(link)
	}
	return node{}, nil
}

func (s *saver) file(dir *os.File, name, at string) error {
	f, err := openAt(dir, name, unix.O_RDONLY|unix.O_NONBLOCK)
	if err != nil {
		return err
	}
	defer f.Close()
	var st unix.Stat_t
	if err := unix.Fstat(int(f.Fd()), &st); err != nil {
		return err
	}
	if st.Mode&unix.S_IFMT != unix.S_IFREG {
		return unix.ENOENT // it has just been replaced
	}
	if id := (fileID{st.Dev, st.Ino}); st.Nlink > 1 {
		if first, seen := s.linked[id]; seen {
			return s.write(entry{Kind: kindHardLink, Name: name, Target: first})
		}
		s.linked[id] = at
	}
	head := describe(kindFile, name, &st)
	head.Size = st.Size
	if err := s.write(head); err != nil {
		return err
	}
	if s.buffer == nil {
		s.buffer = make([]byte, chunkSize)
	}
	sparse := st.Blocks*512 < st.Size
	for c := (chunk{}); !c.Last; c.Offset += int64(len(c.Data)) {
		if sparse {
			if next, err := f.Seek(c.Offset, unix.SEEK_DATA); err == nil {
				c.Offset = min(next, st.Size)
			} else if errors.Is(err, unix.ENXIO) {
				c.Offset = st.Size
			}
		}
		n, err := f.ReadAt(s.buffer[:min(chunkSize, st.Size-c.Offset)], c.Offset)
		if err != nil && !errors.Is(err, io.EOF) {
			return err
		}
		c.Data, c.Last = s.buffer[:n], err != nil || c.Offset+int64(n) == st.Size
		if err := s.out.Encode(c); err != nil {
			return err
		}
	}
	return nil
}
