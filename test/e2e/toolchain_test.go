//go:build integration

package e2e

import (
	"crypto/sha256"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/sluice-run/sluice/test/toolchain"
)

func kept(t *testing.T, name string, fill func(dir string)) string {
	t.Helper()
	dir, err := toolchain.Kept(name, func(dir string) error {
		fill(dir)
		return nil
	})
	must(t, err)
	return dir
}

func onHost(t *testing.T, dir string, argv ...string) string {
	t.Helper()
	out, err := toolchain.OnHost(t.Context(), dir, argv...)
	must(t, err)
	return out
}

func toolchainImage(t *testing.T, packages string) string {
	t.Helper()
	dir, err := toolchain.Image(t.Context(), packages)
	must(t, err)
	return dir
}

func describeImage(t *testing.T, dir string, env []string, layers ...string) {
	t.Helper()
	must(t, toolchain.Describe(dir, env, layers...))
}

const mirrorHost = "other.test:7000"

// stock returns a folder with real packages of an ecosystem, as its registry lays them out.
func stock(t *testing.T, ecosystem string, packages ...string) string {
	t.Helper()
	sum := sha256.Sum256([]byte(strings.Join(packages, " ")))
	return kept(t, fmt.Sprintf("mirror-%s-%x", ecosystem, sum[:4]), func(dir string) {
		switch ecosystem {
		case "go":
			cache := filepath.Join(t.TempDir(), "modules")
			onHost(t, "/", append([]string{"env", "GOMODCACHE=" + cache, "go", "mod", "download", "-modcacherw"}, packages...)...)
			must(t, os.CopyFS(dir, os.DirFS(filepath.Join(cache, "cache/download"))))
		case "npm":
			for _, spec := range packages {
				file := onHost(t, dir, "npm", "pack", "--ignore-scripts", "--silent", spec)
				name, version, _ := strings.Cut(spec, "@")
				var manifest map[string]json.RawMessage
				must(t, json.Unmarshal([]byte(onHost(t, dir, "tar", "-xOf", file, "--wildcards", "--no-wildcards-match-slash", "*/package.json")), &manifest))
				manifest["dist"] = fmt.Appendf(nil, `{"tarball": "https://%s/npm/%s", "shasum": %q}`, mirrorHost, file, onHost(t, dir, "sha1sum", file)[:40])
				writeFile(t, filepath.Join(dir, name), fmt.Sprintf(`{"name": %q, "dist-tags": {"latest": %q}, "versions": {%[2]q: %s}}`, name, version, encode(t, manifest)), 0o644)
			}
		case "pypi":
			onHost(t, dir, append([]string{"python3", "-m", "pip", "download", "--quiet", "--only-binary=:all:", "--python-version=3.11"}, packages...)...)
			wheels, err := filepath.Glob(filepath.Join(dir, "*.whl"))
			must(t, err)
			for _, wheel := range wheels {
				name, _, _ := strings.Cut(strings.ToLower(path.Base(wheel)), "-")
				writeFile(t, filepath.Join(dir, strings.ReplaceAll(name, "_", "-"), "index.html"), fmt.Sprintf(`<!DOCTYPE html><a href="../%s">%[1]s</a>`, path.Base(wheel)), 0o644)
			}
		}
	})
}

// useMirror serves a stock as the ecosystem's registry, names an image "toolchain",
// and returns the count of the mirror's requests.
func (s *shell) useMirror(ecosystem, stock, image string) *atomic.Int32 {
	s.t.Helper()
	requests, files := new(atomic.Int32), http.StripPrefix("/"+ecosystem, http.FileServer(http.Dir(stock)))
	mirror := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		requests.Add(1)
		files.ServeHTTP(w, r)
	}))
	mirror.TLS = &tls.Config{Certificates: s.service.secure.TLS.Certificates, MinVersion: tls.VersionTLS12}
	mirror.StartTLS()
	s.t.Cleanup(mirror.Close)
	s.configure(fmt.Sprintf("packages: {%s: [\"https://%s/%[1]s\"]}\nimages: {toolchain: %[3]q}\nceiling: {allow: [packages: %[1]s], otherwise: deny}", ecosystem, mirrorHost, image))
	s.addHost(mirrorHost, mirror.Listener.Addr().String())
	return requests
}

// addHost leads a name to a server that has the service's certificate, until the next configure.
func (s *shell) addHost(name, address string) {
	s.t.Helper()
	path, entry := s.env["SLUICE_CONFIG"], fmt.Sprintf("\nhosts:\n  %q: {address: %q, ca: %q}\n", name, address, s.service.ca)
	writeFile(s.t, path, strings.Replace(readFile(s.t, path), "\nhosts:\n", entry, 1), 0o644)
}
