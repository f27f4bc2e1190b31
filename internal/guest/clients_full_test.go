//go:build integration && full

package guest

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"os"
	"testing"
)

func TestCargoFetchesFromItsDownloadHost(t *testing.T) {
	m := newMirror(t, "cargo")
	crate := tarOf(map[string]string{"dep-1.0.0/Cargo.toml": "[package]\nname = 'dep'\nversion = '1.0.0'\n", "dep-1.0.0/src/lib.rs": ""})
	m.serve("/index/config.json", "application/json", `{"dl": "`+m.downloads+`"}`)
	m.serve("/index/3/d/dep", "text/plain", fmt.Sprintf(`{"name": "dep", "vers": "1.0.0", "deps": [], "features": {}, "cksum": "%x"}`, sha256.Sum256([]byte(crate))))
	m.serve("/files/dep/1.0.0/download", "application/gzip", crate)
	m.file("Cargo.toml", "[package]\nname = 'app'\nversion = '1.0.0'\n[dependencies]\ndep = '1'\n")
	m.file("src/lib.rs", "")
	m.env = append(m.env, "RUSTUP_AUTO_INSTALL=0", "RUSTUP_HOME="+cmp.Or(os.Getenv("RUSTUP_HOME"), os.Getenv("HOME")+"/.rustup"))
	m.run(`cargo fetch; test -f ~/.cargo/registry/cache/*/dep-1.0.0.crate`)
}

func TestMavenTrustsTheSandboxAndReadsAMirror(t *testing.T) {
	m := newMirror(t, "maven")
	const parent = "<groupId>com.example</groupId><artifactId>parent</artifactId><version>1</version>"
	m.serve("/index/com/example/parent/1/parent-1.pom", "text/xml", "<project><modelVersion>4.0.0</modelVersion>"+parent+"<packaging>pom</packaging></project>")
	m.file("pom.xml", "<project><modelVersion>4.0.0</modelVersion><parent>"+parent+"</parent><artifactId>app</artifactId></project>")
	m.file("global.xml", "<settings/>")
	m.env = append(m.env, "MAVEN_SKIP_RC=1", "MAVEN_OPTS=-Duser.home="+m.home)
	m.run(`mvn -B -gs global.xml validate; test -f ~/.m2/repository/com/example/parent/1/parent-1.pom`)
}

func TestAptUpdatesAndDownloads(t *testing.T) {
	m := newMirror(t, "apt")
	const deb = "not unpacked"
	list := fmt.Sprintf("Package: dep\nVersion: 1\nArchitecture: all\nFilename: pool/main/dep_1_all.deb\nSize: %d\nSHA256: %x\n", len(deb), sha256.Sum256([]byte(deb)))
	m.serve("/index/dists/"+codename()+"/Release", "text/plain", fmt.Sprintf(
		"Date: Sat, 01 Jan 2022 00:00:00 UTC\nComponents: main\nArchitectures: amd64\nSHA256:\n %x %d main/binary-amd64/Packages\n", sha256.Sum256([]byte(list)), len(list)))
	m.serve("/index/dists/"+codename()+"/main/binary-amd64/Packages", "text/plain", list)
	m.serve("/index/pool/main/dep_1_all.deb", "application/octet-stream", deb)
	m.file("host.conf", `Dir::Etc::Parts "-"; Dir::Etc::Main "-"; APT::Sandbox::User "root"; Acquire::https::CaInfo "`+m.home+`/ca.pem";`+"\n")
	m.run(`cat host.conf >>"$APT_CONFIG"; apt-get update --allow-insecure-repositories; apt-get download --allow-unauthenticated dep; test -s dep_1_all.deb`)
}
