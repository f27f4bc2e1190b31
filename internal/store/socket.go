package store

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"regexp"
	"syscall"
)

// atSocket calls use with a path to a socket of h's that fits a socket address,
// however long the folder's own path is.
func atSocket[T any](h *Home, name string, use func(path string) (T, error)) (T, error) {
	const maxAddress = 107
	if path := h.Path(name); len(path) <= maxAddress {
		return use(path)
	}
	dir, err := os.Open(h.Path())
	if err != nil {
		var zero T
		return zero, err
	}
	defer dir.Close()
	return use(fmt.Sprintf("/proc/self/fd/%d/%s", dir.Fd(), name))
}

// Listen makes a socket in the folder, in place of any that was left there. The
// caller removes it.
func (h *Home) Listen(ctx context.Context, name string) (net.Listener, error) {
	if err := os.Remove(h.Path(name)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	listener, err := atSocket(h, name, func(path string) (net.Listener, error) {
		return new(net.ListenConfig).Listen(ctx, "unix", path)
	})
	if err != nil {
		return nil, fmt.Errorf("listen in %s: %w", h.Path(), err)
	}
	if unix, ok := listener.(*net.UnixListener); ok {
		// The path that it was bound by may mean something else by then.
		unix.SetUnlinkOnClose(false)
	}
	// Until this, the folder's own mode keeps others out.
	if err := os.Chmod(h.Path(name), 0o600); err != nil {
		return nil, errors.Join(err, listener.Close())
	}
	return listener, nil
}

// Dial connects to a socket in the folder.
func (h *Home) Dial(ctx context.Context, name string) (net.Conn, error) {
	return atSocket(h, name, func(path string) (net.Conn, error) { return new(net.Dialer).DialContext(ctx, "unix", path) })
}

// terminalFile, in a live folder, names the socket without which the task is not to go on.
const terminalFile = "terminal"

var terminalName = regexp.MustCompile(`^terminal-[A-Z2-7]{10}\.sock$`)

// NewTerminal returns a name for the socket at which a person waits for their shell.
func NewTerminal() string { return "terminal-" + rand.Text()[:10] + ".sock" }

// TieTo makes the task last only as long as a terminal's socket is listened on.
func (t *Task) TieTo(terminal string) error {
	if !terminalName.MatchString(terminal) {
		return fmt.Errorf("%.40q is not the name of a terminal", terminal)
	}
	return WriteFile(t.LivePath(terminalFile), []byte(terminal))
}

// Tied reports whether the task may be tied to a terminal.
func (t *Task) Tied() bool {
	_, err := os.Stat(t.LivePath(terminalFile))
	return !errors.Is(err, fs.ErrNotExist)
}

// Untie lets the task come to its end without its terminal, and removes the socket.
func (t *Task) Untie() {
	if name, err := os.ReadFile(t.LivePath(terminalFile)); err == nil {
		// What stays behind costs only a cancellation, or an empty file.
		_, _ = os.Remove(t.LivePath(terminalFile)), os.Remove(t.home.Path(string(name)))
	}
}

// Abandoned reports whether the task is tied to a terminal that is gone.
func (t *Task) Abandoned(ctx context.Context) bool {
	name, err := os.ReadFile(t.LivePath(terminalFile))
	if err != nil {
		return false
	}
	conn, err := t.home.Dial(ctx, string(name))
	if err == nil {
		conn.Close()
	}
	return errors.Is(err, syscall.ECONNREFUSED) || errors.Is(err, fs.ErrNotExist)
}
