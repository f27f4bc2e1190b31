package runner

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/sluice-run/sluice/integrations/models"
	"github.com/sluice-run/sluice/internal/config"
	"github.com/sluice-run/sluice/internal/gate"
	"github.com/sluice-run/sluice/internal/lease"
	"github.com/sluice-run/sluice/internal/task"
	"github.com/sluice-run/sluice/policy"
)

func (c *setting) findProviders() ([]config.Provider, error) {
	var providers []config.Provider
	for _, name := range c.file.Providers() {
		provider, err := c.provider(name)
		if err != nil {
			return nil, task.Permanent(err)
		}
		providers = append(providers, provider)
	}
	return providers, nil
}

// provider fails if a key's variable is not set. A file or a command is left for minting.
func (c *setting) provider(name string) (config.Provider, error) {
	p, err := c.config.Provider(name, c.env)
	if err == nil && p.Key != nil && p.Key.Env != "" {
		_, err = c.modelSource(p).Issue(context.Background())
	}
	return p, err
}

func (c *setting) modelSources() []lease.Source {
	var sources []lease.Source
	for _, provider := range c.providers {
		if provider.Key != nil {
			sources = append(sources, c.modelSource(provider))
		}
	}
	return sources
}

func (c *setting) modelSource(p config.Provider) lease.Source {
	return lease.Source{Name: "model:" + p.Name, Scope: "inference at " + p.URL, Issue: func(ctx context.Context) (lease.Grant, error) {
		key, err := p.Key.Resolve(ctx, c.env)
		if err != nil {
			err = fmt.Errorf("there is no key for the model provider %s: %w", p.Name, err)
		}
		return lease.Grant{Secret: key}, task.Permanent(err)
	}}
}

// models lets a step reach model providers, as far as its policy allows.
func (c *setting) models(step int, rules policy.Policy) gate.Protocol {
	return models.Protocol{
		Implied:  c.file.Steps[step].ImpliedProvider(),
		Ledger:   ledger{c, c.file.Steps[step].Name},
		Screened: rules.RestrictsTools(),
		Refusal:  c.book.toolRefusal,
		Provider: func(name string) (config.Provider, *gate.Credential, error) {
			p, err := c.provider(name)
			if err != nil && !slices.Contains(c.file.Providers(), name) {
				err = fmt.Errorf(`the task names no model provider %s; add "model: %[1]s" to its scope`, name)
			}
			if err != nil || p.Key == nil {
				return p, nil, err
			}
			return p, c.credential(c.modelSource(p), p.Header, func(key string) (string, []string) {
				return strings.Replace(p.Template, "{}", key, 1), []string{key}
			}), nil
		},
	}
}
