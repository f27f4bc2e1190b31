package proc

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sluice-run/sluice/internal/store"
	"github.com/sluice-run/sluice/sandbox/internal/hostfs"
)

// Stop returns once no thread of the process runs. Its children run on.
func (d Dir) Stop(ctx context.Context) error {
	r, err := store.ReadJSON[record](d.path(recordFile))
	for err == nil {
		if err = d.signal(unix.SIGSTOP); err != nil || stopped(r.PID) {
			break
		}
		err = hostfs.Pause(ctx, 2*time.Millisecond)
	}
	return err
}

// Continue undoes Stop.
func (d Dir) Continue() error { return d.signal(unix.SIGCONT) }

func (d Dir) signal(signal unix.Signal) error {
	fd, err := d.open()
	if fd < 0 {
		return cmp.Or(err, errGone)
	}
	defer unix.Close(fd) //nolint:errcheck // nothing is buffered
	if exited(fd, 0) {
		return errGone
	}
	return os.NewSyscallError("pidfd_send_signal", unix.PidfdSendSignal(fd, signal, nil, 0))
}

var errGone = errors.New("the sandbox's process is gone")

func stopped(pid int) bool {
	threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/stat", pid)) // the pattern is valid
	for _, path := range threads {
		stat, _ := os.ReadFile(path) // a thread that has just ended is not listed next time
		if !bytes.HasPrefix(bytes.ToUpper(stat[bytes.LastIndexByte(stat, ')')+1:]), []byte(" T ")) {
			return false
		}
	}
	return len(threads) > 0
}
