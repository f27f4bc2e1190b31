// Package jail is what happens between starting a sandbox's process and running
// its program. The parent makes the namespaces, notes the process down and sets
// its limits, and only then sends the Plan. If the parent dies before that, the
// process exits, so none is ever lost.
//
// It has no privilege of its own: it can do only what its parent could.
package jail

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"runtime"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"
)

// Plan says how to confine a program. The zero value of a field does nothing.
type Plan struct {
	// Argv is the program's path and arguments. Without it, the plan is only tried.
	Argv []string
	Env  []string
	// Dir is its working folder.
	Dir string
	// Mounts are made in order, and need a mount namespace of the process's own.
	Mounts []Mount
	// Root becomes the root, read-only, with nothing else of the host in view.
	// The program then has no capability and can gain none.
	Root string
	// User is the user and group to become.
	User int
	// MaxFile bounds the size of any file that the program writes.
	MaxFile uint64
	// CPUs is how many of the host's processors the program is kept on.
	CPUs int
}

// Run reads a plan from the descriptor that args names, and carries it out. It
// returns only if there is no program to run.
func Run(args []string) error {
	fd, err := strconv.Atoi(append(args, "")[0])
	if err != nil {
		return errors.New("this program is only for Sluice to start; use the sluice command")
	}
	from := os.NewFile(uintptr(fd), "plan")
	var plan Plan
	if err := errors.Join(json.NewDecoder(from).Decode(&plan), from.Close()); err != nil {
		return fmt.Errorf("read the plan: %w", err)
	}
	// Capabilities belong to a thread, and this one goes on to run the program.
	runtime.LockOSThread()
	umask := unix.Umask(0o022)
	if err := mountAll(plan.Mounts); err != nil {
		return err
	}
	unix.Umask(umask)
	if err := plan.confine(); err != nil || len(plan.Argv) == 0 {
		return err
	}
	return fmt.Errorf("run %s: %w", plan.Argv[0], syscall.Exec(plan.Argv[0], plan.Argv, plan.Env))
}

func (p Plan) confine() error {
	limits := map[int]uint64{unix.RLIMIT_CORE: 0}
	if p.MaxFile != 0 {
		limits[unix.RLIMIT_FSIZE] = p.MaxFile
	}
	for resource, value := range limits {
		if err := unix.Setrlimit(resource, &unix.Rlimit{Cur: value, Max: value}); err != nil {
			return fmt.Errorf("set limit %d: %w", resource, err)
		}
	}
	if err := pin(p.CPUs); err != nil {
		return fmt.Errorf("choose processors: %w", err)
	}
	if p.Root == "" {
		return os.Chdir(cmp.Or(p.Dir, "."))
	}
	if err := pivot(p.Root); err != nil {
		return fmt.Errorf("change the root: %w", err)
	}
	if p.User != 0 {
		if err := errors.Join(syscall.Setgroups(nil), syscall.Setgid(p.User), syscall.Setuid(p.User)); err != nil {
			return fmt.Errorf("become user %d: %w", p.User, err)
		}
	}
	var none [2]unix.CapUserData
	err := errors.Join(
		unix.Capset(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &none[0]),
		unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0),
	)
	if err != nil {
		return fmt.Errorf("drop privileges: %w", err)
	}
	return nil
}

// pin keeps n processors, chosen by chance so that sandboxes spread over all.
func pin(n int) error {
	var allowed unix.CPUSet
	if err := unix.SchedGetaffinity(0, &allowed); err != nil || n == 0 {
		return err
	}
	for _, cpu := range rand.Perm(64 * len(allowed)) {
		if allowed.Count() > n {
			allowed.Clear(cpu)
		}
	}
	return unix.SchedSetaffinity(0, &allowed)
}

func pivot(root string) error {
	if err := unix.Chdir(root); err != nil {
		return err
	}
	// The old root ends up on top of the new one, and is then taken away.
	if err := unix.PivotRoot(".", "."); err != nil {
		return err
	}
	if err := unix.Unmount(".", unix.MNT_DETACH); err != nil {
		return err
	}
	return errors.Join(unix.Chdir("/"), restrict("/", unix.MOUNT_ATTR_RDONLY, 0))
}
