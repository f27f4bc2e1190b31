// Package weburl gives an http or https URL its one canonical form, and lists
// the ways in which servers may still read its path.
//
// It does its own splitting because net/url accepts, and quietly re-encodes,
// much of what has to be refused here.
package weburl

import (
	"errors"
	"fmt"
	"strings"
)

// MaxLength is the longest URL in bytes, as given and in canonical form.
const MaxLength = 8 << 10

// ErrTooLong reports a URL past MaxLength.
var ErrTooLong = fmt.Errorf("the URL is longer than %d bytes; shorten it, or send the data in the body", MaxLength)

// URL holds the canonical parts of a URL. Path and Query are escaped.
type URL struct {
	Scheme, Host string
	Port         int
	Path, Query  string
}

// Parts is a URL cut up. Only Scheme is canonical.
type Parts struct {
	Scheme, Host, Port, Path, Query string
}

// Parse returns the canonical form of raw. Its errors never quote the path,
// the query or a password.
func Parse(raw string) (URL, error) {
	parts, err := Split(raw)
	if err != nil {
		return URL{}, err
	}
	u := URL{Scheme: parts.Scheme}
	if u.Host, err = Host(parts.Host); err != nil {
		return URL{}, err
	}
	if u.Port, err = Port(parts.Scheme, parts.Port); err != nil {
		return URL{}, err
	}
	if u.Path, err = Path(parts.Path); err != nil {
		return URL{}, err
	}
	if u.Query, err = Escape(parts.Query); err != nil {
		return URL{}, err
	}
	if len(u.String()) > MaxLength {
		return URL{}, ErrTooLong
	}
	return u, nil
}

// Split cuts raw into its parts, and refuses what no part may hold.
func Split(raw string) (Parts, error) {
	switch {
	case len(raw) > MaxLength:
		return Parts{}, ErrTooLong
	case strings.ContainsFunc(raw, func(r rune) bool { return r < ' ' || r == 0x7f }):
		return Parts{}, errors.New("the URL has a control character; remove it")
	case strings.Contains(raw, " "):
		return Parts{}, errors.New("the URL has a space; write it as %20")
	case strings.Contains(raw, `\`):
		return Parts{}, errors.New("the URL has a backslash, which some servers read as a slash; use / or %5C")
	case strings.Contains(raw, "#"):
		return Parts{}, errors.New("the URL has a fragment, which is never part of a request; remove it, or write # as %23")
	}
	var p Parts
	scheme, rest, found := strings.Cut(raw, "://")
	if p.Scheme = strings.ToLower(scheme); !found || p.Scheme != "http" && p.Scheme != "https" {
		return Parts{}, errors.New("the URL does not start with https:// or http://; write it in full, as in https://example.com/path")
	}
	authority, query, _ := strings.Cut(rest, "?")
	p.Query = query
	if slash := strings.IndexByte(authority, '/'); slash >= 0 {
		authority, p.Path = authority[:slash], authority[slash:]
	}
	if strings.Contains(authority, "@") {
		return Parts{}, errors.New("the URL has a user name or password before its host; remove it")
	}
	var err error
	p.Host, p.Port, err = SplitAuthority(authority)
	return p, err
}

// RequestURI returns the path and the query as a request line has them.
func (u URL) RequestURI() string {
	if u.Query == "" {
		return u.Path
	}
	return u.Path + "?" + u.Query
}

func (u URL) String() string {
	return u.Scheme + "://" + Authority(u.Scheme, u.Host, u.Port) + u.RequestURI()
}
