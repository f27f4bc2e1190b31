package guest

import (
	"errors"
	"os"
	"path"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sluice-run/sluice/internal/overlay"
	"github.com/sluice-run/sluice/internal/wire"
)

// nextRoot is where a root is put together.
const nextRoot = wire.ScratchPart + "/next"

const plain = unix.MS_NOSUID | unix.MS_NODEV

// namesIn returns the names in wire.MountsVariable or wire.ServicesVariable.
func namesIn(variable string) []string {
	return strings.FieldsFunc(os.Getenv(variable), func(r rune) bool { return r == ',' })
}

// assemble makes the sandbox's root of its parts, and enters it. layer mounts one
// image's overlay.
func assemble(layer func(image, scratch, target string) error) (err error) {
	const changes, workspace = wire.ScratchPart + "/root", wire.ScratchPart + "/workspace"
	if err := errors.Join(layer(wire.RootPart, changes, nextRoot), os.Mkdir(workspace, 0o755), shareKernel(nextRoot)); err != nil {
		return err
	}
	mounts := []mount{
		{workspace, nextRoot + wire.Workspace, "", unix.MS_BIND, ""},
		{"run", nextRoot + wire.RunDir, "tmpfs", plain, "mode=755,size=67108864"},
	}
	for _, name := range namesIn(wire.MountsVariable) {
		mounts = append(mounts, mount{path.Join(wire.MountParts, name), path.Join(nextRoot, wire.MountDir, name), "", unix.MS_BIND, ""})
	}
	if err := mountAll(mounts...); err != nil {
		return err
	}
	if err := placeCommand(nextRoot); err != nil {
		return err
	}
	for _, name := range namesIn(wire.ServicesVariable) {
		if err := layer(path.Join(wire.ServiceParts, name), path.Join(wire.ScratchPart, "services", name), path.Join(nextRoot, wire.ServicesDir, name)); err != nil {
			return err
		}
	}
	if rootLayers.upper, err = os.OpenRoot(path.Join(changes, overlay.Upper)); err != nil {
		return err
	}
	return os.Chdir(nextRoot)
}

// shareKernel shows the kernel's own filesystems in another root.
func shareKernel(root string) error {
	for _, dir := range []string{"/proc", "/sys", "/dev"} {
		err := mountAll(mount{dir, root + dir, "", unix.MS_BIND | unix.MS_REC, ""})
		if errors.Is(err, unix.EINVAL) { // an old gVisor binds one mount at a time
			err = mountAll(mount{dir, root + dir, "", unix.MS_BIND, ""})
			if err == nil && dir == "/dev" {
				err = mountAll(mount{"/dev/pts", root + "/dev/pts", "", unix.MS_BIND, ""}, mount{"/dev/shm", root + "/dev/shm", "", unix.MS_BIND, ""})
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// finishRoot does, in the root, what is the same under every driver.
func finishRoot() error {
	for _, name := range namesIn(wire.ServicesVariable) {
		if err := shareKernel(path.Join(wire.ServicesDir, name)); err != nil {
			return err
		}
	}
	// Runtimes differ on the modes of what they mount.
	return errors.Join(os.MkdirAll(wire.PrivateDir, 0o700), os.Chmod(wire.PrivateDir, 0o700), os.Chmod(wire.RunDir, 0o755))
}
