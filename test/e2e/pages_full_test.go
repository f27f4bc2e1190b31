//go:build integration && full

package e2e

import (
	"crypto/rand"
	"crypto/sha1" //nolint:gosec // htpasswd's format
	"encoding/base64"
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
)

func TestThePagesBehindOAuth2Proxy(t *testing.T) {
	parallel(t)
	s := newShell(t, ownServer)
	inner, outer, password := freeAddress(t), freeAddress(t), rand.Text()
	origin := "http://" + outer
	s.configure(`pages: {address: "0.0.0.0:8233"}`)
	_, stderr := s.sluice(2, "serve")
	contains(t, stderr, "nothing signs people in")

	s.env["OAUTH2_PROXY_BASIC_AUTH_PASSWORD"] = rand.Text()
	s.configure(fmt.Sprintf("pages: {address: %q, url: %q, proxy: {secret: {env: OAUTH2_PROXY_BASIC_AUTH_PASSWORD}}}", inner, origin))
	server := s.inForeground()
	id := s.run(0, oneStep("true")).ID

	people, sum := filepath.Join(s.dir, "htpasswd"), sha1.Sum([]byte(password)) //nolint:gosec // as above
	writeFile(t, people, "auditor:{SHA}"+base64.StdEncoding.EncodeToString(sum[:])+"\n", 0o600)
	// It insists on a provider, which is never called: people sign in with a password.
	nowhere := s.service.plain.URL
	proxy := s.spawn(s.command("oauth2-proxy", "--http-address="+outer, "--upstream=http://"+inner, "--htpasswd-file="+people,
		"--cookie-secret="+strings.Repeat("c", 32), "--cookie-secure=false", "--email-domain=*", "--client-id=x", "--client-secret=x",
		"--provider=keycloak", "--login-url="+nowhere, "--redeem-url="+nowhere, "--validate-url="+nowhere, "--profile-url="+nowhere))
	t.Cleanup(func() {
		must(t, proxy.cmd.Process.Signal(syscall.SIGTERM))
		_ = proxy.cmd.Wait() // it may not have begun to catch signals
	})
	b := newBrowser(t)
	equal(t, "round the proxy", b.open("http://"+inner+"/tasks"), http.StatusForbidden)
	eventually(t, "the proxy", func() bool { return chromedp.Do(b.tab, chromedp.Navigate(origin+"/tasks/"+id)) == nil })
	lacks(t, b.eval(shownText), "succeeded")
	b.do(chromedp.SendKeys(chromedp.ID("username"), "auditor"), chromedp.SendKeys(chromedp.ID("password"), password+kb.Enter))
	b.shows("succeeded", "auditor")
	b.trouble(origin)
	b.do(chromedp.Click(chromedp.CSS(`.head a[href^="/namespaces"]`)))
	b.shows("COMPLETED", id)
	equal(t, "trouble", b.trouble(origin), nil)
	contains(t, server.stderr.String(), "visitor=auditor path=/tasks/"+id)

	link, _ := s.pageLink(id)
	equal(t, "the operator's own link", b.open(link), http.StatusOK)
}

func TestACardOnAnIssueLinksToTheTasksPage(t *testing.T) {
	parallel(t)
	s := newShell(t, ownServer)
	s.useIssues(true, "pages: {url: 'https://sluice.test'}\n")
	i := s.openIssue("Refund order 7", "Please refund it.")
	id := s.start("approve: [start]"+oneStep("true"), "--repo", repoURL, "--issue", fmt.Sprint(i.number))
	i.shows("card "+id+"-1", "(https://sluice.test/tasks/"+id+"?ask="+id+"-1)")
	i.shows("status "+id, "(https://sluice.test/tasks/"+id+")")
	s.out("deny", id+"-1")
	s.wait(3, id)
}
