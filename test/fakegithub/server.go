// Package fakegithub is a stand-in for GitHub, for tests.
//
// It serves real git through git http-backend, and the REST routes that Sluice
// uses. It checks an App's JWTs, enforces each token's repositories,
// permissions, expiry and revocation, and refuses what GitHub refuses. Each
// REST request and reply is checked against GitHub's published description,
// as each GraphQL query is against its schema, and a mismatch fails the test.
// Those are installed with npm on
// first use, so tests that call Start carry the build tag "integration".
package fakegithub

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"log"
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
)

// Host is the stand-in's name. It does not resolve: connect to Server.Addr.
const Host = "github.test"

const apiPath = "/api/v3"

// Route is one kind of request.
type Route string

// The routes that are served. The REST ones are named as in GitHub's description.
const (
	RouteInstallation Route = "GET /repos/{owner}/{repo}/installation"
	RouteMint         Route = "POST /app/installations/{installation_id}/access_tokens"
	RouteRevoke       Route = "DELETE /installation/token"
	RouteListPulls    Route = "GET /repos/{owner}/{repo}/pulls"
	RouteCreatePull   Route = "POST /repos/{owner}/{repo}/pulls"
	RouteBranches     Route = "GET /repos/{owner}/{repo}/branches"
	RouteContents     Route = "GET /repos/{owner}/{repo}/contents/{path}"
	RouteFetch        Route = "git-upload-pack"
	RoutePush         Route = "git-receive-pack"
)

// Request is a request that the server received.
type Request struct {
	// Route is empty for a request that matched none.
	Route                     Route
	Method, Host, Path, Query string
	// Token is the token or JWT that it carried, if any.
	Token string
	// Status is zero until the reply starts.
	Status int
}

// Server is a running stand-in. Its methods are safe for concurrent use.
type Server struct {
	// URL and API are the bases of the web pages and of the REST API.
	URL, API string
	// Addr is the ip:port that it listens on, and CAFile the PEM file of the
	// authority that vouches for it as Host.
	Addr, CAFile string
	// AppID and KeyFile identify an App that is installed on every repository.
	AppID   int64
	KeyFile string

	t        testing.TB
	dir      string
	git      string
	roots    *x509.CertPool
	personal *Token

	mu            sync.Mutex
	skew          time.Duration
	permissions   map[string]string
	repos         map[string]*repository // by lower-case full name
	installations []string               // their owners; an ID is the index plus one
	tokens        []*Token
	requests      []Request
	queries       []string
	faults        map[Route][]fault
	// reset is when an exhausted quota comes back.
	reset     time.Time
	lastID    int64
	members   map[string]string // states, by "org/team/login"
	attached  map[string][]byte
	signature string // of every attachment's address
	manifest  Manifest
	hook      hook
}

// Start runs a stand-in on loopback until the test ends.
func Start(t testing.TB) *Server {
	t.Helper()
	s := &Server{
		URL: "https://" + Host, API: "https://" + Host + apiPath, AppID: 4242,
		t: t, dir: t.TempDir(), roots: x509.NewCertPool(),
		personal:    &Token{Value: "ghp_" + randomText(36)},
		permissions: map[string]string{"metadata": "read", "contents": "write", "pull_requests": "write", "issues": "write", "members": "read", "statuses": "write", "checks": "read", "actions": "read"},
		repos:       map[string]*repository{}, faults: map[Route][]fault{},
		members: map[string]string{}, attached: map[string][]byte{}, signature: randomText(40),
	}
	s.CAFile, s.KeyFile = filepath.Join(s.dir, "ca.pem"), filepath.Join(s.dir, "app.pem")
	s.must(s.prepareGit())
	s.must(s.writeAppKey())
	cert, err := s.certify()
	s.must(err)
	rest, err := s.restHandler()
	s.must(err)

	server := httptest.NewUnstartedServer(s.handler(rest))
	server.TLS = &tls.Config{Certificates: []tls.Certificate{cert}, MinVersion: tls.VersionTLS12}
	server.Config.ErrorLog = log.New(t.Output(), "fakegithub: ", 0)
	server.StartTLS()
	t.Cleanup(server.Close)
	s.Addr = server.Listener.Addr().String()
	return s
}

