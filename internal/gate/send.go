package gate

import (
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"

	"golang.org/x/net/http/httpguts"

	"github.com/sluice-run/sluice/internal/journal"
	"github.com/sluice-run/sluice/internal/wire"
)

// send adds the credentials, sends the request and relays its reply. With an
// approval, it takes a connection that cannot send it twice.
func (x *exchange) send(ctx context.Context, j judged, approval string) error {
	if j.isTunnel() {
		return x.openTunnel(ctx, j, approval)
	}
	if j.opening && !upgrades(j.header) {
		j.body, j.length = x.stream, -1
	}
	network, flow := j.rules.Network, outflow{j, new(atomic.Int64)}
	j.body, j.approved = flow, approval != "" || j.grant != ""
	if j.rerouted() {
		if j.url = j.reading.Upstream; !j.reading.Unvouched {
			network = network.named
		}
	}
	traced := httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { x.sent.Store(true) }})
	var out *http.Request
	var secrets mask
	err := flow.open()
	if err == nil && j.reading.Confirm != nil {
		err = j.reading.Confirm()
	}
	if refusal, ok := errors.AsType[Refusal](err); ok {
		return x.refuse(j.action.String(), approval, string(refusal))
	}
	if err == nil {
		out, secrets, err = outgoing(traced, j)
	}
	var reply *http.Response
	if err == nil {
		if out.Body != nil && isGRPC(j.header) {
			out.Body = callBody{out.Body, x.body}
		}
		reply, err = j.roundTrip(network.transportFor(j.header, approval != ""), out)
	}
	if private := new(privateError); errors.As(err, private) {
		return x.refuse(j.action.String(), approval, private.Error())
	}
	result := journal.Record{Kind: journal.KindReply, Action: j.action.String(), Approval: approval, Sent: flow.sent.Load()}
	if err != nil {
		if errors.Is(err, errReset) || ctx.Err() != nil {
			result.Reason = "it was broken off, and its outcome is unknown"
			return errors.Join(err, x.record(result))
		}
		// A server's malformed reply is quoted in the error.
		result.Reason = secrets.text(err.Error())
		return errors.Join(errors.New(result.Reason), x.record(result))
	}
	defer reply.Body.Close()
	result.Status = reply.StatusCode
	if err := x.record(result); err != nil {
		return err
	}
	if j.reading.Verbatim && reply.StatusCode/100 == 2 {
		secrets = mask{}.with(j.rules.Network.proxySecrets(out.URL))
	}
	switch {
	case upgrades(j.header) && reply.StatusCode == http.StatusSwitchingProtocols:
		return secrets.error(x.carryWebSocket(ctx, j, approval, reply, secrets))
	case isGRPC(j.header):
		received := &countedBody{ReadCloser: reply.Body}
		reply.Body = received
		err := secrets.error(x.relay(ctx, reply, secrets, j.call))
		return errors.Join(err, x.recordClosed(j, approval, flow.sent.Load()-result.Sent, received.total, err))
	}
	return secrets.error(x.relay(ctx, reply, secrets, j.call))
}

