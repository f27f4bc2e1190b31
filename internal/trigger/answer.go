package trigger

import (
	"context"
	"regexp"
	"strings"

	"github.com/sluice-run/sluice/internal/markdown"
	"github.com/sluice-run/sluice/internal/task"
	"github.com/sluice-run/sluice/internal/tracker"
)

// mailQuotation begins what a reply by e-mail repeats below itself.
var mailQuotation = regexp.MustCompile(`(?m)^On .*\n?.*wrote:\s*^>`)

// namesAsk reports whether the ID of an ask follows the command's word.
func (c Command) namesAsk() bool {
	_, named := task.TaskOfAsk(c.attempt().Ask)
	return named
}

// answer takes a question's answer. Without an ID, it may be the name of a task.
func (g *GitHub) answer(ctx context.Context, c Command) (string, error) {
	if !c.namesAsk() {
		if c.Watched {
			if _, err := g.Launcher.Named(ctx, c.Repo, c.Word); err == nil {
				return g.start(ctx, c)
			}
		}
		return "Name the question, as its comment does.\n\n" + usage, nil
	}
	a := c.attempt()
	_, text := tracker.Word(strings.ReplaceAll(c.Rest, "\r\n", "\n"))
	if at := mailQuotation.FindStringIndex(text); at != nil {
		text = text[:at[0]]
	}
	// The agent is told only what a reader of the issue sees.
	text, err := markdown.Visible(text, func(string) string { return "" })
	if a.Reason, a.Text = "", strings.TrimSpace(text); err != nil || a.Text == "" {
		return "Nothing was changed: write the answer after the question's ID.", nil //nolint:nilerr // what is not understood is no answer
	}
	return g.submitIfShown(ctx, c, a)
}
