package daemon

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sluice-run/sluice/internal/api"
	"github.com/sluice-run/sluice/internal/control"
	"github.com/sluice-run/sluice/internal/store"
)

// ErrStopped means that someone stopped the server on purpose.
var ErrStopped = errors.New("the server was stopped")

// Ensure returns once a server answers. It starts one in the background if there
// is none, or in place of a background one from another build.
func Ensure(ctx context.Context, home *store.Home) error {
	usable := func(info api.Info) bool { return !info.Background || info.Build == build() }
	if info, err := probe(ctx, home); err == nil && usable(info) {
		return nil
	}
	return withLaunchLock(ctx, home, func(ctx context.Context) error {
		if info, err := settle(ctx, home, usable); info != nil || err != nil {
			return err
		}
		return spawn(ctx, home)
	})
}

// Resume is Ensure for a command that has lost its server. It takes any build, so
// that two builds never take turns to replace each other, and it does not undo
// an explicit stop: that is ErrStopped.
func Resume(ctx context.Context, home *store.Home) error {
	if wasStopped(home) {
		return ErrStopped
	}
	return withLaunchLock(ctx, home, func(ctx context.Context) error {
		if info, err := settle(ctx, home, func(api.Info) bool { return true }); info != nil || err != nil {
			return err
		}
		if wasStopped(home) {
			return ErrStopped
		}
		return spawn(ctx, home)
	})
}

// Stop stops the server and waits until its process is gone. It reports whether
// there was one.
func Stop(ctx context.Context, home *store.Home) (stopped bool, err error) {
	unhurried := ctx
	err = withLaunchLock(ctx, home, func(ctx context.Context) error {
		if external := home.External(); external != nil && external.Cluster {
			ctx = unhurried // it may drain for as long as the operator has said
		}
		if stopped, err = alive(home); err != nil {
			return err
		}
		// A full disk must not keep the server from stopping. Followers wait for
		// the launch lock, so they see the mark whenever it is written.
		if _, err := settle(ctx, home, func(api.Info) bool { _ = markStopped(home); return false }); err != nil {
			return err
		}
		if stopped {
			awaitExit(serverPID(home))
		}
		_ = markStopped(home)
		return nil
	})
	return stopped, err
}

// awaitExit covers the moment between a server's letting go of its lock and its exit.
func awaitExit(pid int) {
	fd, err := unix.PidfdOpen(pid, 0)
	if err != nil {
		return
	}
	defer unix.Close(fd) //nolint:errcheck // nothing is buffered
	for err = unix.EINTR; errors.Is(err, unix.EINTR); {
		_, err = unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, 5000)
	}
}

func withLaunchLock(ctx context.Context, home *store.Home, do func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	f, err := lock(ctx, home.Path(launchLock))
	if err == nil {
		err = errors.Join(do(ctx), f.Close())
	}
	if errors.Is(err, context.DeadlineExceeded) {
		return fmt.Errorf("the server (process %d) has not answered for %v; read %s, and kill the process if it is stuck",
			serverPID(home), patience, home.Path(control.ServerLog))
	}
	return err
}

func probe(ctx context.Context, home *store.Home) (api.Info, error) {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	return api.NewClient(home).Info(ctx)
}

// settle waits until a server answers that keep accepts, and returns it, or until
// there is no server, and returns nil. It stops any other. The caller holds the
// launch lock.
func settle(ctx context.Context, home *store.Home, keep func(api.Info) bool) (*api.Info, error) {
	for {
		if info, err := probe(ctx, home); err == nil {
			if keep(info) {
				return &info, nil
			}
			// If this does not arrive, the next round sends it again.
			_ = api.NewClient(home).Stop(ctx)
		}
		if up, err := alive(home); !up {
			return nil, err
		}
		if err := pause(ctx); err != nil {
			return nil, err
		}
	}
}

// spawn starts a background server and waits until it answers.
func spawn(ctx context.Context, home *store.Home) error {
	if external := home.External(); external != nil {
		return fmt.Errorf("no server is running for %s, whose tasks are in an external Temporal service; start one with `sluice serve --config %s`", home.Path(), external.Config)
	}
	program, err := os.Executable()
	if err != nil {
		return fmt.Errorf("start the server: %w", err)
	}
	log, err := openLog(home)
	if err != nil {
		return fmt.Errorf("start the server: %w", err)
	}
	defer log.Close()
	begin, err := log.Seek(0, io.SeekEnd)
	if err != nil {
		return err
	}
	closeInheritedOnExec()
	// The server outlives this command, and so its context.
	cmd := exec.CommandContext(context.WithoutCancel(ctx), program, "serve", "--background")
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = "/", serverEnv(os.Environ(), home), log, log
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if err := cmd.Start(); err != nil {
		return fmt.Errorf("start the server: %w", err)
	}
	exited := make(chan error, 1)
	go func() { exited <- cmd.Wait() }()
	for {
		if _, err := probe(ctx, home); err == nil {
			return nil
		}
		select {
		case err := <-exited:
			return fmt.Errorf("the server did not start: %s (its log is %s)", startFailure(log, begin, err), log.Name())
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(poll):
		}
	}
}

// startFailure finds the cause in what a server wrote to its log from begin.
func startFailure(log *os.File, begin int64, exit error) string {
	written, _ := io.ReadAll(io.NewSectionReader(log, begin, 1<<20))
	text := "\n" + strings.TrimSpace(string(written))
	if _, cause, ok := strings.Cut(text, "\nsluice: "); ok {
		return cause
	}
	if _, cause, ok := strings.Cut(text, "\npanic: "); ok {
		cause, _, _ = strings.Cut(cause, "\n")
		return "panic: " + cause
	}
	if exit == nil {
		return "it was stopped"
	}
	return exit.Error()
}

// serverEnv keeps the secrets of the shell that happens to start the server out
// of it. Each task brings its own environment.
func serverEnv(environ []string, home *store.Home) []string {
	env := []string{"SLUICE_HOME=" + home.Path()}
	for _, entry := range environ {
		if strings.HasPrefix(entry, "PATH=") || strings.HasPrefix(entry, "HOME=") || strings.HasPrefix(entry, "XDG_") {
			env = append(env, entry)
		}
	}
	return env
}

// closeInheritedOnExec keeps the server from holding a pipe that the caller of
// this command is waiting on.
func closeInheritedOnExec() {
	entries, _ := os.ReadDir("/proc/self/fd")
	for _, entry := range entries {
		if fd, err := strconv.Atoi(entry.Name()); err == nil && fd > 2 {
			syscall.CloseOnExec(fd)
		}
	}
}
