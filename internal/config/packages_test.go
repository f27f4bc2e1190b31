package config_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sluice-run/sluice/internal/config"
)

func TestAddPackagesOnlyInsertsLines(t *testing.T) {
	const line = `npm: ["https://m.test/npm"]`
	add := map[string][]string{"npm": {"https://m.test/npm"}}
	for before, after := range map[string]string{
		"# mine":                             "# mine\npackages:\n  " + line + "\n",
		"ceiling: {otherwise: deny} # x\r\n": "ceiling: {otherwise: deny} # x\r\npackages:\r\n  " + line + "\r\n",
		"packages:\nca: a.pem\n":             "packages:\n  " + line + "\nca: a.pem\n",
		"packages: # ours\n# go\n    go: https://go.test # fast\n": "packages: # ours\n    " + line + "\n# go\n    go: https://go.test # fast\n",
		"packages: {go: https://go.test}\n":                        "",
		"packages:\n  npm: []\n":                                   "",
		"packages:\n  npm: [https://own.test]\n":                   "",
		"{ca: a.pem}\n":                                            "",
	} {
		dir := t.TempDir()
		target, link := filepath.Join(dir, "dotfile"), filepath.Join(dir, "sluice.yml")
		if os.WriteFile(target, []byte(before), 0o600) != nil || os.Chmod(target, 0o640) != nil || os.Symlink(target, link) != nil {
			t.Fatal("the file could not be made")
		}
		if err := config.AddPackages(link, add); (err != nil) != (after == "") {
			t.Errorf("%q: %v", before, err)
		}
		if after == "" {
			after = before
		}
		got, _ := os.ReadFile(target)
		if info, err := os.Stat(target); err != nil || string(got) != after || info.Mode() != 0o640 {
			t.Errorf("%q became %q, %v, %v", before, got, info, err)
		}
	}
}

func TestProxies(t *testing.T) {
	env := config.Env{"HTTPS_PROXY=upper.test:1", "https_proxy=me:pw@lower.test:2/", "NO_PROXY=.corp.test", "PW=a b@"}
	for text, want := range map[string]config.Proxies{
		"":            {HTTPS: "http://me:pw@lower.test:2", Except: ".corp.test"},
		"proxy: none": {},
		"proxy: {url: 'https://p.test', user: me, password: {env: PW}, except: [a.test, b.test]}": {
			HTTP: "https://me:a%20b%40@p.test", HTTPS: "https://me:a%20b%40@p.test", Except: "a.test,b.test",
		},
	} {
		cfg, err := config.Parse("sluice.yml", []byte(text))
		if err != nil {
			t.Fatal(err)
		}
		if got, err := cfg.Proxies(t.Context(), env); err != nil || got != want {
			t.Errorf("%q: %+v, %v", text, got, err)
		}
	}
	for _, bad := range []string{"socks5://me:hunter2@p.test", "http://me:hunter2%@p.test", "http://me:1/hunter2@p.test"} {
		if _, err := new(config.Config).Proxies(t.Context(), config.Env{"HTTP_PROXY=" + bad}); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: %v", bad, err)
		}
	}
	for _, bad := range []string{
		"proxy: http://me:hunter2@p.test", "proxy: {url: 'http://me:hunter2@p.test'}", "proxy: {url: p.test, user: me, password: hunter2}",
		"proxy: {user: me}", "packages: {go: 'https://me:hunter2@m.test'}", "packages: {gems: []}",
	} {
		if _, err := config.Parse("sluice.yml", []byte(bad)); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: %v", bad, err)
		}
	}
}
