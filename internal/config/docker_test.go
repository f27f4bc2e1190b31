package config_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sluice-run/sluice/internal/config"
)

func TestDockerLogin(t *testing.T) {
	home := t.TempDir()
	helper := write(t, filepath.Join(home, "docker-credential-own"), `#!/bin/sh
read -r server
case $server in
helped.test) echo "{\"Username\": \"u\", \"Secret\": \"$WORD\"}" ;;
https://index.docker.io/v1/) echo '{"Username": "<token>", "Secret": "hub"}' ;;
broken.test) echo hunter2; exit 1 ;;
*) echo credentials not found in native keychain; exit 1 ;;
esac`)
	if err := os.Chmod(helper, 0o700); err != nil {
		t.Fatal(err)
	}
	env := config.Env{"HOME=" + home, "PATH=" + home, "WORD=from the shell"}
	const store, auths = `{"credsStore": "own"}`, `{"auths": {"https://a.test/v1/": {"auth": "dTpwOnE="}, "bad.test": {"auth": "hunter2"}}}`
	for _, c := range []struct {
		file, registry string
		want           config.Login
		fault          string
	}{
		{"", "a.test", config.Login{}, ""},
		{auths, "a.test", config.Login{Username: "u", Password: "p:q"}, ""},
		{auths, "a.test:5000", config.Login{}, ""},
		{auths, "bad.test", config.Login{}, "docker login bad.test"},
		{store, "helped.test", config.Login{Username: "u", Password: "from the shell"}, ""},
		{store, "index.docker.io", config.Login{IdentityToken: "hub"}, ""},
		{store, "unknown.test", config.Login{}, ""},
		{store, "broken.test", config.Login{}, "docker-credential-own failed"},
		{`{"credsStore": "own", "credHelpers": {"helped.test": "absent"}}`, "helped.test", config.Login{}, "docker-credential-absent was not found"},
		{`{"auths": hunter2`, "a.test", config.Login{}, "not a Docker configuration"},
	} {
		write(t, filepath.Join(home, ".docker/config.json"), c.file)
		got, err := config.DockerLogin(t.Context(), env, c.registry)
		if got != c.want || (err == nil) != (c.fault == "") || err != nil && (!strings.Contains(err.Error(), c.fault) || strings.Contains(err.Error(), "hunter2")) {
			t.Errorf("%s in %s: %+v, %v", c.registry, c.file, got, err)
		}
	}
}
