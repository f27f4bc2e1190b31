package runner

import (
	"context"
	"fmt"

	"github.com/sluice-run/sluice/integrations/mcp"
	"github.com/sluice-run/sluice/internal/config"
	"github.com/sluice-run/sluice/internal/gate"
	"github.com/sluice-run/sluice/internal/lease"
	"github.com/sluice-run/sluice/internal/task"
	"github.com/sluice-run/sluice/policy"
)

// setting is a task under the operator's file as it is at one moment. Each
// stage makes its own, so a changed ceiling applies from the next stage on.
type setting struct {
	*session
	config *config.Config
	env    config.Env
	route  gate.Route
	keeper *lease.Keeper
	// providers are those of the models that the task names.
	providers []config.Provider
	// forge is nil unless the task ends in a pull request.
	forge *forge
	scout *scout
}

func (s *session) setting() (*setting, error) {
	cfg, env, err := s.configuration()
	if err != nil {
		return nil, err
	}
	keeper, err := s.leases()
	if err != nil {
		return nil, err
	}
	if own := s.file.Approvals.Expire; own > 0 {
		cfg.Expire = min(cfg.Expire, own)
	}
	s.expire.Store(int64(cfg.Expire))
	c := &setting{session: s, config: cfg, env: env, keeper: keeper}
	if err := c.reachOut(); err != nil {
		return nil, err
	}
	if err := cfg.MayUse(s.start, s.file.Credentials); err != nil {
		return nil, task.Permanent(err)
	}
	for _, name := range s.file.Credentials {
		if _, ok := cfg.Credentials[name]; !ok {
			return nil, task.Permanent(fmt.Errorf("the task uses the credential %s, which is not under `credentials` in sluice.yml", name))
		}
	}
	if err := mcp.Check(s.file, cfg); err != nil {
		return nil, task.Permanent(err)
	}
	if c.providers, err = c.findProviders(); err != nil {
		return nil, err
	}
	if planned := s.book.progress().github; planned != "" {
		if c.forge = c.findForge(); c.forge == nil || c.forge.repo.String() != planned {
			return nil, task.Permanent(fmt.Errorf("github.url in sluice.yml changed while the task ran, and %s is not on it", s.start.Repo.Location))
		}
	}
	c.scout = c.newScout()
	return c, nil
}

// sources lists the credentials that the task holds while it runs.
func (c *setting) sources() []lease.Source {
	var sources []lease.Source
	if c.forge != nil {
		sources = append(sources, c.forge.reader())
	}
	for _, name := range c.file.Credentials {
		sources = append(sources, c.source(name))
	}
	return append(sources, c.modelSources()...)
}

func (c *setting) mint(ctx context.Context) error {
	for _, source := range c.sources() {
		if _, err := c.keeper.Secret(ctx, source); err != nil {
			return err
		}
	}
	return nil
}

// rules returns what governs the sandbox during a step.
func (c *setting) rules(step int) *gate.Rules {
	rules := &gate.Rules{
		Step:       c.file.Steps[step].Name,
		Policy:     c.file.Policy(c.config.Ceiling, step),
		Protocols:  []gate.Protocol{plainRepository(c.start.Repo.Location)},
		Network:    gate.NewNetwork(c.route),
		Registries: c.config.Packages,
		Tunnel:     c.claimTunnel,
		Flow:       flow{c},
		Sent:       c.book.sentBy(c.file.Steps[step].Name),
	}
	rules.Hint = c.hint(step)
	rules.Access = func(request string, action policy.Action) string { return c.book.access(rules.Policy, request, action) }
	rules.Watch, rules.Review = lookout{c.book}, c.reviewTools(rules.Step, rules.Policy)
	if c.scout.own != "" {
		rules.Protocols = nil
	}
	rules.Protocols = append(rules.Protocols, droppedServers(c.file.Dropped), c.mcpProtocol(step, rules.Network))
	rules.Protocols = append(rules.Protocols, toolbox{c.hostTools(step), step, rules.Policy})
	rules.Protocols = append(rules.Protocols, c.models(step, rules.Policy))
	rules.Protocols = append(rules.Protocols, c.awsProtocols()...)
	for _, name := range c.file.Credentials {
		rules.Protocols = append(rules.Protocols, c.binding(name))
	}
	// It takes its requests, so it comes after the operator's credentials.
	rules.Protocols = append(rules.Protocols, hub{c.scout, rules.Policy})
	return rules
}

// credential lets the gate draw on a lease.
func (c *setting) credential(source lease.Source, header string, render func(secret string) (string, []string)) *gate.Credential {
	return &gate.Credential{
		Name: source.Name, Scope: source.Scope, Header: header,
		Value: func(ctx context.Context) (string, []string, error) {
			secret, err := c.keeper.Secret(ctx, source)
			if err != nil {
				return "", nil, err
			}
			value, forms := render(secret)
			return value, forms, nil
		},
	}
}
