//go:build integration

package e2e

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/chromedp/cdproto/emulation"
	cdplog "github.com/chromedp/cdproto/log"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/cdproto/runtime"
	"github.com/chromedp/chromedp"
)

// browser is a headless Chromium that can reach only loopback.
type browser struct {
	t   *testing.T
	tab context.Context

	mu sync.Mutex
	// requested has every URL that a page asked for, and faults its exceptions and
	// breaches of the content policy.
	requested, faults []string
}

func newBrowser(t *testing.T) *browser {
	t.Helper()
	program, err := exec.LookPath(cmp.Or(os.Getenv("SLUICE_TEST_CHROMIUM"), "chromium"))
	must(t, err)
	profile, err := os.MkdirTemp("", "sluice-chromium-")
	must(t, err)
	// chromedp turns the browser's own sandbox off for root, and for nobody else.
	options := append(slices.Clone(chromedp.DefaultExecAllocatorOptions[:]), chromedp.ExecPath(program), chromedp.UserDataDir(profile),
		chromedp.DisableGPU, chromedp.WSURLReadTimeout(patience), chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"))
	for _, flag := range []string{"disable-quic", "disable-component-update", "no-proxy-server", "hide-scrollbars"} {
		options = append(options, chromedp.Flag(flag, true))
	}
	ctx, giveUp := context.WithTimeout(context.Background(), 2*patience)
	ctx, end := chromedp.NewExecAllocator(ctx, options...)
	b := &browser{t: t}
	var closeTab context.CancelFunc
	b.tab, closeTab = chromedp.NewContext(ctx, chromedp.WithListener(b.hear), chromedp.WithErrorf(func(string, ...any) {}))
	t.Cleanup(func() {
		if t.Failed() {
			text, _ := chromedp.Run(b.tab, chromedp.Evaluate[string]("location.href + '\\n' + document.body.innerText"))
			t.Logf("the browser shows %.5000s", text)
		}
		closeTab()
		end()
		giveUp()
		_ = os.RemoveAll(profile) // a helper process may still be writing to it
	})
	b.size(1200, 800)
	return b
}

func (b *browser) hear(event any) {
	b.mu.Lock()
	defer b.mu.Unlock()
	switch e := event.(type) {
	case *network.EventRequestWillBeSent:
		b.requested = append(b.requested, e.Request.URL)
	case *runtime.EventExceptionThrown:
		b.faults = append(b.faults, fmt.Sprint(e.ExceptionDetails.Text, e.ExceptionDetails.Exception))
	case *cdplog.EventEntryAdded:
		if e.Entry.Source == "security" || strings.Contains(e.Entry.Text, "Content Security Policy") {
			b.faults = append(b.faults, e.Entry.Text)
		}
	}
}

// trouble returns the faults since the last call, with the requests to any other origin.
func (b *browser) trouble(origin string) []string {
	b.mu.Lock()
	defer b.mu.Unlock()
	found := b.faults
	for _, url := range b.requested {
		if !strings.HasPrefix(url, origin+"/") && !strings.HasPrefix(url, "data:") {
			found = append(found, "a request for "+url)
		}
	}
	b.requested, b.faults = nil, nil
	return found
}

func (b *browser) do(actions ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	must(b.t, chromedp.Do(b.tab, actions...))
}

// open returns the status of the page that it has loaded.
func (b *browser) open(url string) int {
	b.t.Helper()
	reply, err := chromedp.Run(b.tab, chromedp.NavigateResponse(url))
	must(b.t, err)
	return int(reply.Status)
}

// eval returns the value of an expression, as text.
func (b *browser) eval(expression string) string {
	b.t.Helper()
	value, err := chromedp.Run(b.tab, chromedp.Evaluate[string]("(async () => String(await ("+expression+")))()", chromedp.EvalAwaitPromise))
	must(b.t, err)
	return value
}

// until waits for an expression to be true in a page that has loaded.
func (b *browser) until(expression string) {
	b.t.Helper()
	eventually(b.t, expression, func() bool {
		// It fails while one page gives way to another.
		holds, _ := chromedp.Run(b.tab, chromedp.Evaluate[bool](`document.readyState == "complete" && Boolean(`+expression+")"))
		return holds
	})
}

// shownText is that of the page and its frames, in which the Temporal UI shows Markdown.
const shownText = `[document, ...[...document.querySelectorAll("iframe")].map(f => f.contentDocument)].map(d => d?.body?.innerText).join("\n")`

func (b *browser) shows(texts ...string) {
	b.t.Helper()
	for _, text := range texts {
		b.until(shownText + ".includes(" + encode(b.t, text) + ")")
	}
}

func (b *browser) press(keys string) {
	b.t.Helper()
	b.do(chromedp.KeyEvent(keys))
}

func (b *browser) size(width, height int64) {
	b.t.Helper()
	b.do(chromedp.EmulateViewport(width, height))
}

func (b *browser) prefer(scheme string) {
	b.t.Helper()
	_, err := chromedp.Call(b.tab, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
		Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}}})
	must(b.t, err)
}

// shoot writes a picture into the folder that SLUICE_TEST_SCREENSHOTS names, if it is set.
func (b *browser) shoot(name string) {
	b.t.Helper()
	if dir := os.Getenv("SLUICE_TEST_SCREENSHOTS"); dir != "" {
		picture, err := chromedp.Run(b.tab, chromedp.CaptureScreenshot())
		must(b.t, err)
		writeFile(b.t, filepath.Join(dir, name+".png"), string(picture), 0o644)
	}
}
