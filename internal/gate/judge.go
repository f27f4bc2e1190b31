package gate

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/sluice-run/sluice/internal/journal"
	"github.com/sluice-run/sluice/internal/wire"
	"github.com/sluice-run/sluice/policy"
)

// smallBody is how large a body is read whole before it is sent, so that a
// pause cannot cut it.
const smallBody = 1 << 20

// judged is a request with all that the current rules say of it.
type judged struct {
	request
	rules       *Rules
	verdict     policy.Verdict
	credentials []*Credential
}

func (x *exchange) judge(r request) judged {
	j := judged{request: r, rules: x.step.rules.Load()}
	action := j.rules.Registries.Name(r.action)
	for _, protocol := range j.rules.Protocols {
		claim := protocol.Claim(r.method, r.url)
		if claim.Refusal != "" {
			return judged{request: r, rules: j.rules, verdict: policy.Verdict{Reason: claim.Refusal}}
		}
		if claim.Implied {
			action = action.Implied()
		}
		if c := claim.Credential; c != nil && !slices.ContainsFunc(j.credentials, func(o *Credential) bool { return o.Header == c.Header }) {
			j.credentials = append(j.credentials, c)
		}
	}
	j.verdict = j.rules.Policy.Judge(action)
	if err := j.rules.Network.precheck(r.url); err != nil && j.verdict.Effect != policy.Deny {
		j.verdict = policy.Verdict{Reason: err.Error()}
	}
	if j.verdict.Effect == policy.Deny {
		j.credentials = nil
	}
	for _, c := range j.credentials {
		for name := range r.header {
			if strings.EqualFold(strings.ReplaceAll(name, "_", "-"), strings.ReplaceAll(c.Header, "_", "-")) {
				delete(r.header, name)
			}
		}
		// The reply must be readable, so that an echo of the secret can be masked.
		r.header.Set("Accept-Encoding", "identity")
	}
	return j
}

// credentialText names the credentials that would be added, with their scopes.
func (j judged) credentialText() string {
	var names []string
	for _, c := range j.credentials {
		names = append(names, fmt.Sprintf("%s (%s)", c.Name, c.Scope))
	}
	return strings.Join(names, ", ")
}

// admit takes a request that the gate has not seen.
func (x *exchange) admit(ctx context.Context) error {
	r, err := canonicalise(x.request)
	x.request.Header = nil // unchecked, it can be many times its size on the wire
	if err != nil {
		return x.refuse(fmt.Sprintf("%.20q %.200q at %.100q", x.request.Method, x.request.Target, x.request.Dialled), "", err.Error())
	}
	if x.step == nil {
		return x.refuse(r.action.String(), "", "no step is running")
	}
	j := x.judge(r)
	switch j.verdict.Effect {
	case policy.Allow:
		return x.allow(ctx, j)
	case policy.Ask:
		return x.hold(ctx, j)
	default:
		return x.refuse(r.action.String(), "", j.verdict.Reason)
	}
}

func (x *exchange) record(r journal.Record) error {
	r.Exchange = x.request.Exchange
	if x.step != nil {
		r.Step = x.step.rules.Load().Step
	}
	return x.gate.options.Record(r)
}

func (x *exchange) recordVerdict(j judged) error {
	return x.record(journal.Record{
		Kind: journal.KindRequest, Action: j.action.String(),
		Verdict: j.verdict.Effect.String(), Reason: j.verdict.Reason, Credential: j.credentialText(),
	})
}

// refuse answers 403, with the same reason that the journal gets.
func (x *exchange) refuse(action, approval, reason string) error {
	if !x.commit() {
		return errReset
	}
	err := x.record(journal.Record{Kind: journal.KindRequest, Action: action, Approval: approval, Verdict: policy.Deny.String(), Reason: reason})
	if err != nil {
		return err
	}
	x.gate.options.Refused(action, reason)
	text := fmt.Sprintf("Sluice refused %s: %s\n", action, reason)
	header := http.Header{"Content-Type": {"text/plain; charset=utf-8"}, "Content-Length": {strconv.Itoa(len(text))}}
	body := wire.BodyWriter{W: x.answer}
	err = wire.Send(x.answer, wire.Reply{Status: http.StatusForbidden, Header: wire.HeaderOf(header)})
	if err == nil {
		_, err = io.WriteString(body, text)
	}
	return errors.Join(err, body.Close(), wire.Send(x.answer, wire.Trailer{}))
}

func (x *exchange) allow(ctx context.Context, j judged) error {
	body, length := io.Reader(x.body), max(x.request.Length, -1)
	if length >= 0 && length <= smallBody {
		data, err := io.ReadAll(io.LimitReader(body, length+1))
		if err != nil {
			return err
		}
		if int64(len(data)) != length {
			return x.refuse(j.action.String(), "", "the body is not as long as the request says")
		}
		body = bytes.NewReader(data)
	}
	if !x.commit() {
		return errReset
	}
	if err := x.recordVerdict(j); err != nil {
		return err
	}
	return x.send(ctx, j, "", body, length)
}
