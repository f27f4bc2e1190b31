package git

import (
	"context"
	"errors"
	"strings"
)

// Patch is a commit of a user's own repository, with what it changes.
type Patch struct {
	Commit string
	// Log has the ID, on a line of its own, and the message of the commit and of each that it merges.
	Log string
	// Diff is from its first parent, as Mirror.Diff writes it. It is nil if that is over
	// 64 MiB, or if the repository does not have the parent.
	Diff []byte
}

// ErrNoCommit means that a repository does not have a revision.
var ErrNoCommit = errors.New("there is no such commit")

// ReadPatch reads a revision of the repository at a path. It changes nothing there.
func ReadPatch(ctx context.Context, env []string, dir, revision string) (p Patch, err error) {
	repo, err := findProgram(ctx, env)
	if err != nil {
		return p, err
	}
	// Diffs must come out as they do in a mirror, whatever the user has set.
	repo = repo.in(dir).set("core.quotePath", "true").set("diff.suppressBlankEmpty", "false").set("diff.indentHeuristic", "true").set("log.showSignature", "false")
	if p.Commit, err = repo.output(ctx, "rev-parse", "--quiet", "--verify", "--end-of-options", revision+"^{commit}"); err != nil || checkCommits(p.Commit) != nil {
		return Patch{}, errors.Join(ctx.Err(), ErrNoCommit)
	}
	parents, err := repo.output(ctx, "rev-list", "--no-walk", "--parents", p.Commit, "--")
	if err != nil {
		return p, err
	}
	ids := strings.Fields(parents)
	log := []string{"log", "--max-count=1000", "--format=%H%n%B", p.Commit}
	if len(ids) > 1 {
		log = append(log, "^"+ids[1])
	}
	if p.Log, err = repo.output(ctx, append(log, "--")...); err != nil || len(ids) < 2 {
		return p, err
	}
	diff := &capture{limit: maxOutput}
	if err := repo.run(ctx, nil, diff, append(diffArguments(), ids[1], p.Commit, "--")...); err != nil || diff.over {
		return p, err
	}
	p.Diff = append([]byte{}, diff.kept.Bytes()...)
	return p, nil
}
