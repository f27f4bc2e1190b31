package gate

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"

	"github.com/sluice-run/sluice/internal/journal"
	"github.com/sluice-run/sluice/internal/task"
	"github.com/sluice-run/sluice/internal/wire"
	"github.com/sluice-run/sluice/policy"
)

// smallBody is how large a body is read whole before it is sent, so that a
// pause cannot cut it.
const smallBody = 1 << 20

const wrongLength = "the body is not as long as the request says"

// judged is a request with all that the current rules say of it.
type judged struct {
	request
	rules       *Rules
	verdict     policy.Verdict
	credentials []*Credential
	reading     Reading
	// actions are all that were judged.
	actions []policy.Action
	leaks   []Leak
	// grant is the approval for the task that let it through, if one did.
	grant string
	// approved says that it is sent on an approval, of either kind.
	approved bool
	// repeated says that it asks because it was sent before.
	repeated bool
	// raises are what approving it would grant besides.
	raises []task.Raise
	// watch is the symptom that it asks about, if any.
	watch task.Symptom
	// call is nil unless a protocol follows the request as it is sent.
	call Call
	// login is nil unless the gate logs in at the far end of a tunnel.
	login *Login
}

// judge fails only if the body was needed and did not arrive.
func (x *exchange) judge(ctx context.Context, r request) (judged, error) {
	j := judged{request: r, rules: x.step.rules.Load()}
	if r.isTunnel() {
		return x.judgeTunnel(j), nil
	}
	action := j.rules.Registries.Name(r.action)
	for _, protocol := range j.rules.Protocols {
		claim := protocol.Claim(r.method, r.url)
		if claim.Head != nil {
			claim = claim.Head(r.header.Clone())
		}
		if claim.Reading != nil {
			j.reading = *claim.Reading
		}
		if claim.Refusal == "" && claim.Read != nil {
			var err error
			if j.reading, err = x.read(ctx, &j.request, claim); err != nil {
				return j, err
			}
		}
		if refusal := cmp.Or(claim.Refusal, j.reading.Refusal); refusal != "" {
			return judged{request: r, rules: j.rules, verdict: policy.Verdict{Reason: refusal}}, nil
		}
		if claim.Implied || j.reading.Implied {
			action = action.Implied()
		}
		if c := claim.Credential; c != nil && !slices.ContainsFunc(j.credentials, func(o *Credential) bool { return o.Header == c.Header && o.Query == c.Query }) {
			j.credentials = append(j.credentials, c)
		}
		if claim.Read != nil || claim.Reading != nil {
			break
		}
	}
	if j.reading.Serve != nil {
		return x.judgeServed(j), nil
	}
	if c := j.reading.Credential; c != nil {
		j.credentials = append(slices.DeleteFunc(j.credentials, func(o *Credential) bool { return strings.EqualFold(o.Header, c.Header) }), c)
	}
	if j.reading.Header != nil {
		j.header = j.reading.Header
	}
	if j.actions = j.reading.Actions; !j.rerouted() {
		j.actions = append([]policy.Action{action}, j.actions...)
	}
	j.verdict = j.rules.Policy.Judge(j.actions...)
	if j = j.asking(ruleAccess, j.reading.Asks).minding().unlessRepeated(); j.verdict.Effect == policy.Ask {
		j = x.underGrants(j)
	}
	if err := j.rules.Network.precheck(r.url); err != nil && j.verdict.Effect != policy.Deny {
		j.verdict = policy.Verdict{Reason: err.Error()}
	}
	if j.verdict.Effect == policy.Deny {
		j.credentials = nil
	}
	for _, c := range j.credentials {
		for name := range j.header {
			if strings.EqualFold(strings.ReplaceAll(name, "_", "-"), strings.ReplaceAll(c.Header, "_", "-")) {
				delete(j.header, name)
			}
		}
	}
	// The reply must be readable, for its protocol and so that an echo of a secret can be masked.
	if len(j.credentials) > 0 || j.reading.Begin != nil {
		j.header.Set("Accept-Encoding", "identity")
		j.header.Del("Grpc-Accept-Encoding")
		j.header.Del("Sec-Websocket-Extensions")
	}
	return j, nil
}

func (j judged) rerouted() bool { return j.reading.Upstream != policy.URL{} }

// meaning says what a protocol found that the request does, and where it goes.
func (j judged) meaning() []string {
	var lines []string
	for _, action := range j.reading.Actions {
		lines = append(lines, action.String())
	}
	if j.rerouted() {
		lines = append(lines, "sent to "+j.reading.Upstream.String())
	}
	if j.opening {
		lines = append(lines, openingNote)
	}
	return lines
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
		if x.request.Method == wire.MethodTunnel {
			return x.refuse(fmt.Sprintf("a tunnel to %.100q, port %d", x.request.Dialled, x.request.Port), "", err.Error())
		}
		return x.refuse(fmt.Sprintf("%.20q %.200q at %.100q", x.request.Method, x.request.Target, x.request.Dialled), "", err.Error())
	}
	if x.step == nil {
		return x.refuse(r.action.String(), "", "no step is running")
	}
	if upgrades(r.header) && x.step.rules.Load().readsAll(r) {
		// On this status, clients fall back to plain requests.
		return x.refuseWith(http.StatusUpgradeRequired, r.action.String(), "", noWebSocket)
	}
	if r.body, r.length = x.body, max(x.request.Length, -1); r.opening {
		r.body, r.length = http.NoBody, 0
	}
	j, err := x.judge(ctx, r)
	if err != nil {
		return err
	}
	return x.follow(ctx, j)
}

// follow does as the verdict says.
func (x *exchange) follow(ctx context.Context, j judged) error {
	switch j.verdict.Effect {
	case policy.Allow:
		return x.allow(ctx, j)
	case policy.Ask:
		return x.hold(ctx, j)
	default:
		return x.refuse(j.action.String(), "", j.verdict.Reason)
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
		Kind: journal.KindRequest, Action: j.action.String(), Upstream: j.reading.Upstream.Host(),
		Verdict: j.verdict.Effect.String(), Reason: j.verdict.Reason, Credential: j.credentialText(),
		Approval: j.grant, Needs: j.needs(), Content: j.content(),
	})
}

// refuse answers 403, with the same reason that the journal gets.
func (x *exchange) refuse(action, approval, reason string) error {
	return x.refuseWith(http.StatusForbidden, action, approval, reason)
}

func (x *exchange) refuseWith(status int, action, approval, reason string) error {
	if !x.commit() {
		return errReset
	}
	err := x.record(journal.Record{Kind: journal.KindRequest, Action: action, Approval: approval, Verdict: policy.Deny.String(), Reason: reason})
	if err != nil {
		return err
	}
	x.gate.options.Refused(action, reason)
	contentType, text := x.worded(fmt.Sprintf("Sluice refused %s: %s\n", action, reason))
	header := textHeader(contentType, text)
	if x.grpc {
		status, header, text = http.StatusOK, grpcRefusal(fmt.Sprintf("Sluice refused %s: %s", action, reason)), ""
	}
	return x.reply(status, header, text)
}

func (x *exchange) allow(ctx context.Context, j judged) error {
	if j.length >= 0 && j.length <= smallBody {
		data, err := io.ReadAll(io.LimitReader(j.body, j.length+1))
		if err != nil {
			return err
		}
		if int64(len(data)) != j.length {
			return x.refuse(j.action.String(), "", wrongLength)
		}
		j.body = bytes.NewReader(data)
	}
	return x.dispatch(ctx, j, "")
}
