package git

import (
	"context"
	"io"
	"strings"
)

// Pack writes what a mirror that has the commit base lacks of commit.
func (m *Mirror) Pack(ctx context.Context, base, commit string, w io.Writer) error {
	if err := checkCommits(base, commit); err != nil {
		return err
	}
	return m.own.run(ctx, strings.NewReader(commit+"\n^"+base+"\n"), w, "pack-objects", "--revs", "--stdout", "--quiet")
}

// Unpack takes in what Pack wrote, and keeps its commit until the task id is released.
func (m *Mirror) Unpack(ctx context.Context, id, commit string, pack io.Reader) error {
	if err := checkID(id); err != nil {
		return err
	}
	if err := checkCommits(commit); err != nil {
		return err
	}
	unlock, err := m.lock(ctx, id)
	if err != nil {
		return err
	}
	defer unlock()
	if err := m.own.run(ctx, pack, io.Discard, "index-pack", "--stdin"); err != nil {
		return err
	}
	return m.own.run(ctx, nil, nil, "update-ref", taskRefs(id)+commit, commit)
}
