// Package embedded runs a Temporal server, and on demand its UI, inside this
// process, so that one binary is a whole installation.
//
// Everything it keeps lies in one private folder:
//
//	format          the version of the database's schema
//	temporal.db     the SQLite database, with its -wal and -shm files
//	address         host:port of the frontend, while the server runs
//	ca.pem          the authority that signed both certificates
//	client.pem      a client's certificate, with client-key.pem
//	server.pem      the listeners' certificate, with server-key.pem
//
// Every listener is on 127.0.0.1, and demands the client certificate.
package embedded

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"time"

	"go.temporal.io/api/serviceerror"
	"go.temporal.io/sdk/client"
	sdklog "go.temporal.io/sdk/log"
	"google.golang.org/grpc"
)

// Namespace is the Temporal namespace that holds every task.
const Namespace = "sluice"

const (
	addressFile  = "address"
	readyTimeout = time.Minute
)

// Options says where a server keeps its state and where it reports.
type Options struct {
	// Dir is the state folder. Start creates it and makes it private. The
	// caller must ensure that only one server uses it at a time.
	Dir string
	// Logger gets the server's errors and all that the client logs. Nil
	// discards both.
	Logger *slog.Logger
}

// Server is a running Temporal server. Its methods are safe for concurrent use.
type Server struct {
	dir      string
	logger   *slog.Logger
	keys     *keys
	database *database
	cluster  *cluster
	client   client.Client

	mu sync.Mutex
	// ui is the connection through which the UI reads.
	ui     *grpc.ClientConn
	closed bool
}

// Start starts a server on the state in opts.Dir, creating that state on first
// use. It returns once a workflow can be started and worked. The context bounds
// only the start: the server runs until Close.
func Start(ctx context.Context, opts Options) (*Server, error) {
	s := &Server{logger: opts.Logger}
	if s.logger == nil {
		s.logger = slog.New(slog.DiscardHandler)
	}
	if err := s.start(ctx, opts.Dir); err != nil {
		return nil, fmt.Errorf("start the embedded Temporal server: %w", errors.Join(err, s.Close()))
	}
	return s, nil
}

func (s *Server) start(ctx context.Context, dir string) (err error) {
	if err := ctx.Err(); err != nil {
		return err
	}
	if s.dir, err = privateDir(dir); err != nil {
		return err
	}
	// A killed server leaves its address behind.
	if err := removeFile(filepath.Join(s.dir, addressFile)); err != nil {
		return err
	}
	if s.database, err = openDatabase(s.dir); err != nil {
		return err
	}
	if s.keys, err = openKeys(s.dir); err != nil {
		return err
	}
	if s.cluster, err = startCluster(ctx, s.database, s.keys, s.logger); err != nil {
		return err
	}
	if err := s.connect(ctx); err != nil {
		return err
	}
	return writeFile(filepath.Join(s.dir, addressFile), []byte(s.cluster.address()))
}

// connect dials the frontend and waits for the history service to own its shard.
func (s *Server) connect(ctx context.Context) (err error) {
	ctx, cancel := context.WithTimeout(ctx, readyTimeout)
	defer cancel()
	s.client, err = client.DialContext(ctx, client.Options{
		HostPort:          s.cluster.address(),
		Namespace:         Namespace,
		Logger:            sdklog.NewStructuredLogger(s.logger),
		ConnectionOptions: client.ConnectionOptions{TLS: s.keys.clientConfig()},
	})
	if err != nil {
		return fmt.Errorf("connect: %w", err)
	}
	// Only the shard's owner can say that a workflow does not exist. The client
	// retries until there is one.
	_, err = s.client.DescribeWorkflowExecution(ctx, "readiness-probe", "")
	if notFound := new(serviceerror.NotFound); err != nil && !errors.As(err, &notFound) {
		return fmt.Errorf("wait until it is ready: %w", err)
	}
	return nil
}

// Client returns a client for [Namespace]. The server owns it: do not close it.
func (s *Server) Client() client.Client { return s.client }

// Close stops the server and cuts every connection to it, long polls included.
// Whatever was acknowledged is on disk. Stop workers first: a task that one
// still holds is offered again only after its time-out. Later calls do nothing.
func (s *Server) Close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return nil
	}
	s.closed = true

	var errs []error
	if s.ui != nil {
		errs = append(errs, s.ui.Close())
	}
	if s.client != nil {
		s.client.Close()
	}
	if s.cluster != nil {
		errs = append(errs, removeFile(filepath.Join(s.dir, addressFile)), s.cluster.stop(), s.database.checkpoint())
	}
	return errors.Join(errs...)
}

// privateDir creates dir if need be, closes it to other users and returns its
// absolute path.
func privateDir(dir string) (string, error) {
	if dir == "" {
		return "", errors.New("no state folder was given")
	}
	dir, err := filepath.Abs(dir)
	if err != nil {
		return "", err
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return "", err
	}
	return dir, os.Chmod(dir, 0o700)
}
