package gate

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"slices"
	"sync"

	"github.com/sluice-run/sluice/policy"
)

// Carrier is a Call that has more to do than change a body.
type Carrier interface {
	// Carry sends out, which has its credentials, through next exactly once. What it
	// returns is the reply, in which secrets are then masked.
	Carry(next http.RoundTripper, out *http.Request) (*http.Response, error)
}

func (j judged) roundTrip(next http.RoundTripper, out *http.Request) (*http.Response, error) {
	if carrier, ok := j.call.(Carrier); ok {
		return carrier.Carry(next, out)
	}
	return next.RoundTrip(out)
}

// Errand sends the requests that a protocol itself needs to make of a server. Nothing
// judges or records them, so they must hold nothing of the guest's. They reach only
// the addresses that a guest's may, and follow no redirect.
type Errand struct {
	Network *Network
	// Credential may be nil.
	Credential *Credential

	mu      sync.Mutex
	secrets mask
}

// Do sends a request. The reply is not masked, so whatever is kept of it, or of an
// error in reading it, must pass Mask. An address that may not be reached gives a Refusal.
func (e *Errand) Do(ctx context.Context, method string, u policy.URL, header http.Header, body []byte) (*http.Response, error) {
	j := judged{rules: &Rules{Network: e.Network}, request: request{method: method, url: u, header: header, body: bytes.NewReader(body), length: int64(len(body))}}
	if e.Credential != nil {
		j.credentials = []*Credential{e.Credential}
	}
	out, secrets, err := outgoing(ctx, j)
	if err != nil {
		return nil, err
	}
	// With this, a connection that the server closed while it was idle is not a failure.
	out.Header["Idempotency-Key"] = nil
	out.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(body)), nil }
	e.remember(secrets)
	reply, err := e.Network.pooled.RoundTrip(out)
	if private := new(privateError); errors.As(err, private) {
		return nil, Refusal(private.Error())
	}
	return reply, secrets.error(err)
}

func (e *Errand) remember(secrets mask) {
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, form := range secrets {
		if !slices.ContainsFunc(e.secrets, func(known []byte) bool { return bytes.Equal(known, form) }) {
			e.secrets = append(e.secrets, form)
		}
	}
}

// Mask overwrites each secret that has been sent.
func (e *Errand) Mask(text string) string {
	e.mu.Lock()
	secrets := e.secrets
	e.mu.Unlock()
	return secrets.text(text)
}
