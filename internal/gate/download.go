package gate

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/sluice-run/sluice/internal/task"
	"github.com/sluice-run/sluice/policy"
)

// stallPatience is how long a download's server may be silent.
const stallPatience = 2 * time.Minute

// Downloads returns a transport for what the host fetches on a task's word. Each
// request, and so each redirect, is put in canonical form and needs permit's
// consent. Plain HTTP goes only to a host that the operator has listed. A reply
// may take any time, as long as it keeps coming. Refusals are permanent errors.
func (n *Network) Downloads(permit func(method string, u policy.URL) error) http.RoundTripper {
	return downloads{n, permit}
}

type downloads struct {
	*Network
	permit func(string, policy.URL) error
}

func (d downloads) check(r *http.Request) (policy.URL, error) {
	u, err := policy.ParseURL(r.URL.String())
	if err != nil {
		return u, err
	}
	if err := d.precheck(u); err != nil {
		return u, err
	}
	if _, _, _, listed := d.route.Lookup(u.Host(), u.Port()); !listed && u.Scheme() != "https" {
		return u, fmt.Errorf("%s is reached over plain HTTP only if it has an entry under `hosts` in sluice.yml", u.Authority())
	}
	return u, d.permit(r.Method, u)
}

func (d downloads) RoundTrip(r *http.Request) (*http.Response, error) {
	u, err := d.check(r)
	var target *url.URL
	if err == nil {
		target, err = url.Parse(u.String())
	}
	if err != nil {
		if r.Body != nil {
			_ = r.Body.Close() // it was never read
		}
		return nil, task.Permanent(err)
	}
	ctx, cancel := context.WithCancelCause(r.Context())
	timer := time.AfterFunc(stallPatience, func() { cancel(fmt.Errorf("%s sent nothing for %s", u.Host(), stallPatience)) })
	body := &watchedBody{timer: timer, cancel: cancel}
	r = r.Clone(ctx)
	// A redirect's signature may cover the very spelling of its query.
	if !strings.Contains(r.URL.RawQuery, " ") {
		target.RawQuery = r.URL.RawQuery
	}
	r.URL, r.Host = target, ""
	reply, err := d.pooled.RoundTrip(r)
	timer.Stop()
	if err != nil {
		cancel(nil)
		if errors.As(err, new(privateError)) || errors.As(err, new(*tls.CertificateVerificationError)) {
			err = task.Permanent(err)
		}
		return nil, err
	}
	body.ReadCloser, reply.Body = reply.Body, body
	return reply, nil
}

// watchedBody ends its request if a read waits too long.
type watchedBody struct {
	io.ReadCloser
	timer  *time.Timer
	cancel context.CancelCauseFunc
}

func (b *watchedBody) Read(p []byte) (int, error) {
	b.timer.Reset(stallPatience)
	defer b.timer.Stop()
	return b.ReadCloser.Read(p)
}

func (b *watchedBody) Close() error {
	defer b.cancel(nil)
	return b.ReadCloser.Close()
}
