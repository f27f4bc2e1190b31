package gate

import "net/http"

// Pooled returns a client for the host's own calls that keeps its connections, follows
// no redirect, and leaves time limits to each request.
func (n *Network) Pooled() *http.Client {
	return &http.Client{Transport: n.pooled, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
}
