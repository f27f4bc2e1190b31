package git

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"path"
	"strconv"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"

	"github.com/sluice-run/sluice/internal/changeset"
	"github.com/sluice-run/sluice/internal/wire"
)

const (
	modeFolder wire.Mode = 0o40000

	// maxEntries stops a few trees that name each other over and over.
	maxEntries = 5_000_000
)

// walk visits each entry of a commit's tree, a folder before what it holds.
// The entries have no Size.
func (m *Mirror) walk(ctx context.Context, commit string, visit func(wire.File) error) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	r, w := io.Pipe()
	done := make(chan struct{})
	go func() {
		defer close(done)
		w.CloseWithError(m.own.run(ctx, nil, w, "ls-tree", "-r", "-t", "-z", commit))
	}()
	defer func() {
		stop()
		_ = r.Close()
		<-done
	}()

	lines := bufio.NewReaderSize(r, 64<<10)
	for {
		line, err := lines.ReadSlice(0)
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case errors.Is(err, bufio.ErrBufferFull):
			return permanent("the repository has a path of over %d bytes", wire.MaxPath)
		case err != nil:
			return err
		}
		// A line is "MODE TYPE ID\tPATH".
		head, name, _ := strings.Cut(string(line[:len(line)-1]), "\t")
		fields := strings.Fields(head)
		if len(fields) != 3 {
			return fmt.Errorf("git ls-tree printed %.80q", line)
		}
		mode, err := strconv.ParseUint(fields[0], 8, 32)
		if err != nil {
			return fmt.Errorf("git ls-tree: %w", err)
		}
		if err := visit(wire.File{Path: name, Mode: wire.Mode(mode), Hash: plumbing.NewHash(fields[2])}); err != nil {
			return err
		}
	}
}

// checkTree refuses a tree that cannot be checked out safely. Beside bad names,
// a crafted tree can have a symlink and a folder under the same name.
func (m *Mirror) checkTree(ctx context.Context, commit string) error {
	type folder struct {
		path  string
		names map[string]bool
	}
	open := []folder{{"", map[string]bool{}}}
	count := 0
	return m.walk(ctx, commit, func(f wire.File) error {
		if count++; count > maxEntries {
			return permanent("the repository has over %d files and folders", maxEntries)
		}
		if err := changeset.CheckPath(f.Path); err != nil {
			return permanent("the repository cannot be checked out safely: %w", err)
		}
		dir, name := path.Split(f.Path)
		for len(open) > 0 && open[len(open)-1].path != dir {
			open = open[:len(open)-1]
		}
		if len(open) == 0 || open[len(open)-1].names[name] {
			return permanent("the repository cannot be checked out safely: the tree that holds %.200q is malformed", f.Path)
		}
		open[len(open)-1].names[name] = true
		if f.Mode == modeFolder {
			open = append(open, folder{f.Path + "/", map[string]bool{}})
		}
		return nil
	})
}
