package gate

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"io"
	"net/http"

	"github.com/sluice-run/sluice/internal/journal"
)

// Watch looks for an unusual amount of outgoing data. Requests are named as in the journal.
type Watch interface {
	// Admit is shown a body that could still be held, and returns nil if it may go.
	Admit(action string, length int64) *Question
	// Sent counts bytes before they leave, and fails if nothing more may.
	Sent(action string, bytes int64) error
}

// unusual returns what to ask about a request whose body no person has seen, or nil.
func (j judged) unusual(approval string) *Question {
	if j.rules.Watch == nil || approval != "" || j.length <= 0 || j.length > maxHeldBody {
		return nil
	}
	return j.rules.Watch.Admit(j.action.String(), j.length)
}

// content tells requests with one method and URL apart, as journal.Record.Content does.
func (j judged) content() string {
	selectors := j.header.Get("Range") + j.header.Get("X-Amz-Target")
	sum := sha256.New()
	_, _ = io.WriteString(sum, selectors) // a hash never fails
	switch body, inMemory := j.body.(*bytes.Reader); {
	case (j.body == http.NoBody || j.length == 0) && selectors == "":
		return ""
	case inMemory:
		_, _ = io.Copy(sum, io.NewSectionReader(body, 0, body.Size()))
	default:
		return journal.ContentUnread
	}
	return hex.EncodeToString(sum.Sum(nil)[:8])
}
