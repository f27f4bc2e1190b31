package git

import (
	"context"
	"io"
	"time"

	"github.com/sluice-run/sluice/internal/changeset"
)

// Message describes a commit. The author is also its committer.
type Message struct {
	Text, AuthorName, AuthorEmail string
	When                          time.Time
}

// Change is a task's commit in the mirror.
type Change struct {
	Commit string
	// Paths lists what differs from the base, sorted.
	Paths []string
}

// Commit builds a child of base from a guest's changeset, and keeps it until
// the task id is released. It returns nil if nothing differs. The same input
// gives the same commit, so it is safe to retry.
func (m *Mirror) Commit(ctx context.Context, id, base string, changes io.Reader, msg Message) (*Change, error) {
	if err := checkID(id); err != nil {
		return nil, err
	}
	if err := checkCommits(base); err != nil {
		return nil, err
	}
	objects, err := m.newReader(ctx)
	if err != nil {
		return nil, err
	}
	defer objects.close()
	commit, err := changeset.Build(m.newObjectStore(objects), base, changes, changeset.Message(msg))
	if err != nil || commit == nil {
		return nil, err
	}
	unlock, err := m.lock(ctx, id)
	if err != nil {
		return nil, err
	}
	defer unlock()
	if err := m.own.run(ctx, nil, nil, "update-ref", taskRefs(id)+commit.ID, commit.ID); err != nil {
		return nil, err
	}
	change := &Change{Commit: commit.ID}
	for _, c := range commit.Changes {
		change.Paths = append(change.Paths, c.Path)
	}
	return change, nil
}

// Diff writes the patch from base to commit, in the form that git apply takes.
// No attribute, filter or external program has a say in it, so a task cannot
// hide a change. Paths that are not plain ASCII are quoted.
func (m *Mirror) Diff(ctx context.Context, base, commit string, w io.Writer) error {
	if err := checkCommits(base, commit); err != nil {
		return err
	}
	return m.own.set("core.quotePath", "true").run(ctx, nil, w, append(diffArguments(), base, commit, "--")...)
}

func diffArguments() []string {
	return []string{"diff-tree", "-r", "--patch", "--binary", "--no-ext-diff", "--no-textconv", "--no-renames", "--ignore-submodules=none"}
}
