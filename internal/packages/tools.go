package packages

import (
	"fmt"
	"html"
	"path"
	"strings"

	"github.com/sluice-run/sluice/internal/wire"
)

// Settings point a sandbox's tools at registries.
type Settings struct {
	Env map[string]string
	// Files is keyed by a path from the user's home, as in wire.Prepare.
	Files map[string]string
}

// Settings returns those of the ecosystems that have an address, for a user whose
// home is at that path.
func (r Registries) Settings(ecosystems []string, home string) Settings {
	s := Settings{Env: map[string]string{}, Files: map[string]string{}}
	for _, ecosystem := range ecosystems {
		if len(r[ecosystem]) == 0 {
			continue
		}
		switch index := r[ecosystem][0].base; ecosystem {
		case "go":
			s.Env["GOPROXY"] = index
		case "npm":
			s.Env["npm_config_registry"] = index + "/"
			s.Env["YARN_NPM_REGISTRY_SERVER"], s.Env["COREPACK_NPM_REGISTRY"] = index, index
		case "pypi":
			s.Env["PIP_INDEX_URL"], s.Env["UV_DEFAULT_INDEX"] = index+"/", index+"/"
			if hosts := plainHosts(r[ecosystem]); hosts != "" {
				s.Env["PIP_TRUSTED_HOST"] = hosts
			}
		case "cargo":
			// Cargo takes a source's replacement only from a file, and an image's
			// own CARGO_HOME may be read-only.
			s.Env["CARGO_HOME"] = path.Join(home, ".cargo")
			s.Files[".cargo/config.toml"] = fmt.Sprintf(cargoConfig, "sparse+"+index+"/")
		case "maven":
			s.Env["JAVA_TOOL_OPTIONS"] = "-Djavax.net.ssl.trustStore=" + path.Join(home, wire.JavaTrustStore)
			s.Files[".m2/settings.xml"] = fmt.Sprintf(mavenSettings, html.EscapeString(index))
		case "apt":
			dir := path.Join(home, ".apt")
			s.Env["APT_CONFIG"] = dir + "/apt.conf"
			s.Files[".apt/apt.conf"] = fmt.Sprintf(aptConfig, dir)
			s.Files[".apt/sources.list"] = "deb " + index + " " + wire.Codename + " main\n"
			s.Files[".apt/lists/partial/"], s.Files[".apt/cache/archives/partial/"] = "", ""
		}
	}
	return s
}

// plainHosts lists the servers without TLS, which pip ignores unless it is told of them.
func plainHosts(addresses []Address) string {
	var hosts []string
	for _, address := range addresses {
		if rest, plain := strings.CutPrefix(address.base, "http://"); plain {
			host, _, _ := strings.Cut(rest, "/")
			hosts = append(hosts, host)
		}
	}
	return strings.Join(hosts, " ")
}

// Under adds the variables to env, except those that it has. It may have one of
// npm's in any case.
func (s Settings) Under(env map[string]string) {
	taken := map[string]bool{}
	for name := range env {
		taken[name] = true
		if lower := strings.ToLower(name); strings.HasPrefix(lower, "npm_config_") {
			taken[lower] = true
		}
	}
	for name, value := range s.Env {
		if !taken[name] {
			env[name] = value
		}
	}
}

const cargoConfig = `[source.crates-io]
replace-with = "sluice"

[source.sluice]
registry = %q
`

const mavenSettings = `<settings>
  <mirrors>
    <mirror>
      <id>sluice</id>
      <mirrorOf>*</mirrorOf>
      <url>%s</url>
    </mirror>
  </mirrors>
</settings>
`

const aptConfig = `Dir::Etc::SourceList "%[1]s/sources.list";
Dir::Etc::SourceParts "-";
Dir::State::Lists "%[1]s/lists";
Dir::Cache "%[1]s/cache";
`
