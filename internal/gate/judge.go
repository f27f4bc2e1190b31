package gate

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/sluice-run/sluice/internal/journal"
	"github.com/sluice-run/sluice/internal/task"
	"github.com/sluice-run/sluice/internal/wire"
	"github.com/sluice-run/sluice/policy"
)

const (
	// maxHeldBody bounds the body of a request that waits for a person.
	maxHeldBody = 256 << 20
	// smallBody is how large a body is read whole before it is sent, so that a
	// pause cannot cut it.
	smallBody = 1 << 20
)

// judged is a request with all that the current rules say of it.
type judged struct {
	request
	rules       *Rules
	verdict     policy.Verdict
	credentials []*Credential
}

func (x *exchange) judge(r request) judged {
	j := judged{request: r, rules: x.step.rules.Load()}
	action := r.action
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
	if err != nil {
		return x.refuse(fmt.Sprintf("%.20q %.200q at %.100q", x.request.Method, x.request.Target, x.request.Dialed), "", err.Error())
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

// hold stores the whole request, and asks.
func (x *exchange) hold(ctx context.Context, j judged) error {
	tooLarge := func() error {
		return x.refuse(j.action.String(), "", fmt.Sprintf("it needs approval, and a body that waits may be at most %d MiB; allow it in the task's scope", maxHeldBody>>20))
	}
	if x.request.Length > maxHeldBody {
		return tooLarge()
	}
	ask := task.Ask{
		Kind: task.AskRequest, Step: j.rules.Step, Action: j.action.String(),
		Reason: j.verdict.Reason, Layers: j.verdict.AskedBy, Credential: j.credentialText(),
	}
	var err error
	ask.Body, err = x.gate.options.Blobs.Put(http.MaxBytesReader(nil, x.body, maxHeldBody))
	if errors.As(err, new(*http.MaxBytesError)) {
		return tooLarge()
	}
	if err == nil {
		ask.Headers, err = x.gate.options.Blobs.Put(bytes.NewReader(headerText(j.header)))
	}
	if err == nil {
		err = x.recordVerdict(j)
	}
	if err != nil {
		return err
	}
	ask.Digest = digest(j, ask.Body)
	if ask.ID, err = x.gate.options.Desk.Ask(x.request.Exchange, ask); err != nil {
		return x.refuse(ask.Action, "", err.Error())
	}
	return x.release(ctx, ask)
}

// digest covers all that would be sent, and so all that an approval is for (P5).
func digest(j judged, body task.Blob) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "request %q %q %s %d %q", j.action, headerText(j.header), body.SHA256, body.Size, j.credentialText()))
	return hex.EncodeToString(sum[:])
}

// release waits for the answer to an ask. It sends what is in the store, never
// what the guest brings later, and only if the rules of that moment let it.
func (x *exchange) release(ctx context.Context, ask task.Ask) error {
	if x.step == nil {
		return errStepEnded
	}
	refusal, err := x.gate.options.Desk.Await(ctx, ask.ID)
	if err != nil {
		return err
	}
	if refusal != "" {
		return x.refuse(ask.Action, ask.ID, refusal)
	}
	r, err := x.load(ask)
	if err != nil {
		return err
	}
	j := x.judge(r)
	if j.verdict.Effect == policy.Deny {
		return x.refuse(ask.Action, ask.ID, j.verdict.Reason)
	}
	unanswered := slices.ContainsFunc(j.verdict.AskedBy, func(layer string) bool { return !slices.Contains(ask.Layers, layer) })
	if unanswered || digest(j, ask.Body) != ask.Digest {
		return x.refuse(ask.Action, ask.ID, "the configuration changed while it waited, so the approval does not cover it; send it again")
	}
	body, err := x.gate.options.Blobs.Open(ask.Body)
	if err != nil {
		return err
	}
	defer body.Close()
	if ctx.Err() != nil || !x.commit() {
		return errReset
	}
	return x.send(ctx, j, ask.ID, body, ask.Body.Size)
}

func (x *exchange) load(ask task.Ask) (request, error) {
	action, err := policy.ParseAction(ask.Action)
	if err != nil {
		return request{}, err
	}
	headers, err := x.gate.options.Blobs.Open(ask.Headers)
	if err != nil {
		return request{}, err
	}
	defer headers.Close()
	text, err := io.ReadAll(headers)
	method, u, _ := action.Request()
	return request{action: action, method: method, url: u, header: parseHeaderText(text)}, err
}
