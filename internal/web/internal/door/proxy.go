package door

import (
	"context"
	"fmt"
	"net/http"
	"strings"
)

const (
	// SecretHeader carries the secret, for a proxy that does not send it as a Basic password.
	SecretHeader = "Sluice-Proxy-Secret"
	minSecret    = 24
	maxIdentity  = 256
)

// Proxy admits the requests that have the proxy's secret and name a person.
type Proxy struct {
	site
	secret, identity string
}

// NewProxy guards next, which people reach at origin. The proxy names them in the
// header identity.
func NewProxy(origin, secret, identity string, next http.Handler, refuse Refuse) (*Proxy, error) {
	if len(secret) < minSecret || strings.Contains(secret, ":") {
		return nil, fmt.Errorf("pages.proxy.secret needs at least %d characters, and no colon; make one with `openssl rand -hex 32`", minSecret)
	}
	return &Proxy{site{origin, next, refuse}, secret, identity}, nil
}

func (d *Proxy) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	// A second value would be the visitor's own, which the proxy did not remove.
	names := r.Header.Values(d.identity)
	switch {
	case !d.enter(w, r):
	case !d.proven(r):
		d.refuse(w, http.StatusForbidden, "This request does not have the sign-in proxy's secret. Open "+d.origin+", or check what the proxy sends.")
	case len(names) != 1 || names[0] == "" || len(names[0]) > maxIdentity:
		d.refuse(w, http.StatusForbidden, "The sign-in proxy must name one person, in the header "+d.identity+".")
	default:
		r = r.Clone(context.WithValue(r.Context(), visitorKey{}, names[0]))
		// The Temporal UI would pass some of them on.
		for _, name := range []string{"Authorization", "Cookie", SecretHeader} {
			r.Header.Del(name)
		}
		d.next.ServeHTTP(w, r)
	}
}

func (d *Proxy) proven(r *http.Request) bool {
	// The user's name, which comes before the password, may have a colon too.
	_, password, _ := r.BasicAuth()
	password = password[strings.LastIndex(password, ":")+1:]
	return sameSecret(password, d.secret) || sameSecret(r.Header.Get(SecretHeader), d.secret)
}
