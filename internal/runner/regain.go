package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/google/go-containerregistry/pkg/name"

	"github.com/sluice-run/sluice/integrations/git"
	"github.com/sluice-run/sluice/internal/journal"
	"github.com/sluice-run/sluice/internal/store"
	"github.com/sluice-run/sluice/internal/task"
)

// A task that has come from another host finds nothing in this one's mirror, cache or
// live folder. What it made is in the bucket, and the rest is fetched again by its hash.

const archivesDir = "archives"

func (s *session) moved() bool { return s.book.progress().placement.Epoch > 1 }

var errStranded = task.Permanent(errors.New("the host that it shared with its parent was lost"))

// stranded reports whether the task is a sub-task that has lost its host, which alone
// had the files that it starts from.
func (s *session) stranded() bool {
	links := s.start.Lineage
	return len(links) > 0 && s.start.Cluster && (s.moved() || links[len(links)-1].Queue != s.runner.Queue())
}

// shareArchive must come before the record that names the archive.
func (s *session) shareArchive(ctx context.Context, blob task.Blob) error {
	if blob == (task.Blob{}) {
		return nil
	}
	return s.store.Share(ctx, archivesDir, blob.SHA256)
}

// chain returns the archives that a new sandbox is filled from, in order.
func (p progress) chain() (blobs []task.Blob) {
	if p.setupArchive != nil {
		blobs = append(blobs, *p.setupArchive)
	}
	for _, exit := range p.exits {
		if exit.Archive != nil {
			blobs = append(blobs, *exit.Archive)
		}
	}
	return slices.DeleteFunc(blobs, func(b task.Blob) bool { return b == task.Blob{} })
}

// shareChain makes up for uploads that have failed, since a checkpoint is of no use to
// another host without those before it.
func (s *session) shareChain(ctx context.Context) error {
	var names []string
	for _, blob := range s.book.progress().chain() {
		names = append(names, blob.SHA256)
	}
	return s.store.ShareMissing(ctx, archivesDir, names)
}

func packName(commit string) string { return filepath.Base(commit) + ".pack" }

// shareChange lets any host publish the commit, which may first wait for days.
func (c *setting) shareChange(ctx context.Context, mirror *git.Mirror, commit string) error {
	if c.runner.home.Member() == nil || c.withheld() {
		return nil
	}
	file := c.store.LivePath(packName(commit))
	if err := store.WriteStream(file, func(w io.Writer) error { return mirror.Pack(ctx, c.base().Commit, commit, w) }); err != nil {
		return err
	}
	return errors.Join(c.store.Share(ctx, packName(commit)), os.Remove(file))
}

// regain gets all that a sandbox is made from.
func (s *session) regain(ctx context.Context) error {
	p := s.book.progress()
	if !s.moved() || p.ready {
		return nil
	}
	c, err := s.setting()
	if err != nil {
		return err
	}
	if _, err := c.regainBase(ctx); err != nil {
		return err
	}
	images := p.services
	if p.image != nil {
		images = append([]task.Image{*p.image}, images...)
	}
	for _, image := range images {
		if err := c.regainImage(ctx, image); err != nil {
			return err
		}
	}
	for _, blob := range p.chain() {
		// Without one, the task goes back further.
		if err := s.store.Fetch(ctx, archivesDir, blob.SHA256); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("get a checkpoint from the bucket: %w", err)
		}
	}
	return nil
}

func (c *setting) regainBase(ctx context.Context) (*git.Mirror, error) {
	base := c.base()
	mirror, err := c.mirror(ctx, c.env)
	if err != nil {
		return nil, err
	}
	c.stage("fetch", fmt.Sprintf("Fetch %s at %.12s", c.start.Repo.Location, base.Commit))
	if err := c.book.record(journal.Record{Kind: journal.KindFetch, Action: c.start.Repo.Location, Base: &base}); err != nil {
		return nil, err
	}
	remote, err := c.remote(ctx, (*forge).reader)
	if err != nil {
		return nil, err
	}
	if tags := c.store.ID() + "-tags"; base.Default {
		_, err := mirror.Fetch(ctx, tags, remote)
		if err := errors.Join(err, mirror.Release(ctx, tags)); err != nil {
			return nil, gitError(err)
		}
	}
	_, err = mirror.FetchCommit(ctx, c.store.ID(), remote, base.Commit, cmp.Or(base.Branch, "detached"))
	return mirror, gitError(err)
}

func (c *setting) regainImage(ctx context.Context, had task.Image) error {
	source := c.config.Image(had.Name)
	if ref, err := name.ParseReference(source); err == nil && !filepath.IsAbs(source) {
		source = ref.Context().Digest(had.Digest).String()
	}
	got, err := c.pullFrom(ctx, source, had)
	if err == nil && got.ID != had.ID {
		err = task.Permanent(fmt.Errorf("the image %s is not on this host what it was on the last; run the task again", inert(had.Name)))
	}
	return err
}

// regainChange puts the commit that was checked in this host's mirror.
func (c *setting) regainChange(ctx context.Context, commit string) error {
	if !c.moved() {
		return nil
	}
	mirror, err := c.regainBase(ctx)
	if err != nil {
		return err
	}
	if err := c.store.Fetch(ctx, packName(commit)); err != nil {
		return fmt.Errorf("get the change from the bucket: %w", err)
	}
	pack, err := os.Open(c.store.LivePath(packName(commit)))
	if err != nil {
		return err
	}
	defer pack.Close()
	return mirror.Unpack(ctx, c.store.ID(), commit, pack)
}
