package gate

import (
	"github.com/sluice-run/sluice/internal/wire"
	"github.com/sluice-run/sluice/policy"
)

// Wording is a Protocol whose clients show an error only in the service's own form.
type Wording interface {
	// Word returns the body that says text, or no contentType for a request that is
	// not its own.
	Word(u policy.URL, text string) (contentType, body string)
}

// worded returns the body of a refusal.
func (x *exchange) worded(text string) (contentType, body string) {
	if u, err := canonicalURL(x.request); err == nil && x.step != nil {
		for _, protocol := range x.step.rules.Load().Protocols {
			if wording, ok := protocol.(Wording); ok {
				if contentType, body = wording.Word(u, text); contentType != "" {
					return contentType, body
				}
			}
		}
	}
	if x.step != nil && x.request.Dialled != wire.ToolsHost {
		text += x.step.rules.Load().Hint
	}
	return "text/plain; charset=utf-8", text
}
