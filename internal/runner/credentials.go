package runner

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"strings"
	"time"

	"github.com/sluice-run/sluice/integrations/oauth"
	"github.com/sluice-run/sluice/internal/config"
	"github.com/sluice-run/sluice/internal/gate"
	"github.com/sluice-run/sluice/internal/lease"
	"github.com/sluice-run/sluice/internal/task"
	"github.com/sluice-run/sluice/internal/vault"
	"github.com/sluice-run/sluice/policy"
)

// source is where the operator's credential of that name comes from.
func (c *setting) source(name string) lease.Source {
	credential := c.config.Credentials[name]
	if credential.AWS != nil {
		return c.awsSource(name)
	}
	var scope []string
	for _, pattern := range credential.For {
		scope = append(scope, pattern.String())
	}
	if credential.Postgres != nil {
		scope = append(scope, postgresScope(*credential.Postgres))
	}
	return lease.Source{Name: name, Scope: strings.Join(scope, " "), Issue: func(ctx context.Context) (lease.Grant, error) {
		if credential.OAuth != nil {
			return c.issueOAuth(ctx, credential.OAuth)
		}
		grant, err := c.issue(ctx, credential.From)
		if err != nil || !credential.Expiring {
			return grant, err
		}
		token, err := oauth.Parse(grant.Secret, time.Now())
		return lease.Grant{Secret: token.Value, Expires: token.Expires}, task.Permanent(err)
	}}
}

// issue fetches a secret. Only one from Vault can be renewed or revoked.
func (c *setting) issue(ctx context.Context, from config.Secret) (lease.Grant, error) {
	if from.Vault == nil {
		secret, err := from.Resolve(ctx, c.env)
		return lease.Grant{Secret: secret}, task.Permanent(err)
	}
	secret, route, err := from.Vault.Read(ctx, c.env, map[string]string{"task": c.store.ID(), "requester": c.start.Requester})
	grant := lease.Grant{Secret: secret.Value, User: secret.User, Expires: secret.Expires}
	if secret.Lease != nil {
		grant.Renewable, grant.Issuer = true, issuer{Route: route, Vault: secret.Lease}.sealed()
	}
	return grant, vaultError(err)
}

func vaultError(err error) error {
	if vault.Permanent(err) {
		return task.Permanent(err)
	}
	return err
}

func (c *setting) issueOAuth(ctx context.Context, settings *config.OAuth) (lease.Grant, error) {
	route := c.route
	route.Private = true
	network := gate.NewNetwork(route)
	defer network.CloseIdle()
	client := oauth.Client{
		TokenURL: settings.TokenURL, RevokeURL: settings.RevokeURL, ID: settings.ClientID,
		Scopes: settings.Scopes, Audience: settings.Audience, HTTP: network.Client(),
	}
	var token oauth.Token
	var err error
	if settings.ClientSecret != nil {
		if client.Secret, err = settings.ClientSecret.Resolve(ctx, c.env); err != nil {
			return lease.Grant{}, task.Permanent(err)
		}
	}
	if settings.RefreshToken != nil {
		token, err = c.refresh(ctx, client, *settings.RefreshToken)
	} else {
		token, err = client.Token(ctx, "")
	}
	if errors.Is(err, oauth.ErrRefused) {
		err = task.Permanent(err)
	}
	grant := lease.Grant{Secret: token.Value, Expires: token.Expires}
	if client.RevokeURL != "" {
		grant.Issuer = issuer{Route: route, OAuth: &client}.sealed()
	}
	return grant, err
}

// refresh uses the newest refresh token that descends from the operator's. Many
// servers give a new one each time, and take a second use of the old one for theft.
func (c *setting) refresh(ctx context.Context, client oauth.Client, from config.Secret) (oauth.Token, error) {
	first, err := from.Resolve(ctx, c.env)
	if err != nil {
		return oauth.Token{}, task.Permanent(err)
	}
	var token oauth.Token
	err = c.runner.home.ReplaceSecret(ctx, "refresh-"+digestOf(client.TokenURL, client.ID, first), func(kept []byte) (next []byte, err error) {
		latest := cmp.Or(string(kept), first)
		if token, err = client.Token(ctx, latest); err == nil && token.Refresh != latest {
			next = []byte(token.Refresh)
		}
		return next, err
	})
	return token, err
}

// binding adds an operator's credential to the URLs that it is for.
type binding struct {
	settings   config.Credential
	credential *gate.Credential
}

func (c *setting) binding(name string) binding {
	settings, source := c.config.Credentials[name], c.source(name)
	return binding{settings: settings, credential: &gate.Credential{
		Name: name, Scope: source.Scope, Header: settings.Header, Query: settings.Query,
		Value: func(ctx context.Context) (string, []string, error) {
			grant, err := c.keeper.Grant(ctx, source)
			value := grant.Secret
			if settings.Basic {
				value = base64.StdEncoding.EncodeToString([]byte(cmp.Or(settings.User, grant.User) + ":" + value))
			}
			return strings.Replace(settings.Template, "{}", value, 1), []string{grant.Secret, value}, err
		},
	}}
}

func (b binding) Claim(_ string, u policy.URL) gate.Claim {
	if b.settings.Binds(u) {
		return gate.Claim{Credential: b.credential}
	}
	return gate.Claim{}
}
