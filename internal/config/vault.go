package config

import (
	"cmp"
	"context"
	"errors"
	"regexp"
	"slices"
	"strings"

	"github.com/sluice-run/sluice/internal/gate"
	"github.com/sluice-run/sluice/internal/vault"
	"github.com/sluice-run/sluice/internal/yamlfile"
)

// Vault is where {vault: …} secrets come from.
type Vault struct {
	// URL is empty if the shell's VAULT_ADDR applies.
	URL, Namespace string
	// With neither Token nor AppRole, the shell's VAULT_TOKEN applies.
	Token   *Secret
	AppRole *AppRole
}

// login is the secret with which Sluice proves itself.
func (v Vault) login() Secret {
	if v.AppRole != nil {
		return v.AppRole.SecretID
	}
	return *cmp.Or(v.Token, &Secret{Env: "VAULT_TOKEN"})
}

func (v Vault) server(env Env) vault.Server {
	return vault.Server{URL: cmp.Or(v.URL, env.Get("VAULT_ADDR")), Namespace: cmp.Or(v.Namespace, env.Get("VAULT_NAMESPACE"))}
}

// AppRole is a login that gives a new token each time.
type AppRole struct {
	Mount, RoleID string
	SecretID      Secret
}

// VaultSecret is a field of a secret in Vault.
type VaultSecret struct {
	// Field may be empty.
	Path, Field string
	// in is the file that named it, which says how to reach Vault.
	in *Config
}

func (r reader) readVault(n yamlfile.Node) {
	v := &r.Vault
	keys := n.Fields(yamlfile.Fields{
		"url":       func(n yamlfile.Node) { v.URL = readServiceURL(n) },
		"namespace": func(n yamlfile.Node) { v.Namespace = readVaultPath(n) },
		"token":     func(n yamlfile.Node) { v.Token = new(r.readLocalSecret(n)) },
		"approle":   func(n yamlfile.Node) { v.AppRole = r.readAppRole(n) },
	})
	if keys["token"] && keys["approle"] {
		n.Failf(`"vault" has both "token" and "approle"; keep one`)
	}
}

func (r reader) readAppRole(n yamlfile.Node) *AppRole {
	role := &AppRole{Mount: "approle"}
	keys := n.Fields(yamlfile.Fields{
		"mount":     func(n yamlfile.Node) { role.Mount = readVaultPath(n) },
		"role_id":   func(n yamlfile.Node) { role.RoleID, _ = n.Word() },
		"secret_id": func(n yamlfile.Node) { role.SecretID = r.readLocalSecret(n) },
	})
	if !keys["role_id"] || !keys["secret_id"] {
		n.Failf(`"approle" needs both parts; write it like {role_id: ID, secret_id: {file: PATH}}`)
	}
	return role
}

// readLocalSecret reads a secret that is needed on the way to Vault.
func (r reader) readLocalSecret(n yamlfile.Node) Secret {
	secret := r.readSecret(n)
	if secret.Vault != nil {
		n.Failf("%s is needed to reach Vault, so it cannot come from there; use env, file or command", n.Name())
	}
	return secret
}

var vaultPath = regexp.MustCompile(`^[\w.@=+:/-]+$`)

func cleanVaultPath(text string) (string, bool) {
	text = strings.Trim(text, "/")
	segments := strings.Split(text, "/")
	return text, len(text) <= 1000 && vaultPath.MatchString(text) && !slices.Contains(segments, "..") && !slices.Contains(segments, ".")
}

func readVaultPath(n yamlfile.Node) string {
	text, given := n.Word()
	path, ok := cleanVaultPath(text)
	if given && !ok {
		n.Failf("%s is not a path in Vault; write it like team/web", n.Name())
	}
	return path
}

// readVaultSecret quotes nothing, since a token may have been pasted there.
func (r reader) readVaultSecret(n yamlfile.Node) *VaultSecret {
	text, given := n.Word()
	text, field, _ := strings.Cut(text, "#")
	path, ok := cleanVaultPath(text)
	if given && (!ok || !strings.Contains(path, "/")) {
		n.Failf(`"vault" takes a secret's path and field; write it like {vault: "secret/data/billing#token"}`)
	}
	return &VaultSecret{Path: strings.TrimPrefix(path, "v1/"), Field: field, in: r.Config}
}

// Read returns the secret with its lease, which the caller must revoke, and the way
// to Vault. The metadata goes into Vault's audit log.
func (s *VaultSecret) Read(ctx context.Context, env Env, metadata map[string]string) (vault.Secret, gate.Route, error) {
	settings := s.in.Vault
	route, err := s.in.Route(ctx, env)
	if err != nil {
		return vault.Secret{}, route, err
	}
	server := settings.server(env)
	if server.URL == "" {
		return vault.Secret{}, route, vault.Unfit(errors.New("there is no address for Vault; set vault.url in sluice.yml, or VAULT_ADDR"))
	}
	var login vault.Login
	if role := settings.AppRole; role != nil {
		login.Mount, login.RoleID = role.Mount, role.RoleID
		login.SecretID, err = settings.login().Resolve(ctx, env)
	} else {
		login.Token, err = settings.login().Resolve(ctx, env)
	}
	if err != nil {
		return vault.Secret{}, route, vault.Unfit(err)
	}
	network := gate.NewNetwork(route)
	defer network.CloseIdle()
	server.HTTP = network.Client()
	secret, err := server.Read(ctx, login, s.Path, s.Field, metadata)
	return secret, route, err
}

// static is for what has no task whose end would revoke a lease.
func (s *VaultSecret) static(ctx context.Context, env Env) (string, error) {
	secret, _, err := s.Read(ctx, env, nil)
	if secret.Lease != nil {
		return "", errors.Join(errors.New("the secret at "+s.Path+" is dynamic, which only those under `credentials` may be; keep this one in a KV store"), secret.Lease.Revoke(ctx))
	}
	return secret.Value, err
}

// Sources returns the secret with those that it takes to get it.
func (s Secret) Sources() []Secret {
	if s.Vault == nil {
		return []Secret{s}
	}
	return []Secret{s.Vault.in.Vault.login(), {Env: "VAULT_ADDR"}, {Env: "VAULT_NAMESPACE"}}
}
