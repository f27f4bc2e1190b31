package guest

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"
)

// What the host gives a VM: modules in the initramfs, to load in the order of
// their names, two disks and one serial port.
const (
	moduleDir   = "/modules"
	imageDisk   = "/dev/vda"
	scratchDisk = "/dev/vdb"
	portPattern = "/dev/vport*p1"
)

type mount struct {
	source, target, kind string
	flags                uintptr
	options              string
}

// boot leaves the initramfs for the image under a throwaway overlay, and opens
// the channel.
func boot() (io.ReadWriter, error) {
	const plain = unix.MS_NOSUID | unix.MS_NODEV
	if err := mountAll(mount{"dev", "/dev", "devtmpfs", unix.MS_NOSUID, ""}); err != nil {
		return nil, err
	}
	if err := loadModules(); err != nil {
		return nil, err
	}
	port, err := openPort()
	if err != nil {
		return nil, err
	}
	err = mountAll(
		mount{imageDisk, "/image", "ext4", unix.MS_RDONLY, ""},
		mount{scratchDisk, "/scratch", "ext4", unix.MS_NOATIME, "noinit_itable,nobarrier"},
	)
	if err != nil {
		return nil, err
	}
	for _, dir := range []string{"/scratch/upper", "/scratch/work", "/scratch/workspace"} {
		if err := os.Mkdir(dir, 0o755); err != nil {
			return nil, err
		}
	}
	err = mountAll(
		mount{"overlay", "/next", "overlay", 0, "lowerdir=/image,upperdir=/scratch/upper,workdir=/scratch/work"},
		mount{"/scratch/workspace", "/next" + workspace, "", unix.MS_BIND, ""},
		mount{"/dev", "/next/dev", "", unix.MS_MOVE, ""},
		mount{"devpts", "/next/dev/pts", "devpts", unix.MS_NOSUID, "mode=620,gid=5,ptmxmode=666"},
		mount{"shm", "/next/dev/shm", "tmpfs", plain, "mode=1777"},
		mount{"proc", "/next/proc", "proc", plain, ""},
		mount{"sys", "/next/sys", "sysfs", plain | unix.MS_RDONLY, ""},
	)
	if err != nil {
		return nil, err
	}
	if err := errors.Join(os.Chdir("/next"), unix.Mount(".", "/", "", unix.MS_MOVE, ""), unix.Chroot("."), os.Chdir("/")); err != nil {
		return nil, fmt.Errorf("switch to the image: %w", err)
	}
	return port, furnish()
}

func mountAll(mounts ...mount) error {
	for _, m := range mounts {
		if err := os.MkdirAll(m.target, 0o755); err != nil {
			return err
		}
		if err := unix.Mount(m.source, m.target, m.kind, m.flags, m.options); err != nil {
			return fmt.Errorf("mount %s on %s: %w", m.source, m.target, err)
		}
	}
	return nil
}

func loadModules() error {
	paths, err := filepath.Glob(moduleDir + "/*")
	if err != nil {
		return err
	}
	for _, path := range paths {
		module, err := os.ReadFile(path)
		if err != nil {
			return err
		}
		if err := unix.InitModule(module, ""); err != nil {
			return fmt.Errorf("load %s: %w", path, err)
		}
	}
	return nil
}

// openPort waits for the port, whose node appears a moment before it can be opened.
func openPort() (io.ReadWriter, error) {
	err := os.ErrNotExist
	for range 2000 {
		if paths, _ := filepath.Glob(portPattern); len(paths) > 0 {
			var f *os.File
			if f, err = os.OpenFile(paths[0], os.O_RDWR, 0); err == nil {
				return serialPort{f}, nil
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
