package policy

import (
	"github.com/sluice-run/sluice/policy/internal/urlmatch"
	"github.com/sluice-run/sluice/policy/internal/weburl"
)

// URL is an http or https URL in canonical form: the one that is judged, shown
// and sent. URLs can be compared with ==.
type URL struct {
	parts weburl.URL
}

// ParseURL normalises case, the port, dot segments, percent-encoding and
// international names. It refuses a URL of more than 8 KiB, and one that could
// lead two servers to different places. Parsing the result's String gives the
// same URL.
func ParseURL(raw string) (URL, error) {
	parts, err := weburl.Parse(raw)
	return URL{parts}, err
}

// ParseHost returns the canonical form of a host: lower-case ASCII without a
// trailing dot, or an IP address in its usual spelling without brackets. It
// refuses spellings such as 127.1 and 0x7f000001.
func ParseHost(name string) (string, error) { return weburl.Host(name) }

// Scheme returns "http" or "https".
func (u URL) Scheme() string { return u.parts.Scheme }

// Host returns the host without port or brackets.
func (u URL) Host() string { return u.parts.Host }

// Port returns the port, the scheme's default included.
func (u URL) Port() int { return u.parts.Port }

// Authority returns the value for a Host header. It leaves out a default port.
func (u URL) Authority() string {
	if u == (URL{}) {
		return ""
	}
	return weburl.Authority(u.parts.Scheme, u.parts.Host, u.parts.Port)
}

// Path returns the escaped path, which starts with a slash.
func (u URL) Path() string { return u.parts.Path }

// Query returns the escaped query without its "?".
func (u URL) Query() string { return u.parts.Query }

// RequestURI returns the path and the query as a request line has them.
func (u URL) RequestURI() string { return u.parts.RequestURI() }

// String returns the URL in printable ASCII, or "" for the zero URL.
func (u URL) String() string {
	if u == (URL{}) {
		return ""
	}
	return u.parts.String()
}

// Pattern is a set of URLs. The zero value matches none.
type Pattern struct {
	urls urlmatch.Pattern
}

// ParsePattern reads a URL with wildcards. The host may be * or *.example.com,
// and the port *. In the path, * is one segment or part of one, and ** is any
// number of segments. No path means /**, and no query means any query.
func ParsePattern(raw string) (Pattern, error) {
	urls, err := urlmatch.Parse(raw)
	return Pattern{urls}, err
}

// Match reports whether u is inside the pattern however a server reads it.
// This is the sense in which an allow rule matches.
func (p Pattern) Match(u URL) bool { return p.urls.Surely(urlmatch.NewTarget(u.parts)) }

// MayMatch reports whether some server may read u as inside the pattern. This is
// the sense in which a deny or ask rule matches.
func (p Pattern) MayMatch(u URL) bool { return p.urls.Possibly(urlmatch.NewTarget(u.parts)) }

// AnyHost reports whether the pattern's host is *.
func (p Pattern) AnyHost() bool { return p.urls.AnyHost() }

// String returns the pattern in canonical form.
func (p Pattern) String() string { return p.urls.String() }
