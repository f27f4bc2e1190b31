//go:build integration

package e2e

import (
	"fmt"
	"net"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/sluice-run/sluice/internal/journal"
)

func TestP1EachTaskHasAVMOfItsOwn(t *testing.T) {
	parallel(t)
	s := newShell(t, aboutTheVM)
	const look = `
echo "init $(tr -d '\0' </proc/1/cmdline), user $(id -u), in $PWD"
echo "random $(head -c 16 /dev/urandom | base64)"
for f in /tmp/left "$HOME/left" /dev/shm/left left.log "$SLUICE_INPUT_HOST"; do [ ! -e "$f" ] || echo "found $f"; done
! grep -qs '^sleep$' /proc/[0-9]*/comm || echo "found a process"
! touch /usr/bin/left 2>/dev/null || echo "found a way to write to the image"
`
	first := s.start("scope: {allow: [{http: GET http://api.test/flag}]}"+oneStep(look+`
touch /tmp/left "$HOME/left" /dev/shm/left left.log
sleep 1000 &
echo marked
until curl -fs http://api.test/flag; do sleep 1; done`), "--input", "host="+s.repo)
	s.printed(first, "marked")
	equal(t, "the processes of a running task", len(processesUnder(s.live(first))), 1)
	beside := s.run(0, oneStep(look), "--input", "host="+s.repo)
	s.service.flag.Store(true)
	contains(t, s.wait(0, first).Isolation, "qemu-")
	after := s.run(0, oneStep(look), "--input", "host="+s.repo)

	random := map[string]bool{}
	for _, id := range []string{first, beside.ID, after.ID} {
		output := s.out("logs", id)
		contains(t, output, "init /init, user 1000, in /workspace\nrandom ")
		lacks(t, output, "found")
		random[strings.Split(output, "\n")[1]] = true
	}
	equal(t, "different random numbers from one template", len(random), 3)
}

func TestP1TheHostRunsNothingThatATaskWrote(t *testing.T) {
	parallel(t)
	s := newShell(t, aboutTheVM)
	marker := filepath.Join(s.dir, "ran")
	// The user's git has drivers that a .gitattributes could call up.
	writeFile(t, filepath.Join(s.dir, ".gitconfig"), fmt.Sprintf(
		"[filter \"trap\"]\nclean = touch %[1]s\nsmudge = touch %[1]s\n[diff \"trap\"]\ntextconv = touch %[1]s\ncommand = touch %[1]s\n", marker), 0o644)
	s.git("config", "core.hooksPath", ".hooks")
	head, config := s.git("rev-parse", "HEAD"), readFile(t, filepath.Join(s.repo, ".git/config"))

	id := s.start(oneStep(`
mkdir -p .git/hooks .hooks
printf '#!/bin/sh\ntouch %s\n' "$SLUICE_INPUT_MARKER" >trap; chmod +x trap
for hook in pre-commit post-commit post-checkout pre-push pre-receive update post-receive post-update reference-transaction; do
  ln trap .git/hooks/$hook; ln trap .hooks/$hook
done
printf '[core]\nfsmonitor = ./trap\n[diff]\nexternal = ./trap\n' >>.git/config
echo '* filter=trap diff=trap' >.gitattributes
echo 'ceiling: {deny: [{change: "**"}]}' >sluice.yml
echo changed >README`), "--input", "marker="+marker)
	s.out("approve", s.parked(id, 1).ID) // of the attributes
	state := s.wait(0, id)

	contains(t, s.out("diff", state.ID), "+changed", "+* filter=trap diff=trap")
	contains(t, s.git("ls-tree", "-r", state.Branch), ".hooks/reference-transaction", "sluice.yml")
	equal(t, "something ran on the host", exists(marker), false)
	equal(t, "HEAD", s.git("rev-parse", "HEAD"), head)
	equal(t, "the work tree's status", s.git("status", "--porcelain", "--ignored", "--branch"), "## main")
	equal(t, "the repository's configuration", readFile(t, filepath.Join(s.repo, ".git/config")), config)
}

func TestP2UnmodifiedClientsPassTheGate(t *testing.T) {
	parallel(t)
	s := newShell(t, aboutTheVM)
	s.serveRepo("lib.git")
	state := s.run(0, `
scope:
  allow:
    - http: "* http://api.test:*"
    - http: "* https://api.test:*"
  otherwise: deny
`+oneStep(`
echo "devices:" $(ls /sys/class/net).
env | grep -i proxy || echo "no settings"
curl -fsS http://api.test/curl https://api.test/curl http://api.test:8080/curl https://api.test:9443/curl \
  https://api.test/@scope%2fname --path-as-is 'http://API.test:80/a/../%63anonical'
git ls-remote http://api.test/git/lib.git main
git clone -q https://api.test/git/lib.git /tmp/lib; echo "cloned $(cat /tmp/lib/README)"
python3 -c '
from urllib.request import urlopen
for scheme in "http", "https": print(urlopen(scheme + "://api.test/python", b"sent").read().decode())'`))

	contains(t, s.out("logs", state.ID), "devices: lo.\nno settings\n", "refs/heads/main", "cloned hello",
		"served GET http://api.test/curl", "served GET https://api.test/curl",
		"served GET http://api.test:8080/curl", "served GET https://api.test:9443/curl",
		"served GET https://api.test/@scope%2Fname", "served GET http://api.test/canonical",
		"served POST http://api.test/python", "served POST https://api.test/python")
	equal(t, "Python's body", s.service.once(t, "https://api.test/python").body, "sent")
}

