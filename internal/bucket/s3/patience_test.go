package s3

import (
	"errors"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/sluice-run/sluice/internal/bucket"
)

// service answers in place of the network.
type service func(*http.Request) (*http.Response, error)

func (s service) RoundTrip(r *http.Request) (*http.Response, error) { return s(r) }

func (s service) bucket() bucket.Bucket {
	return New(Options{URL: "http://bucket.invalid", Region: "here", Bucket: "b", Credentials: aws.AnonymousCredentials{}, HTTP: &http.Client{Transport: s}})
}

func reply(status int, body io.Reader) *http.Response {
	return &http.Response{StatusCode: status, Header: http.Header{}, Body: io.NopCloser(body)}
}

func everyCall(t *testing.T, b bucket.Bucket) map[string]error {
	ctx := t.Context()
	_, _, get := bucket.Read(ctx, b, "key")
	_, swap := b.Swap(ctx, "key", "", []byte("data"))
	_, list := b.List(ctx, "dir", "")
	return map[string]error{"get": get, "swap": swap, "list": list, "put": b.Put(ctx, "key", strings.NewReader("data")), "delete": b.Delete(ctx, "key")}
}

func TestP6SilenceAndAServersTroubleAreOutagesAndARefusalIsNot(t *testing.T) {
	for status, want := range map[int]bool{0: true, http.StatusServiceUnavailable: true, http.StatusForbidden: false} {
		synctest.Test(t, func(t *testing.T) {
			for call, err := range everyCall(t, service(func(r *http.Request) (*http.Response, error) {
				if status == 0 {
					<-r.Context().Done()
					return nil, r.Context().Err()
				}
				return reply(status, strings.NewReader("")), nil
			}).bucket()) {
				if err == nil || errors.Is(err, bucket.ErrUnavailable) != want {
					t.Errorf("%s with the status %d: %v", call, status, err)
				}
			}
		})
	}
}

type reader func([]byte) (int, error)

func (r reader) Read(p []byte) (int, error) { return r(p) }

func TestP6ATransferMayBeSlowButNotStop(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		left := 5
		b := service(func(r *http.Request) (*http.Response, error) {
			for r.Method == http.MethodPut && r.Context().Err() == nil {
				time.Sleep(patience / 2)
				if n, _ := r.Body.Read(make([]byte, 1)); n == 0 {
					return reply(http.StatusOK, strings.NewReader("")), nil
				}
			}
			return reply(http.StatusOK, reader(func([]byte) (int, error) {
				if time.Sleep(patience / 2); left == 0 || r.Context().Err() != nil {
					<-r.Context().Done()
					return 0, r.Context().Err()
				}
				left--
				return 1, nil
			})), r.Context().Err()
		}).bucket()
		if err := b.Put(t.Context(), "key", strings.NewReader("slowly")); err != nil {
			t.Error(err)
		}
		if data, _, err := bucket.Read(t.Context(), b, "key"); len(data) != 5 || !errors.Is(err, bucket.ErrUnavailable) {
			t.Errorf("got %d bytes, and %v", len(data), err)
		}
	})
}
