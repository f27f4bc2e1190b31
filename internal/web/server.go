// Package web is the face for browsers: the list of tasks, what is waiting, and a page
// for each task. It reads through control, and changes nothing. The read-only Temporal
// UI is behind the same doors.
//
// What it shows may be a guest's text. Templates make everything that they print
// inert, so no field has to be remembered.
package web

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/net/netutil"

	"github.com/sluice-run/sluice/internal/approval"
	"github.com/sluice-run/sluice/internal/config"
	"github.com/sluice-run/sluice/internal/control"
	"github.com/sluice-run/sluice/internal/task"
	"github.com/sluice-run/sluice/internal/web/internal/door"
	"github.com/sluice-run/sluice/internal/web/internal/timeline"
)

const (
	maxConnections = 512
	maxHeaders     = 64 << 10
	// maxRequest is the most that Temporal accepts in one call. The pages take no body.
	maxRequest = 4 << 20
)

// Control is the part of [control.Control] that the pages use.
type Control interface {
	timeline.Source
	List(ctx context.Context, filter control.Filter) ([]task.State, error)
	Get(ctx context.Context, id string) (task.State, error)
	Card(ctx context.Context, askID string) (approval.Card, error)
	Blob(ctx context.Context, id string, blob task.Blob) (io.ReadCloser, error)
	LogTail(ctx context.Context, id string, bytes int64) (events []task.Event, whole bool, err error)
}

// Options is what a Server serves, and where.
type Options struct {
	Control Control
	// History returns the routes of the Temporal UI, or nil if there is none. It is
	// called once, when something first listens. The tasks are in Namespace.
	History   func() (http.Handler, error)
	Namespace string
	Pages     config.Pages
	// Env is where the proxy's secret is looked up.
	Env    config.Env
	Logger *slog.Logger
}

// Server serves the pages. Its methods are safe for concurrent use.
type Server struct {
	logger *slog.Logger
	routes func() (http.Handler, error)
	// at is the operator's setting at the start, and env where its secret is.
	at    config.Pages
	env   config.Env
	proxy atomic.Pointer[door.Proxy]

	mu      sync.Mutex
	tickets *door.Tickets
	serving []*http.Server
	running sync.WaitGroup
	closed  bool
}

// Start listens at the operator's address, if there is one. Otherwise nothing
// listens until Link is called.
func Start(ctx context.Context, opts Options) (*Server, error) {
	s := &Server{logger: opts.Logger, at: opts.Pages, env: opts.Env, routes: sync.OnceValues(func() (http.Handler, error) { return routes(opts) })}
	var err error
	switch at := opts.Pages; {
	case at.Address == "":
		return s, nil
	case at.Proxy == nil:
		err = s.serveTickets(ctx, at.Address, at.URL)
	default:
		err = s.serveProxy(ctx, at)
	}
	if err != nil {
		return nil, fmt.Errorf("serve the pages: %w", err)
	}
	s.logger.Info("serving the pages", "address", opts.Pages.Address, "proxy", opts.Pages.Proxy != nil)
	return s, nil
}

// Link returns a URL on loopback that signs a browser in, and lands on a task's page
// or, for "", on the list. It is a secret that works once, within five minutes.
func (s *Server) Link(ctx context.Context, id string) (string, error) {
	landing := "/tasks"
	if id != "" {
		if err := control.CheckTaskID(id); err != nil {
			return "", err
		}
		landing += "/" + id
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return "", control.Errorf(control.Unavailable, "the server is stopping")
	}
	if s.tickets == nil {
		if err := s.serveTickets(ctx, "127.0.0.1:0", ""); err != nil {
			return "", fmt.Errorf("serve the pages: %w", err)
		}
	}
	return s.tickets.Invite(landing), nil
}

func (s *Server) serveTickets(ctx context.Context, address, origin string) error {
	next, err := s.routes()
	if err != nil {
		return err
	}
	socket, err := listen(ctx, address)
	if err != nil {
		return err
	}
	// The file was checked, but what a name stands for is known only now.
	if at, ok := socket.Addr().(*net.TCPAddr); !ok || !at.IP.IsLoopback() {
		return errors.Join(fmt.Errorf("%s is not on loopback, and nothing signs people in; add pages.proxy to sluice.yml", address), socket.Close())
	}
	s.tickets = door.NewTickets(cmp.Or(origin, "http://"+socket.Addr().String()), next, refuse)
	s.serve(socket, s.tickets)
	return nil
}

// Reload checks a new setting, and returns what puts it in force. The proxy's secret
// is read again. Where and how the server listens cannot change.
func (s *Server) Reload(ctx context.Context, at config.Pages) (apply func(), err error) {
	was := s.at
	if at.Proxy != nil || at.Address == "" {
		was.URL = at.URL
	}
	if at.Listen != was.Listen || (at.Proxy == nil) != (was.Proxy == nil) {
		return nil, errors.New("where the pages listen has changed; restart the server for that")
	}
	if at.Proxy == nil {
		return func() {}, nil
	}
	secret, err := at.Proxy.Secret.Resolve(ctx, s.env)
	if err != nil {
		return nil, fmt.Errorf("pages.proxy.secret: %w", err)
	}
	next, err := s.routes()
	if err != nil {
		return nil, err
	}
	proxy, err := door.NewProxy(at.URL, secret, at.Proxy.Identity, next, refuse)
	return func() { s.proxy.Store(proxy) }, err
}

func (s *Server) serveProxy(ctx context.Context, at config.Pages) error {
	apply, err := s.Reload(ctx, at)
	if err != nil {
		return err
	}
	apply()
	secure, err := at.TLS("pages")
	if err != nil {
		return err
	}
	socket, err := listen(ctx, at.Address)
	if err != nil {
		return err
	}
	if secure != nil {
		socket = tls.NewListener(socket, secure)
	}
	s.serve(socket, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { s.proxy.Load().ServeHTTP(w, r) }))
	return nil
}

func listen(ctx context.Context, address string) (net.Listener, error) {
	socket, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	if err != nil {
		return nil, fmt.Errorf("%w; free that address, or name another as pages.address in sluice.yml", err)
	}
	return netutil.LimitListener(socket, maxConnections), nil
}

func (s *Server) serve(socket net.Listener, guarded http.Handler) {
	server := &http.Server{
		Handler: http.MaxBytesHandler(guarded, maxRequest), MaxHeaderBytes: maxHeaders, DisableGeneralOptionsHandler: true,
		// The Temporal UI waits up to a minute for a history to grow.
		ReadHeaderTimeout: 10 * time.Second, ReadTimeout: 30 * time.Second, WriteTimeout: 3 * time.Minute, IdleTimeout: time.Minute,
		ErrorLog: slog.NewLogLogger(s.logger.Handler(), slog.LevelWarn),
	}
	s.serving = append(s.serving, server)
	s.running.Go(func() {
		if err := server.Serve(socket); !errors.Is(err, http.ErrServerClosed) {
			s.logger.Error("the pages have stopped", "error", err)
		}
	})
}

// Close cuts every connection. Nothing that a request does needs finishing.
func (s *Server) Close() (err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closed = true
	for _, server := range s.serving {
		err = errors.Join(err, server.Close())
	}
	s.running.Wait()
	return err
}
