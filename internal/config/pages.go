package config

import (
	"net"
	"net/netip"
	"net/url"
	"regexp"

	"github.com/sluice-run/sluice/internal/yamlfile"
)

// Pages says where the task pages are served, besides the port that `sluice ui` opens.
type Pages struct {
	// Listen has the URL at which people reach them. That has no path.
	Listen
	// Proxy is nil if no sign-in proxy stands in front.
	Proxy *SignInProxy
}

// SignInProxy is what signs people in before their requests reach the pages.
type SignInProxy struct {
	// Secret comes with each request, and shows that the proxy sent it.
	Secret Secret
	// Identity is the header that names the person.
	Identity string
}

// TaskURL returns the address of a task's page, or "" if the operator has given none.
func (p Pages) TaskURL(id string) string {
	if p.URL == "" {
		return ""
	}
	return p.URL + "/tasks/" + id
}

func (r reader) readPages(n yamlfile.Node) {
	p := &r.Pages
	var address, link yamlfile.Node
	var reached url.URL
	keys := n.Fields(yamlfile.Fields{
		"address": func(n yamlfile.Node) { address = n; p.readAddress(n) },
		"url": func(n yamlfile.Node) {
			link, p.URL = n, readBaseURL(n)
			if u, err := url.Parse(p.URL); err == nil {
				reached = *u
			}
			if reached.Path != "" {
				n.Failf("the pages need a host of their own, with no path; write it like https://sluice.example.com")
			}
		},
		"cert":  func(n yamlfile.Node) { p.Cert = r.readCA(n) },
		"key":   func(n yamlfile.Node) { p.Key = r.readSecretFile(n) },
		"proxy": func(n yamlfile.Node) { p.Proxy = r.readSignInProxy(n) },
	})
	const addProxy = "put a sign-in proxy in front, and give its secret as pages.proxy.secret"
	host, _, _ := net.SplitHostPort(p.Address)
	switch {
	case keys["cert"] != keys["key"]:
		n.Failf(`TLS needs both "cert" and "key"; name both files, or neither`)
	case keys["proxy"] && (!keys["address"] || !keys["url"]):
		n.Failf(`behind a proxy, "pages" needs the "address" that the proxy calls and the "url" that people open`)
	case keys["proxy"]:
	case keys["cert"]:
		n.Failf(`"cert" and "key" secure the way from a proxy, and there is none; remove them, or %s`, addProxy)
	case !keys["address"]:
	case !isLoopback(host):
		address.Failf("%.80q can be reached from other machines, and nothing signs people in; listen on 127.0.0.1, or %s", p.Address, addProxy)
	case keys["url"] && (reached.Scheme != "http" || !isLoopback(reached.Hostname())):
		link.Failf("without a sign-in proxy the pages answer only on loopback, as http://%s; write that, or %s", p.Address, addProxy)
	}
}

func isLoopback(host string) bool {
	ip, err := netip.ParseAddr(host)
	return host == "localhost" || err == nil && ip.IsLoopback()
}

var identityHeader = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9-]{0,99}$`)

func (r reader) readSignInProxy(n yamlfile.Node) *SignInProxy {
	proxy := &SignInProxy{Identity: "X-Forwarded-User"}
	keys := n.Fields(yamlfile.Fields{
		"secret": func(n yamlfile.Node) { proxy.Secret = r.readSecret(n) },
		"identity": func(n yamlfile.Node) {
			var ok bool
			if proxy.Identity, ok = n.Word(); ok && !identityHeader.MatchString(proxy.Identity) {
				n.Failf(`"identity" takes the name of a header, as in X-Forwarded-Email`)
			}
		},
	})
	if !keys["secret"] {
		n.Failf(`without a "secret", anyone could pose as the proxy; add secret: {env: SLUICE_PROXY_SECRET}, and have the proxy send it`)
	}
	return proxy
}
