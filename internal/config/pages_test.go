package config

import (
	"strings"
	"testing"
)

func TestPagesBeyondLoopbackNeedAProxy(t *testing.T) {
	const proxy = "proxy: {secret: {env: S}}"
	for text, want := range map[string]string{
		`{url: "https://sluice.test/"}`:                                              "",
		`{address: "127.0.0.1:8233"}`:                                                "",
		`{address: "[::1]:8233", url: "http://localhost:8233"}`:                      "",
		`{address: ":8233", url: "https://sluice.test", ` + proxy + `}`:              "",
		`{address: ":8233"}`:                                                         "nothing signs people in",
		`{address: "0.0.0.0:8233"}`:                                                  "nothing signs people in",
		`{address: "localhost.test:8233"}`:                                           "nothing signs people in",
		`{address: "127.0.0.1:8233", url: "https://sluice.test"}`:                    "only on loopback",
		`{address: ":8233", ` + proxy + `}`:                                          `"url" that people open`,
		`{address: ":8233", url: "https://sluice.test", proxy: {}}`:                  "pose as the proxy",
		`{address: ":8233", url: "https://sluice.test", proxy: }`:                    "proxy",
		`{url: "https://sluice.test/pages"}`:                                         "no path",
		`{address: "127.0.0.1:8233", cert: a.pem, key: b.pem}`:                       "there is none",
		`{address: ":1", url: "http://a.test", proxy: {identity: "a b", secret: x}}`: "name of a header",
	} {
		_, err := Parse("sluice.yml", []byte("pages: "+text))
		if (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v, want %q", text, err, want)
		}
	}
}
