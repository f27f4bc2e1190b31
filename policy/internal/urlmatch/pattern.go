// Package urlmatch matches URLs against patterns in two senses: surely, for
// what grants, and possibly, for what restricts.
package urlmatch

import (
	"errors"
	"net/netip"
	"regexp"
	"slices"
	"strings"

	"github.com/sluice-run/sluice/policy/internal/glob"
	"github.com/sluice-run/sluice/policy/internal/weburl"
)

const anyPort = -1

// Pattern is a canonical URL pattern. The zero value matches nothing.
type Pattern struct {
	scheme string
	host   string // a name, an address, "*" or "*.name"
	port   int
	path   string // with glob's wildcards
	query  string
}

var (
	toWildcards   = strings.NewReplacer("**", glob.Deep, "*", glob.Star)
	fromWildcards = strings.NewReplacer(glob.Deep, "**", glob.Star, "*")
)

// Parse reads a pattern such as https://*.example.com/v1/**.
func Parse(raw string) (Pattern, error) {
	parts, err := weburl.Split(raw)
	if err != nil {
		return Pattern{}, err
	}
	p := Pattern{scheme: parts.Scheme, port: anyPort}
	if p.host, err = parseHost(parts.Host); err != nil {
		return Pattern{}, err
	}
	if parts.Port != "*" {
		if p.port, err = weburl.Port(parts.Scheme, parts.Port); err != nil {
			return Pattern{}, err
		}
	}
	if p.path, err = parsePath(parts.Path); err != nil {
		return Pattern{}, err
	}
	if p.query, err = parseQuery(parts.Query); err != nil {
		return Pattern{}, err
	}
	if len(p.String()) > weburl.MaxLength {
		return Pattern{}, weburl.ErrTooLong
	}
	return p, nil
}

func parseHost(raw string) (string, error) {
	if raw == "*" {
		return raw, nil
	}
	name, wild := strings.CutPrefix(raw, "*.")
	if strings.Contains(name, "*") {
		return "", errors.New("a * in a host stands alone or first; write * or *.example.com")
	}
	name, err := weburl.Host(name)
	if err != nil || !wild {
		return name, err
	}
	if _, err := netip.ParseAddr(name); err == nil {
		return "", errors.New("an IP address has no subdomains; remove the *")
	}
	return "*." + name, nil
}

func parsePath(raw string) (string, error) {
	if raw == "" {
		raw = "/**"
	}
	for segment := range strings.SplitSeq(raw, "/") {
		switch {
		case weburl.IsDots(segment):
			return "", errors.New("the pattern has a . or .. segment; write the path without it")
		case segment != "**" && strings.Contains(segment, "**"):
			return "", errors.New("** stands for whole segments; put it between slashes, or use * for part of one segment")
		case strings.ContainsAny(segment, "{}"):
			return "", errors.New("braces are no wildcard in a URL pattern; use * for one segment, or %7B and %7D for the characters")
		}
	}
	path, err := weburl.Path(raw)
	return toWildcards.Replace(path), err
}

// AnyHost reports whether the pattern's host is *.
func (p Pattern) AnyHost() bool { return p.host == "*" }

// Target is a URL with the work that its matches share. It is for one goroutine.
type Target struct {
	weburl.URL
	reader weburl.Reader
	folded map[string]string
}

// NewTarget prepares u for matching.
func NewTarget(u weburl.URL) *Target { return &Target{URL: u, folded: map[string]string{}} }

func (u *Target) fold(path string) string {
	if _, ok := u.folded[path]; !ok {
		u.folded[path] = glob.Fold(path)
	}
	return u.folded[path]
}

// Surely reports whether u is inside the pattern however a server reads it.
func (p Pattern) Surely(u *Target) bool {
	if p.scheme == "" || p.scheme != u.Scheme || !p.hasHost(u.Host) || p.port != anyPort && p.port != u.Port {
		return false
	}
	readings, ok := u.reader.Readings(weburl.Reading{Pattern: joinScoped(p.path), Path: joinScoped(u.Path)})
	outside := func(r weburl.Reading) bool { return !glob.Path(r.Pattern, r.Path, false) }
	return ok && !slices.ContainsFunc(readings, outside) && querySurely(p.query, u.Query)
}

// Possibly reports whether some server may read u as inside the pattern.
//
// One service often answers on several ports and without TLS too. So a pattern
// for the default port covers every port, and one for https covers http.
func (p Pattern) Possibly(u *Target) bool {
	scheme := p.scheme == u.Scheme || p.scheme == "https"
	port := p.port == anyPort || p.port == u.Port || p.port == weburl.DefaultPort(p.scheme)
	if !scheme || !port || !p.hasHost(u.Host) {
		return false
	}
	readings, ok := u.reader.Readings(weburl.Reading{Pattern: p.path, Path: u.Path})
	inside := func(r weburl.Reading) bool { return glob.Path(glob.Fold(r.Pattern), u.fold(r.Path), true) }
	return (!ok || slices.ContainsFunc(readings, inside)) && queryPossibly(p.query, u.Query)
}

func (p Pattern) hasHost(host string) bool {
	if suffix, wild := strings.CutPrefix(p.host, "*"); wild {
		return strings.HasSuffix(host, suffix)
	}
	return p.host == host
}

var scopedPackage = regexp.MustCompile(`^((?:@|%40)[\w.~\x00-]+)%2F([\w.~\x00-]+)$`)

// joinScoped hides the slash of each @scope%2Fname segment from the readings,
// so that a package name counts as one segment.
func joinScoped(path string) string {
	if !strings.Contains(path, "%2F") {
		return path
	}
	segments := strings.Split(path, "/")
	for i, segment := range segments {
		segments[i] = scopedPackage.ReplaceAllString(segment, "${1}\x03${2}")
	}
	return strings.Join(segments, "/")
}

func (p Pattern) String() string {
	if p.scheme == "" {
		return ""
	}
	authority := weburl.Authority(p.scheme, p.host, p.port)
	if p.port == anyPort {
		authority = weburl.Authority(p.scheme, p.host, weburl.DefaultPort(p.scheme)) + ":*"
	}
	return p.scheme + "://" + authority + weburl.URL{Path: fromWildcards.Replace(p.path), Query: p.query}.RequestURI()
}
