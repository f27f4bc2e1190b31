package config_test

import (
	"strings"
	"testing"

	"github.com/sluice-run/sluice/internal/config"
)

func TestAClusterIsRefusedUnlessItIsWhole(t *testing.T) {
	const temporal, storage = "temporal: {address: \"t.test:7233\"}\n", "storage: {bucket: tasks, key: {env: KEY}, other_keys: [{env: OLD}]}\n"
	c, err := config.Parse("/etc/sluice.yml", []byte(temporal+storage))
	if err != nil || c.Temporal.Plain || c.Temporal.Namespace != "sluice" || c.Storage.Keys[0].Env != "KEY" || len(c.Storage.Keys) != 2 {
		t.Fatalf("%+v, %v", c, err)
	}
	for text, want := range map[string]string{
		"temporal: {}": "has no address",
		"temporal: {address: \"https://t.test\"}":                            "a host and a port",
		"temporal: {address: \"t.test:1\", tls: false, api_key: {env: KEY}}": "only over TLS",
		"temporal: {address: \"t.test:1\", tls: {cert: a.pem}}":              `both "cert" and "key"`,
		storage:                                            `add "temporal:"`,
		temporal + "cluster: {drain: 1m}":                  `add "storage:"`,
		temporal + "storage: {bucket: abc}":                "no key to encrypt with",
		temporal + "storage: {bucket: a/b, key: {env: K}}": "not a bucket's name",
		temporal + "storage: {bucket: abc, key: {env: K}, prefix: ../x}":         "not a folder",
		temporal + "storage: {bucket: abc, key: {env: K}, access_key: {env: A}}": "or neither",
		temporal + storage + "cluster: {timeout: 1s}":                            "from 5s",
	} {
		if _, err := config.Parse("sluice.yml", []byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v, want %q", text, err, want)
		}
	}
}
