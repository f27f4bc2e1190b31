package gate

import (
	"context"
	"errors"
	"io"
	"maps"
	"net/http"
	"strconv"

	"github.com/sluice-run/sluice/internal/journal"
	"github.com/sluice-run/sluice/internal/wire"
	"github.com/sluice-run/sluice/policy"
)

// Serve answers a request on this host, in place of any server. It may wait for
// days. If the link ends meanwhile, so does ctx, and the next gate calls it again
// for the same exchange: so it must find its earlier work, and not repeat it. It may add
// to the reply's header.
type Serve func(ctx context.Context, exchange uint64, header http.Header) (status int, text string, err error)

// judgeServed judges a request that goes nowhere, and so can leak or repeat nothing.
func (x *exchange) judgeServed(j judged) judged {
	j.credentials, j.actions = nil, j.reading.Actions
	j.verdict = policy.Verdict{Effect: policy.Allow, Reason: "Sluice answers this request itself."}
	if len(j.actions) > 0 {
		j.verdict = j.rules.Policy.Judge(j.actions...)
	}
	if j.verdict.Effect == policy.Ask {
		return x.underGrants(j)
	}
	return j
}

// answerItself commits the exchange only once it has the answer, so that a pause
// drops it and the guest brings it again. Its approval is used up before any work is done (P5).
func (x *exchange) answerItself(ctx context.Context, j judged, approval string) error {
	var err error
	switch {
	case ctx.Err() != nil:
		err = errReset
	case approval != "":
		err = x.gate.options.Desk.Claim(x.request.Exchange, approval)
	case !Safe(j.method):
		err = x.recordVerdict(j)
	}
	if err != nil {
		return err
	}
	header := http.Header{}
	status, text, err := j.reading.Serve(ctx, x.request.Exchange, header)
	if err == nil {
		err = x.commitOn("")
	}
	if err == nil && approval != "" {
		err = x.record(journal.Record{Kind: journal.KindReply, Action: j.action.String(), Approval: approval, Status: status})
	}
	if err != nil {
		return err
	}
	maps.Copy(header, textHeader("text/plain; charset=utf-8", text))
	return x.reply(status, header, text)
}

func textHeader(contentType, text string) http.Header {
	return http.Header{"Content-Type": {contentType}, "Content-Length": {strconv.Itoa(len(text))}}
}

// reply gives the guest a whole answer of the gate's own.
func (x *exchange) reply(status int, header http.Header, text string) error {
	body := wire.BodyWriter{W: x.answer}
	err := wire.Send(x.answer, wire.Reply{Status: status, Header: wire.HeaderOf(header)})
	if err == nil {
		_, err = io.WriteString(body, text)
	}
	return errors.Join(err, body.Close(), wire.Send(x.answer, wire.Trailer{}))
}
