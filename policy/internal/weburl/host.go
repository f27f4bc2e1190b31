package weburl

import (
	"errors"
	"fmt"
	"net/netip"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"

	"golang.org/x/net/idna"
)

const (
	maxHost    = 253
	maxRawHost = 1024 // before IDNA, where one character takes up to four bytes
)

var (
	// Underscores and doubled hyphens break the letter of the standards, yet real hosts have them.
	lookup = idna.New(idna.MapForLookup(), idna.BidiRule(), idna.StrictDomainName(false), idna.CheckHyphens(false))

	hostName = regexp.MustCompile(`^[a-z0-9_-]{1,63}(\.[a-z0-9_-]{1,63})*$`)
	// Resolvers take a name that ends in a number for an address: 127.1, 0x7f000001.
	endsInNumber = regexp.MustCompile(`(^|\.)([0-9]+|0x[0-9a-f]*)$`)
)

// Host returns the canonical form of a host name or IP address, without brackets.
func Host(raw string) (string, error) {
	if ordinary(raw) {
		return raw, nil
	}
	return anyHost(raw)
}

// ordinary is a quick way to tell of most names that they are canonical.
func ordinary(name string) bool {
	var label string
	for label = range strings.SplitSeq(name, ".") {
		if label == "" || len(label) > 63 || strings.HasPrefix(label, "xn--") {
			return false
		}
	}
	return len(name) <= maxHost && label[0] >= 'a' &&
		!strings.ContainsFunc(name, func(r rune) bool { return (r < 'a' || r > 'z') && (r < '0' || r > '9') && r != '-' && r != '.' })
}

func anyHost(raw string) (string, error) {
	switch {
	case raw == "":
		return "", errors.New("the host is missing; write one such as example.com")
	case len(raw) > maxRawHost:
		return "", fmt.Errorf("the host is too long; a name has at most %d characters", maxHost)
	case strings.ContainsAny(raw, ":[]"):
		return ipv6(raw)
	}
	name, err := lookup.ToASCII(raw)
	name = strings.TrimSuffix(name, ".")
	if err != nil || !utf8.ValidString(raw) || len(name) > maxHost || !hostName.MatchString(name) || !stable(name) {
		return "", fmt.Errorf("%q is not a host name; use letters, digits and hyphens, at most 63 between dots and %d in all", raw, maxHost)
	}
	if endsInNumber.MatchString(name) {
		if _, err := netip.ParseAddr(name); err != nil || name != strings.TrimSuffix(raw, ".") {
			return "", fmt.Errorf("%q is an unusual spelling of an IP address; write four decimal numbers without leading zeros", raw)
		}
	}
	return name, nil
}

func stable(name string) bool {
	again, err := lookup.ToASCII(name)
	return err == nil && again == name
}

func ipv6(raw string) (string, error) {
	text := raw
	if strings.HasPrefix(raw, "[") && strings.HasSuffix(raw, "]") {
		text = raw[1 : len(raw)-1]
	}
	addr, err := netip.ParseAddr(text)
	if err != nil || !addr.Is6() || addr.Zone() != "" {
		return "", fmt.Errorf("%q is neither a host name nor an IPv6 address; leave out any scheme, port or zone", raw)
	}
	return addr.Unmap().String(), nil
}

// SplitAuthority separates a host from its port, which may be absent. It checks neither.
func SplitAuthority(authority string) (host, port string, err error) {
	colon := strings.LastIndexByte(authority, ':')
	if colon < 0 || strings.HasSuffix(authority, "]") {
		return authority, "", nil
	}
	host, port = authority[:colon], authority[colon+1:]
	if strings.Contains(host, ":") && !strings.HasPrefix(host, "[") {
		return "", "", errors.New("the host has more than one colon; put an IPv6 address in brackets, as in [2001:db8::1]")
	}
	return host, port, nil
}

// Port parses a port. An empty one is the scheme's default.
func Port(scheme, text string) (int, error) {
	if text == "" {
		return DefaultPort(scheme), nil
	}
	port, err := strconv.ParseUint(text, 10, 16)
	if err != nil || port == 0 {
		// The text is not shown: in user:password with the @host left off, it is the password.
		return 0, errors.New("the port is not valid; use a number from 1 to 65535")
	}
	return int(port), nil
}

// DefaultPort returns the port that a URL of the scheme leaves out.
func DefaultPort(scheme string) int {
	if scheme == "https" {
		return 443
	}
	return 80
}

// Authority joins a canonical host and a port as a URL writes them.
func Authority(scheme, host string, port int) string {
	if strings.Contains(host, ":") {
		host = "[" + host + "]"
	}
	if port == DefaultPort(scheme) {
		return host
	}
	return host + ":" + strconv.Itoa(port)
}
