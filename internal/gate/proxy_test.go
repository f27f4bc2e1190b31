package gate

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"testing"
)

const proxyPassword = "pr0xy-passw0rd"

// behindProxy puts a proxy at proxy.example.com, which notes what it is asked. It
// tunnels to the world's server, and answers a plain request with a page that
// echoes its headers.
func behindProxy(t *testing.T, password string, change func(*Route)) (*world, *list[string]) {
	w, asked := newWorld(t, echo, anything...), &list[string]{}
	route := w.rules.Network.route
	dial := route.Dial
	proxy := httptest.NewServer(http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
		asked.add(r.Method + " " + r.RequestURI)
		login := r.Header.Get("Proxy-Authorization")
		if right := login == "Basic "+basic(url.UserPassword("me", proxyPassword)); !right || r.Method != http.MethodConnect {
			rw.WriteHeader(map[bool]int{true: http.StatusOK, false: http.StatusProxyAuthRequired}[right])
			_, _ = fmt.Fprintf(rw, "page for %s %s.", login, password)
			return
		}
		server := must(dial(context.Background(), netip.MustParseAddrPort(publicIP+":443")))
		defer server.Close()
		client, _, _ := http.NewResponseController(rw).Hijack()
		defer client.Close()
		_, _ = io.WriteString(client, "HTTP/1.1 200 OK\r\n\r\n")
		go func() { _, _ = io.Copy(client, server) }()
		_, _ = io.Copy(server, client)
	}))
	t.Cleanup(proxy.Close)
	w.resolve = func(name string) []string {
		return map[string][]string{"proxy.example.com": {"10.0.0.1"}, "inside.example.com": {publicIP, "10.0.0.2"}, "direct.example.com": {publicIP}}[name]
	}
	route.Dial = func(ctx context.Context, address netip.AddrPort) (net.Conn, error) {
		if address.String() == "10.0.0.1:3128" {
			return new(net.Dialer).DialContext(ctx, "tcp", proxy.Listener.Addr().String())
		}
		return dial(ctx, address)
	}
	at := "http://me:" + password + "@proxy.example.com:3128"
	route.Proxies = Proxies{HTTP: at, HTTPS: at, Except: "direct.example.com"}
	change(&route)
	w.rules.Network = NewNetwork(route)
	w.gate.Open(w.rules)
	return w, asked
}

func TestRequestsGoThroughTheUpstreamProxy(t *testing.T) {
	w, asked := behindProxy(t, proxyPassword, func(r *Route) { r.Roots, r.MoreRoots = "", r.Roots })
	w.want(w.do("POST https://example.com/a", "one"), 200, "got one")
	w.want(w.do("GET http://example.com/a%2Fb?c=d", ""), 200, "page for "+strings.Repeat("*", 30)+" "+strings.Repeat("*", len(proxyPassword))+".")
	w.want(w.do("GET http://example.com//a", ""), 200, "page for")
	w.want(w.do("POST http://direct.example.com/a", "two"), 200, "got two")
	w.want(w.do("POST http://listed.example.com/a", "three"), 200, "got three")
	if want := []string{"CONNECT example.com:443", "GET http://example.com/a%2Fb?c=d", "GET http://example.com//a"}; !slices.Equal(asked.all(), want) {
		t.Errorf("the proxy was asked %q", asked.all())
	}
	for _, r := range w.seen.all() {
		if r.Header.Get("Proxy-Authorization") != "" {
			t.Errorf("%s got the proxy's password", r.Host)
		}
	}
}

func TestP2AProxyIsNoWayToAPrivateAddress(t *testing.T) {
	w, asked := behindProxy(t, proxyPassword, func(r *Route) { r.Hosts["wiki"] = Host{} })
	for _, host := range []string{"inside.example.com", "proxy.example.com", "10.0.0.3", "intranet", "db.corp.internal", "a.localhost"} {
		w.want(w.do("GET https://"+host+"/", ""), 403, "private address")
		w.want(w.do("GET http://"+host+"/", ""), 403, "private address")
	}
	w.want(w.do("GET http://wiki/", ""), 200, "page for")
	if want := []string{"GET http://wiki/"}; !slices.Equal(asked.all(), want) {
		t.Errorf("the proxy was asked %q", asked.all())
	}
}

func TestP3ARefusedProxyPasswordIsNotShown(t *testing.T) {
	w, _ := behindProxy(t, "wr0ng", func(*Route) {})
	for _, scheme := range []string{"http", "https"} {
		a := w.do("GET "+scheme+"://example.com/", "")
		w.want(a, 0, "upstream proxy wants a user and password")
		if shown := fmt.Sprint(a, w.records.all()); strings.Contains(shown, "wr0ng") || strings.Contains(shown, basic(url.UserPassword("me", "wr0ng"))) {
			t.Errorf("the password is in %s", shown)
		}
	}
}
