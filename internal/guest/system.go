package guest

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/sluice-run/sluice/internal/wire"
)

// caBundle replaces the image's trust store. Every TLS connection ends in this
// process, so no other authority is ever needed.
const caBundle = "/etc/ssl/certs/ca-certificates.crt"

// baseEnv is every step's environment, before the task's own. It names the
// bundle for the clients that bring their own.
var baseEnv = []string{
	"PATH=" + userHome + "/.local/bin:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin",
	"HOME=" + userHome,
	"USER=" + userName,
	"LANG=C.UTF-8",
	"CI=true",
	"GIT_TERMINAL_PROMPT=0",
	"SSL_CERT_FILE=" + caBundle,
	"CURL_CA_BUNDLE=" + caBundle,
	"REQUESTS_CA_BUNDLE=" + caBundle,
	"NODE_EXTRA_CA_CERTS=" + caBundle,
	"AWS_CA_BUNDLE=" + caBundle,
}

// furnish adds what programs expect of a system, and is the same for every task.
func furnish() error {
	const gitconfig = "[user]\n\tname = Sluice\n\temail = sluice@localhost\n"
	return errors.Join(
		os.Symlink("/proc/self/fd", "/dev/fd"),
		os.Symlink("/proc/self/fd/0", "/dev/stdin"),
		os.Symlink("/proc/self/fd/1", "/dev/stdout"),
		os.Symlink("/proc/self/fd/2", "/dev/stderr"),
		replaceFile("/etc/resolv.conf", "nameserver "+dnsAddress+"\n"),
		appendLine("/etc/passwd", fmt.Sprintf("%s:x:%d:%d::%s:/bin/sh", userName, userID, userID, userHome)),
		appendLine("/etc/group", fmt.Sprintf("%s:x:%d:", userName, userID)),
		replaceFile(userHome+"/.gitconfig", gitconfig),
		os.Chown(userHome+"/.gitconfig", userID, userID),
		os.Chown(userHome, userID, userID),
	)
}

// personalise adds what is one task's own.
func personalise(hostname string, ca []byte) error {
	return errors.Join(
		unix.Sethostname([]byte(hostname)),
		replaceFile("/etc/hostname", hostname+"\n"),
		replaceFile("/etc/hosts", "127.0.0.1 localhost\n::1 localhost\n127.0.1.1 "+hostname+"\n"),
		replaceFile(caBundle, string(ca)),
	)
}

// replaceFile does not write through a symlink that the image has at path.
func replaceFile(path, content string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return os.WriteFile(path, []byte(content), 0o644)
}

func appendLine(path, line string) error {
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o644)
	if err != nil {
		return err
	}
	_, err = f.WriteString(line + "\n")
	return errors.Join(err, f.Close())
}

// synchronise sets the wall clock and reseeds the kernel's generator. The
// monotonic clock is left alone, so time-outs do not count a freeze.
func synchronise(call wire.Sync) error {
	now := unix.NsecToTimespec(call.Time.UnixNano())
	if err := unix.ClockSettime(unix.CLOCK_REALTIME, &now); err != nil {
		return fmt.Errorf("set the clock: %w", err)
	}
	random, err := unix.Open("/dev/urandom", unix.O_WRONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(random) //nolint:errcheck // nothing is buffered
	// struct rand_pool_info: bits of entropy, bytes, and the bytes.
	pool := binary.NativeEndian.AppendUint32(nil, uint32(8*len(call.Seed)))
	pool = append(binary.NativeEndian.AppendUint32(pool, uint32(len(call.Seed))), call.Seed...)
	if _, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(random), unix.RNDADDENTROPY, uintptr(unsafe.Pointer(&pool[0]))); errno != 0 {
		return fmt.Errorf("add entropy: %w", errno)
	}
	return unix.IoctlSetInt(random, unix.RNDRESEEDCRNG, 0)
}

// diskFull reports whether the task's user has next to no room left.
func diskFull() bool {
	var st unix.Statfs_t
	return unix.Statfs(workspace, &st) == nil && (st.Bavail*uint64(st.Bsize) < 4<<20 || st.Ffree == 0)
}
