package door

import (
	"crypto/rand"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"
)

const (
	signInPath = "/sign-in"
	ticketLife = 5 * time.Minute
	// maxTickets bounds the unused tickets. Past it the oldest stops working.
	maxTickets = 1024
)

// Tickets admits only browsers that were given a ticket. The ticket is spent for
// a cookie, so what stays in a terminal or a browser's history is worthless.
type Tickets struct {
	site
	cookie http.Cookie

	mu      sync.Mutex
	tickets []ticket
}

type ticket struct {
	secret  string
	landing string
	expires time.Time
}

// NewTickets guards next, which is served at origin, such as "http://127.0.0.1:8233".
func NewTickets(origin string, next http.Handler, refuse Refuse) *Tickets {
	// Browsers share cookies between the ports of a host. So the name has the
	// port, to keep installations apart, and the value is good for this door alone.
	port := strings.Trim(origin[strings.LastIndex(origin, ":")+1:], "/]")
	return &Tickets{site: site{origin, next, refuse}, cookie: http.Cookie{
		Name: "sluice-ui-" + port, Value: rand.Text() + rand.Text(), Path: "/", HttpOnly: true, SameSite: http.SameSiteLaxMode,
	}}
}

// Invite returns a URL that signs in once, within five minutes, and then leads to
// landing, which is an absolute path.
func (d *Tickets) Invite(landing string) string {
	t := ticket{secret: rand.Text(), landing: landing, expires: time.Now().Add(ticketLife)}
	d.mu.Lock()
	defer d.mu.Unlock()
	if len(d.tickets) == maxTickets {
		d.tickets = slices.Delete(d.tickets, 0, 1)
	}
	d.tickets = append(d.tickets, t)
	return d.origin + signInPath + "?ticket=" + t.secret
}

// redeem spends a ticket and returns where it leads.
func (d *Tickets) redeem(secret string) (landing string, ok bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	i := slices.IndexFunc(d.tickets, func(t ticket) bool { return sameSecret(t.secret, secret) })
	if i < 0 {
		return "", false
	}
	t := d.tickets[i]
	d.tickets = slices.Delete(d.tickets, i, i+1)
	return t.landing, time.Now().Before(t.expires)
}

func (d *Tickets) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	switch {
	case !d.enter(w, r):
	case r.Method == http.MethodGet && r.URL.Path == signInPath:
		d.signIn(w, r)
	case d.signedIn(r):
		d.next.ServeHTTP(w, r)
	default:
		d.refuse(w, http.StatusUnauthorized, "You are not signed in. Run `sluice ui` for a link.")
	}
}

func (d *Tickets) signIn(w http.ResponseWriter, r *http.Request) {
	landing, ok := d.redeem(r.URL.Query().Get("ticket"))
	if !ok {
		d.refuse(w, http.StatusUnauthorized, "This link was already used or has expired. Run `sluice ui` for a new one.")
		return
	}
	http.SetCookie(w, &d.cookie)
	http.Redirect(w, r, d.origin+landing, http.StatusSeeOther)
}

func (d *Tickets) signedIn(r *http.Request) bool {
	return slices.ContainsFunc(r.CookiesNamed(d.cookie.Name), func(c *http.Cookie) bool {
		return sameSecret(c.Value, d.cookie.Value)
	})
}
