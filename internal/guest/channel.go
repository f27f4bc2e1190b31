package guest

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sluice-run/sluice/internal/wire"
)

// Channel calls serve with each byte pipe to the host, and returns only on failure.
type Channel func(serve func(io.ReadWriter) error) error

func single(port io.ReadWriter) Channel {
	return func(serve func(io.ReadWriter) error) error { return serve(port) }
}

// openSerial waits for the port, whose node appears a moment before it can be opened.
func openSerial() (Channel, error) {
	err := os.ErrNotExist
	for range 2000 {
		if paths, _ := filepath.Glob("/dev/vport*p1"); len(paths) > 0 {
			var f *os.File
			if f, err = os.OpenFile(paths[0], os.O_RDWR, 0); err == nil {
				return single(serialPort{f}), nil
			}
		}
		time.Sleep(5 * time.Millisecond)
	}
	return nil, fmt.Errorf("open the channel: %w", err)
}

// serialPort reads on while no host is connected, which the driver reports as
// the end of the file.
type serialPort struct{ *os.File }

func (p serialPort) Read(b []byte) (int, error) {
	for {
		n, err := p.File.Read(b)
		if !errors.Is(err, io.EOF) {
			return n, err
		}
		time.Sleep(5 * time.Millisecond)
	}
}

func openPipes() Channel {
	in, out := 0, 1
	if os.Getenv(wire.PassedVariable) != "" {
		in, out = 3, 4
		unix.CloseOnExec(in)
		unix.CloseOnExec(out)
	}
	_, _ = unix.FcntlInt(uintptr(in), unix.F_SETPIPE_SZ, wire.PipeSize) // it works without
	return single(struct {
		io.Reader
		io.Writer
	}{polled(in, "in"), polled(out, "out")})
}

// polled returns a file that waits in Go's poller. A thread that waits in a read keeps
// its processor for a while, and with it the goroutines that it has just woken.
func polled(fd int, name string) *os.File {
	_ = unix.SetNonblock(fd, true) // it works without
	return os.NewFile(uintptr(fd), name)
}

// listenVsock takes a connection for each link. Restoring a snapshot ends them all.
func listenVsock(serve func(io.ReadWriter) error) error {
	listener, err := unix.Socket(unix.AF_VSOCK, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err == nil {
		err = errors.Join(unix.Bind(listener, &unix.SockaddrVM{CID: unix.VMADDR_CID_ANY, Port: wire.VsockPort}), unix.Listen(listener, 8))
	}
	for err == nil || errors.Is(err, unix.EINTR) || errors.Is(err, unix.ECONNABORTED) {
		var fd int
		if fd, _, err = unix.Accept4(listener, unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK); err == nil {
			go func() {
				conn := os.NewFile(uintptr(fd), "vsock")
				defer conn.Close()
				_ = serve(conn) // the host comes back on another
			}()
		}
	}
	return fmt.Errorf("listen on the vsock: %w", err)
}