func TestP2TheDefaultIsNo(t *testing.T) {
	parallel(t)
	s := newShell(t, aboutTheVM)
	_, port, err := net.SplitHostPort(s.service.plain.Listener.Addr().String())
	must(t, err)
	id := s.start(`
scope:
  allow:
    - http: GET http://api.test/**
    - http: GET http://localhost:*
  deny:
    - http: GET http://api.test/admin/**
`+oneStep(`
curl -sS -w 'status %{http_code}\n' http://api.test/admin/x
curl -sS http://api.test/x/..%2Fadmin/x
curl -sS -H 'Host: other.test' http://api.test/fronted
# With its dot, the name is not the guest's own, and is resolved by the host.
bash -c 'exec 3<>/dev/tcp/localhost./$0; printf "GET /private HTTP/1.0\r\nHost: localhost:$0\r\n\r\n" >&3; cat <&3' $SLUICE_INPUT_PORT
curl -sS -w 'unlisted %{http_code}\n' http://other.test/unlisted`), "--input", "port="+port)

	ask := s.parked(id, 1)
	equal(t, "what is held", ask.Action, "GET http://other.test/unlisted")
	s.out("deny", ask.ID)
	s.wait(0, id)
	contains(t, s.out("logs", id), `task layer's deny rule "http: GET http://api.test/admin/**".`, "status 403",
		"the Host header \"other.test\" is not api.test", "localhost is at a private address; only an entry under `hosts`", "unlisted 403")
	s.service.never(t, "")
}

func TestP2NothingPassesBetweenSteps(t *testing.T) {
	parallel(t)
	s := newShell(t, aboutTheVM)
	// The guest hashes the ballast once the first step has ended, and that
	// leaves time for what the step left running to knock.
	state := s.run(0, `
scope: {allow: [{http: GET http://api.test/**}]}
steps:
  - name: first
    run: |
      curl -sN -o /tmp/stream http://api.test/stream &
      bash -c 'until grep -qs "refused" /tmp/knock; do
        exec 3<>/dev/tcp/api.test/80; printf "GET /knock HTTP/1.0\r\n\r\n" >&3; cat <&3 >/tmp/knock; done' &
      until [ -s /tmp/stream ] && grep -qs served /tmp/knock; do sleep 0.1; done
      truncate -s 2M $(seq -f ballast%g 50)
  - name: second
    scope: {otherwise: deny}
    run: |
      rm ballast*
      for try in $(seq 100); do grep -qs '^curl$' /proc/[0-9]*/comm || exit 0; sleep 0.1; done
      echo "the first step's stream is still open"; exit 1
`)
	eventually(t, "the first step's stream to be cut", func() bool { return s.service.cut.Load() == 1 })
	between := slices.ContainsFunc(s.records(state.ID, journal.KindRequest), func(r journal.Record) bool {
		return r.Verdict == "deny" && r.Reason == "no step is running"
	})
	equal(t, "a request between the steps was refused", between, true)
}

func TestP4ScopeOnlyNarrows(t *testing.T) {
	parallel(t)
	s := newShell(t)
	s.configure("ceiling: {deny: [{http: GET http://api.test/operator}], ask: [{http: POST http://api.test/**}]}")
	id := s.start(`
scope:
  allow: [{http: "* http://api.test/**"}]
  deny: [{http: GET http://api.test/task}]
  otherwise: deny
steps:
  - name: narrow
    scope:
      allow: [{http: "* http://api.test/**"}, {http: GET http://other.test/**}]
      deny: [{http: GET http://api.test/step}]
    run: curl -sS http://api.test/operator http://api.test/task http://api.test/step http://other.test/wider http://api.test/fine
  - name: wide
    run: curl -sS http://api.test/step; curl -sS -d x http://api.test/held; curl -sS http://api.test/later
`)
	ask := s.parked(id, 1)
	equal(t, "who asks although the task allows", ask.Layers, []string{"operator"})
	s.configure("ceiling: {deny: [{http: POST http://api.test/held}, {http: GET http://api.test/later}]}")
	s.out("approve", ask.ID)
	s.wait(0, id)

	// After each refusal comes a line on how to ask.
	lines := slices.DeleteFunc(strings.Split(s.out("logs", id), "\n"), func(line string) bool { return strings.HasPrefix(line, "`sluice scope`") })
	for i, want := range [][]string{
		{"refused GET http://api.test/operator", "operator layer"},
		{"refused GET http://api.test/task", "task layer"},
		{"refused GET http://api.test/step", "narrow"},
		{"refused GET http://other.test/wider", "task layer"},
		{"served GET http://api.test/fine"},
		{"served GET http://api.test/step"},
		{"refused POST http://api.test/held", "operator layer"},
		{"refused GET http://api.test/later", "operator layer"},
	} {
		contains(t, lines[min(i, len(lines)-1)], want...)
	}
	equal(t, "requests that reached the service", len(s.service.got("")), 2)
}
