package trigger

import (
	"io"
	"strings"
	"testing"

	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/extension"
	"github.com/yuin/goldmark/renderer/html"
	nethtml "golang.org/x/net/html"
	"pgregory.net/rapid"

	"github.com/sluice-run/sluice/internal/approval"
	"github.com/sluice-run/sluice/internal/task"
	"github.com/sluice-run/sluice/internal/tracker"
)

func cardWith(text, body string) approval.Card {
	return approval.Card{
		Ask: task.Ask{ID: "aaaaaaaaaa-1", Kind: task.AskRequest, Action: text, Reason: text, Step: text, Rule: text, Credential: text,
			Read: []string{text, text}, Notes: []string{text}, Body: task.Blob{SHA256: "ab12", Size: int64(len(body))}},
		Name: text, Repo: text, Requester: text, Outcome: approval.Denied, Decision: &task.Decision{By: "ada", Reason: text},
		Open: func(task.Blob) (io.ReadCloser, error) { return io.NopCloser(strings.NewReader(body)), nil },
	}
}

// acting returns what GitHub would act on: the text outside code, and any link or image.
func acting(t *rapid.T, source string) (text string) {
	var page strings.Builder
	if err := goldmark.New(goldmark.WithExtensions(extension.GFM), goldmark.WithRendererOptions(html.WithUnsafe())).Convert([]byte(source), &page); err != nil {
		t.Fatal(err)
	}
	root, err := nethtml.Parse(strings.NewReader(page.String()))
	if err != nil {
		t.Fatal(err)
	}
	for n := range root.Descendants() {
		if n.Type != nethtml.ElementNode && n.Parent.Data != "code" {
			text += n.Data
		} else if n.Data == "a" || n.Data == "img" {
			text += "<" + n.Data
		}
	}
	return text
}

func TestP5NothingInACardOrAStatusActs(t *testing.T) {
	pieces := rapid.SampledFrom([]string{"@eve", "#1", "GH-1", "`", "```", "\n", "\n\n", " ", ".", "\\", "<a>", "<!--", "![](x)", "https://x.test", "www.x.test", "&#64;", "\u202e", "\x1b", "word"})
	rapid.Check(t, func(t *rapid.T) {
		text := strings.Join(rapid.SliceOfN(pieces, 1, 8).Draw(t, "text"), "")
		card, _, err := renderCard(cardWith(text, text), false)
		if err != nil {
			t.Fatal(err)
		}
		ended := status(task.State{ID: "aaaaaaaaaa", Status: task.Failed, Name: text, Step: text, Requester: text, Error: text}, false)
		for _, comment := range []string{card, ended, prose(text)} {
			if got := acting(t, comment); strings.ContainsAny(got, "@#<\u202e\x1b") || strings.Contains(got, "GH-1") {
				t.Fatalf("%q acts in %q", got, comment)
			}
		}
	})
}

func TestP5ABodyIsShownWholeOrSaidToBeLeftOut(t *testing.T) {
	for body, whole := range map[string]bool{
		strings.Repeat("§ line\n", 30000):        true,
		strings.Repeat("§", 100000):              true,
		"§" + strings.Repeat("`", 40000):         true,
		"§" + strings.Repeat("\x00", maxShown-2): false,
		strings.Repeat("§", maxShown):            false,
	} {
		card, parts, err := renderCard(cardWith("x", body), false)
		if err != nil {
			t.Fatal(err)
		}
		all := strings.Join(parts, "") + card
		want := 0
		if whole {
			want = strings.Count(body, "§")
		}
		if strings.Count(all, "§") != want || strings.Contains(all, "is not shown here") == whole || len(parts) > 0 != strings.Contains(card, "parts, above") {
			t.Errorf("a body of %d bytes: %d of its marks are shown, in %d parts and %.500s", len(body), strings.Count(all, "§"), len(parts), card)
		}
		for _, comment := range append(parts, card) {
			if len(comment) > tracker.MaxComment {
				t.Errorf("a body of %d bytes: a comment has %d", len(body), len(comment))
			}
		}
	}
}

func TestStrangersGetOnlySoManyAnswers(t *testing.T) {
	var a allowance
	answered := 0
	for i := range 1000 {
		if login := string(rune('a' + i/10)); a.has(login) {
			a.spend(login)
			answered++
		}
	}
	if answered != strangersAnswers || len(a["a"]) != strangerAnswers {
		t.Errorf("%d answers, and %d to one person", answered, len(a["a"]))
	}
}

func TestAPublicCardLeavesOutWhatASubTaskWasNamed(t *testing.T) {
	card := cardWith("text", "")
	card.Name = "fix/salary-4242"
	for _, public := range []bool{false, true} {
		if text, _, err := renderCard(card, public); err != nil || strings.Contains(text, "4242") == public {
			t.Errorf("public is %t, and the card says %q: %v", public, text, err)
		}
	}
}
