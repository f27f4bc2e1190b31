package runner

import (
	"errors"
	"fmt"
	"os"
	"syscall"
)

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
func diskFull(dir string) bool {
	var fs syscall.Statfs_t
	if syscall.Statfs(dir, &fs) != nil || fs.Blocks == 0 {
		return false
	}
	free := fs.Bavail
	if os.Geteuid() == 0 {
		free = fs.Bfree // with the blocks that are kept for root
	}
	return free*uint64(fs.Bsize) < minRoom
}
