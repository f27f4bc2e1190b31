package runner

import (
	"cmp"
	"net/http"
)

// fenced makes a client of the host's own send nothing during a halt, or once another
// machine may have the task. One record may be followed by several requests.
func (s *session) fenced(client *http.Client) *http.Client {
	client.Transport = fence{client.Transport, func() error { return cmp.Or(s.runner.home.Halted(), s.store.Held()) }}
	return client
}

type fence struct {
	next   http.RoundTripper
	closed func() error
}

func (f fence) RoundTrip(request *http.Request) (*http.Response, error) {
	if err := f.closed(); err != nil {
		if request.Body != nil {
			_ = request.Body.Close() // nothing was read of it
		}
		return nil, err
	}
	return f.next.RoundTrip(request)
}
