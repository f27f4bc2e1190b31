package toolchain_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sluice-run/sluice/internal/config"
	"github.com/sluice-run/sluice/internal/host/toolchain"
)

func TestFind(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		page, ok := map[string]string{
			"/both/sumdb/sum.test/supported": "",
			"/cargo/config.json":             `{"dl": "https://dl.test/crates/{crate}/{version}.crate?k=hunter2"}`,
			"/simple/pip/":                   `<a href="https://me:hunter2@files.test/packages/ab/pip-1.tar.gz#sha256=0">`,
			"/nexus/simple/pip/":             `<a href="../../packages/pip/1/pip-1.whl">`,
		}[r.URL.Path]
		if !ok || r.Header.Get("Authorization") != "" {
			w.WriteHeader(http.StatusNotFound)
		}
		_, _ = io.WriteString(w, page)
	}))
	defer server.Close()
	goEnv := func(proxy string) string {
		return `case $2 in GOPROXY) echo '` + proxy + `';; *) echo sum.test+1+key;; esac`
	}
	pip := func(index string) string {
		return "echo '  -i, --index-url <url>  Base URL (default " + index + "). More'"
	}
	for _, c := range []struct{ ecosystem, file, text, want, note string }{
		{"go", "bin/go", goEnv("http://m.test/both,direct"), "http://m.test/both", ""},
		{"go", "bin/go", goEnv("direct|http://m.test/go/"), "http://m.test/go https://sum.test", ""},
		{"go", "bin/go", goEnv("off"), "", ""},
		{"npm", "bin/npm", "echo https://me:hunter2@m.test/npm/", "https://m.test/npm", "left out"},
		{"npm", "bin/npm", "echo https://m.test/npm?token=hunter2", "", "query"},
		{"npm", "bin/npm", "echo http://localhost:4873", "", "loopback"},
		{"npm", "bin/npm", "echo https://m.test; exit 1", "", ""},
		{"pypi", "bin/pip3", pip("http://m.test/simple"), "http://m.test/simple https://files.test/packages", ""},
		{"pypi", "bin/pip", pip("http://m.test/nexus/simple/"), "http://m.test/nexus/simple http://m.test/nexus/packages", ""},
		{"pypi", "bin/pip", pip("http://m.test/none"), "http://m.test/none", "did not say"},
		{"cargo", ".cargo/config.toml", "[source.crates-io]\nreplace-with = 'ours' # x\n[registries.\"ours\"]\nindex = \"sparse+http://m.test/cargo/\"", "http://m.test/cargo https://dl.test/crates", ""},
		{"cargo", ".cargo/config.toml", "[source.crates-io]\nreplace-with = 'git'\n[source.git]\nregistry = 'https://m.test/index.git'", "", ""},
		{"maven", ".m2/settings.xml", "<settings><mirrors><mirror><mirrorOf>other</mirrorOf><url>https://o.test</url></mirror><mirror><mirrorOf>*, !a</mirrorOf><url> https://m.test/m2/ </url></mirror></mirrors></settings>", "https://m.test/m2", ""},
		{"apt", "apt/sources.list", "# deb http://o.test a main\ndeb http://o.test/s stable-security main\ndeb [arch=amd64] http://m.test/debian stable main contrib", "http://m.test/debian", ""},
		{"apt", "apt/sources.list.d/debian.sources", "URIs: http://o.test/s\nSuites: stable-security\nComponents: main\n\nURIs: http://m.test/debian\nSuites: stable stable-updates", "http://m.test/debian", ""},
	} {
		dir := t.TempDir()
		if strings.HasPrefix(c.file, "bin/") {
			c.text = "#!/bin/sh\n" + c.text
		}
		if path := filepath.Join(dir, c.file); os.MkdirAll(filepath.Dir(path), 0o755) != nil || os.WriteFile(path, []byte(c.text), 0o755) != nil {
			t.Fatal("the file could not be made")
		}
		found := toolchain.Host{
			Env: config.Env{"PATH=" + dir + "/bin", "HOME=" + dir}, Apt: dir + "/apt",
			Config: &config.Config{Hosts: map[string]config.Host{"m.test": {Address: server.Listener.Addr().String()}}},
		}.Find(t.Context(), c.ecosystem)
		notes := strings.Join(found.Notes, "")
		if strings.Join(found.Addresses, " ") != c.want || !strings.Contains(notes, c.note) || c.note == "" && notes != "" || strings.Contains(fmt.Sprint(found), "hunter2") {
			t.Errorf("%s: got %q, want %q with a note of %q", c.text, found, c.want, c.note)
		}
	}
}
