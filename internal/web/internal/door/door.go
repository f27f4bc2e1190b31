// Package door decides which requests reach the pages: those of a browser that was
// given a ticket, or those that the operator's sign-in proxy vouches for.
package door

import (
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"net/http"
	"strings"
)

// Refuse answers a request that a door has turned away, with why and what to do.
type Refuse func(w http.ResponseWriter, status int, message string)

type visitorKey struct{}

// Visitor returns whom the proxy named, or "" for the operator with a ticket.
func Visitor(ctx context.Context) string {
	name, _ := ctx.Value(visitorKey{}).(string)
	return name
}

// site is the one origin at which a door answers.
type site struct {
	origin string
	next   http.Handler
	refuse Refuse
}

// enter sets the headers of every reply, and reports whether the request was meant
// for this site by its visitor. If not, it has been refused.
func (s site) enter(w http.ResponseWriter, r *http.Request) bool {
	h := w.Header()
	h.Set("Cache-Control", "no-store")
	h.Set("Referrer-Policy", "same-origin")
	h.Set("X-Content-Type-Options", "nosniff")
	h.Set("Cross-Origin-Resource-Policy", "same-origin")
	h.Set("Cross-Origin-Opener-Policy", "same-origin")
	switch _, host, _ := strings.Cut(s.origin, "://"); {
	case !strings.EqualFold(r.Host, host):
		// A page that rebinds its own name to this address still sends that name.
		s.refuse(w, http.StatusForbidden, "These pages answer only at "+s.origin+". A proxy must pass the Host header on unchanged.")
	case s.fromOtherPage(r):
		s.refuse(w, http.StatusForbidden, "Other sites may link to these pages, but not call them.")
	default:
		return true
	}
	return false
}

// fromOtherPage reports whether a page of another origin made the request, other
// than by following a link. SameSite does not cover a page on another local port.
func (s site) fromOtherPage(r *http.Request) bool {
	if origin := r.Header.Get("Origin"); origin != "" && origin != s.origin {
		return true
	}
	from := r.Header.Get("Sec-Fetch-Site")
	return (from == "same-site" || from == "cross-site") && r.Header.Get("Sec-Fetch-Dest") != "document"
}

// sameSecret gives away neither where two differ nor how long they are.
func sameSecret(a, b string) bool {
	x, y := sha256.Sum256([]byte(a)), sha256.Sum256([]byte(b))
	return subtle.ConstantTimeCompare(x[:], y[:]) == 1
}
