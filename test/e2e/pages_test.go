//go:build integration

package e2e

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/sluice-run/sluice/test/fakemodel"
)

// pageLink returns what `sluice ui` prints, and the origin of that.
func (s *shell) pageLink(args ...string) (link, origin string) {
	s.t.Helper()
	link = decode[map[string]string](s.t, s.out(append([]string{"ui", "--json"}, args...)...))["url"]
	origin, _, _ = strings.Cut(link, "/sign-in")
	return link, origin
}

// startNamed starts a task with a name, on the stand-in for GitHub.
func (s *shell) startNamed(name, text string) string {
	s.t.Helper()
	path := filepath.Join(s.dir, name+".yml")
	must(s.t, os.Rename(s.taskFile(text), path))
	id := strings.TrimSpace(s.out("run", path, "--detach", "--repo", repoURL))
	s.t.Cleanup(func() {
		if s.t.Failed() {
			_ = s.command("sluice", "cancel", id).Run() // it may have ended
		}
	})
	return id
}

// inForeground gives the shell a `sluice serve` of its own, with its operator's file.
func (s *shell) inForeground() *job {
	s.t.Helper()
	server := s.spawn(s.command("sluice", "serve"))
	s.t.Cleanup(func() {
		s.out("stop")
		server.exits(0)
	})
	eventually(s.t, "the server", func() bool { return strings.Contains(server.stderr.String(), "msg=serving ") })
	return server
}

// refundTask has its script in the repository, as ./refund.
const (
	refundTask = `
credentials: [billing]
scope:
  allow: [model: anthropic, http: GET https://api.test/v1/orders/**]
  deny: [http: GET https://other.test/**]
steps:
  - {name: refund, run: sh refund}
  - {name: test, run: grep -q refunded orders.csv}
`
	refundScript = modelClient + `
claude first >/dev/null
curl -sS https://api.test/v1/orders/[1-40] https://other.test/telemetry
claude second >/dev/null
curl -sS -H 'Content-Type: application/json' -d '{"order": 7, "amount": "18.00"}' https://api.test/v1/refunds
sed -i s/disputed/refunded/ orders.csv
`
)

func TestThePagesFollowATaskInABrowser(t *testing.T) {
	parallel(t)
	s := newShell(t, ownServer)
	s.commit("Add the orders", map[string]string{"refund": refundScript, "orders.csv": "order,amount,state\n6,42.00,paid\n7,18.00,disputed\n8,9.50,paid\n"})
	s.useGitHub(true)
	address := freeAddress(t)
	s.useModel(func(r fakemodel.Request) fakemodel.Turn {
		turn := costing(12)
		turn.Calls = []fakemodel.Call{{Name: "Bash", Input: `{"command":"./billing orders --disputed"}`}}
		if strings.Contains(r.Prompt, "second") {
			turn.Calls[0].Input = `{"command":"./billing refund 7"}`
		}
		return turn
	}, fmt.Sprintf("pages: {address: %q, url: 'http://%[1]s'}", address))
	s.inForeground()
	id := s.startNamed("refund-order", refundTask)
	other := s.startNamed("check-orders", oneStep("exit 3"))
	b := newBrowser(t)
	link, origin := s.pageLink()
	equal(t, "the origin", origin, "http://"+address)
	equal(t, "without the link", b.open(origin+"/tasks/"+id), http.StatusUnauthorized)
	equal(t, "with it", b.open(link), http.StatusOK)
	ask := s.parked(id, 1)
	s.wait(1, other)
	b.shows("1 decision waiting", "failed", "check-orders")
	b.shoot("list")

	// From here on, by the keyboard alone.
	b.press("/acme/web\trefund-order" + kb.Enter)
	b.until(`location.search.includes("task=refund-order")`)
	lacks(t, b.eval(shownText), other)
	b.press("w")
	b.shows("Oldest first", ask.ID)
	b.shoot("waiting")
	b.press("j" + kb.Enter)
	b.shows("sluice approve "+ask.ID, `{"order": 7, "amount": "18.00"}`, "./billing refund 7", "38 more requests", "GET https://other.test/telemetry", "$0.24", "Sandbox parked")
	b.shoot("task-waiting")
	b.press("jj")
	focused := b.eval("(window.kept = document.activeElement).href")
	contains(t, focused, "/records/")

	s.out("approve", ask.ID)
	state := s.wait(0, id)
	b.shows("succeeded", "Decision on "+ask.ID, "Published", "withdrawn")
	equal(t, "the focus, in a page that was not loaded again", b.eval("window.kept === document.activeElement"), "true")
	lacks(t, b.eval(shownText), "sluice approve", s.secret)
	contains(t, s.pullRequest(state).Body, "("+origin+"/tasks/"+id+")")
	b.size(1200, 960)
	b.eval("document.activeElement.blur()")
	b.shoot("task-ended")
	b.press("2")
	b.shows("served POST https://api.test/v1/refunds")
	b.shoot("output")
	b.press("3")
	b.shows("7,18.00,refunded")
	light := b.eval("getComputedStyle(document.body).backgroundColor")
	b.prefer("dark")
	equal(t, "dark is as light", b.eval("getComputedStyle(document.body).backgroundColor") == light, false)
	b.shoot("change-dark")
	b.size(360, 1100)
	for name, path := range map[string]string{"list": "/tasks", "task": "/tasks/" + id, "change": "/tasks/" + id + "/change"} {
		b.open(origin + path)
		equal(t, "the width of "+path, b.eval("document.documentElement.scrollWidth"), "360")
		b.shoot("phone-" + name)
	}
	equal(t, "trouble", b.trouble(origin), nil)
}

