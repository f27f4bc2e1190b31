package config_test

import (
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/sluice-run/sluice/internal/config"
	"github.com/sluice-run/sluice/internal/task"
	"github.com/sluice-run/sluice/policy"
)

func write(t *testing.T, path, text string) string {
	t.Helper()
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(text), 0o700); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestEveryKey(t *testing.T) {
	dir := t.TempDir()
	got, err := config.Load(write(t, filepath.Join(dir, "sluice.yml"), `
sandbox:
  driver: qemu
  runtime: crun
  minimum: {isolation: gvisor, jailed: yes, qemu: 10.0, runsc: 20260101}
  spares: 3
  capacity: {cpus: 16, memory: 64G, disk: 1TiB}
github: {app: 123, key: {file: keys/app.pem}, url: "https://GHE.example.com/"}
approvals: {expire: 2d}
images: {tools: ./tools.tar, go: "golang:1.26"}
cache: {size: 5GiB}
hosts:
  Billing.Example.com: {address: "127.0.0.1:8443", ca: ca.pem}
  wiki.example.com:443:
  "[2001:DB8::1]:80": {address: "[::1]", ca: /etc/ca.pem}
credentials:
  billing: &billing
    from: {env: BILLING_TOKEN}
    for: https://billing.example.com/v1/**
  list: {<<: *billing, from: {command: [pass, show, 1.20]}, header: "x-api-key:{}"}
  script: {<<: *billing, from: {command: "cat a | head -1"}}
  home: {<<: *billing, from: {file: ~/token}}
ceiling:
  deny:
    - change: migrations/**
`))
	if err != nil {
		t.Fatal(err)
	}
	pattern, err := policy.ParsePattern("https://billing.example.com/v1/**")
	if err != nil {
		t.Fatal(err)
	}
	rule, err := policy.ParseRule("change", "migrations/**")
	if err != nil {
		t.Fatal(err)
	}
	bound := []policy.Pattern{pattern}
	bearer := func(from config.Secret) config.Credential {
		return config.Credential{From: from, Header: "Authorization", Template: "Bearer {}", For: bound}
	}
	want := &config.Config{
		Driver: "qemu",
		Sandbox: config.Sandbox{
			Runtime:  "crun",
			Minimum:  config.Minimum{Isolation: "gvisor", Jailed: true, Versions: map[string]string{"qemu": "10.0", "runsc": "20260101"}},
			Capacity: config.Capacity{CPUs: 16, Memory: 64 << 30, Disk: 1 << 40},
			Spares:   3,
		},
		GitHub:  config.GitHub{App: 123, Key: &config.Secret{File: dir + "/keys/app.pem"}, URL: "https://ghe.example.com", API: "https://ghe.example.com/api/v3"},
		Expire:  48 * time.Hour,
		Budgets: config.Budgets{Task: task.Spend{Cost: 100 * task.Dollar}, Day: task.Spend{Cost: 200 * task.Dollar}},
		Hosts: map[string]config.Host{
			"billing.example.com":  {Address: "127.0.0.1:8443", CA: dir + "/ca.pem"},
			"wiki.example.com:443": {},
			"[2001:db8::1]:80":     {Address: "::1", CA: "/etc/ca.pem"},
		},
		Credentials: map[string]config.Credential{
			"billing": bearer(config.Secret{Env: "BILLING_TOKEN"}),
			"list":    {From: config.Secret{Command: []string{"pass", "show", "1.20"}, Dir: dir}, Header: "X-Api-Key", Template: "{}", For: bound},
			"script":  bearer(config.Secret{Command: []string{"/bin/sh", "-c", "cat a | head -1"}, Dir: dir}),
			"home":    bearer(config.Secret{File: "~/token"}),
		},
		Ceiling:   &policy.Scope{Deny: []policy.Rule{rule}},
		Images:    map[string]string{"tools": dir + "/tools.tar", "go": "golang:1.26"},
		CacheSize: 5 << 30,
		Triggers:  config.Triggers{Repo: config.Quota{Concurrent: 10, Hourly: 30}, Person: config.Quota{Concurrent: 5, Hourly: 15}, FollowUps: 5},
	}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got  %+v\nwant %+v", got, want)
	}
}

func TestDefaults(t *testing.T) {
	want := &config.Config{
		Driver:      "auto",
		Sandbox:     config.Sandbox{Spares: 1},
		GitHub:      config.GitHub{URL: "https://github.com", API: "https://api.github.com"},
		Expire:      72 * time.Hour,
		Budgets:     config.Budgets{Task: task.Spend{Cost: 100 * task.Dollar}, Day: task.Spend{Cost: 200 * task.Dollar}},
		CacheSize:   20 << 30,
		Triggers:    config.Triggers{Repo: config.Quota{Concurrent: 10, Hourly: 30}, Person: config.Quota{Concurrent: 5, Hourly: 15}, FollowUps: 5},
		Hosts:       map[string]config.Host{},
		Credentials: map[string]config.Credential{},
	}
	if got, err := config.Load(""); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("no file: %+v, %v", got, err)
	}
	for _, text := range []string{"", "# nothing yet\n", "github:\nhosts:\nceiling:\n", "github: {url: 'https://GitHub.com/'}"} {
		if got, err := config.Parse("sluice.yml", []byte(text)); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%q: %+v, %v", text, got, err)
		}
	}
}

