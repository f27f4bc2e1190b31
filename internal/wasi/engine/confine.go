package engine

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"runtime/debug"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/sluice-run/sluice/internal/wasi"
)

// confine leaves the process its standard streams and so much more memory, for
// good. Code that escaped from wazero could open nothing and signal nobody.
func confine(memory int64) error {
	status, err := os.ReadFile("/proc/self/statm")
	if err != nil {
		return err
	}
	var pages int64
	if _, err := fmt.Sscan(string(status), &pages); err != nil {
		return fmt.Errorf("read the size of the process: %w", err)
	}
	debug.SetMemoryLimit(wasi.Overhead / 2)
	// If the host runs short, this is the first to go. Not every kernel has the file.
	_ = os.WriteFile("/proc/self/oom_score_adj", []byte("1000"), 0)
	space := uint64(pages*int64(os.Getpagesize()) + memory)
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	err = errors.Join(
		unix.Setrlimit(unix.RLIMIT_AS, &unix.Rlimit{Cur: space, Max: space}),
		unix.Setrlimit(unix.RLIMIT_CORE, &unix.Rlimit{}),
		unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0),
	)
	if err != nil {
		return fmt.Errorf("limit the engine: %w", err)
	}
	code := filter(uint32(os.Getpid()))
	program := unix.SockFprog{Len: uint16(len(code)), Filter: &code[0]}
	thread, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, unix.SECCOMP_FILTER_FLAG_TSYNC, uintptr(unsafe.Pointer(&program)))
	if errno != 0 || thread != 0 {
		return fmt.Errorf("this kernel cannot confine the engine with seccomp: %w", errno)
	}
	return nil
}

// needed are the system calls of Go's runtime and of wazero's compiler. None makes a
// descriptor that leads out of the process.
var needed = []uint32{
	unix.SYS_READ, unix.SYS_WRITE, unix.SYS_CLOSE, unix.SYS_EXIT, unix.SYS_EXIT_GROUP,
	unix.SYS_MMAP, unix.SYS_MUNMAP, unix.SYS_MPROTECT, unix.SYS_MADVISE,
	unix.SYS_FUTEX, unix.SYS_NANOSLEEP, unix.SYS_SCHED_YIELD, unix.SYS_CLOCK_GETTIME, unix.SYS_GETRANDOM,
	unix.SYS_RT_SIGACTION, unix.SYS_RT_SIGPROCMASK, unix.SYS_RT_SIGRETURN, unix.SYS_SIGALTSTACK, unix.SYS_RESTART_SYSCALL,
	unix.SYS_GETPID, unix.SYS_GETTID, unix.SYS_EPOLL_CREATE1, unix.SYS_EPOLL_CTL, unix.SYS_EPOLL_PWAIT, unix.SYS_EVENTFD2,
}

// filter also allows new threads, and signals to the process's own. All else fails with EPERM.
func filter(pid uint32) []unix.SockFilter {
	// These are offsets in the kernel's seccomp_data.
	const number, architecture, firstArgument = 0, 4, 16
	load := func(offset uint32) unix.SockFilter {
		return unix.SockFilter{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, K: offset}
	}
	unless := func(test uint16, value uint32, skip uint8) unix.SockFilter {
		return unix.SockFilter{Code: unix.BPF_JMP | test | unix.BPF_K, K: value, Jf: skip}
	}
	allow := unix.SockFilter{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ALLOW}
	refuse := unix.SockFilter{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ERRNO | uint32(unix.EPERM)}

	calls := []unix.SockFilter{load(number)}
	for _, call := range needed {
		calls = append(calls, unless(unix.BPF_JEQ, call, 1), allow)
	}
	calls = append(calls,
		unless(unix.BPF_JEQ, unix.SYS_CLONE, 4), load(firstArgument), unless(unix.BPF_JSET, unix.CLONE_THREAD, 1), allow, refuse,
		unless(unix.BPF_JEQ, unix.SYS_TGKILL, 3), load(firstArgument), unless(unix.BPF_JEQ, pid, 1), allow,
	)
	code := []unix.SockFilter{load(architecture), unless(unix.BPF_JEQ, unix.AUDIT_ARCH_X86_64, uint8(len(calls)))}
	return append(append(code, calls...), refuse)
}
