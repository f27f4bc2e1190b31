//go:build integration

package e2e

import (
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/sluice-run/sluice/internal/control"
	"github.com/sluice-run/sluice/internal/task"
)

// block returns the first block of code in a language under a heading of the manual.
func block(t *testing.T, page, heading, language string) string {
	t.Helper()
	_, section, _ := strings.Cut(readFile(t, filepath.Join("../../docs", page)), "# "+heading+"\n")
	section, _, _ = strings.Cut(section, "\n## ")
	match := regexp.MustCompile("(?ms)^```" + language + "\n(.*?)^```").FindStringSubmatch(section)
	if match == nil {
		t.Fatalf("%s has no %s block under %q", page, language, heading)
	}
	return match[1]
}

// paste runs lines of which each must succeed, and returns their standard output.
func (s *shell) paste(lines string) string {
	s.t.Helper()
	stdout, _ := s.spawn(s.command("sh", "-ec", `PATH=$0:$PATH`+"\n"+lines, s.bin)).exits(0)
	return stdout
}

// Installing is left to the tests of the packages, and the agent to those of agents.
func TestTheQuickStartWorksAsWritten(t *testing.T) {
	parallel(t)
	s := newShell(t, ownServer)
	var requests atomic.Int32
	// The certificate of such a server is for example.com.
	site := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		requests.Add(1)
		fmt.Fprintln(w, "an example")
	}))
	defer site.Close()
	ca := filepath.Join(s.dir, "site.pem")
	writeFile(t, ca, string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: site.Certificate().Raw})), 0o644)
	s.moreHosts = fmt.Sprintf("  example.com: {address: %q, ca: %q}\n", site.Listener.Addr(), ca)
	s.configure("")
	writeFile(t, filepath.Join(s.dir, ".gitconfig"), "[user]\nname = Test\nemail = test@localhost\n", 0o644)
	section := func(heading string) string { return block(t, "quick-start.md", heading, "sh") }

	s.repo = s.dir
	contains(t, s.paste(section("Write a task")), "valid task")
	s.repo = filepath.Join(s.dir, "hello")

	run, press := s.atTerminal(strings.Fields(strings.TrimPrefix(section("Run it, and approve"), "sluice "))...)
	eventually(t, "the question", func() bool { return strings.Contains(run.stdout.String(), "[y/N]") })
	equal(t, "requests before the answer", requests.Load(), 0)
	press("y\n")
	run.exits(0)
	equal(t, "requests in all", requests.Load(), 1)
	id := s.tasks()[0].ID
	eventually(t, "the branch's name", func() bool { return strings.Contains(run.stdout.String(), "sluice/"+id) })
	contains(t, run.stdout.String(), "GET https://example.com/", "http: POST https://example.com/**")

	s.env["id"] = id
	change := s.paste(strings.Replace(section("Read the change"), "k3vq7xw2ma", id, 1))
	contains(t, change, "+an example", "Save a page", "http: GET https://example.com/")
	ui := s.spawn(s.command("sh", "-c", `exec "$0"/`+section("See the task's page"), s.bin))
	eventually(t, "the link", func() bool { return strings.Contains(ui.stdout.String(), "http://127.0.0.1:") })
	eventually(t, "how to leave", func() bool { return strings.Contains(ui.stderr.String(), "Ctrl-C") })
	must(t, ui.cmd.Process.Signal(os.Interrupt))
	ui.exits(0)
	evidence := s.paste(section("Check the evidence"))
	contains(t, evidence, id, "exact", "GET https://example.com/")
	equal(t, "the work tree", s.git("status", "--porcelain", "--branch"), "## main")
}

func TestTheAPIsCurlExamplesWorkAsWritten(t *testing.T) {
	parallel(t)
	s := newShell(t, ownServer)
	address := freeAddress(t)
	s.useTriggers("  poll: 1h\napi: "+address+"\npeople: {ada: {github: ada}}\n", map[string]string{"fix": "approve: [start]" + oneStep("true")})
	s.serve()
	ada := s.member(address, "ada")
	replies := func() []json.RawMessage {
		var all []json.RawMessage
		for stream := json.NewDecoder(strings.NewReader(ada.paste(block(t, "api.md", "With curl", "sh")))); stream.More(); {
			all = append(all, nil)
			must(t, stream.Decode(&all[len(all)-1]))
		}
		if len(all) != 4 {
			t.Fatalf("want four replies, and got %s", all)
		}
		return all
	}

	id := decode[control.Started](t, string(replies()[1])).State.ID
	ask := s.parked(id, 1)
	eventually(t, "the listing", func() bool { return strings.Contains(s.out("ls", "--status", "waiting"), id) })
	again := replies()
	contains(t, string(again[0]), `"ada"`)
	equal(t, "the task of the same key", decode[control.Started](t, string(again[1])).State.ID, id)
	contains(t, string(again[2]), id)
	contains(t, string(again[3]), ask.ID, `"digest"`)
	s.out("deny", ask.ID)
	equal(t, "the status", s.wait(3, id).Status, task.Denied)
}

// The unit tests of the manual cannot ask a sandbox's sluice, whose commands come from the host.
func TestTheManualsFlagsForDelegatingExist(t *testing.T) {
	parallel(t)
	s := newShell(t)
	help := s.out("run", s.taskFile(oneStep("sluice delegate --help")))
	flags := regexp.MustCompile(` --[a-z-]+`).FindAllString(readFile(t, "../../docs/sub-tasks.md"), -1)
	equal(t, "the page has flags", len(flags) > 3, true)
	for _, flag := range flags {
		contains(t, help, flag[1:])
	}
}
