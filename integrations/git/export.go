package git

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"

	"github.com/sluice-run/sluice/internal/wire"
)

// Export writes a clone at base to w as one whole file stream, in constant
// memory. First come the files of .git, which has base's history and tags and
// nothing else, but no index. Then comes each entry of base's tree, unfiltered.
// If origin is not empty it is the clone's remote.
//
// A tree with an unsafe path is refused before anything is written.
func (m *Mirror) Export(ctx context.Context, base Base, origin string, w io.Writer) error {
	if err := checkCommits(base.Commit); err != nil {
		return err
	}
	if base.Branch != "" {
		if err := checkBranch(base.Branch); err != nil {
			return err
		}
	}
	if origin != "" {
		if err := checkLocation(origin); err != nil {
			return err
		}
	}
	if err := m.checkTree(ctx, base.Commit); err != nil {
		return err
	}
	out := wire.NewFileWriter(w)
	if err := m.exportHistory(ctx, base, origin, out); err != nil {
		return err
	}
	if err := m.exportTree(ctx, base.Commit, out); err != nil {
		return err
	}
	return out.Close()
}

// textFile is a small file below .git.
type textFile struct{ path, text string }

func (m *Mirror) exportHistory(ctx context.Context, base Base, origin string, out *wire.FileWriter) error {
	scratch, err := m.scratch()
	if err != nil {
		return err
	}
	defer discard(scratch)
	git, cuts, err := m.freezeShallow(ctx, base.Commit, scratch)
	if err != nil {
		return err
	}
	upstream := base.Commit
	if base.Dirty {
		if upstream, err = git.output(ctx, "rev-parse", "--verify", base.Commit+"^"); err != nil {
			return err
		}
	}
	tags, err := git.output(ctx, "for-each-ref", "--format=%(objectname) %(refname)", "--merged="+base.Commit, "refs/tags/")
	if err != nil {
		return err
	}
	files := cloneFiles(base, origin, upstream)
	wanted := []string{base.Commit}
	if tags != "" {
		files = append(files, textFile{"packed-refs", tags + "\n"})
		for line := range strings.Lines(tags) {
			id, _, _ := strings.Cut(line, " ")
			wanted = append(wanted, id)
		}
	}
	if len(cuts) > 0 {
		files = append(files, textFile{"shallow", strings.Join(cuts, "\n") + "\n"})
	}
	name := &capture{limit: 100}
	err = git.set("pack.windowMemory", "64m").set("pack.deltaCacheSize", "64m").run(ctx,
		strings.NewReader(strings.Join(wanted, "\n")+"\n"), name,
		"pack-objects", "--quiet", "--revs", "--delta-base-offset", filepath.Join(scratch, "pack"))
	if err != nil {
		return err
	}

	for _, f := range files {
		head := wire.File{Path: ".git/" + f.path, Mode: wire.ModeRegular, Size: int64(len(f.text))}
		if err := out.Write(head, strings.NewReader(f.text)); err != nil {
			return err
		}
	}
	for _, ext := range []string{".pack", ".idx"} {
		if err := exportPackFile(filepath.Join(scratch, "pack-"+strings.TrimSpace(name.String())+ext), out); err != nil {
			return err
		}
	}
	return nil
}

// freezeShallow returns git with its own copy of the mirror's shallow file,
// which another task's fetch may change, and the commits where that cuts off
// the history of commit.
func (m *Mirror) freezeShallow(ctx context.Context, commit, scratch string) (git program, cuts []string, err error) {
	shallow, err := os.ReadFile(filepath.Join(m.dir, "shallow"))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return git, nil, err
	}
	frozen := filepath.Join(scratch, "shallow")
	git = m.own.with("GIT_SHALLOW_FILE=" + frozen)
	if len(shallow) == 0 {
		return git, nil, nil
	}
	if err := os.WriteFile(frozen, shallow, 0o600); err != nil {
		return git, nil, err
	}
	roots, err := git.output(ctx, "rev-list", "--max-parents=0", commit, "--")
	return git, slices.DeleteFunc(strings.Fields(roots), func(id string) bool { return !strings.Contains(string(shallow), id) }), err
}

// cloneFiles returns a clone's HEAD, configuration and branches.
func cloneFiles(base Base, origin, upstream string) []textFile {
	quote := strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`).Replace
	head := base.Commit
	config := "[core]\n\trepositoryformatversion = 0\n\tfilemode = true\n\tbare = false\n\tlogallrefupdates = true\n"
	// Git wants a refs folder, and a stream has no empty ones.
	refs := []textFile{{"refs/sluice/base", base.Commit + "\n"}}
	if base.Branch != "" {
		head = "ref: refs/heads/" + base.Branch
		refs = append(refs, textFile{"refs/heads/" + base.Branch, base.Commit + "\n"})
	}
	if origin != "" {
		config += fmt.Sprintf("[remote \"origin\"]\n\turl = \"%s\"\n\tfetch = +refs/heads/*:refs/remotes/origin/*\n", quote(origin))
	}
	if origin != "" && base.Branch != "" {
		config += fmt.Sprintf("[branch \"%[1]s\"]\n\tremote = origin\n\tmerge = \"refs/heads/%[1]s\"\n", quote(base.Branch))
		refs = append(refs,
			textFile{"refs/remotes/origin/" + base.Branch, upstream + "\n"},
			textFile{"refs/remotes/origin/HEAD", "ref: refs/remotes/origin/" + base.Branch + "\n"})
	}
	return append([]textFile{{"HEAD", head + "\n"}, {"config", config}}, refs...)
}

func exportPackFile(path string, out *wire.FileWriter) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer func() { _ = f.Close() }()
	info, err := f.Stat()
	if err != nil {
		return err
	}
	return out.Write(wire.File{Path: ".git/objects/pack/" + info.Name(), Mode: wire.ModeRegular, Size: info.Size()}, f)
}

func (m *Mirror) exportTree(ctx context.Context, commit string, out *wire.FileWriter) error {
	objects, err := m.newReader(ctx)
	if err != nil {
		return err
	}
	defer objects.close()
	return m.walk(ctx, commit, func(f wire.File) error {
		switch f.Mode {
		case modeFolder:
			return nil
		case wire.ModeSubmodule:
			return out.Write(f, nil)
		}
		return objects.read(f.Hash, plumbing.BlobObject, func(size int64, content io.Reader) error {
			f.Size = size
			return out.Write(f, content)
		})
	})
}
