package gate

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"

	"github.com/sluice-run/sluice/internal/task"
	"github.com/sluice-run/sluice/policy"
)

// Protocol knows a service. The gate shows it every request.
type Protocol interface {
	Claim(method string, u policy.URL) Claim
}

// Claim is what a protocol says of a request. The zero value says nothing.
type Claim struct {
	// Refusal forbids the request, whatever the policy says.
	Refusal string
	// Implied says that the task needs no rule for it.
	Implied bool
	// Credential is added if the request is sent.
	Credential *Credential
	// Read is shown the whole request before the verdict, and again if it was held,
	// so it must have no effect. The first claim with one takes the request: later
	// protocols are not asked. A body of more than MaxBody bytes is refused.
	Read    func(header http.Header, body []byte) Reading
	MaxBody int64
	// Partial shows Read the first MaxBody bytes instead, and lets the rest stream.
	Partial bool
	// Reading takes the request as Read does, but leaves its body to stream.
	Reading *Reading
	// Head, unless nil, is shown the headers and returns the claim in place of this one.
	Head func(header http.Header) Claim
}

// Credential is a header that the gate adds or, with Query, a parameter.
type Credential struct {
	Name, Scope, Header, Query string
	// Value returns the header's value, and each form of the secret that must
	// not come back in a reply.
	Value func(context.Context) (value string, secrets []string, err error)
	// Sign, in place of Value, changes the request just before it is sent, and returns
	// the same secrets. Approved says that a person let it go, and not the rules alone.
	Sign func(ctx context.Context, out *http.Request, approved bool) (secrets []string, err error)
}

// Reading is what a protocol has found in a request's headers and body.
type Reading struct {
	// Refusal forbids the request, whatever the policy says.
	Refusal string
	// Actions are judged beside the request itself, and the strictest verdict wins.
	Actions []policy.Action
	// Implied says that Actions stand for the request, which needs no rule of its own.
	Implied bool
	// Credential is added in place of any other for its header.
	Credential *Credential
	// Asks make the request ask, whatever allowed it.
	Asks []Leak
	// Upstream is where the request goes, if its own address is made up. Then only
	// Actions are judged. It is the operator's word, so it may be private, unless
	// Unvouched says that it is only the task's.
	Upstream  policy.URL
	Unvouched bool
	// Header, unless nil, is sent in place of the guest's.
	Header http.Header
	// Verbatim says that a successful reply is stored data, which cannot echo the
	// credential. It is passed on in whatever encoding it has.
	Verbatim bool
	// Confirm, unless nil, is a check that has an effect, and so waits until the request
	// may go and is written down. Its error may be a Refusal.
	Confirm func() error
	// Begin, unless nil, is called when the request is about to be sent, and may
	// wait. Its error may be a Refusal or a Question.
	Begin func(ctx context.Context, exchange uint64) (Call, error)
	// Serve, unless nil, answers the request, which is then sent nowhere. Only
	// Actions are judged, and without any it is allowed.
	Serve Serve
}

// Call follows one request that is sent.
type Call interface {
	// Body returns the body to send.
	Body() []byte
	// Reply returns what takes the reply's body, decoded and with secrets masked.
	// The guest gets what that writes to w, so it can hold bytes back. If it fails,
	// the guest's reply is broken off. It is closed only after a whole reply, and
	// may then return Withheld.
	Reply(status int, header http.Header, w io.Writer) io.WriteCloser
	// End is called once, however the request ends, before its step can. Unless
	// sent, no byte of it has left this host.
	End(sent bool) error
}

// Refusal is an error of Begin that the guest gets as a 403.
type Refusal string

func (r Refusal) Error() string { return string(r) }

// Question is an error of Begin that holds the request until a person has
// answered. If they approve, Begin is called again.
type Question struct {
	Reason string
	Layers []string
	Raises []task.Raise
	Watch  task.Symptom
}

func (q Question) Error() string { return q.Reason }

// maxRead bounds the bodies that one gate keeps in memory for protocols. A
// request waits until there is room for it.
const maxRead = 128 << 20

// read takes the request's body into memory, and shows it to a protocol.
func (x *exchange) read(ctx context.Context, r *request, claim Claim) (Reading, error) {
	x.forgetBody()
	limit := min(claim.MaxBody, maxRead)
	tooLarge := Reading{Refusal: fmt.Sprintf("the body is over the limit of %d MiB for this service", limit>>20)}
	if r.length > limit && !claim.Partial {
		return tooLarge, nil
	}
	if r.length >= 0 {
		limit = min(limit, r.length)
	}
	if err := x.gate.memory.Acquire(ctx, limit); err != nil {
		return Reading{}, err
	}
	x.inMemory = limit
	data, err := io.ReadAll(io.LimitReader(r.body, limit+1))
	switch size := int64(len(data)); {
	case err != nil:
		return Reading{}, err
	case claim.Partial && size > limit && (r.length < 0 || r.length > limit):
		r.body = io.MultiReader(bytes.NewReader(data), r.body)
	case r.length >= 0 && size != r.length:
		return Reading{Refusal: wrongLength}, nil
	case size > limit:
		return tooLarge, nil
	default:
		x.gate.memory.Release(limit - size)
		x.inMemory, r.body, r.length = size, bytes.NewReader(data), size
	}
	return claim.Read(r.header.Clone(), data), nil
}

func (x *exchange) forgetBody() {
	x.gate.memory.Release(x.inMemory)
	x.inMemory = 0
}

// dispatch sends a request that may go, unless its protocol now objects. An
// approval is given if the request was held.
func (x *exchange) dispatch(ctx context.Context, j judged, approval string) (err error) {
	if j.reading.Serve != nil {
		return x.answerItself(ctx, j, approval)
	}
	if question := j.unusual(approval); question != nil {
		return x.hold(ctx, j.questioned(*question))
	}
	if j.reading.Begin != nil {
		j.call, err = j.reading.Begin(ctx, x.request.Exchange)
		if refusal, ok := errors.AsType[Refusal](err); ok {
			return x.refuse(j.action.String(), approval, string(refusal))
		}
		if question, ok := errors.AsType[Question](err); ok {
			return x.hold(ctx, j.questioned(question))
		}
		if err != nil {
			return err
		}
		defer func() { err = errors.Join(err, j.call.End(x.sent.Load())) }()
		body := j.call.Body()
		j.body, j.length = bytes.NewReader(body), int64(len(body))
	}
	if ctx.Err() != nil {
		return errReset
	}
	if err := x.commitOn(approval); err != nil {
		return err
	}
	if approval == "" {
		if err := x.recordVerdict(j); err != nil {
			return err
		}
	}
	return x.send(ctx, j, approval)
}

// questioned returns the request with a verdict that asks. Whatever asked about
// it before asks again, since that approval will not be used.
func (j judged) questioned(q Question) judged {
	verdict := policy.Verdict{Effect: policy.Ask, Reason: q.Reason, AskedBy: slices.Clone(q.Layers)}
	if j.verdict.Effect == policy.Ask {
		verdict.Reason += " " + j.verdict.Reason
	}
	for _, layer := range j.verdict.AskedBy {
		if !slices.Contains(verdict.AskedBy, layer) {
			verdict.AskedBy = append(verdict.AskedBy, layer)
		}
	}
	j.verdict, j.raises, j.watch, j.grant = verdict, q.Raises, q.Watch, ""
	return j
}