func TestPersonalToken(t *testing.T) {
	got, err := config.Parse("sluice.yml", []byte("github: {api: 'http://api.example:81/', token: {env: T}, url: 'http://git.example'}"))
	want := config.GitHub{Token: &config.Secret{Env: "T"}, URL: "http://git.example", API: "http://api.example:81"}
	if err != nil || !reflect.DeepEqual(got.GitHub, want) {
		t.Errorf("%+v, %v", got, err)
	}
}

// Wherever hunter2 stands, it is a secret in the wrong place.
func TestEachFaultIsOneErrorWithoutTheSecret(t *testing.T) {
	credential := func(rest string) string {
		return "credentials: {a: {<<: {from: {env: A}, for: 'https://h.example'}, " + rest + "}}"
	}
	cases := map[string]string{
		"celing: {}":                                       `1:1: unknown key "celing" in the file; did you mean "ceiling"?`,
		"sandbox: {driver: docker}":                        "use auto, firecracker, qemu, gvisor or container",
		"sandbox: {minimum: {qemu: latest}}":               "is not a version",
		"sandbox: {minimum: {runsc: 2026.01.01}}":          "the date of a release",
		"sandbox: {minimum: {runsc: 202601}}":              "the date of a release",
		"approvals: {expire: 0s}":                          "from 1s to 365d",
		"github: {app: 1}":                                 "no private key",
		"github: {key: {env: A}}":                          "no GitHub App",
		"github: {app: 1, key: {env: A}, token: {env: B}}": "keep one",
		"github: {token: hunter2}":                         "1:17: \"token\" must say where the secret is",
		"github: {url: 'https://a:hunter2@h.example'}":     "user name or password",
		"github: {api: 'https://h.example?t=hunter2'}":     "has a query",
		"hosts: {a.example: , A.example.: }":               "already has an entry",
		"hosts: {'*.example': }":                           "wildcard",
		"hosts: {'https://a.example': }":                   "no scheme",
		"hosts: {a.example: {address: 'a:0'}}":             "port",
		"hosts: {a.example: {address: '127.1'}}":           "unusual spelling",
		"hosts: {a.example: {ca: ~/ca.pem}}":               "not expanded",
		"credentials: {a: hunter2}":                        "never holds it",
		"credentials: {a: {from: {env: A}}}":               "bound to no URL",
		"credentials: {a: {for: 'https://h.example'}}":     "has no secret",

		"credentials: {github-app: {from: {env: A}, for: 'https://h.example'}}":      "reserved",
		"credentials: {a-b: &c {from: {env: A}, for: 'https://h.example'}, a_b: *c}": "would both be",

		credential("from: hunter2"):                                     "never hold it",
		credential("from: {hunter2}"):                                   "unknown key",
		credential("from: {value: hunter2}"):                            "unknown key",
		credential("from: {env: A, file: b}"):                           "exactly one source",
		credential("from: {env: sk-hunter2}"):                           "name of a variable",
		credential("from: {env: " + strings.Repeat("hunter2", 5) + "}"): "name of a variable",
		credential(`from: {file: "-----BEGIN\nhunter2"}`):               "not the contents",
		credential("from: {command: []}"):                               "names no program",
		credential("header: 'Authorization: Bearer hunter2'"):           "{} once",
		credential("header: 'Bearer {}'"):                               "needs a name",
		credential(`header: "A: {}\r\nB: c"`):                           "one line",
		credential("header: 'host: {}'"):                                "cannot carry",
		credential("header: 'A: Bearer\u00a0{}'"):                       "no-break space",
		"credentials: {a: {aws: {role: r}}}":                            "role/reports",
		"credentials: {a: {aws: {region: eu-west-2}}}":                  "names no role",
		credential("for: []"):                                           "bound to no URL",
		credential("for: ['https://*:*/v1']"):                           "every host",
		credential("for: [h.example]"):                                  "https://",
		"retention: 1h":                                                 "1d",
		"retention: {evidence: 30d}":                                    "must outlive its history",
		"api: 0.0.0.0:8443":                                             "in the clear",
		"monitoring: {token: {env: T}}":                                 "has no address",
	}
	for text, want := range cases {
		c, err := config.Parse("sluice.yml", []byte(text))
		if c != nil || err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "\n") || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: %v; want one error with %s", text, err, want)
		}
	}
}

func TestLooksLikeConfig(t *testing.T) {
	for _, c := range []struct {
		name, text string
		want       bool
	}{
		{"a.yml", "hosts: {}", true},
		{"a.yml", "slack: {}", true},
		{"a.yml", "credentials: {a: {}}", true},
		{"a.yml", "credentials: [a]", false},
		{"a.yml", "ceiling: {}\nsteps: []", false},
		{"a.yml", "", false},
		{"dir/sluice.yml", "[", true},
		{"dir/sluice.yml", "steps: []", false},
	} {
		if got := config.LooksLikeConfig(c.name, []byte(c.text)); got != c.want {
			t.Errorf("%s with %q: %t", c.name, c.text, got)
		}
	}
}
