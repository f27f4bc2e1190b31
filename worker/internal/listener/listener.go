// Package listener is an HTTP server for short requests from outside. Its routes
// check a signature or a token themselves.
package listener

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"time"

	"golang.org/x/net/netutil"

	"github.com/sluice-run/sluice/internal/config"
)

const (
	maxConnections = 256
	maxHeaders     = 32 << 10
	// readTime is generous: GitHub gives up after 10 seconds, and Slack after 3.
	readTime  = 15 * time.Second
	closeTime = 3 * time.Second
)

// Listener is a running server.
type Listener struct {
	server *http.Server
	done   chan struct{}
}

// Start serves routes, and GET /healthz, at the address that the operator has under key.
func Start(ctx context.Context, key string, at config.Listen, routes *http.ServeMux, logger *slog.Logger) (*Listener, error) {
	secure, err := at.TLS(key)
	if err != nil {
		return nil, err
	}
	socket, err := new(net.ListenConfig).Listen(ctx, "tcp", at.Address)
	if err != nil {
		return nil, fmt.Errorf("%w; free that address, or name another as `%s` in sluice.yml", err, key)
	}
	if socket = netutil.LimitListener(socket, maxConnections); secure != nil {
		socket = tls.NewListener(socket, secure)
	}
	routes.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	l := &Listener{done: make(chan struct{}), server: &http.Server{
		Handler: routes, MaxHeaderBytes: maxHeaders, ErrorLog: slog.NewLogLogger(logger.Handler(), slog.LevelDebug),
		ReadHeaderTimeout: readTime / 3, ReadTimeout: readTime, WriteTimeout: 2 * readTime, IdleTimeout: readTime,
	}}
	go func() {
		defer close(l.done)
		if err := l.server.Serve(socket); !errors.Is(err, http.ErrServerClosed) {
			logger.Error("the listener has failed", "error", err)
		}
	}()
	logger.Info("listening", "for", key, "address", socket.Addr().String())
	return l, nil
}

// Close gives the requests in progress a moment to end.
func (l *Listener) Close() {
	ctx, cancel := context.WithTimeout(context.Background(), closeTime)
	defer cancel()
	if l.server.Shutdown(ctx) != nil {
		_ = l.server.Close() // it fails only for a socket that Shutdown has closed
	}
	<-l.done
}
