package policy_test

import (
	"strings"
	"testing"

	"github.com/sluice-run/sluice/policy"
)

func mustURL(t testing.TB, raw string) policy.URL {
	t.Helper()
	u, err := policy.ParseURL(raw)
	if err != nil {
		t.Fatalf("ParseURL(%q): %v", raw, err)
	}
	return u
}

func TestCanonicalURL(t *testing.T) {
	for raw, want := range map[string]string{
		"HTTPS://Example.COM":                    "https://example.com/",
		"https://example.com.:443?":              "https://example.com/",
		"http://example.com:080/":                "http://example.com/",
		"http://example.com:443/":                "http://example.com:443/",
		"https://example.com:/a":                 "https://example.com/a",
		"https://BÜCHER.example/":                "https://xn--bcher-kva.example/",
		"https://faß.example/":                   "https://xn--fa-hia.example/",
		"https://ｅxample。com/":                   "https://example.com/",
		"https://r3---sn_1.example.com/":         "https://r3---sn_1.example.com/",
		"https://[2001:DB8:0::1]:8443/":          "https://[2001:db8::1]:8443/",
		"https://[::ffff:192.0.2.1]/":            "https://192.0.2.1/",
		"https://h.example/a/./b/../c":           "https://h.example/a/c",
		"https://h.example/a/b/..":               "https://h.example/a/",
		"https://h.example/../../a":              "https://h.example/a",
		"https://h.example//a//b/":               "https://h.example//a//b/",
		"https://h.example/%61%7e%2d%3a:":        "https://h.example/a~-%3A:",
		"https://h.example/@scope%2fname":        "https://h.example/@scope%2Fname",
		"https://h.example/%2Eci%2Eyml":          "https://h.example/.ci.yml",
		"https://h.example/a...b/100%25":         "https://h.example/a...b/100%25",
		"https://h.example/é<\">%e9":             "https://h.example/%C3%A9%3C%22%3E%E9",
		"https://h.example?b=1+2%2b&a=%26&a=é":   "https://h.example/?b=1+2%2B&a=%26&a=%C3%A9",
		"https://h.example/?p=../x%0a&q[]=a@b?c": "https://h.example/?p=../x%0A&q[]=a@b?c",
	} {
		u := mustURL(t, raw)
		if u.String() != want || u != mustURL(t, want) {
			t.Errorf("ParseURL(%q) = %q, want %q", raw, u, want)
		}
	}
}

func TestURLParts(t *testing.T) {
	type parts struct {
		scheme, host, authority, path, query, uri string
		port                                      int
	}
	for raw, want := range map[string]parts{
		"https://h.example":                   {"https", "h.example", "h.example", "/", "", "/", 443},
		"http://[2001:db8::1]:81/a%2fb?c=%3d": {"http", "2001:db8::1", "[2001:db8::1]:81", "/a%2Fb", "c=%3D", "/a%2Fb?c=%3D", 81},
	} {
		u := mustURL(t, raw)
		if got := (parts{u.Scheme(), u.Host(), u.Authority(), u.Path(), u.Query(), u.RequestURI(), u.Port()}); got != want {
			t.Errorf("%s has parts %+v, want %+v", raw, got, want)
		}
	}
}

func TestRefusedURL(t *testing.T) {
	const h = "https://h.example"
	for cause, urls := range map[string][]string{
		"https://":          {"", "h.example/a", "ftp://h.example/", "https:/h.example"},
		"host is missing":   {"https:///a", "https://:80/"},
		"user name":         {"https://me:hunter2@h.example/", "https://@h.example/"},
		"backslash":         {h + `\@other.example/`, h + `/a\b`},
		"control character": {h + "/a\r\nX: y", h + "/?\t", h + "/a%00", h + "/a%0d%0a", h + "/%7f", h + "/%250a", h + "/%c2%85"},
		"space":             {h + "/a b"},
		"fragment":          {h + "/a#b"},
		"hex digits":        {h + "/%", h + "/%2", h + "/%zz", h + "/%u002e", h + "/%+1", h + "/?a=100%"},
		"port":              {h + ":0/", h + ":65536/", h + ":+80/", h + ":hunter2/"},
		"not a host name":   {"https://a..b/", "https://h.example../", "https://%68.example/", "https://*.example/", "https://xn--a.example/", "https://a／b/", "https://\xff/", "https://" + strings.Repeat("a", 64) + "/"},
		"unusual spelling":  {"http://192.0.513/", "http://3221225985/", "http://0xc0000201/", "http://0300.0.2.1/", "http://192.0.2.01/", "http://１92.0.2.1/", "http://a.1/"},
		"IPv6":              {"http://[fe80::1%25eth0]/", "http://[192.0.2.1]/", "http://2001:db8::1/", "http://[h.example]/"},
		"disguised": {
			h + "/a/%2e%2e/b", h + "/a/.%2E/b", h + "/a/%2e/b", h + "/%2e%2e/../b", h + "/a/..;/b", h + "/a/..;x=1/b", h + "/a/..%3b/b",
			h + "/a/..%2fb", h + "/a%2f..%2fb", h + "/a/..%5cb", h + "/a/%252e%252e/b", h + "/a/..%252fb", h + "/a/%25%32%65./b",
			h + "/a/..%20/b", h + "/a/..%3f", h + "/a/..%23", h + "/a/．．/b", h + "/a/..／b", h + "/@a%2f..",
		},
		"more than twice": {h + "/%25252e"},
		"overlong":        {h + "/%c0%ae%c0%ae/", h + "/%e0%80%af", h + "/%c1%9c"},
		"segments":        {h + strings.Repeat("/a", 513)},
		"too many ways":   {h + "/a;b//c%2Fd%5Ce%3Bf/g%252Fh%255Ci%253Bj/%20k./l%253Fm/n%3Fo/"},
		"longer than":     {h + "/" + strings.Repeat("a", 8192), h + "/" + strings.Repeat("é", 2000)},
	} {
		for _, raw := range urls {
			u, err := policy.ParseURL(raw)
			if err == nil || !strings.Contains(err.Error(), cause) || strings.Contains(err.Error(), "hunter2") || u != (policy.URL{}) {
				t.Errorf("ParseURL(%.80q) = %q, %v; want an error about %q", raw, u, err, cause)
			}
		}
	}
}

func TestParseHost(t *testing.T) {
	for raw, want := range map[string]string{
		"API.Example.com.": "api.example.com",
		"[2001:db8:0::1]":  "2001:db8::1",
		"2001:DB8::1":      "2001:db8::1",
		"192.0.2.1":        "192.0.2.1",
		"1password.com":    "1password.com",
		"example.com:443":  "",
		"example.com/":     "",
		" example.com":     "", //nolint:gocritic // the space is the fault
		".":                "",
	} {
		if got, err := policy.ParseHost(raw); got != want || (err == nil) != (want != "") {
			t.Errorf("ParseHost(%q) = %q, %v; want %q", raw, got, err, want)
		}
	}
}