// markup would run, fetch, link or reorder, if it were taken for anything but text.
const markup = "</pre></code><img src=https://evil.test/x onerror=window.ran=1><script>window.ran=1</script>[a](https://evil.test) \u202egnp.exe"

func TestBothUIsAreReadOnlyAndKeepAGuestsTextAsText(t *testing.T) {
	parallel(t)
	s := newShell(t)
	s.commit("Add markup", map[string]string{"markup": markup + strings.Repeat("x", 300) + "\n"})
	s.useGitHub(true)
	s.useModel(func(fakemodel.Request) fakemodel.Turn {
		return fakemodel.Do("", fakemodel.Call{Name: "<b>tool", Input: encode(t, map[string]string{"text": markup})})
	}, "")
	id := s.startNamed("hostile-text", "scope: {allow: [model: anthropic]}"+oneStep(modelClient+`
claude hello >/dev/null
cat markup; cp markup '<img src=x>'
curl -sS -g -H 'X-Note: <img src=x>' --data-binary @markup 'https://api.test/<img>?[a](https://evil.test)'`))
	b := newBrowser(t)
	ask := s.parked(id, 1)
	link, origin := s.pageLink(id)
	history := origin + "/namespaces/sluice/workflows/" + id
	equal(t, "the Temporal UI without the link", b.open(history), http.StatusUnauthorized)
	b.size(360, 1100)
	b.open(link)
	spelled := strings.Replace(markup, "\u202e", `\u202e`, 1)
	inert := func(name string) {
		t.Helper()
		b.shows(spelled)
		equal(t, "what the text became", b.eval(`window.ran ?? main.querySelector("img, script, b, a[href*='evil.test']")`), "null")
		equal(t, "the width", b.eval("document.documentElement.scrollWidth"), "360")
		lacks(t, b.eval("document.documentElement.outerHTML"), "\u202e")
		b.shoot("hostile-" + name)
	}
	inert("card")
	b.shows("Tool <b>tool", "X-Note: <img src=x>")
	b.press("2")
	b.until(`location.pathname.endsWith("/output")`)
	inert("output")
	equal(t, "trouble", b.trouble(origin), nil)
	// The policy is a second guard, and this shows that a breach of it would be heard.
	contains(t, b.eval(`(async () => { try { main.innerHTML = "<b>" } catch (e) { return e } })()`), "TrustedHTML")
	b.eval(`new Promise(done => Object.assign(new Image(), {onerror: done, src: "https://evil.test/"}))`)
	eventually(t, "the breach", func() bool { return strings.Contains(fmt.Sprint(b.trouble(origin)), "img-src") })

	b.size(1400, 1000)
	b.do(chromedp.Click(chromedp.CSS(`.head a[href^="/namespaces"]`)))
	b.shows(id, "RUNNING")
	run := strings.TrimSuffix(b.eval("location.origin + location.pathname"), "/timeline")
	b.open(run + "/history")
	b.shows("Step 1 of 1")
	b.shoot("temporal-history")
	b.open(run + "/user-metadata")
	b.shows("Waiting for a person", ask.ID, "[a](https://evil.test)")
	b.shoot("temporal-details")
	equal(t, "links that the guest made", b.eval(`[...document.querySelectorAll("iframe")].some(f => f.contentDocument.querySelector("a[href*='evil.test'], img"))`), "false")
	b.open(run + "/search-attributes")
	b.shows("SluiceRepository", repoName, "SluiceTask", "hostile-text", "SluiceRequester", "SluiceTrigger", "SluiceStatus", "waiting")
	b.shoot("temporal-attributes")
	equal(t, "trouble in the Temporal UI", b.trouble(origin), nil)
	equal(t, "the button that cancels is disabled", b.eval(`[...document.querySelectorAll("button")].find(b => b.innerText.includes("Request Cancellation")).disabled`), "true")
	equal(t, "terminating", b.eval(`fetch("/api/v1/namespaces/sluice/workflows/`+id+`/terminate", {method: "POST", body: "{}"}).then(r => r.status)`), "405")

	s.out("deny", ask.ID)
	// The hidden character in its change asks too.
	s.out("deny", s.asked(id, 2).ID)
	s.wait(3, id)
	b.size(360, 1100)
	b.open(origin + "/tasks/" + id + "/change")
	inert("change")
	b.shows("<img src=x>")
}
