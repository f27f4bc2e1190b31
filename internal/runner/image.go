package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"

	"github.com/sluice-run/sluice/internal/config"
	"github.com/sluice-run/sluice/internal/gate"
	"github.com/sluice-run/sluice/internal/journal"
	"github.com/sluice-run/sluice/internal/store"
	"github.com/sluice-run/sluice/internal/task"
	"github.com/sluice-run/sluice/policy"
	"github.com/sluice-run/sluice/sandbox/image"
)

// imageName is empty for the default image.
func (s *session) imageName() string { return cmp.Or(s.start.Image, s.file.Image) }

// startNotes tells an approver what the task file does not show.
func startNotes(start task.Start) []string {
	if start.Image == "" {
		return inputNotes(start.Inputs)
	}
	return append(inputNotes(start.Inputs), "image "+inert(start.Image))
}

// Pull puts the images of the task and of its services in the cache, where they
// stay until the task ends.
func (r *Runner) Pull(ctx context.Context, ref task.Ref) (task.Pulled, error) {
	return placed(ctx, r, ref, func(ctx context.Context, s *session) (task.Pulled, error) {
		c, err := s.setting()
		if err == nil && s.imageName() != "" && s.book.progress().image == nil {
			err = c.pull(ctx, task.Image{Name: s.imageName()})
		}
		for _, service := range s.file.Services {
			if err == nil && s.book.progress().serviceImage(service.Name) == nil {
				if err = c.pull(ctx, task.Image{Name: service.Image, Service: service.Name}); err != nil {
					err = fmt.Errorf("%s, for the service %s: %w", service.Image, service.Name, err)
				}
			}
		}
		if err != nil {
			return task.Pulled{}, err
		}
		p := s.book.progress()
		return task.Pulled{Image: *cmp.Or(p.image, &task.Image{}), Services: p.services, Journal: s.book.head()}, nil
	})
}

// pull records the image that it is given, with its digests.
func (c *setting) pull(ctx context.Context, wanted task.Image) error {
	got, err := c.pullFrom(ctx, c.config.Image(wanted.Name), wanted)
	if err != nil {
		return err
	}
	return c.book.record(journal.Record{Kind: journal.KindImage, Image: &got})
}

func (c *setting) pullFrom(ctx context.Context, source string, wanted task.Image) (task.Image, error) {
	cache, err := store.CacheDir(c.env.Get)
	if err != nil {
		return wanted, task.Permanent(err)
	}
	c.stage("pull", "Pull the image "+inert(source))
	if err := c.book.record(journal.Record{Kind: journal.KindImage, Action: inert(source)}); err != nil {
		return wanted, err
	}
	if err := c.mayPull(source); err != nil {
		return wanted, task.Permanent(err)
	}
	network := gate.NewNetwork(c.route)
	defer network.CloseIdle()
	pulled, digest, err := image.Pull(ctx, cache, image.Request{
		Name: source, Service: wanted.Service != "", Owner: c.store.LivePath(), Transport: network.Downloads(c.underCeiling), Progress: c.note,
		Login: func(ctx context.Context, registry string) (authn.AuthConfig, error) {
			l, err := config.DockerLogin(ctx, c.env, registry)
			return authn.AuthConfig{Username: l.Username, Password: l.Password, IdentityToken: l.IdentityToken, RegistryToken: l.RegistryToken}, task.Permanent(err)
		},
	})
	if err != nil {
		return wanted, err
	}
	c.note("its digest is " + digest)
	if pruned, err := image.Prune(ctx, cache, c.config.CacheSize); err != nil {
		c.warn("the cache could not be pruned: " + err.Error())
	} else if pruned.Size > c.config.CacheSize {
		c.warn(fmt.Sprintf("the cache takes %s, all of it in use, and cache.size is %s", size(pruned.Size), size(c.config.CacheSize)))
	}
	wanted.Digest, wanted.ID = digest, pulled.ID
	return wanted, nil
}

// mayPull judges the request for an image's manifest before any is sent, so that
// the ceiling also holds for an image that is in the cache.
func (c *setting) mayPull(source string) error {
	if filepath.IsAbs(source) {
		return nil
	}
	ref, err := name.ParseReference(source)
	if err != nil {
		return err
	}
	u, err := policy.ParseURL(fmt.Sprintf("https://%s/v2/%s/manifests/%s", ref.Context().RegistryStr(), ref.Context().RepositoryStr(), ref.Identifier()))
	if err != nil {
		return err
	}
	return c.underCeiling("GET", u)
}

// underCeiling judges a request of a pull. The task's own scope has no say, since
// naming the image is the task's consent.
func (c *setting) underCeiling(method string, u policy.URL) error {
	action, err := policy.HTTP(method, u)
	if err != nil || c.config.Ceiling == nil {
		return err
	}
	switch verdict := policy.New(policy.Scope{Otherwise: new(policy.Allow)}).Narrow("operator", *c.config.Ceiling).Judge(action); verdict.Effect {
	case policy.Allow:
		return nil
	case policy.Ask:
		return fmt.Errorf("%s A pull cannot wait for one; allow %s %s://%s%s under `ceiling` in sluice.yml", verdict.Reason, method, u.Scheme(), u.Authority(), u.Path())
	default:
		return errors.New(verdict.Reason)
	}
}

// root returns the image that was pulled, or the zero value for the default one.
func (c *setting) root() (image.Pulled, error) {
	if c.imageName() == "" {
		return image.Pulled{}, nil
	}
	return c.openImage(c.book.progress().image, "the task's image")
}

func (c *setting) openImage(recorded *task.Image, what string) (image.Pulled, error) {
	if recorded == nil {
		return image.Pulled{}, task.Permanent(errors.New(what + " has not been pulled"))
	}
	cache, err := store.CacheDir(c.env.Get)
	if err != nil {
		return image.Pulled{}, task.Permanent(err)
	}
	pulled, err := image.Open(cache, recorded.ID)
	if err != nil {
		return pulled, task.Permanent(fmt.Errorf("%s is gone from the cache (%w); run the task again", what, err))
	}
	return pulled, nil
}

// imageText names the image in a pull request, without the host's folders.
func imageText(shown task.Image) string {
	if filepath.IsAbs(shown.Name) {
		shown.Name = filepath.Base(shown.Name)
	}
	return shown.String()
}
