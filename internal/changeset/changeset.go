// Package changeset turns what a guest says it changed into a git commit.
//
// The guest is hostile. Its stream is bounded and checked as a whole, and the
// commit is built from objects alone: nothing is checked out, and nothing in
// the stream is read as configuration.
package changeset

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/object"
	"github.com/go-git/go-git/v5/plumbing/storer"

	"github.com/sluice-run/sluice/internal/wire"
)

// ErrRefused is wrapped by every error that is the changeset's own fault.
// Building the same changeset again cannot succeed.
var ErrRefused = errors.New("the changeset is refused")

// The limits of one changeset.
const (
	MaxFileSize  = 100_000_000 // bytes in one file
	MaxTotalSize = 256 << 20   // bytes in all files
	MaxPaths     = 20_000      // entries, deletions included
	MaxFolders   = 40_000      // folders on the way to those entries
	MaxDepth     = 128         // components in one path
	MaxName      = 255         // bytes in one component
	MaxMessage   = 1 << 20     // bytes in the commit's message and author together
)

// Change is one path that differs from the base.
type Change struct {
	Path string
	// Mode is wire.ModeDeleted for a deletion, whose Hash and Size are zero.
	Mode wire.Mode
	// Hash is computed from the content. The guest's claim is not used.
	Hash plumbing.Hash
	Size int64
}

// Commit is a commit that Build has stored.
type Commit struct {
	ID string
	// Tree is the ID of the commit's tree.
	Tree string
	// Changes holds the real differences from the base, sorted by path.
	Changes []Change
}

// Message describes a commit. The author is also its committer.
type Message struct {
	Text, AuthorName, AuthorEmail string
	When                          time.Time
}

// Build reads a wire file stream of differences from the commit base, in any
// order, and stores a child of base that has them. It returns nil if nothing
// differs. The same input always gives the same ID.
//
// Nothing is stored until the whole set is known to be valid, so the contents
// are held in memory meanwhile. Only the trees on changed paths are read.
func Build(objects storer.EncodedObjectStorer, base string, stream io.Reader, msg Message) (*Commit, error) {
	if !plumbing.IsHash(base) {
		return nil, fmt.Errorf("the base %.80q is not a full commit ID", base)
	}
	commit, err := describe(msg)
	if err != nil {
		return nil, err
	}
	entries, err := read(stream)
	if err != nil {
		return nil, err
	}
	parent, err := object.GetCommit(objects, plumbing.NewHash(base))
	if err != nil {
		return nil, fmt.Errorf("read the base commit %s: %w", base, err)
	}
	tree := newEditor(objects, parent.TreeHash)
	if entries, err = tree.apply(entries); err != nil || len(entries) == 0 {
		return nil, err
	}

	changes := make([]Change, len(entries))
	for i, e := range entries {
		changes[i] = e.Change
		if err := e.store(objects); err != nil {
			return nil, fmt.Errorf("store %q: %w", e.Path, err)
		}
	}
	if commit.TreeHash, err = tree.store(); err != nil {
		return nil, fmt.Errorf("store a tree: %w", err)
	}
	commit.ParentHashes = []plumbing.Hash{parent.Hash}
	id, err := store(objects, commit)
	if err != nil {
		return nil, fmt.Errorf("store the commit: %w", err)
	}
	return &Commit{ID: id.String(), Tree: commit.TreeHash.String(), Changes: changes}, nil
}

// describe starts a commit from msg. Like git, it drops the characters that
// would end a name or an address early and so start a header of their own.
func describe(msg Message) (*object.Commit, error) {
	if len(msg.Text)+len(msg.AuthorName)+len(msg.AuthorEmail) > MaxMessage {
		return nil, refuse("its commit message is over %d bytes; shorten it", MaxMessage)
	}
	plain := strings.NewReplacer("<", "", ">", "", "\n", "", "\r", "", "\x00", "")
	author := object.Signature{
		Name:  strings.TrimSpace(plain.Replace(msg.AuthorName)),
		Email: strings.TrimSpace(plain.Replace(msg.AuthorEmail)),
		When:  msg.When.UTC(),
	}
	text := strings.TrimSpace(strings.ReplaceAll(msg.Text, "\x00", ""))
	if text == "" || author.Name == "" {
		return nil, refuse("its commit needs a message and an author's name")
	}
	return &object.Commit{Author: author, Committer: author, Message: text + "\n"}, nil
}

func store(objects storer.EncodedObjectStorer, o object.Object) (plumbing.Hash, error) {
	encoded := objects.NewEncodedObject()
	if err := o.Encode(encoded); err != nil {
		return plumbing.ZeroHash, err
	}
	return objects.SetEncodedObject(encoded)
}

func refuse(format string, args ...any) error {
	return fmt.Errorf("%w: %w", ErrRefused, fmt.Errorf(format, args...))
}