func (s *Server) must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatalf("fakegithub: %v", err)
	}
}

// Client returns a client that reaches this server as Host, and nothing else.
func (s *Server) Client() *http.Client {
	return &http.Client{Transport: &http.Transport{
		DisableKeepAlives: true,
		TLSClientConfig:   &tls.Config{RootCAs: s.roots, MinVersion: tls.VersionTLS12},
		DialContext: func(ctx context.Context, network, addr string) (net.Conn, error) {
			if addr != Host+":443" {
				return nil, fmt.Errorf("fakegithub: %s is not the stand-in", addr)
			}
			return (&net.Dialer{}).DialContext(ctx, network, s.Addr)
		},
	}}
}

// Requests returns every request so far, in order of arrival.
func (s *Server) Requests() []Request {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.requests)
}

// Advance moves the clock by which tokens expire. JWTs are still judged by the
// real time, so that a client can go on minting.
func (s *Server) Advance(d time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.skew += d
}

func (s *Server) now() time.Time { return time.Now().Add(s.skew).UTC().Truncate(time.Second) }

// SetPermissions replaces what the App's installations may grant. At first that
// is metadata:read, members:read, actions:read, checks:read,
// contents:write, issues:write, statuses:write and pull_requests:write.
func (s *Server) SetPermissions(permissions map[string]string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.permissions = map[string]string{"metadata": "read"}
	maps.Copy(s.permissions, permissions)
}

type fault struct {
	status int
	// late lets the request take effect first.
	late bool
}

// FailNext answers the next n calls of route with status, and does not act on
// them. A 403 or a 429 is a rate limit.
func (s *Server) FailNext(route Route, n, status int) { s.addFaults(route, n, fault{status: status}) }

// LoseNext acts on the next n calls of route, but answers each with a 502. For
// git it counts POSTs only, and a large push starts with an empty one.
func (s *Server) LoseNext(route Route, n int) {
	s.addFaults(route, n, fault{status: http.StatusBadGateway, late: true})
}

func (s *Server) addFaults(route Route, n int, f fault) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.faults[route] = append(s.faults[route], slices.Repeat([]fault{f}, n)...)
}

// handler records each request, and puts the faults in front of the routes.
func (s *Server) handler(rest *http.ServeMux) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		next, route := http.Handler(http.HandlerFunc(s.servePage)), gitRoute(r)
		isREST := strings.HasPrefix(r.URL.Path, "/api/")
		if isREST {
			_, pattern := rest.Handler(r)
			next, route = rest, routeOf(pattern)
		}
		s.mu.Lock()
		w = &statusWriter{w, s, len(s.requests)}
		s.requests = append(s.requests, Request{route, r.Method, r.Host, r.URL.EscapedPath(), r.URL.RawQuery, credential(r), 0})
		var f fault
		if queue := s.faults[route]; len(queue) > 0 && (isREST || !queue[0].late || r.Method == http.MethodPost) {
			f, s.faults[route] = queue[0], queue[1:]
		}
		s.mu.Unlock()

		if isREST && s.overQuota(w) {
			return
		}
		if f.status == 0 {
			next.ServeHTTP(w, r)
			return
		}
		if f.late {
			next.ServeHTTP(httptest.NewRecorder(), r)
		}
		_, _ = io.Copy(io.Discard, r.Body)
		message := http.StatusText(f.status)
		if f.status == http.StatusForbidden || f.status == http.StatusTooManyRequests {
			w.Header().Set("Retry-After", "1")
			message = "You have exceeded a secondary rate limit."
		}
		if !isREST {
			http.Error(w, message, f.status)
			return
		}
		problem(f.status, message).send(w)
	})
}

// statusWriter records a reply's status before the client can see it.
type statusWriter struct {
	http.ResponseWriter
	s     *Server
	index int
}

func (w *statusWriter) WriteHeader(status int) {
	w.s.mu.Lock()
	w.s.requests[w.index].Status = status
	w.s.mu.Unlock()
	w.ResponseWriter.WriteHeader(status)
}
