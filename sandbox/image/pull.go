package image

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"

	"github.com/sluice-run/sluice/internal/flock"
	"github.com/sluice-run/sluice/internal/store"
	"github.com/sluice-run/sluice/internal/task"
	"github.com/sluice-run/sluice/sandbox"
	"github.com/sluice-run/sluice/sandbox/image/internal/origin"
)

const (
	// pulledDir has a folder for each image, named by its ID. Its number changes
	// with the way that images are converted.
	pulledDir  = "pulled"
	pulledForm = "2-"
	pulledFile = "image.json"
	treeName   = "tree"
)

// Request asks for an image.
type Request struct {
	// Name is a registry reference, or the absolute path of an OCI layout or an archive.
	Name string
	// Owner is a folder. The image stays in the cache for as long as that exists.
	Owner string
	// Transport carries every request to a registry, and Login is asked for the
	// credentials to one. A path needs neither.
	Transport http.RoundTripper
	Login     func(ctx context.Context, registry string) (authn.AuthConfig, error)
	// Service says that no step is to run in it, so it needs no shell.
	Service bool
	// Progress gets a line now and then.
	Progress func(string)
}

// Pulled is an image in the cache.
type Pulled struct {
	// ID is the digest of its configuration.
	ID string
	// Disk is the path of an ext4 filesystem, and Tree that of a folder with the same files.
	Disk, Tree string
	// Env is its ENV, as KEY=value.
	Env     []string
	Process Process

	unfit string
}

// Process is how an image says that it is to be run.
type Process struct {
	Entrypoint []string `json:"entrypoint,omitempty"`
	Cmd        []string `json:"cmd,omitempty"`
	User       string   `json:"user,omitempty"`
	WorkingDir string   `json:"dir,omitempty"`
	// ExposedPorts has keys such as "5432/tcp".
	ExposedPorts map[string]struct{} `json:"ports,omitempty"`
}

// suits takes the reason that steps cannot run in an image, if there is one.
func (r Request) suits(unfit string) error {
	if unfit == "" || r.Service {
		return nil
	}
	return task.Permanent(errors.New(unfit))
}

// Image returns it in the form that drivers take.
func (p Pulled) Image() sandbox.Image { return sandbox.Image{Disk: p.Disk, Tree: p.Tree} }

// description is an image's file. It has no paths, so that a cache can be moved.
type description struct {
	// Name is the one that it was first pulled by.
	Name    string   `json:"name"`
	Disk    string   `json:"disk"`
	Env     []string `json:"env,omitempty"`
	Size    int64    `json:"size"`
	Process Process  `json:"process,omitzero"`
	// Unfit says why no step can run in it.
	Unfit string `json:"unfit,omitempty"`
}

func pulledPath(cache, id string) string {
	return filepath.Join(cache, pulledDir, pulledForm+strings.TrimPrefix(id, "sha256:"))
}

// Open returns an image that Pull has put in the cache.
func Open(cache, id string) (Pulled, error) {
	dir := pulledPath(cache, id)
	d, err := store.ReadJSON[description](filepath.Join(dir, pulledFile))
	if err != nil {
		return Pulled{}, err
	}
	p := Pulled{ID: id, Disk: filepath.Join(dir, d.Disk), Tree: filepath.Join(dir, treeName), Env: d.Env, Process: d.Process, unfit: d.Unfit}
	return p, present(p.Disk, p.Tree)
}

// Pull puts an image for linux/amd64 in the cache, unless it is there, and returns
// it with the digest that its name stood for. It needs no privileges, and for a
// digest that it has pulled from that repository before, no network. Any number
// of processes may pull at once.
func Pull(ctx context.Context, cache string, r Request) (pulled Pulled, digest string, err error) {
	if r.Progress == nil {
		r.Progress = func(string) {}
	}
	if pulled, digest, err = r.pull(ctx, cache); err == nil {
		err = r.suits(pulled.unfit)
	}
	return pulled, digest, err
}

