package config

import (
	"net/textproto"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/sluice-run/sluice/internal/yamlfile"
	"github.com/sluice-run/sluice/internal/yamlfile/schema"
	"github.com/sluice-run/sluice/policy"
)

// Credential is a secret that the gate adds to requests for certain URLs.
type Credential struct {
	// From is the secret, unless OAuth is set. If Expiring, it is JSON with a token and its expiry.
	From     Secret
	Expiring bool
	OAuth    *OAuth
	// Header is a header's canonical name. Template is its value, with {} once
	// where the secret goes.
	Header, Template string
	// Query names a parameter that takes the place of the header.
	Query string
	// Basic makes the secret the password of User or, if that is empty, of the user that came with it.
	Basic bool
	User  string
	// Postgres, unless nil, says where the secret is a password. Then For is empty.
	Postgres *Postgres
	// For is otherwise never empty, and none of its patterns is for every host.
	For []policy.Pattern
	// AWS, unless nil, makes it a role. Then only Repos means anything beside it.
	AWS *AWS
	// MCP, unless empty, keeps it for the MCP server of that name, and from any other request.
	MCP string
	// Repos are those whose triggers may use it. A task from the terminal always may.
	Repos Repos
}

// framingHeaders decide where a request goes or where it ends.
var framingHeaders = []string{"Host", "Content-Length", "Transfer-Encoding", "Connection", "Keep-Alive", "Upgrade", "Te", "Trailer", "Expect"}

const (
	maxHeader   = 4096
	maxPatterns = 1000
	unbound     = `the credential is bound to no URL; add for: ["https://api.example.com/**"]`
)

func (r reader) readCredentials(n yamlfile.Node) {
	names := schema.CredentialNames{}
	for _, entry := range n.Entries() {
		name, _ := names.Add(entry.Key)
		r.Credentials[name] = r.readCredential(entry)
	}
}

func (r reader) readCredential(entry yamlfile.Entry) Credential {
	c := Credential{Header: "Authorization", Template: "Bearer {}"}
	if !entry.Value.IsMap() {
		entry.Key.Failf(`a credential says where its secret is, and never holds it; write "from: {env: NAME}" and "for: [URL]" below its name`)
		return c
	}
	keys := entry.Value.Fields(yamlfile.Fields{
		"from":      func(n yamlfile.Node) { c.From = r.readSecret(n) },
		"token":     func(n yamlfile.Node) { c.From, c.Expiring = r.readToken(n), true },
		"oauth":     func(n yamlfile.Node) { c.OAuth = r.readOAuth(n) },
		"header":    c.readHeader,
		"basic":     c.readBasic,
		"query":     c.readQuery,
		"sensitive": func(n yamlfile.Node) { r.markCredential(entry.Name, n) },
		"postgres":  func(n yamlfile.Node) { c.Postgres = readPostgres(n) },
		"for":       c.readFor,
		"mcp":       func(n yamlfile.Node) { c.MCP, _ = n.Word() },
		"repos":     func(n yamlfile.Node) { c.Repos = readRepos(n) },
		"aws":       func(n yamlfile.Node) { c.AWS = readAWS(n) },
	})
	if keys["aws"] {
		for _, key := range []string{"from", "token", "oauth", "header", "basic", "query", "postgres", "for", "mcp"} {
			if keys[key] {
				entry.Key.Failf(`an AWS role has no use for %q; remove it`, key)
			}
		}
		return c
	}
	for _, choices := range [][]string{{"from", "token", "oauth"}, {"header", "basic", "query"}, {"postgres", "mcp"}} {
		if given := slices.DeleteFunc(choices, func(key string) bool { return !keys[key] }); len(given) > 1 {
			entry.Key.Failf("the credential has both %q and %q; keep one", given[0], given[1])
		}
	}
	if !keys["from"] && !keys["token"] && !keys["oauth"] {
		entry.Key.Failf(`the credential has no secret; add "from: {env: NAME}"`)
	}
	if c.Postgres != nil {
		c.checkPostgres(entry.Key, keys)
	} else if !keys["for"] {
		entry.Key.Failf(unbound)
	}
	return c
}

// Binds reports whether the credential is added to any request for a URL.
func (c Credential) Binds(u policy.URL) bool { return c.MCP == "" && c.IsFor(u) }

// IsFor reports whether the credential may go to a URL.
func (c Credential) IsFor(u policy.URL) bool {
	return slices.ContainsFunc(c.For, func(p policy.Pattern) bool { return p.Match(u) })
}

// Secrets lists what has to be fetched to issue the credential.
func (c Credential) Secrets() (secrets []Secret) {
	if c.AWS != nil {
		return nil
	}
	if c.OAuth == nil {
		return []Secret{c.From}
	}
	for _, secret := range []*Secret{c.OAuth.ClientSecret, c.OAuth.RefreshToken} {
		if secret != nil {
			secrets = append(secrets, *secret)
		}
	}
	return secrets
}

func (r reader) readToken(n yamlfile.Node) Secret {
	secret := r.readSecret(n)
	if secret.Env != "" || secret.Vault != nil {
		n.Failf(`"token" is fetched again before it expires, so it takes a command or a file; for any other secret write "from"`)
	}
	return secret
}

func (c *Credential) readBasic(n yamlfile.Node) {
	c.Basic, c.Template = true, "Basic {}"
	user, _ := n.TextUpTo(maxHeader)
	if strings.ContainsAny(user, ":\r\n") {
		n.Failf(`"basic" is only the user's name, with no colon; the password goes under "from"`)
	}
	c.User = user
}

var parameterName = regexp.MustCompile(`^[\w.-]{1,100}$`)

func (c *Credential) readQuery(n yamlfile.Node) {
	name, ok := n.Word()
	if ok && !parameterName.MatchString(name) {
		n.Failf(`"query" is only the parameter's name; write it like api_key`)
	}
	c.Header, c.Template, c.Query = "", "{}", name
}

// readHeader quotes nothing of the value, in which a secret may have been pasted.
func (c *Credential) readHeader(n yamlfile.Node) {
	text, ok := n.TextUpTo(maxHeader)
	if !ok {
		return
	}
	name, template, _ := strings.Cut(text, ":")
	c.Header, c.Template = textproto.CanonicalMIMEHeaderKey(strings.TrimSpace(name)), strings.TrimSpace(template)
	switch {
	case !httpguts.ValidHeaderFieldName(c.Header) || strings.Count(c.Template, "{}") != 1:
		n.Failf(`"header" needs a name, a colon and {} once in place of the secret; write it like "Authorization: Bearer {}"`)
	case strings.ContainsFunc(c.Template, func(r rune) bool { return r < ' ' || r > '~' }):
		n.Failf(`"header" has a line break, a no-break space or another character outside ASCII; type it again on one line`)
	case slices.Contains(framingHeaders, c.Header):
		n.Failf("the %s header cannot carry a credential; use the one that the service reads, such as Authorization", c.Header)
	}
}

func (c *Credential) readFor(n yamlfile.Node) {
	items := n.List()
	switch {
	case len(items) == 0 && !n.IsMap():
		n.Failf(unbound)
	case len(items) > maxPatterns:
		n.Failf(`"for" has more than %d patterns; join some with wildcards`, maxPatterns)
		return
	}
	for _, item := range items {
		text, ok := item.Word()
		if !ok {
			continue
		}
		switch pattern, err := policy.ParsePattern(text); {
		case err != nil:
			item.Failf("%v", err)
		case pattern.AnyHost():
			item.Failf("a credential for every host could be sent to anyone; name the host")
		default:
			c.For = append(c.For, pattern)
		}
	}
}
