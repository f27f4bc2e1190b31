package guest

import (
	"errors"
	"fmt"
	"runtime"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// rootCapabilities are those of a root step and of a service: Docker's, less
// making devices, raw sockets and file capabilities.
const rootCapabilities = 1<<unix.CAP_AUDIT_WRITE | 1<<unix.CAP_CHOWN | 1<<unix.CAP_DAC_OVERRIDE | 1<<unix.CAP_FOWNER | 1<<unix.CAP_FSETID |
	1<<unix.CAP_KILL | 1<<unix.CAP_NET_BIND_SERVICE | 1<<unix.CAP_SETGID | 1<<unix.CAP_SETPCAP | 1<<unix.CAP_SETUID | 1<<unix.CAP_SYS_CHROOT

// caller makes a system call in one thread, or in all.
type caller func(trap, a1, a2, a3 uintptr) (r1, r2 uintptr, errno syscall.Errno)

// keepCapabilities gives up all others for good, also for what is run later.
func keepCapabilities(call caller, kept uint32) error {
	for capability := range uintptr(64) {
		// A call in all threads is slow, and they have the same to begin with.
		had, err := unix.PrctlRetInt(unix.PR_CAPBSET_READ, capability, 0, 0, 0)
		if uint64(kept)&(1<<capability) != 0 || err == nil && had == 0 || capability > unix.CAP_LAST_CAP && errors.Is(err, unix.EINVAL) {
			continue
		}
		// A kernel calls those that it does not know invalid.
		if _, _, errno := call(unix.SYS_PRCTL, unix.PR_CAPBSET_DROP, capability, 0); errno != 0 && errno != unix.EINVAL {
			return fmt.Errorf("give up capability %d: %w", capability, errno)
		}
	}
	header, sets := &unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &[2]unix.CapUserData{{Effective: kept, Permitted: kept}}
	var pinned runtime.Pinner
	defer pinned.Unpin()
	pinned.Pin(header)
	pinned.Pin(sets)
	if _, _, errno := call(unix.SYS_CAPSET, uintptr(unsafe.Pointer(header)), uintptr(unsafe.Pointer(sets)), 0); errno != 0 {
		return fmt.Errorf("give up capabilities: %w", errno)
	}
	return nil
}
