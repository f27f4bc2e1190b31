// Package daemon runs the server of a state folder, and starts and stops it on
// behalf of the other commands. It keeps these files in that folder:
//
//	server.lock     locked by the server while it lives; holds its process ID
//	launch.lock     locked by whoever is starting, replacing or stopping it
//	server.stopped  there after an explicit stop, until a server starts
//	server.log      what a background server prints, with server.log.1 before it
package daemon

import (
	"context"
	"debug/elf"
	"encoding/hex"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sluice-run/sluice/internal/store"
)

const (
	serverLock  = "server.lock"
	launchLock  = "launch.lock"
	stoppedMark = "server.stopped"

	poll = 20 * time.Millisecond
	// patience is the longest that a server may take to start or to stop.
	patience = 2 * time.Minute
)

// tryLock returns the locked file, or nil if another process has the lock.
func tryLock(path string) (*os.File, error) {
	f, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	if err = unix.Flock(int(f.Fd()), unix.LOCK_EX|unix.LOCK_NB); err == nil {
		return f, nil
	}
	if errors.Is(err, unix.EWOULDBLOCK) {
		return nil, f.Close()
	}
	return nil, errors.Join(fmt.Errorf("lock %s: %w", path, err), f.Close())
}

// lock waits for the lock. Closing the file releases it.
func lock(ctx context.Context, path string) (*os.File, error) {
	for {
		if f, err := tryLock(path); f != nil || err != nil {
			return f, err
		}
		if err := pause(ctx); err != nil {
			return nil, err
		}
	}
}

func pause(ctx context.Context) error {
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-time.After(poll):
		return nil
	}
}

// alive reports whether a server exists, be it starting, serving or stopping.
func alive(home *store.Home) (bool, error) {
	f, err := tryLock(home.Path(serverLock))
	if f != nil {
		return false, f.Close()
	}
	return err == nil, err
}

// serverPID returns the process ID of the last server, or 0.
func serverPID(home *store.Home) int {
	text, _ := os.ReadFile(home.Path(serverLock))
	pid, _ := strconv.Atoi(strings.TrimSpace(string(text)))
	return pid
}

func markStopped(home *store.Home) error { return os.WriteFile(home.Path(stoppedMark), nil, 0o600) }

func wasStopped(home *store.Home) bool {
	_, err := os.Stat(home.Path(stoppedMark))
	return err == nil
}

// build identifies the running program by the linker's hash of it, which a copy shares.
var build = sync.OnceValue(func() string {
	const self = "/proc/self/exe"
	if f, err := elf.Open(self); err == nil {
		defer f.Close()
		if note := f.Section(".note.go.buildid"); note != nil {
			if data, err := note.Data(); err == nil {
				return hex.EncodeToString(data)
			}
		}
	}
	if info, err := os.Stat(self); err == nil {
		return fmt.Sprint(info.Size(), "@", info.ModTime().UnixNano())
	}
	return ""
})
