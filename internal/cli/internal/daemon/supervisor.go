package daemon

import (
	"context"
	"log/slog"
	"net"
	"os"

	"github.com/sluice-run/sluice/internal/control"
)

// reloader returns the way to reload the worker, and does so at each signal until ctx is done.
func reloader(ctx context.Context, worker Worker, signals <-chan os.Signal, logger *slog.Logger) func() error {
	reload := func() error {
		if err := worker.Reload(); err != nil {
			logger.Error("the operator's file was not reloaded", "error", err)
			return control.Errorf(control.Invalid, "nothing was reloaded: %v", err)
		}
		logger.Info("reloaded")
		return nil
	}
	go func() {
		for {
			select {
			case <-signals:
				_ = reload() // it has logged why not
			case <-ctx.Done():
				return
			}
		}
	}()
	return reload
}

// notify tells systemd of the server's state, if that started it.
func notify(state string) {
	socket := os.Getenv("NOTIFY_SOCKET")
	if socket == "" {
		return
	}
	// If this fails, systemd gives up waiting and says so.
	if conn, err := net.DialUnix("unixgram", nil, &net.UnixAddr{Name: socket, Net: "unixgram"}); err == nil {
		defer conn.Close()
		_, _ = conn.Write([]byte(state))
	}
}
