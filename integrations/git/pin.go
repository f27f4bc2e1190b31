package git

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"sync"
)

// Pin copies HEAD of a local repository into the mirror, and keeps it as the
// base of the task id. Until Release, the same id gets the same base.
//
// With dirty, the base is a further commit, made in the mirror only, that holds
// the changes to tracked files and the untracked files that are not ignored.
// The repository's index, work tree and objects are left as they are.
func (m *Mirror) Pin(ctx context.Context, id string, dirty bool) (Base, error) {
	if !filepath.IsAbs(m.location) {
		return Base{}, permanent("%s is not a local repository", m.location)
	}
	repo := m.user.in(m.location)
	return m.settle(ctx, id, func() (Base, error) {
		// This also stops git from taking a repository above one that has gone.
		if dir, err := top(ctx, repo); err != nil {
			return Base{}, err
		} else if want, _ := filepath.EvalSymlinks(m.location); dir != want {
			return Base{}, permanent("%s is not the top of a git repository", m.location)
		}
		var (
			reading sync.WaitGroup
			work    uncommitted
			unread  error
			tips    func(commit string) bool
		)
		reading.Go(func() {
			work, unread = status(ctx, repo)
			tips = defaultTips(ctx, repo)
		})
		base, err := m.copyHead(ctx, repo)
		if reading.Wait(); err != nil || unread != nil {
			return Base{}, cmp.Or(err, unread)
		}
		base.Uncommitted = slices.Compact(slices.Sorted(slices.Values(slices.Concat(work.gone, work.present))))
		base.Default = tips(base.Commit)
		if !dirty || len(base.Uncommitted) == 0 {
			return base, nil
		}
		commit, err := m.snapshot(ctx, repo, base.Commit, work)
		if err != nil {
			return Base{}, fmt.Errorf("copy the uncommitted files of %s: %w", m.location, err)
		}
		base.Commit, base.Dirty, base.Default = commit, commit != base.Commit, base.Default && commit == base.Commit
		return base, nil
	})
}

func (m *Mirror) copyHead(ctx context.Context, repo program) (Base, error) {
	branch, err := repo.output(ctx, "branch", "--show-current")
	if err != nil {
		return Base{}, err
	}
	commit, err := m.fetch(ctx, m.inside(m.user).set("protocol.file.allow", "always"), m.location, "HEAD")
	if err == nil {
		return Base{Commit: commit, Branch: branch}, nil
	}
	if head, unread := repo.output(ctx, "rev-list", "--max-count=1", "--ignore-missing", "HEAD", "--"); unread == nil && head == "" {
		return Base{}, permanent("%s has no commit on its current branch; make a first commit", m.location)
	}
	if partial, _ := repo.output(ctx, "config", "--get-regexp", `^remote\..*\.promisor$`); partial != "" {
		return Base{}, permanent("%s is a partial clone that lacks some of its history; give its URL instead: %w", m.location, err)
	}
	return Base{}, fmt.Errorf("copy %s: %w", m.location, err)
}

// uncommitted lists the paths that differ from HEAD. One can be in both lists.
type uncommitted struct{ gone, present []string }

func status(ctx context.Context, repo program) (uncommitted, error) {
	var work uncommitted
	if inside, err := repo.output(ctx, "rev-parse", "--is-inside-work-tree"); err != nil || inside != "true" {
		return work, err
	}
	out, err := repo.output(ctx, "status", "--porcelain", "-z", "--no-renames", "--untracked-files=all", "--ignore-submodules=dirty")
	for line := range strings.SplitSeq(out, "\x00") {
		if len(line) < 4 {
			continue
		}
		switch state, path := line[:2], line[3:]; {
		case strings.HasSuffix(path, "/"):
			// An untracked repository inside this one is no file of it.
		case state == "D " || state[1] == 'D' && state != "UD":
			// A file that is no longer tracked is gone even if it is still on
			// disk. Unless it is ignored, it is listed again as untracked.
			work.gone = append(work.gone, path)
		default:
			work.present = append(work.present, path)
		}
	}
	return work, err
}

// snapshot returns a child of head with the uncommitted files, or head if they
// come to no difference. Git reads them with the repository's own settings,
// such as line endings, but has a scratch index and the mirror's objects.
func (m *Mirror) snapshot(ctx context.Context, repo program, head string, work uncommitted) (string, error) {
	scratch, err := m.scratch()
	if err != nil {
		return "", err
	}
	defer discard(scratch)
	git := repo.with("GIT_INDEX_FILE="+filepath.Join(scratch, "index"), "GIT_OBJECT_DIRECTORY="+filepath.Join(m.dir, "objects")).
		set("core.splitIndex", "false").set("core.sparseCheckout", "false").set("index.sparse", "false").set("core.safecrlf", "false")
	update := func(paths []string, flags ...string) error {
		if len(paths) == 0 {
			return nil
		}
		list := strings.NewReader(strings.Join(paths, "\x00") + "\x00")
		return git.run(ctx, list, nil, slices.Concat([]string{"update-index"}, flags, []string{"-z", "--stdin"})...)
	}
	if err := git.run(ctx, nil, nil, "read-tree", "--no-recurse-submodules", head); err != nil {
		return "", err
	}
	if err := update(work.gone, "--force-remove"); err != nil {
		return "", err
	}
	if err := update(work.present, "--add", "--remove", "--replace"); err != nil {
		return "", err
	}
	tree, err := git.output(ctx, "write-tree")
	if err != nil {
		return "", err
	}
	if before, err := m.own.output(ctx, "rev-parse", head+"^{tree}"); err != nil || before == tree {
		return head, err
	}
	return m.own.set("user.name", "Sluice").set("user.email", "sluice@localhost").
		output(ctx, "commit-tree", "-p", head, "-m", "Include uncommitted changes", tree)
}
