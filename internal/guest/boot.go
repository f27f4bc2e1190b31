package guest

import (
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/sluice-run/sluice/internal/overlay"
	"github.com/sluice-run/sluice/internal/wire"
)

// What the host gives a VM: modules in the initramfs, to load in the order of
// their names, two disks, and one more for each further image.
const (
	moduleDir   = "/modules"
	imageDisk   = "/dev/vda"
	scratchDisk = "/dev/vdb"
)

type mount struct {
	source, target, kind string
	flags                uintptr
	options              string
}

// Boot makes the sandbox's files ready, and returns the way to the host.
func Boot() (Channel, error) {
	unix.Umask(0o022)
	switch kind := os.Getenv(wire.ChannelVariable); {
	case os.Getpid() != 1:
		return nil, errors.New("this program runs only inside a sandbox; use the sluice command")
	case kind == wire.ChannelPipes:
		return openPipes(), bootContainer()
	case kind == wire.ChannelVsock:
		return listenVsock, bootVM()
	}
	if err := bootVM(); err != nil {
		return nil, err
	}
	return openSerial()
}

// bootContainer finds its root made, or makes it. It then has no more to mount.
func bootContainer() error {
	if options, inParts := os.LookupEnv(wire.PartsVariable); inParts {
		err := assemble(func(image, scratch, target string) error {
			if err := overlay.Mount(image, scratch, target, options); err != nil {
				return fmt.Errorf("%w; this host allows an ordinary user none, so run Sluice as root or use the qemu driver", err)
			}
			return overlay.Own(target, image+overlay.OwnersSuffix, 0)
		})
		if err != nil {
			return err
		}
		if err := errors.Join(unix.Chroot("."), os.Chdir("/")); err != nil {
			return fmt.Errorf("switch to the image: %w", err)
		}
	} else {
		rootLayers.upper, _ = os.OpenRoot(path.Join(wire.ChangesDir, overlay.Upper)) // there may be none
		if err := linkCommand(); err != nil {
			return err
		}
	}
	if err := finishRoot(); err != nil {
		return err
	}
	return keepCapabilities(syscall.AllThreadsSyscall, rootCapabilities|1<<unix.CAP_NET_ADMIN)
}

// bootVM leaves the initramfs for the image under a throwaway overlay.
func bootVM() error {
	if err := mountAll(mount{"dev", "/dev", "devtmpfs", unix.MS_NOSUID, ""}); err != nil {
		return err
	}
	if err := loadModules(); err != nil {
		return err
	}
	mounts := []mount{
		{imageDisk, wire.RootPart, "ext4", unix.MS_RDONLY, ""},
		{scratchDisk, wire.ScratchPart, "ext4", unix.MS_NOATIME, "noinit_itable,nobarrier,discard"},
		{"devpts", "/dev/pts", "devpts", unix.MS_NOSUID, "mode=620,gid=5,ptmxmode=666"},
		{"shm", "/dev/shm", "tmpfs", plain, "mode=1777"},
		{"proc", "/proc", "proc", plain, ""},
		{"sys", "/sys", "sysfs", plain | unix.MS_RDONLY, ""},
		{"cgroup", cgroupRoot, "cgroup2", plain, ""},
	}
	letter := 'c'
	for _, kind := range [][2]string{{wire.MountsVariable, wire.MountParts}, {wire.ServicesVariable, wire.ServiceParts}} {
		for _, name := range namesIn(kind[0]) {
			mounts = append(mounts, mount{"/dev/vd" + string(letter), path.Join(kind[1], name), "ext4", plain | unix.MS_RDONLY, ""})
			letter++
		}
	}
	if err := mountAll(mounts...); err != nil {
		return err
	}
	// Otherwise each step waits for the kernel to let it into its group. An old kernel lacks this.
	_ = unix.Mount("cgroup", cgroupRoot, "cgroup2", plain|unix.MS_REMOUNT, "favordynmods")
	if err := assemble(func(image, scratch, target string) error { return overlay.Mount(image, scratch, target, "") }); err != nil {
		return err
	}
	if err := errors.Join(unix.Mount(".", "/", "", unix.MS_MOVE, ""), unix.Chroot("."), os.Chdir("/")); err != nil {
		return fmt.Errorf("switch to the image: %w", err)
	}
	return errors.Join(
		finishRoot(),
		os.Symlink("/proc/self/fd", "/dev/fd"),
		os.Symlink("/proc/self/fd/0", "/dev/stdin"),
		os.Symlink("/proc/self/fd/1", "/dev/stdout"),
		os.Symlink("/proc/self/fd/2", "/dev/stderr"),
		// No device leads anywhere, so a low port gives a step nothing.
		os.WriteFile("/proc/sys/net/ipv4/ip_unprivileged_port_start", []byte("0"), 0),
	)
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
