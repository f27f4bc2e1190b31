//go:build integration && full

package e2e

import (
	"cmp"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sluice-run/sluice/internal/task"
)

// previousRelease is the commit whose state folders this one must open.
const previousRelease = "4568d19"

// inCheckout runs a command that may compile, with this process's own environment.
func inCheckout(t *testing.T, script string, args ...string) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "bash", append([]string{"-euo", "pipefail", "-c", script, "-"}, args...)...)
	cmd.Dir, cmd.Env = "../..", append(os.Environ(), "CGO_ENABLED=0")
	if output, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", script, err, output)
	}
}

func TestATaskParkedByThePreviousReleaseIsFinishedByThisOne(t *testing.T) {
	previous := os.Getenv("SLUICE_TEST_PREVIOUS")
	if previous == "" {
		previous = filepath.Join(scratch, "previous")
		inCheckout(t, `git archive "$1" | tar -xC "$2"; cd "$2"; go build -ldflags='-s -w' -o "$3/" ./cmd/...`, previousRelease, t.TempDir(), previous)
	}
	for _, d := range []driver{qemu, container} {
		t.Run(string(d), func(t *testing.T) {
			s := newShell(t, under(d), ownServer)
			s.bin = previous
			ended := s.run(0, oneStep("echo one >one"))
			atStart := s.start("approve: [start]" + oneStep("echo two >two"))
			held := s.start("credentials: [billing]" + oneStep(`
echo $$ >before
curl -fsS -d 1 https://api.test/v1/first >reply
curl -fsS -d 2 https://api.test/v1/second; echo $$ >after`))
			ask := s.parked(held, 1)
			s.out("stop")

			s.bin = binDir
			s.out("approve", ask.ID)
			s.out("approve", s.parked(held, 2).ID)
			s.out("approve", task.AskID(atStart, 1))
			state := s.wait(0, held)
			s.wait(0, atStart)
			equal(t, "sandboxes that were lost", state.Resumes, 0)
			equal(t, "the step's process", s.git("show", state.Branch+":after"), s.git("show", state.Branch+":before"))
			equal(t, "the held reply", s.git("show", state.Branch+":reply"), "served POST https://api.test/v1/first")
			s.service.once(t, "/v1/first")
			contains(t, s.out("diff", ended.ID), "+one")
			fresh := s.run(0, oneStep("true"))
			contains(t, s.out("ls", "--repo", state.Repo, "--trigger", "cli"), ended.ID, atStart, held, fresh.ID)
			for _, id := range []string{ended.ID, held} {
				s.out("audit", "verify", id)
			}

			s.out("stop")
			s.bin = previous
			_, stderr := s.sluice(1, "ls")
			contains(t, stderr, "upgrade Sluice")
			s.bin = binDir
		})
	}
}

func TestEachPackageRunsATaskForAnOrdinaryUser(t *testing.T) {
	dist := cmp.Or(os.Getenv("SLUICE_TEST_DIST"), filepath.Join(scratch, "dist"))
	if !exists(dist) {
		inCheckout(t, `make dist DISTFLAGS= DIST="$1"`, dist)
	}
	inCheckout(t, `cd "$1"; sha256sum --check SHA256SUMS; test "$(wc -l <SHA256SUMS)" = 2`, dist)
	for name, c := range map[string]struct{ install, bin string }{
		"archive": {`tar -xzf "$1"/*.tar.gz --strip-components=1 -C "$2"`, ""},
		// dpkg itself installs it, into a root of its own with none of the packages that it depends on.
		"deb": {`mkdir -p "$2"/var/lib/dpkg/{info,updates}; touch "$2/var/lib/dpkg/status"
PATH=$PATH:/usr/sbin:/sbin dpkg --root="$2" --log=/dev/null --force-not-root --force-depends --force-script-chrootless --install "$1"/*.deb`, "usr/bin"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newShell(t, aboutTheVM, ownServer)
			if os.Geteuid() == 0 {
				s.dropRoot()
			}
			root := filepath.Join(s.dir, "installed")
			must(t, os.Mkdir(root, 0o755))
			inCheckout(t, c.install, dist, root)
			s.bin = filepath.Join(root, c.bin)
			id := s.start("credentials: [billing]" + oneStep("curl -fsS -d x https://api.test/v1/held >reply"))
			s.out("approve", s.parked(id, 1).ID)
			state := s.wait(0, id)
			equal(t, "the published file", s.git("show", state.Branch+":reply"), "served POST https://api.test/v1/held")
			equal(t, "root ran it", state.Requester == "root", false)
			equal(t, "the server is the installed program", strings.HasPrefix(procLink(s.serverPID(), "exe"), root+"/"), true)
			if c.bin != "" {
				s.out("check", filepath.Join(root, "etc/sluice/sluice.yml"))
			}
		})
	}
}