func outgoing(ctx context.Context, j judged) (*http.Request, mask, error) {
	out := &http.Request{
		Method: j.method,
		// Opaque goes onto the request line as it is. With two slashes in front
		// it would be taken for an authority.
		URL:           &url.URL{Scheme: j.url.Scheme(), Host: j.url.Authority(), Opaque: j.url.Path(), RawQuery: j.url.Query()},
		Header:        j.header.Clone(),
		ContentLength: j.length,
	}
	if strings.HasPrefix(j.url.Path(), "//") {
		path, err := url.PathUnescape(j.url.Path())
		out.URL.Opaque, out.URL.Path, out.URL.RawPath = "", path, j.url.Path()
		if err != nil || out.URL.EscapedPath() != j.url.Path() {
			return nil, nil, errors.New("the path cannot be sent as it was judged")
		}
	}
	if j.length != 0 {
		out.Body = io.NopCloser(j.body)
		// A server that expects no body would take it for the next request.
		out.Close = j.method != http.MethodPost && j.method != http.MethodPut && j.method != http.MethodPatch
	}
	if len(out.Header["User-Agent"]) == 0 {
		out.Header.Set("User-Agent", "") // or net/http adds its own
	}
	var secrets mask
	for _, c := range j.credentials {
		if c.Sign != nil {
			forms, err := c.Sign(ctx, out, j.approved)
			if err != nil {
				return nil, nil, err
			}
			secrets = secrets.with(forms)
			continue
		}
		value, forms, err := c.Value(ctx)
		if err != nil {
			return nil, nil, err
		}
		if secrets = secrets.with(forms); c.Query != "" {
			out.URL.RawQuery = withParameter(out.URL.RawQuery, c.Query, value)
			continue
		}
		if !httpguts.ValidHeaderFieldValue(value) {
			return nil, nil, fmt.Errorf("credential %s holds a line break or another character that a header cannot", c.Name)
		}
		out.Header.Set(c.Header, value)
	}
	if forms := j.rules.Network.proxySecrets(out.URL); forms != nil {
		out.Header.Set("Accept-Encoding", "identity")
		secrets = secrets.with(forms)
	}
	return out.WithContext(ctx), secrets, nil
}

// withParameter puts a parameter first in a query, in place of any of that name.
func withParameter(query, name, value string) string {
	others := slices.DeleteFunc(strings.Split(query, "&"), func(field string) bool {
		return field == "" || slices.ContainsFunc(strings.Split(field, ";"), func(part string) bool {
			own, _, _ := strings.Cut(part, "=")
			return strings.EqualFold(own, name)
		})
	})
	return strings.Join(slices.Insert(others, 0, name+"="+url.QueryEscape(value)), "&")
}

func (x *exchange) relay(ctx context.Context, reply *http.Response, secrets mask, call Call) error {
	if reply.StatusCode < http.StatusOK || reply.StatusCode > 999 {
		return fmt.Errorf("the server answered with status %d, which the gate does not carry", reply.StatusCode)
	}
	content, err := readable(reply, secrets, call != nil)
	if err != nil {
		return err
	}
	dropHopByHop(reply.Header)
	reply.Header.Del("Alt-Svc") // there is no other way to that server
	if call != nil {
		// With it, the guest would take the reply for whole before the protocol had.
		reply.Header.Del("Content-Length")
	}
	if err := wire.Send(x.answer, wire.Reply{Status: reply.StatusCode, Header: secrets.header(reply.Header)}); err != nil {
		return err
	}
	body := wire.BodyWriter{W: x.answer}
	switch {
	case call != nil:
		watched := call.Reply(reply.StatusCode, reply.Header, body)
		if err = secrets.copy(ctx, watched, content); err == nil {
			err = watched.Close()
		}
		if x.withhold(err) {
			return nil
		}
	case len(secrets) > 0 && isGRPC(reply.Header):
		err = secrets.copyMessages(ctx, body, content)
	default:
		err = secrets.copy(ctx, body, content)
	}
	if err != nil {
		return fmt.Errorf("read the reply: %w", err)
	}
	return errors.Join(body.Close(), wire.Send(x.answer, wire.Trailer{Header: secrets.header(reply.Trailer)}))
}

// readable returns the reply's body, in a form in which secrets can be found and
// that a protocol can watch.
func readable(reply *http.Response, secrets mask, watched bool) (io.Reader, error) {
	encoding := strings.ToLower(secrets.text(strings.Join(reply.Header["Content-Encoding"], ",")))
	if len(secrets) == 0 && !watched || encoding == "" || encoding == "identity" {
		return reply.Body, nil
	}
	if reply.ContentLength == 0 || reply.Request.Method == http.MethodHead || reply.StatusCode == http.StatusNoContent || reply.StatusCode == http.StatusNotModified {
		return http.NoBody, nil
	}
	if encoding != "gzip" {
		return nil, fmt.Errorf("the reply is encoded as %.40q although none was asked for, so it cannot be checked for the credential", encoding)
	}
	reply.Header.Del("Content-Encoding")
	reply.Header.Del("Content-Length")
	return gzip.NewReader(reply.Body)
}
