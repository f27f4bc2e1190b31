package image

import (
	"archive/tar"
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/Microsoft/hcsshim/ext4/tar2ext4"
	"golang.org/x/sys/unix"

	"github.com/sluice-run/sluice/internal/flock"
	"github.com/sluice-run/sluice/internal/store"
)

// Source says where the kernel and the default image come from.
type Source struct {
	// Mmdebstrap is the path of that program, and Env its environment.
	Mmdebstrap string
	Env        []string
	// Mirror is a Debian mirror. Empty means mmdebstrap's own choice, with
	// security updates.
	Mirror string
	// Progress gets mmdebstrap's output.
	Progress io.Writer
}

// kernelPrefix is where the kernel's package is unpacked in the bootstrapped
// tree. It is left out of the image.
const kernelPrefix = ".kernel"

// kernelHook downloads the kernel without installing it, so that it does not
// pull in an initramfs generator and udev.
const kernelHook = `export APT_CONFIG="$MMDEBSTRAP_APT_CONFIG"; mkdir "$1/` + kernelPrefix + `" && cd "$1/` + kernelPrefix + `" &&
apt-get -qq -o APT::Sandbox::User=root download $(apt-cache depends linux-image-cloud-amd64 | sed -n 's/^ *Depends: //p') &&
dpkg-deb -x ./*.deb . && rm ./*.deb`

// Install builds the kit from Debian 12's signed packages, whatever the host's
// distribution, and makes it the cache's current one. It needs no privileges.
func Install(ctx context.Context, cache string, source Source) (Kit, error) {
	for _, dir := range []string{"kernels", "images"} {
		if err := os.MkdirAll(filepath.Join(cache, dir), 0o700); err != nil {
			return Kit{}, err
		}
	}
	lock, err := flock.File(ctx, filepath.Join(cache, ".install"), flock.Exclusive)
	if err != nil {
		return Kit{}, err
	}
	defer lock.Close()
	work := filepath.Join(cache, ".work")
	if err := errors.Join(os.RemoveAll(work), os.MkdirAll(filepath.Join(work, "kernel"), 0o700), os.Mkdir(filepath.Join(work, "unpacked"), 0o700)); err != nil {
		return Kit{}, err
	}
	defer os.RemoveAll(work) //nolint:errcheck // the next install tries again
	b := build{cache: cache, work: work, result: installed{Format: kitFormat}}
	for _, stage := range []func() error{func() error { return b.bootstrap(ctx, source) }, b.convert, b.commit} {
		if err := stage(); err != nil {
			return Kit{}, err
		}
	}
	return Load(cache)
}

type build struct {
	cache, work string
	result      installed
}

func (b *build) path(elem ...string) string { return filepath.Join(b.work, filepath.Join(elem...)) }

func (b *build) bootstrap(ctx context.Context, source Source) error {
	out, err := os.Create(b.path("root.tar"))
	if err != nil {
		return err
	}
	args := []string{
		"--variant=apt", "--architectures=amd64", "--format=tar", "--include=ca-certificates,curl,git,python3",
		"--dpkgopt=path-exclude=/usr/share/man/*", "--dpkgopt=path-exclude=/usr/share/locale/*",
		"--customize-hook=" + kernelHook, "bookworm", "-",
	}
	if source.Mirror != "" {
		args = append(args, source.Mirror)
	}
	cmd := exec.CommandContext(ctx, source.Mmdebstrap, args...)
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = "/", source.Env, out, source.Progress
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) } // lets it unmount
	if err := errors.Join(cmd.Run(), out.Close()); err != nil {
		return fmt.Errorf("mmdebstrap could not build the default image (%w); its output says why, and --mirror names another Debian mirror", err)
	}
	return nil
}

