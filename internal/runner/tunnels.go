package runner

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/url"
	"slices"
	"strings"

	"github.com/sluice-run/sluice/integrations/mcp"
	"github.com/sluice-run/sluice/integrations/postgres"
	"github.com/sluice-run/sluice/internal/config"
	"github.com/sluice-run/sluice/internal/gate"
	"github.com/sluice-run/sluice/policy"
)

// claimTunnel says what the task knows of a tunnel's server.
func (c *setting) claimTunnel(server policy.URL) gate.TunnelClaim {
	if refusal := c.keptFromTunnels(server); refusal != "" {
		return gate.TunnelClaim{Refusal: refusal}
	}
	for _, name := range c.file.Credentials {
		if settings := c.config.Credentials[name].Postgres; settings != nil {
			if bound, _ := settings.Tunnel.Tunnel(); bound == server {
				return gate.TunnelClaim{Login: c.postgresLogin(name, *settings)}
			}
		}
	}
	return gate.TunnelClaim{}
}

// keptFromTunnels says why the gate must see what goes to a server, or returns "".
func (c *setting) keptFromTunnels(server policy.URL) string {
	// Git also pushes over SSH and a protocol of its own, on any port, and GitHub has a name for that.
	for _, location := range []string{c.start.Repo.Location, c.config.GitHub.URL, c.config.GitHub.API} {
		if host := gitHost(location); host != "" && (server.Host() == host || server.Host() == "ssh."+host) {
			return "a tunnel to the repository's host could carry a push, and changes leave only by publishing"
		}
	}
	if refusal := cmp.Or(mcp.Kept(c.file.MCP, server.Host()), droppedServers(c.file.Dropped).refusal(server.Host())); refusal != "" {
		return refusal
	}
	var bases []string
	for _, provider := range c.providers {
		bases = append(bases, provider.URL)
	}
	for _, addresses := range c.config.Packages {
		for _, address := range addresses {
			bases = append(bases, address.String())
		}
	}
	if slices.ContainsFunc(bases, func(base string) bool {
		u, err := policy.ParseURL(base)
		return err == nil && u.Host() == server.Host() && u.Port() == server.Port()
	}) {
		return "that is a model provider or a package registry, whose requests the gate reads; use a model or packages rule"
	}
	return ""
}

// gitHost returns the host in a URL or in user@host:path, and "" for a folder.
func gitHost(location string) string {
	if before, _, ok := strings.Cut(location, ":"); ok && !strings.Contains(location, "://") {
		location = "ssh://" + before
	}
	u, err := url.Parse(location)
	if err != nil {
		return ""
	}
	host, _ := policy.ParseHost(u.Hostname())
	return host
}

func (c *setting) postgresLogin(name string, settings config.Postgres) *gate.Login {
	source := c.source(name)
	return &gate.Login{Name: name, Scope: source.Scope, Perform: func(ctx context.Context, guest io.ReadWriter, server net.Conn, secure func(net.Conn) (*tls.Conn, error)) (net.Conn, error) {
		grant, err := c.keeper.Grant(ctx, source)
		if err != nil {
			return nil, err
		}
		login := postgres.Login{User: cmp.Or(settings.User, grant.User), Password: grant.Secret, Database: settings.Database}
		if login.User == "" {
			return nil, fmt.Errorf("the secret of credential %s came with no user; add `user` under its `postgres` in sluice.yml", name)
		}
		if settings.TLS {
			login.Secure = secure
		}
		return login.Perform(ctx, guest, server)
	}}
}

// postgresScope says what a credential for PostgreSQL opens.
func postgresScope(settings config.Postgres) string {
	scope := strings.Replace(settings.Tunnel.String(), "tcp: ", "postgres://", 1)
	if settings.User != "" {
		scope = strings.Replace(scope, "//", "//"+settings.User+"@", 1)
	}
	return strings.TrimSuffix(scope+"/"+settings.Database, "/")
}
