package s3

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	smithyhttp "github.com/aws/smithy-go/transport/http"

	"github.com/sluice-run/sluice/internal/bucket"
)

// patience is how long a request may go without a byte moving. An object may be of any
// size, so the whole of a request has no limit but its caller's.
const patience = 20 * time.Second

var errSilent = fmt.Errorf("it was silent for %s", patience)

// impatient is a client that gives up on a service which has gone silent.
type impatient struct{ client *http.Client }

func (c impatient) Do(request *http.Request) (*http.Response, error) {
	ctx, cancel := context.WithCancelCause(request.Context())
	waiting := time.AfterFunc(patience, func() { cancel(errSilent) })
	defer waiting.Stop()
	request = request.WithContext(ctx)
	if request.Body != nil && request.Body != http.NoBody {
		request.Body = sending{request.Body, waiting}
	}
	reply, err := c.client.Do(request)
	if err != nil {
		if errors.Is(context.Cause(ctx), errSilent) {
			err = errSilent
		}
		cancel(nil)
		return nil, err
	}
	reply.Body = receiving{reply.Body, cancel}
	return reply, nil
}

// sending is a request's body.
type sending struct {
	io.ReadCloser
	waiting *time.Timer
}

func (s sending) Read(p []byte) (int, error) {
	if s.waiting.Stop() { // or else the reply has come
		s.waiting.Reset(patience)
	}
	return s.ReadCloser.Read(p)
}

// receiving is a reply's body. The time between two reads is the caller's, and does not count.
type receiving struct {
	io.ReadCloser
	cancel context.CancelCauseFunc
}

func (r receiving) Read(p []byte) (int, error) {
	defer time.AfterFunc(patience, func() { r.cancel(errSilent) }).Stop()
	n, err := r.ReadCloser.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		err = fmt.Errorf("%w: %w", bucket.ErrUnavailable, err)
	}
	return n, err
}

func (r receiving) Close() error {
	defer r.cancel(nil)
	return r.ReadCloser.Close()
}

// outage marks the failure of a call that the service did not answer, or answered with
// trouble of its own.
func outage(err error) error {
	status := 0
	if reply, ok := errors.AsType[*smithyhttp.ResponseError](err); ok && reply.Response != nil && reply.Response.Response != nil {
		status = reply.Response.StatusCode
	}
	unanswered := errors.As(err, new(*smithyhttp.RequestSendError)) || errors.Is(err, context.DeadlineExceeded)
	if unanswered || status >= http.StatusInternalServerError || status == http.StatusTooManyRequests {
		return fmt.Errorf("%w: %w", bucket.ErrUnavailable, err)
	}
	return err
}
