package runner

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"os"
	"strings"
	"syscall"

	"github.com/sluice-run/sluice/internal/store"
	"github.com/sluice-run/sluice/internal/wire"
)

// overLimit ends a step that has used up something (P10).
type overLimit string

func (e overLimit) Error() string { return string(e) }

// The limits that only the host keeps.
const (
	limitTime   = "time"
	limitOutput = "output"
	limitSent   = "sent"
	limitAsks   = "asks"
)

// over names a limit by its key in a task file. It is nil for anything else,
// which a guest may have said.
func (s *session) over(limit string) error {
	l := s.file.Limits
	value, known := map[string]string{
		wire.LimitMemory: size(l.Memory), wire.LimitDisk: size(l.Disk), wire.LimitProcesses: fmt.Sprint(l.Processes),
		limitTime: l.Time.String(), limitOutput: size(l.Output), limitAsks: fmt.Sprint(l.Asks), limitSent: size(l.Sent),
	}[limit]
	if !known {
		return nil
	}
	noun := strings.NewReplacer(wire.LimitProcesses, "process", limitAsks, "ask", limitSent, "sending").Replace(limit)
	return overLimit(fmt.Sprintf("the task reached its %s limit of %s; raise limits.%s", noun, value, limit))
}

// exceeded returns a limit that the task is seen from outside to have reached,
// or that the host's own disk is full.
func (s *session) exceeded() error {
	if diskFull(s.sandboxDir()) {
		return fmt.Errorf("%s: %w", s.runner.home.Path(), syscall.ENOSPC)
	}
	if s.overSent.Load() {
		return s.over(limitSent)
	}
	if s.overAsked.Load() {
		return s.over(limitAsks)
	}
	if err := s.over(string(s.box().Exceeded())); err != nil {
		return err
	}
	if s.overDisk() {
		return s.over(wire.LimitDisk)
	}
	return cmp.Or(s.book.overWatch(), s.book.overBudget())
}

// diskUse covers the sandbox, its snapshot, the spool, the log, the journal and the files of sub-tasks.
func (s *session) diskUse() int64 {
	return s.box().DiskUse() + store.DiskUse(s.store.LivePath(spoolDir)) + store.DiskUse(s.store.Path()) + s.book.copiedBytes()
}

// minRoom is the free space below which a disk counts as full.
const minRoom = 1 << 20

// makeRoom takes the outcome of a stage. If the disk is full, it destroys the
// sandbox and fails the task. That cannot wait for the workflow: the embedded
// Temporal is on the same disk, and could not even record that the stage ended.
func (s *session) makeRoom(outcome error) error {
	if !errors.Is(outcome, syscall.ENOSPC) {
		if !diskFull(s.sandboxDir()) {
			return outcome
		}
		outcome = fmt.Errorf("%s: %w", s.runner.home.Path(), syscall.ENOSPC)
	}
	return errors.Join(outcome, s.destroy())
}

// diskFull is false for a folder that is not there.
func diskFull(dir string) bool { return freeSpace(dir) < minRoom }

// freeSpace is unbounded where it cannot be told.
func freeSpace(dir string) int64 {
	var fs syscall.Statfs_t
	if syscall.Statfs(dir, &fs) != nil || fs.Blocks == 0 {
		return math.MaxInt64
	}
	free := fs.Bavail
	if os.Geteuid() == 0 {
		free = fs.Bfree // with the blocks that are kept for root
	}
	return int64(free) * fs.Bsize
}
