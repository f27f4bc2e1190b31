package guest

import (
	"errors"
	"io"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sluice-run/sluice/internal/wire"
)

// placeCommand puts this program in a root that is being put together, as the steps' `sluice`.
func placeCommand(root string) error {
	self, err := os.Open(os.Args[0])
	if err != nil {
		return err
	}
	defer self.Close()
	if err := os.Mkdir(root+wire.CommandDir, 0o755); err != nil {
		return err
	}
	copied, err := os.OpenFile(root+wire.CommandPath, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o755)
	if err != nil {
		return err
	}
	if os.Getenv(wire.ChannelVariable) == wire.ChannelPipes || !lendSelf(copied.Name()) {
		_, err = io.Copy(copied, self)
	}
	return errors.Join(err, copied.Close())
}

// lendSelf shows this program at a path, read-only, and reports whether it could. A
// copy would add to every snapshot of a VM.
func lendSelf(path string) bool {
	if os.Chmod(os.Args[0], 0o755) != nil || unix.Mount(os.Args[0], path, "", unix.MS_BIND, "") != nil {
		return false
	}
	if unix.Mount("", path, "", unix.MS_BIND|unix.MS_REMOUNT|unix.MS_RDONLY|plain, "") != nil {
		_ = unix.Unmount(path, 0) // it was only just mounted
		return false
	}
	return true
}

// linkCommand does the same in a root that has this program already.
func linkCommand() error {
	return errors.Join(os.Mkdir(wire.CommandDir, 0o755), os.Symlink(wire.GuestPath, wire.CommandPath))
}

// withCommand adds the command's folder to the end of whichever PATH a step has.
func withCommand(env []string) []string {
	if i := slices.IndexFunc(env, func(entry string) bool { return strings.HasPrefix(entry, "PATH=") }); i >= 0 {
		env[i] += ":" + wire.CommandDir
	}
	return env
}
