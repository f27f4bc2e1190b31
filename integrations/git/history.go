package git

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"strconv"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/object"

	"github.com/sluice-run/sluice/internal/changeset"
)

// Revision is a commit. One that is yet to be written has no ID.
type Revision struct {
	ID, Tree string
	Parents  []string
	// Message has the committer for its author.
	Message
}

// Log returns up to most commits along the first parents of tip, newest first,
// and stops at what any of the known commits has.
func (m *Mirror) Log(ctx context.Context, tip string, most int, known ...string) ([]Revision, error) {
	if err := checkCommits(append([]string{tip}, known...)...); err != nil {
		return nil, err
	}
	ids, err := m.own.output(ctx, append([]string{"rev-list", "--first-parent", "--max-count=" + strconv.Itoa(most), tip, "--not"}, known...)...)
	if err != nil || ids == "" {
		return nil, err
	}
	r, err := m.newReader(ctx)
	if err != nil {
		return nil, err
	}
	defer r.close()
	var log []Revision
	for id := range strings.FieldsSeq(ids) {
		c, err := object.GetCommit(m.newObjectStore(r), plumbing.NewHash(id))
		if err != nil {
			return nil, fmt.Errorf("read the commit %s: %w", id, err)
		}
		rev := Revision{ID: id, Tree: c.TreeHash.String(), Message: Message{c.Message, c.Committer.Name, c.Committer.Email, c.Committer.When}}
		for _, parent := range c.ParentHashes {
			rev.Parents = append(rev.Parents, parent.String())
		}
		log = append(log, rev)
	}
	return log, nil
}

// Revision returns one commit.
func (m *Mirror) Revision(ctx context.Context, commit string) (Revision, error) {
	log, err := m.Log(ctx, commit, 1)
	if err != nil {
		return Revision{}, err
	}
	return log[0], nil
}

// Write stores a commit, and keeps it until the task id is released. The same
// revision always gets the same ID.
func (m *Mirror) Write(ctx context.Context, id string, rev Revision) (string, error) {
	if err := checkID(id); err != nil {
		return "", err
	}
	if err := checkCommits(append([]string{rev.Tree}, rev.Parents...)...); err != nil {
		return "", err
	}
	commit, err := changeset.Store(m.newObjectStore(nil), rev.Tree, rev.Parents, changeset.Message(rev.Message))
	if err != nil {
		return "", err
	}
	unlock, err := m.lock(ctx, id)
	if err != nil {
		return "", err
	}
	defer unlock()
	return commit, m.own.run(ctx, nil, nil, "update-ref", taskRefs(id)+commit, commit)
}

// Apply stores the tree of commit with each difference's New in place, and returns its ID.
func (m *Mirror) Apply(ctx context.Context, commit string, differences []changeset.Difference) (tree string, err error) {
	if err := checkCommits(commit); err != nil {
		return "", err
	}
	r, err := m.newReader(ctx)
	if err != nil {
		return "", err
	}
	defer r.close()
	return changeset.Apply(m.newObjectStore(r), commit, differences)
}

// MergeBase returns the latest commit that two have in common, or "" if there is none.
func (m *Mirror) MergeBase(ctx context.Context, a, b string) (string, error) {
	if err := checkCommits(a, b); err != nil {
		return "", err
	}
	out, err := m.own.output(ctx, "merge-base", a, b)
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.ExitCode() == 1 {
		return "", nil
	}
	return out, err
}
