//go:build integration

package guest

import (
	"crypto/rand"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"

	"golang.org/x/mod/sumdb"
	"golang.org/x/mod/sumdb/dirhash"
	"golang.org/x/mod/sumdb/note"
)

// Each test keeps this host's own settings from its client, so that nothing but the
// mirror is reached.

func TestGoReadsAMirrorAndItsChecksums(t *testing.T) {
	m := newMirror(t, "go")
	const mod = "module example.com/Dep\n"
	files := map[string]string{"example.com/Dep@v1.0.0/go.mod": mod, "example.com/Dep@v1.0.0/dep.go": "package dep\n"}
	hash := func(files map[string]string) string {
		return must(dirhash.Hash1(slices.Collect(maps.Keys(files)), func(name string) (io.ReadCloser, error) {
			return io.NopCloser(strings.NewReader(files[name])), nil
		}))
	}
	signer, verifier, err := note.GenerateKey(rand.Reader, "sum.test")
	m.check(err)
	m.Handle("/index/sumdb/sum.test/", http.StripPrefix("/index/sumdb/sum.test", sumdb.NewServer(sumdb.NewTestServer(signer, func(path, version string) ([]byte, error) {
		return fmt.Appendf(nil, "%s %s %s\n%[1]s %[2]s/go.mod %[4]s\n", path, version, hash(files), hash(map[string]string{"go.mod": mod})), nil
	}))))
	m.serve("/index/sumdb/sum.test/supported", "text/plain", "")
	m.serve("/index/example.com/!dep/@v/list", "text/plain", "v1.0.0\n")
	m.serve("/index/example.com/!dep/@v/v1.0.0.info", "application/json", `{"Version": "v1.0.0"}`)
	m.serve("/index/example.com/!dep/@v/v1.0.0.mod", "text/plain", mod)
	m.Handle("/index/example.com/!dep/@v/v1.0.0.zip", http.RedirectHandler(m.downloads+"/dep.zip", http.StatusFound))
	m.serve("/files/dep.zip", "application/zip", zipOf(files))
	m.file("go.mod", "module app\n")
	m.env = append(m.env, "GOSUMDB="+verifier, "GOFLAGS=-modcacherw", "GOTOOLCHAIN=local")
	m.run(`go telemetry off; go get example.com/Dep; test -f ~/go/pkg/mod/example.com/!dep@v1.0.0/dep.go; test -s ~/go/pkg/sumdb/sum.test/latest`)
}

func TestNpmInstallsAndAuditsAndCannotPublish(t *testing.T) {
	m := newMirror(t, "npm")
	m.serve("/index/@acme%2Fdep", "application/json", `{"name": "@acme/dep", "dist-tags": {"latest": "1.0.0"},
		"versions": {"1.0.0": {"name": "@acme/dep", "version": "1.0.0", "dist": {"tarball": "`+m.index+`/@acme/dep/-/dep-1.0.0.tgz"}}}}`)
	m.serve("/index/@acme/dep/-/dep-1.0.0.tgz", "application/gzip", tarOf(map[string]string{"package/package.json": `{"name": "@acme/dep", "version": "1.0.0"}`}))
	m.serve("POST /index/-/npm/v1/security/advisories/bulk", "application/json", "{}")
	m.file("package.json", `{"name": "app", "version": "1.0.0"}`)
	m.file(".npmrc", strings.TrimPrefix(m.index, "https:")+"/:_authToken=stolen\n")
	m.env = append(m.env, "npm_config_globalconfig="+m.home+"/none", "npm_config_update_notifier=false")
	m.run(`npm install @acme/dep; test -f node_modules/@acme/dep/package.json; npm audit; if npm publish || npm whoami; then exit 1; fi`,
		"PUT "+m.index+"/app", "GET "+m.index+"/-/whoami")
}

func TestPipInstallsFromTheFileHost(t *testing.T) {
	m := newMirror(t, "pypi")
	const wheel = "/dep-1.0-py3-none-any.whl"
	m.serve("/index/dep/", "text/html", `<!DOCTYPE html><a href="`+m.downloads+wheel+`">dep</a>`)
	m.serve("/files"+wheel, "application/zip", zipOf(map[string]string{
		"dep.py": "", "dep-1.0.dist-info/RECORD": "", "dep-1.0.dist-info/METADATA": "Metadata-Version: 2.1\nName: dep\nVersion: 1.0\n",
		"dep-1.0.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
	}))
	m.env = append(m.env, "PIP_CONFIG_FILE=/dev/null", "PYENV_NO_REHASH=1")
	m.run(`python3 -m pip install --target site dep; test -f site/dep.py`)
}
