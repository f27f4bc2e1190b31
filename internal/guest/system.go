package guest

import (
	"crypto/rand"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/sluice-run/sluice/internal/wire"
)

// baseEnv is every step's environment, before the task's own. It names the
// trust store for the clients that bring their own.
var baseEnv = []string{
	"PATH=" + wire.UserHome + "/.local/bin:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin",
	"HOME=" + wire.UserHome,
	"USER=" + wire.UserName,
	"LANG=C.UTF-8",
	"CI=true",
	"GIT_TERMINAL_PROMPT=0",
	"SSL_CERT_FILE=" + wire.CABundle,
	"CURL_CA_BUNDLE=" + wire.CABundle,
	"REQUESTS_CA_BUNDLE=" + wire.CABundle,
	"NODE_EXTRA_CA_CERTS=" + wire.CABundle,
	"AWS_CA_BUNDLE=" + wire.CABundle,
	"GRPC_DEFAULT_SSL_ROOTS_FILE_PATH=" + wire.CABundle,
	"JAVA_TOOL_OPTIONS=-Djavax.net.ssl.trustStore=" + wire.UserHome + "/" + wire.JavaTrustStore,
}

// system is the kind of sandbox that this is. A VM has a kernel of its own to set up.
type system struct{ container bool }

// extend adds a line to one of wire.GuestFiles. It goes first, so that it wins
// over an entry of the image's with the same ID.
func extend(path, line string) error {
	text, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return replaceFile(path, line+"\n"+string(text))
}

// furnish adds what programs expect of a system, and is the same for every task.
func (system) furnish() error {
	// Without the second part, git would not let a root step into the workspace.
	const gitconfig = "[user]\n\tname = Sluice\n\temail = sluice@localhost\n[safe]\n\tdirectory = " + wire.Workspace + "\n"
	const id = wire.UserID
	return errors.Join(
		replaceFile("/etc/resolv.conf", "nameserver "+dnsAddress+"\n"),
		extend("/etc/passwd", fmt.Sprintf("%s:x:%d:%d::%s:/bin/sh", wire.UserName, id, id, wire.UserHome)),
		extend("/etc/group", fmt.Sprintf("%s:x:%d:", wire.UserName, id)),
		replaceFile(wire.UserHome+"/.gitconfig", gitconfig),
		os.Chown(wire.UserHome+"/.gitconfig", id, id),
		os.Chown(wire.UserHome, id, id),
	)
}

// localAuthority is where update-ca-certificates finds the sandbox's authority,
// when a root step has it make the trust store anew.
const localAuthority = "/usr/local/share/ca-certificates/sluice.crt"

// personalise adds what is one task's own. The authority takes the place of the
// image's whole trust store: every TLS connection ends in this process.
func (s system) personalise(hostname string, ca []byte) (err error) {
	if s.container { // its runtime has named it, perhaps before it had a task
		hostname, err = os.Hostname()
	} else {
		err = unix.Sethostname([]byte(hostname))
	}
	_ = replaceFile(localAuthority, string(ca)) // an image with no room for it has no such program
	machine := make([]byte, 16)
	_, _ = rand.Read(machine) // never fails
	return errors.Join(err,
		replaceFile("/etc/hostname", hostname+"\n"),
		replaceFile("/etc/hosts", "127.0.0.1 localhost\n::1 localhost\n127.0.1.1 "+hostname+"\n"),
		replaceFile("/etc/machine-id", hex.EncodeToString(machine)+"\n"),
		replaceFile(wire.CABundle, string(ca)),
	)
}

// addHost gives a name an address, unless a checkpoint has brought that line along.
func addHost(address, name string) error {
	line := address + " " + name + "\n"
	hosts, _ := os.ReadFile("/etc/hosts") // a step may have removed it
	if strings.Contains("\n"+string(hosts), "\n"+line) {
		return nil
	}
	return replaceFile("/etc/hosts", string(hosts)+line)
}

// addOwnName undoes a checkpoint's /etc/hosts from a container of another name.
func addOwnName() error {
	name, err := os.Hostname()
	if err != nil {
		return err
	}
	return addHost("127.0.1.1", name)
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

// synchronise sets a VM's wall clock and reseeds its kernel's generator. The
// monotonic clock is left alone, so time-outs do not count a freeze.
func (s system) synchronise(call wire.Sync) error {
	if s.container {
		return nil
	}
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

// diskFull reports whether a folder that steps write in has next to no room left.
func diskFull() bool {
	return slices.ContainsFunc([]string{wire.Workspace, wire.UserHome, "/tmp"}, func(dir string) bool {
		var st unix.Statfs_t
		return unix.Statfs(dir, &st) == nil && (st.Bavail*uint64(st.Bsize) < 4<<20 || st.Files > 0 && st.Ffree == 0)
	})
}
