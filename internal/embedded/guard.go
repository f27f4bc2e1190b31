package embedded

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"
)

const (
	tokenFile  = "ui-token"
	tokenBytes = 26 // the least that rand.Text returns: 128 bits in base32

	signInPath = "/sign-in"
	ticketLife = 5 * time.Minute
	// maxTickets bounds the unused tickets. Past it the oldest stops working.
	maxTickets   = 1024
	maxPathBytes = 8192
)

// guard admits only browsers that were given a ticket. The ticket is spent for
// a cookie, so what stays in a terminal or a browser's history is worthless.
type guard struct {
	host   string
	cookie http.Cookie
	next   http.Handler

	mu      sync.Mutex
	tickets []ticket
}

type ticket struct {
	secret  string
	landing string
	expires time.Time
}

// newGuard guards next, which is served at host (an address with its port).
func newGuard(host string, token []byte, next http.Handler) *guard {
	// Browsers share cookies between the ports of a host. So the name has the
	// port, to keep installations apart, and the value is good for this guard
	// alone and does not give the token away.
	_, port, _ := net.SplitHostPort(host)
	mac := hmac.New(sha256.New, token)
	mac.Write([]byte(rand.Text()))
	return &guard{host: host, next: next, cookie: http.Cookie{
		Name:     "sluice-ui-" + port,
		Value:    hex.EncodeToString(mac.Sum(nil)),
		Path:     "/",
		HttpOnly: true,
		SameSite: http.SameSiteLaxMode,
	}}
}

// openToken returns the secret in dir, creating it if there is no sound one.
func openToken(dir string) ([]byte, error) {
	path := filepath.Join(dir, tokenFile)
	token, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	if len(token) >= tokenBytes {
		return token, nil
	}
	token = []byte(rand.Text())
	return token, writeFile(path, token)
}

// landingPath checks that path names a page of the UI, and makes it absolute.
func landingPath(path string) (string, error) {
	if path == "" {
		return "/namespaces/" + Namespace + "/workflows", nil
	}
	if len(path) > maxPathBytes {
		return "", fmt.Errorf("the UI path has %d bytes and the limit is %d", len(path), maxPathBytes)
	}
	u, err := url.Parse(path)
	if err != nil || u.Scheme != "" || strings.HasPrefix(path, "//") {
		return "", fmt.Errorf("%q is not a UI path: give an escaped one such as /namespaces/%s/workflows", path, Namespace)
	}
	return "/" + strings.TrimPrefix(u.String(), "/"), nil
}

func (g *guard) origin() string { return "http://" + g.host }

// invite returns a URL that signs in once and then leads to landing.
func (g *guard) invite(landing string) string {
	t := ticket{secret: rand.Text(), landing: landing, expires: time.Now().Add(ticketLife)}
	g.mu.Lock()
	defer g.mu.Unlock()
	if len(g.tickets) == maxTickets {
		g.tickets = slices.Delete(g.tickets, 0, 1)
	}
	g.tickets = append(g.tickets, t)
	return g.origin() + signInPath + "?ticket=" + t.secret
}

// redeem spends a ticket and returns where it leads.
func (g *guard) redeem(secret string) (landing string, ok bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	i := slices.IndexFunc(g.tickets, func(t ticket) bool { return sameSecret(t.secret, secret) })
	if i < 0 {
		return "", false
	}
	t := g.tickets[i]
	g.tickets = slices.Delete(g.tickets, i, i+1)
	return t.landing, time.Now().Before(t.expires)
}

func (g *guard) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	h := w.Header()
	h.Set("Referrer-Policy", "same-origin")
	h.Set("X-Content-Type-Options", "nosniff")
	h.Set("Cross-Origin-Resource-Policy", "same-origin")
	switch {
	case r.Host != g.host:
		// A page that rebinds its own name to loopback still sends that name.
		http.Error(w, "This UI answers only at "+g.origin()+".", http.StatusForbidden)
	case g.fromOtherPage(r):
		http.Error(w, "Other pages may not call this UI.", http.StatusForbidden)
	case r.Method == http.MethodGet && r.URL.Path == signInPath:
		g.signIn(w, r)
	case g.signedIn(r):
		g.next.ServeHTTP(w, r)
	default:
		http.Error(w, "You are not signed in. Run `sluice ui` for a link.", http.StatusUnauthorized)
	}
}

// fromOtherPage reports whether a page of another origin made the request, other
// than by following a link. SameSite does not cover a page on another local port.
func (g *guard) fromOtherPage(r *http.Request) bool {
	if origin := r.Header.Get("Origin"); origin != "" && origin != g.origin() {
		return true
	}
	site := r.Header.Get("Sec-Fetch-Site")
	return (site == "same-site" || site == "cross-site") && r.Header.Get("Sec-Fetch-Dest") != "document"
}

func (g *guard) signIn(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Cache-Control", "no-store")
	landing, ok := g.redeem(r.URL.Query().Get("ticket"))
	if !ok {
		http.Error(w, "This link was already used or has expired. Run `sluice ui` for a new one.", http.StatusUnauthorized)
		return
	}
	http.SetCookie(w, &g.cookie)
	http.Redirect(w, r, g.origin()+landing, http.StatusSeeOther)
}

func (g *guard) signedIn(r *http.Request) bool {
	return slices.ContainsFunc(r.CookiesNamed(g.cookie.Name), func(c *http.Cookie) bool {
		return sameSecret(c.Value, g.cookie.Value)
	})
}

func sameSecret(a, b string) bool {
	return subtle.ConstantTimeCompare([]byte(a), []byte(b)) == 1
}