// convert splits the bootstrapped tree into the kernel, and the image in both its forms.
func (b *build) convert() error {
	root, err := os.Open(b.path("root.tar"))
	if err != nil {
		return err
	}
	defer root.Close()
	out, err := os.Create(b.path("image"))
	if err != nil {
		return err
	}
	defer out.Close()
	r, w := io.Pipe()
	split := make(chan error, 1)
	go func() {
		err := b.split(tar.NewReader(root), tar.NewWriter(w))
		_ = w.CloseWithError(err)
		split <- err
	}()
	if err = tar2ext4.ConvertTarToExt4(r, out); err == nil {
		_, err = io.Copy(io.Discard, r)
	}
	_ = r.Close()
	if err := errors.Join(err, <-split, out.Sync()); err != nil {
		return fmt.Errorf("make the default image: %w", err)
	}
	sum := sha256.New()
	_, err = io.Copy(sum, io.NewSectionReader(out, 0, 1<<62))
	b.result.Image = hex.EncodeToString(sum.Sum(nil))
	return err
}

func (b *build) split(from *tar.Reader, to *tar.Writer) error {
	unpacked, err := newTree(b.path("unpacked", treeName))
	if err != nil {
		return err
	}
	defer unpacked.root.Close()
	for {
		header, err := from.Next()
		if errors.Is(err, io.EOF) {
			return errors.Join(unpacked.finish(), to.Close())
		}
		if err != nil {
			return err
		}
		name := path.Clean(header.Name)
		switch {
		case strings.HasPrefix(name, kernelPrefix):
			err = b.keepKernelFile(path.Base(name), header.ModTime, from)
		case name == "etc/resolv.conf" || name == "etc/hostname": // copies of the host's
		default:
			if err = to.WriteHeader(header); err == nil {
				err = unpacked.add(header, io.TeeReader(from, to))
			}
		}
		if err != nil {
			return err
		}
	}
}

func (b *build) keepKernelFile(name string, built time.Time, content io.Reader) error {
	version, isKernel := strings.CutPrefix(name, "vmlinuz-")
	wanted := strings.Contains(name, "virtio") || strings.Contains(name, "vsock") || name == "overlay.ko"
	if !isKernel && (!wanted || !strings.HasSuffix(name, ".ko")) {
		return nil
	}
	data, err := io.ReadAll(content)
	if err != nil {
		return err
	}
	if !isKernel {
		return store.WriteFile(b.path("kernel", strings.ReplaceAll(name, "-", "_")), data)
	}
	if data, err = uncompressKernel(data); err != nil {
		return err
	}
	sum := sha256.Sum256(data)
	b.result.Kernel, b.result.KernelVersion = hex.EncodeToString(sum[:]), upstreamVersion(data, version)
	b.result.KernelBuilt = built.UTC()
	return store.WriteFile(b.path("kernel", "vmlinux"), data)
}

// upstreamVersion finds the release in the kernel's banner, because Debian's own
// name for every 6.1 kernel begins with 6.1.0.
func upstreamVersion(kernel []byte, name string) string {
	for _, after := range bytes.Split(kernel, []byte("Linux version "+name))[1:] {
		banner, _, _ := bytes.Cut(after, []byte("\n"))
		if _, rest, ok := bytes.Cut(banner[max(0, bytes.LastIndexByte(banner, '#')):], []byte(" Debian ")); ok {
			version, _, _ := bytes.Cut(rest, []byte(" "))
			return string(version)
		}
	}
	return name
}

func (b *build) commit() error {
	if b.result.Kernel == "" {
		return errors.New("the kernel package holds no kernel")
	}
	if err := os.Rename(b.path("kernel"), kernelDir(b.cache, b.result.Kernel)); err != nil && !errors.Is(err, os.ErrExist) {
		return err
	}
	unix.Sync() // the tree is too many files to sync one by one
	if err := os.Rename(b.path("unpacked"), imageDir(b.cache, b.result.Image)); err != nil && !errors.Is(err, os.ErrExist) {
		return err
	}
	if err := os.Rename(b.path("image"), imagePath(b.cache, b.result.Image)); err != nil {
		return err
	}
	return store.WriteJSON(filepath.Join(b.cache, kitFile), b.result)
}
