package changeset

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/storer"

	"github.com/sluice-run/sluice/internal/wire"
)

// entry is one checked entry of the stream, which may yet equal the base.
type entry struct {
	Change
	content []byte
}

// store writes the entry's blob, if it has one, and lets go of the content.
func (e *entry) store(objects storer.EncodedObjectStorer) error {
	if e.Mode == wire.ModeDeleted {
		return nil
	}
	blob := objects.NewEncodedObject()
	blob.SetType(plumbing.BlobObject)
	blob.SetSize(e.Size)
	w, err := blob.Writer()
	if err != nil {
		return err
	}
	_, err = w.Write(e.content)
	e.content = nil
	if err = errors.Join(err, w.Close()); err != nil {
		return err
	}
	_, err = objects.SetEncodedObject(blob)
	return err
}

// source remembers a failure of the reader itself, which is not the
// changeset's fault.
type source struct {
	io.Reader
	err error
}

func (s *source) Read(p []byte) (int, error) {
	n, err := s.Reader.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		s.err = err
	}
	return n, err
}

func (s *source) blame(err error) error {
	if s.err != nil {
		return fmt.Errorf("read the changeset: %w", s.err)
	}
	return refuse("its stream is broken: %w", err)
}

// read returns the stream's entries, sorted by path. It makes every check that
// needs no base, each before it reads the content.
func read(stream io.Reader) ([]*entry, error) {
	src := &source{Reader: stream}
	files := wire.NewFileReader(src)
	var entries []*entry
	var total int64
	seen := map[string]bool{}
	for {
		f, err := files.Next()
		if errors.Is(err, io.EOF) {
			slices.SortFunc(entries, func(a, b *entry) int { return strings.Compare(a.Path, b.Path) })
			return entries, nil
		}
		if err != nil {
			return nil, src.blame(err)
		}
		if err := checkFile(f); err != nil {
			return nil, refuse("%w", err)
		}
		total += f.Size
		switch {
		case seen[f.Path]:
			return nil, refuse("it names %.200q twice", f.Path)
		case len(entries) == MaxPaths:
			return nil, refuse("it has over %d paths; list generated files in .gitignore", MaxPaths)
		case total > MaxTotalSize:
			return nil, refuse("it holds over %d MiB; list generated files in .gitignore", MaxTotalSize>>20)
		}
		seen[f.Path] = true

		e := &entry{Change{Path: f.Path, Mode: f.Mode, Size: f.Size}, make([]byte, f.Size)}
		if _, err := io.ReadFull(files, e.content); err != nil {
			return nil, src.blame(err)
		}
		if f.Mode == wire.ModeSymlink && bytes.IndexByte(e.content, 0) >= 0 {
			return nil, refuse("the target of the symlink %.200q has a NUL byte", f.Path)
		}
		if f.Mode != wire.ModeDeleted {
			e.Hash = plumbing.ComputeHash(plumbing.BlobObject, e.content)
		}
		entries = append(entries, e)
	}
}

func checkFile(f wire.File) error {
	if err := CheckPath(f.Path); err != nil {
		return err
	}
	names := strings.Split(f.Path, "/")
	if len(names) > MaxDepth {
		return fmt.Errorf("%.200q is over %d folders deep", f.Path, MaxDepth)
	}
	for i, name := range names {
		folder := i < len(names)-1
		switch {
		case len(name) > MaxName:
			return fmt.Errorf("%.200q has a name of over %d bytes", f.Path, MaxName)
		case f.Mode == wire.ModeDeleted:
		case (folder || f.Mode == wire.ModeSymlink) && gitmodules.matches(name):
			return fmt.Errorf("%.200q makes .gitmodules a symlink or a folder; git wants a regular file", f.Path)
		case folder && gitattributes.matches(name):
			return fmt.Errorf("%.200q makes .gitattributes a folder; git wants a regular file", f.Path)
		}
	}
	switch f.Mode {
	case wire.ModeRegular, wire.ModeExecutable:
		if f.Size > MaxFileSize {
			return fmt.Errorf("%.200q has %d bytes, and the limit for a file is %d MB; remove it or list it in .gitignore",
				f.Path, f.Size, MaxFileSize/1_000_000)
		}
	case wire.ModeSymlink:
		if f.Size == 0 || f.Size >= wire.MaxPath {
			return fmt.Errorf("the target of the symlink %.200q must have 1 to %d bytes", f.Path, wire.MaxPath-1)
		}
	case wire.ModeDeleted:
		if f.Size != 0 {
			return fmt.Errorf("the deletion of %.200q has content", f.Path)
		}
	case wire.ModeSubmodule:
		return fmt.Errorf("%.200q is a submodule, which a task cannot add or move", f.Path)
	default:
		return fmt.Errorf("%.200q has the unknown mode %o", f.Path, f.Mode)
	}
	return nil
}
