package api

import (
	"context"
	"crypto/subtle"
	"errors"
	"log/slog"
	"net/http"
	"os"
	"sync"
	"time"

	"github.com/sluice-run/sluice/internal/control"
	"github.com/sluice-run/sluice/internal/store"
)

const (
	// maxBody holds the largest task file, inputs and environment, as JSON.
	maxBody = 8 << 20
	// drainWait is how long Close lets short requests finish.
	drainWait = 10 * time.Second
)

// Options is what a Server serves.
type Options struct {
	Home    *store.Home
	Control *control.Control
	Info    Info
	// Namespace is the tasks' in Temporal, and Config the server's own operator's file, if it has one.
	Namespace, Config string
	// UI returns a URL that opens the Temporal UI at a task, or at the list for "".
	UI func(taskID string) (string, error)
	// Stop asks the process to stop. It must not wait for that.
	Stop func()
	// Reload has the operator's file read again.
	Reload func() error
	Logger *slog.Logger
}

// Server answers on a state folder's socket.
type Server struct {
	opts Options
	http *http.Server
	// serving is done once no more work is taken.
	serving context.Context
	refuse  context.CancelFunc

	mu       sync.Mutex
	open     int
	lastBusy time.Time
}

// Serve starts to answer. The caller must be the folder's only server.
func Serve(ctx context.Context, opts Options) (*Server, error) {
	listener, err := opts.Home.Listen(ctx, socketName)
	if err != nil {
		return nil, err
	}
	s := &Server{opts: opts, lastBusy: time.Now()}
	s.serving, s.refuse = context.WithCancel(context.WithoutCancel(ctx))
	s.http = &http.Server{
		Handler:           s.guard(s.routes()),
		ReadHeaderTimeout: 10 * time.Second,
		MaxHeaderBytes:    16 << 10,
		ErrorLog:          slog.NewLogLogger(opts.Logger.Handler(), slog.LevelWarn),
	}
	go func() {
		if err := s.http.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			opts.Logger.Error("the control socket failed", "error", err)
			opts.Stop()
		}
	}()
	return s, nil
}

// guard admits requests that have the token, for as long as the server takes work.
func (s *Server) guard(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		want := []byte("Bearer " + s.opts.Home.Token())
		if subtle.ConstantTimeCompare([]byte(r.Header.Get("Authorization")), want) != 1 {
			w.Header().Set("WWW-Authenticate", "Bearer")
			writeJSON(w, http.StatusUnauthorized, control.Error{Kind: control.Failed, Message: "the server wants the token of its state folder"})
			return
		}
		if !s.enter() {
			writeError(w, control.Errorf(control.Unavailable, "the server is stopping"))
			return
		}
		defer s.leave()
		r.Body = http.MaxBytesReader(w, r.Body, maxBody)
		next.ServeHTTP(w, r)
	})
}

func (s *Server) enter() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.serving.Err() != nil {
		return false
	}
	s.open++
	return true
}

func (s *Server) leave() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.open--
	s.lastBusy = time.Now()
}

// RefuseIfIdle makes the server refuse all further work if no request has been
// open since the given time, and reports whether it did. No request can slip in
// between the two.
func (s *Server) RefuseIfIdle(since time.Time) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.open > 0 || s.lastBusy.After(since) {
		return false
	}
	s.refuse()
	return true
}

// Close refuses new work, ends the streams, lets other requests finish and
// removes the socket.
func (s *Server) Close() error {
	s.refuse()
	ctx, cancel := context.WithTimeout(context.Background(), drainWait)
	defer cancel()
	err := s.http.Shutdown(ctx)
	if errors.Is(err, context.DeadlineExceeded) {
		err = s.http.Close()
	}
	if removal := os.Remove(s.opts.Home.Path(socketName)); !errors.Is(removal, os.ErrNotExist) {
		err = errors.Join(err, removal)
	}
	return err
}

// untilClose returns the context for a request that has no end of its own.
func (s *Server) untilClose(r *http.Request) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(r.Context())
	stop := context.AfterFunc(s.serving, cancel)
	return ctx, func() { stop(); cancel() }
}
