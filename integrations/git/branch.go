package git

import (
	"context"
	"strings"

	"github.com/sluice-run/sluice/internal/wire"
)

// defaultTips returns a test of whether a commit is the tip of a local repository's
// default branch, there or as origin was last seen. That branch is the one that
// origin's HEAD names, or else the first there is of main and master.
func defaultTips(ctx context.Context, repo program) func(commit string) bool {
	const origin = "refs/remotes/origin/"
	names := []string{"main", "master"}
	head, _ := repo.output(ctx, "symbolic-ref", "--quiet", origin+"HEAD") // there may be none
	if bare, _ := repo.output(ctx, "rev-parse", "--is-bare-repository"); bare == "true" {
		return func(string) bool { return true } // its HEAD is what names its default branch
	}
	if name, ok := strings.CutPrefix(head, origin); ok {
		names = []string{name}
	}
	for _, name := range names {
		here, _ := repo.output(ctx, "show-ref", "--verify", "--hash", "refs/heads/"+name)
		there, _ := repo.output(ctx, "show-ref", "--verify", "--hash", origin+name)
		if here != "" || there != "" {
			return func(commit string) bool { return commit == here || commit == there }
		}
	}
	return func(string) bool { return false }
}

// Files visits each file and submodule of a commit, in git's order. They have no Size.
func (m *Mirror) Files(ctx context.Context, commit string, visit func(wire.File)) error {
	if err := checkCommits(commit); err != nil {
		return err
	}
	if err := m.checkTree(ctx, commit); err != nil {
		return err
	}
	return m.walk(ctx, commit, func(f wire.File) error {
		if f.Mode != modeFolder {
			visit(f)
		}
		return nil
	})
}
