//go:build integration

package e2e

import "testing"

func TestATaskReadsItsRegistriesAndNoMore(t *testing.T) {
	parallel(t)
	s := newShell(t)
	s.configure(`packages:
  npm: [https://api.test/v1/npm]
  go: [https://other.test/go]
  cargo: [https://other.test/cargo]
  apt: [http://other.test/debian]
ceiling: {allow: [packages: npm, packages: go, packages: apt], otherwise: deny}`)
	state := s.run(0, `
env: {GOPROXY: "off"}
credentials: [billing]
scope: {allow: [packages: npm, packages: go, packages: cargo, packages: apt]}`+oneStep(`
curl -fsS "${npm_config_registry}left-pad"
curl -fsS -d '{}' "${npm_config_registry}-/npm/v1/security/advisories/bulk"
curl -sS -X PUT "${npm_config_registry}published" "${npm_config_registry}-/user/login"
curl -sS "${npm_config_registry}-/whoami" https://other.test/cargo/config.json
echo "GOPROXY=$GOPROXY pip=$PIP_INDEX_URL."
cat "$CARGO_HOME/config.toml" ~/.apt/sources.list
touch "$CARGO_HOME/mine" ~/.apt/lists/partial/mine`))
	contains(t, s.rawOutput(state.ID), "GOPROXY=off pip=.", `"sparse+https://other.test/cargo/"`, "deb http://other.test/debian bookworm main")
	equal(t, "the mirror's credential", s.service.once(t, "left-pad").authorization, "Bearer "+s.secret)
	s.service.once(t, "advisories/bulk")
	s.service.never(t, "PUT", "whoami", "config.json")
}
