package control

import (
	"strings"
	"unicode/utf8"

	"github.com/sluice-run/sluice/internal/changecheck"
	"github.com/sluice-run/sluice/internal/task"
)

// answering makes a decision the answer to a question, if there is a text.
func answering(d *task.Decision, text string) error {
	if text == "" {
		return nil
	}
	switch text = strings.TrimSpace(text); {
	case len(text) > task.MaxAnswer:
		return Errorf(Invalid, "the answer has %d bytes, and the limit is %d", len(text), task.MaxAnswer)
	case text == "" || !utf8.ValidString(text):
		return Errorf(Invalid, "the answer is empty, or is not text")
	case changecheck.Mask(text) != text:
		return Errorf(Invalid, "the answer seems to hold a secret, which would go into the sandbox and stay on record; give the task a credential instead")
	}
	d.Approve, d.Answered, d.Reason = true, true, text
	return nil
}
