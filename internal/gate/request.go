package gate

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/sluice-run/sluice/internal/wire"
	"github.com/sluice-run/sluice/policy"
)

const (
	// maxHeaders bounds a request's headers, in bytes.
	maxHeaders = 64 << 10
	// perHeader is what each counts for beyond its text, as in HTTP/2.
	perHeader = 32
)

// request is the canonical form of what a guest asked for: the one that is
// judged, shown and sent.
type request struct {
	action policy.Action
	method string
	url    policy.URL
	header http.Header
	body   io.Reader
	// length is -1 if it is not known.
	length int64
	// opening says that the body is empty, and a stream follows once it is sent.
	opening bool
}

// hopByHop headers are about one connection, and the gate has its own.
var hopByHop = []string{
	"Connection", "Keep-Alive", "Proxy-Connection", "Proxy-Authenticate", "Proxy-Authorization",
	"Trailer", "Transfer-Encoding", "Upgrade", "Http2-Settings",
}

// rerouting headers make some servers act on another method, path or host than
// the one that was judged.
var rerouting = []string{
	"X-Http-Method-Override", "X-Http-Method", "X-Method-Override", "X-Forwarded-Method", "X-Original-Method",
	"X-Original-Url", "X-Original-Uri", "X-Rewrite-Url", "X-Forwarded-Uri", "X-Forwarded-Prefix",
	"X-Forwarded-Host", "X-Original-Host", "X-Host", "X-Forwarded-Server", "X-Http-Host-Override", "Forwarded", "Host",
}

func canonicalise(raw wire.Request) (request, error) {
	if raw.Method == wire.MethodTunnel {
		return canonicalTunnel(raw)
	}
	u, err := canonicalURL(raw)
	if err != nil {
		return request{}, err
	}
	if raw.Method == http.MethodTrace || raw.Method == "TRACK" {
		return request{}, fmt.Errorf("%s asks a server to echo the request, credentials included", raw.Method)
	}
	if raw.Method == http.MethodConnect {
		return request{}, errors.New("the gate is not a proxy to CONNECT through; no proxy setting is needed in the sandbox")
	}
	action, err := policy.HTTP(raw.Method, u)
	if err != nil {
		return request{}, err
	}
	for parameter := range strings.FieldsFuncSeq(u.Query(), func(r rune) bool { return r == '&' || r == ';' }) {
		if overridesMethod(parameter) {
			return request{}, errors.New("the parameter _method makes some servers act on another method; use that method itself")
		}
	}
	header, err := forwardedHeader(raw.Header.Fields())
	if upgrades(header) && (raw.Method != http.MethodGet || raw.Length != 0) {
		err = errors.New("a WebSocket opens with a GET that has no body")
	}
	return request{action: action, method: raw.Method, url: u, header: header, opening: upgrades(header)}, err
}

// overridesMethod reports whether a server may read a query parameter as
// _method. PHP drops leading spaces, and reads some characters as an underscore.
func overridesMethod(parameter string) bool {
	name, _, _ := strings.Cut(parameter, "=")
	if decoded, err := url.QueryUnescape(name); err == nil {
		name = decoded
	}
	name, _, _ = strings.Cut(strings.TrimLeft(name, " "), "\x00")
	return slices.Contains([]string{"_method", ".method", "[method"}, strings.ToLower(name))
}

// canonicalURL refuses a request whose address, TLS name and Host header do not
// all name the same server.
func canonicalURL(raw wire.Request) (policy.URL, error) {
	scheme := "http://"
	if raw.TLS {
		scheme = "https://"
	}
	if !bytes.HasPrefix(raw.Target, []byte("/")) {
		return policy.URL{}, errors.New("the request's target is not a path; no proxy setting is needed in the sandbox")
	}
	host, err := policy.ParseHost(raw.Dialled)
	if err != nil {
		return policy.URL{}, err
	}
	u, err := policy.ParseURL(scheme + net.JoinHostPort(host, strconv.Itoa(raw.Port)) + string(raw.Target))
	if err != nil {
		return policy.URL{}, err
	}
	if sni, err := policy.ParseHost(cmp.Or(raw.SNI, host)); err != nil || sni != host {
		return policy.URL{}, fmt.Errorf("the TLS server name %.100q is not %s, which the client connected to", raw.SNI, host)
	}
	if raw.Host == "" || raw.Host == u.Authority() {
		return u, nil
	}
	named, err := policy.ParseURL(scheme + raw.Host + "/")
	if err != nil || strings.ContainsAny(raw.Host, "/?#") || named.Authority() != u.Authority() {
		return policy.URL{}, fmt.Errorf("the Host header %.100q is not %s, which the client connected to", raw.Host, u.Authority())
	}
	return u, nil
}

func forwardedHeader(fields map[string][]string) (http.Header, error) {
	header, size := http.Header{}, 0
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		// Some servers read an underscore in a name as a hyphen.
		alike := http.CanonicalHeaderKey(strings.ReplaceAll(name, "_", "-"))
		switch {
		case !httpguts.ValidHeaderFieldName(name):
			return nil, fmt.Errorf("%.100q is not a valid header name", name)
		case slices.Contains(rerouting, alike):
			return nil, fmt.Errorf("the header %s makes some servers act on another request than this one; leave it out", name)
		case strings.Contains(name, "_") && (alike == "Content-Length" || alike == "Transfer-Encoding"):
			return nil, fmt.Errorf("the header %s makes some servers read the body differently; leave it out", name)
		}
		for _, value := range fields[name] {
			if !httpguts.ValidHeaderFieldValue(value) {
				return nil, fmt.Errorf("the header %.100s holds a control character", name)
			}
			if size += len(name) + len(value) + perHeader; size > maxHeaders {
				return nil, fmt.Errorf("the headers are over the limit of %d KiB", maxHeaders>>10)
			}
			header.Add(name, strings.Trim(value, " \t"))
		}
	}
	webSocket := upgrades(header)
	trailers := httpguts.HeaderValuesContainsToken(header["Te"], "trailers")
	dropHopByHop(header)
	for _, name := range []string{"Content-Length", "Expect", "Te"} {
		header.Del(name)
	}
	if webSocket {
		setUpgrade(header)
	}
	if trailers {
		header.Set("Te", "trailers")
	}
	return header, nil
}

func dropHopByHop(header http.Header) {
	for _, value := range header["Connection"] {
		for name := range strings.SplitSeq(value, ",") {
			header.Del(strings.TrimSpace(name))
		}
	}
	for _, name := range hopByHop {
		header.Del(name)
	}
}

// headerText is how headers are stored for a person to read.
func headerText(header http.Header) []byte {
	var text []byte
	for _, name := range slices.Sorted(maps.Keys(header)) {
		for _, value := range header[name] {
			text = fmt.Appendf(text, "%s: %s\n", name, value)
		}
	}
	return text
}

func parseHeaderText(text []byte) http.Header {
	header := http.Header{}
	for line := range strings.Lines(string(text)) {
		name, value, _ := strings.Cut(strings.TrimSuffix(line, "\n"), ": ")
		header.Add(name, value)
	}
	return header
}
