// Package api serves control as HTTP and JSON on a unix socket in the state
// folder, and is its client. Every request needs the folder's token as well.
//
//	GET  /v1/server                    Info
//	POST /v1/server/stop
//	POST /v1/ui?task=                  a line with the URL, then held open
//	POST /v1/tasks                     control.Request, to control.Started
//	GET  /v1/tasks?status=&limit=      []task.State
//	GET  /v1/tasks/ID                  task.State
//	GET  /v1/tasks/ID/follow           one control.Update a line
//	GET  /v1/tasks/ID/history          control.Story
//	GET  /v1/tasks/ID/verify           control.Verification
//	GET  /v1/tasks/ID/diff             bytes
//	POST /v1/tasks/ID/cancel
//	GET  /v1/approvals                 []task.Ask
//	GET  /v1/approvals/ID              task.Ask
//	GET  /v1/approvals/ID/headers      bytes
//	GET  /v1/approvals/ID/body         bytes
//	POST /v1/approvals/ID/decision     control.Answer, to control.Decided
//
// An error is a control.Error.
package api

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"

	"github.com/sluice-run/sluice/internal/control"
	"github.com/sluice-run/sluice/internal/store"
)

const socketName = "control.sock"

// Info describes a running server.
type Info struct {
	PID int `json:"pid"`
	// Build tells one build of the program from another.
	Build string `json:"build"`
	// Background says that a command started the server, which stops when idle.
	Background bool   `json:"background"`
	Home       string `json:"home"`
}

// frame is one line of a followed task's stream.
type frame struct {
	control.Update
	Failure *control.Error `json:"failure,omitempty"`
}

type uiReply struct {
	URL string `json:"url"`
}

// atSocket calls use with a path to home's socket that fits a socket address,
// however long the folder's own path is.
func atSocket[T any](home *store.Home, use func(path string) (T, error)) (T, error) {
	const maxAddress = 107
	if path := home.Path(socketName); len(path) <= maxAddress {
		return use(path)
	}
	dir, err := os.Open(home.Path())
	if err != nil {
		var zero T
		return zero, err
	}
	defer dir.Close()
	return use(fmt.Sprintf("/proc/self/fd/%d/%s", dir.Fd(), socketName))
}

// listen replaces any socket that an earlier server left.
func listen(ctx context.Context, home *store.Home) (net.Listener, error) {
	if err := os.Remove(home.Path(socketName)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	listener, err := atSocket(home, func(path string) (net.Listener, error) {
		return new(net.ListenConfig).Listen(ctx, "unix", path)
	})
	if err != nil {
		return nil, fmt.Errorf("listen in %s: %w", home.Path(), err)
	}
	if unix, ok := listener.(*net.UnixListener); ok {
		// The path that it was bound by may mean something else by then.
		unix.SetUnlinkOnClose(false)
	}
	// Until this, the folder's own mode keeps others out.
	if err := os.Chmod(home.Path(socketName), 0o600); err != nil {
		return nil, errors.Join(err, listener.Close())
	}
	return listener, nil
}