func (r Request) pull(ctx context.Context, cache string) (pulled Pulled, digest string, err error) {
	if filepath.IsAbs(r.Name) {
		err = origin.Local(r.Name, func(found origin.Image) (err error) {
			digest = found.Digest
			pulled, err = r.keep(ctx, cache, found.ID, r.layers(ctx, found))
			return err
		})
		return pulled, digest, err
	}
	ref, err := name.ParseReference(r.Name)
	if err != nil || r.Transport == nil || r.Login == nil {
		return pulled, "", task.Permanent(errors.Join(err, errors.New("a pull needs a reference, a transport and a login")))
	}
	// A marker in an image's folder says that a digest in a repository leads to it.
	marker := func(digest string) string {
		return fmt.Sprintf("from-%x", sha256.Sum256([]byte(ref.Context().Name()+"@"+digest)))
	}
	if pinned, ok := ref.(name.Digest); ok {
		if pulled, ok := r.marked(ctx, cache, marker(pinned.DigestStr())); ok {
			return pulled, pinned.DigestStr(), nil
		}
	}
	login, err := r.Login(ctx, ref.Context().RegistryStr())
	if err != nil {
		return pulled, "", err
	}
	if digest, ok := origin.Peek(ctx, ref, r.Transport, login); ok {
		if pulled, ok := r.marked(ctx, cache, marker(digest)); ok {
			return pulled, digest, nil
		}
	}
	found, err := origin.Remote(ctx, ref, r.Transport, login)
	if err != nil {
		return pulled, "", err
	}
	if pulled, err = r.keep(ctx, cache, found.ID, r.layers(ctx, found)); err != nil {
		return pulled, "", err
	}
	return pulled, found.Digest, store.WriteFile(filepath.Join(pulledPath(cache, found.ID), marker(found.Digest)), nil)
}

func (r Request) marked(ctx context.Context, cache, marker string) (Pulled, bool) {
	entries, _ := os.ReadDir(filepath.Join(cache, pulledDir)) // without it, nothing is cached
	for _, entry := range entries {
		if hex, ok := strings.CutPrefix(entry.Name(), pulledForm); ok && present(filepath.Join(pulledPath(cache, hex), marker)) == nil {
			pulled, err := r.cached(ctx, cache, "sha256:"+hex)
			return pulled, err == nil
		}
	}
	return Pulled{}, false
}

// cached pins an image before it looks, so what it finds cannot be pruned.
func (r Request) cached(ctx context.Context, cache, id string) (Pulled, error) {
	if err := pin(ctx, cache, r.Owner, pulledPath(cache, id)); err != nil {
		return Pulled{}, err
	}
	pulled, err := Open(cache, id)
	if err == nil {
		r.Progress("it is in the cache")
	}
	return pulled, err
}

// keep returns the image with an ID, which fill makes if the cache lacks it.
func (r Request) keep(ctx context.Context, cache, id string, fill filler) (Pulled, error) {
	if pulled, err := r.cached(ctx, cache, id); err == nil {
		return pulled, nil
	}
	if err := os.MkdirAll(filepath.Join(cache, pulledDir), 0o700); err != nil {
		return Pulled{}, err
	}
	// A lock's file is never removed, so images share a fixed number of them.
	work := filepath.Join(cache, pulledDir, workPrefix+strings.TrimPrefix(id, "sha256:")[:2])
	lock, free := tryLock(work + lockSuffix)
	if !free {
		r.Progress("waiting for another task's pull")
		var err error
		if lock, err = flock.File(ctx, work+lockSuffix, flock.Exclusive); err != nil {
			return Pulled{}, err
		}
	}
	defer lock.Close()
	if pulled, err := r.cached(ctx, cache, id); err == nil {
		return pulled, nil
	}
	final := pulledPath(cache, id)
	if err := errors.Join(pin(ctx, cache, r.Owner, final), os.RemoveAll(work), os.Mkdir(work, 0o700)); err != nil {
		return Pulled{}, err
	}
	defer os.RemoveAll(work) //nolint:errcheck // a prune tries again
	if err := r.convert(ctx, fill, work); err != nil {
		return Pulled{}, err
	}
	// Whatever is there could not be opened.
	if err := errors.Join(os.RemoveAll(final), os.Rename(work, final)); err != nil {
		return Pulled{}, err
	}
	return Open(cache, id)
}

func present(paths ...string) error {
	for _, path := range paths {
		if _, err := os.Stat(path); err != nil {
			return err
		}
	}
	return nil
}
