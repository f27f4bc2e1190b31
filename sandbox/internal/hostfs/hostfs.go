// Package hostfs has the file operations that the drivers share.
package hostfs

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"
)

// Clone copies a sparse file, sharing its blocks where the filesystem can.
func Clone(from, to string) error {
	return copyFile(from, to, func(dst, src *os.File, size int64) error {
		if unix.IoctlFileClone(int(dst.Fd()), int(src.Fd())) == nil {
			return nil
		}
		return eachExtent(src, size, func(start, end int64) error {
			if _, err := src.Seek(start, io.SeekStart); err != nil {
				return err
			}
			if _, err := dst.Seek(start, io.SeekStart); err != nil {
				return err
			}
			_, err := io.CopyN(dst, src, end-start)
			return err
		})
	})
}

// Compact copies a file with holes in place of its zeros, and syncs the copy.
func Compact(from, to string) error {
	const block = 64 << 10
	chunk, zeros := make([]byte, block), make([]byte, block)
	return copyFile(from, to, func(dst, src *os.File, size int64) error {
		err := eachExtent(src, size, func(start, end int64) error {
			for at := start; at < end; at += block {
				part := chunk[:min(block, end-at)]
				if _, err := src.ReadAt(part, at); err != nil {
					return err
				}
				if bytes.Equal(part, zeros[:len(part)]) {
					continue
				}
				if _, err := dst.WriteAt(part, at); err != nil {
					return err
				}
			}
			return nil
		})
		return errors.Join(err, dst.Sync())
	})
}

func copyFile(from, to string, fill func(dst, src *os.File, size int64) error) error {
	src, err := os.Open(from)
	if err != nil {
		return err
	}
	defer src.Close()
	info, err := src.Stat()
	if err != nil {
		return err
	}
	dst, err := os.OpenFile(to, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	if err = fill(dst, src, info.Size()); err == nil {
		err = dst.Truncate(info.Size())
	}
	return errors.Join(err, dst.Close())
}

func eachExtent(f *os.File, size int64, each func(start, end int64) error) error {
	for at := int64(0); at < size; {
		start, err := f.Seek(at, unix.SEEK_DATA)
		if errors.Is(err, unix.ENXIO) {
			return nil
		}
		if err != nil {
			return err
		}
		if at, err = f.Seek(start, unix.SEEK_HOLE); err != nil {
			return err
		}
		if err := each(start, at); err != nil {
			return err
		}
	}
	return nil
}

// Sparse makes a file of zeros that takes no room.
func Sparse(path string, size int64) error {
	if err := os.WriteFile(path, nil, 0o600); err != nil {
		return err
	}
	return os.Truncate(path, size)
}

// Sync writes a file out.
func Sync(path string) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(f.Sync(), f.Close())
}

// Evict asks the kernel to drop a synced file from its page cache.
func Evict(path string) {
	if f, err := os.Open(path); err == nil {
		_ = unix.Fadvise(int(f.Fd()), 0, 0, unix.FADV_DONTNEED) // only advice
		_ = f.Close()
	}
}

// Full reports whether the filesystem that holds path has next to no room.
func Full(path string) bool {
	var st unix.Statfs_t
	return unix.Statfs(path, &st) == nil && st.Bavail*uint64(st.Bsize) < 8<<20
}

// Dial connects to a socket, however long its path is. It does not follow a
// symlink there, which a VMM might have planted.
func Dial(ctx context.Context, path string) (*net.UnixConn, error) {
	fd, err := unix.Open(path, unix.O_PATH|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: path, Err: err}
	}
	defer unix.Close(fd) //nolint:errcheck // nothing is buffered
	var dialer net.Dialer
	conn, err := dialer.DialContext(ctx, "unix", fmt.Sprintf("/proc/self/fd/%d", fd))
	if err != nil {
		return nil, err
	}
	return conn.(*net.UnixConn), nil
}

// Listen returns a listening socket at a path of any length, for a child to inherit.
func Listen(path string) (*os.File, error) {
	dir, err := os.Open(filepath.Dir(path))
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	if err := os.RemoveAll(path); err != nil {
		return nil, err
	}
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Net: "unix", Name: fmt.Sprintf("/proc/self/fd/%d/%s", dir.Fd(), filepath.Base(path))})
	if err != nil {
		return nil, err
	}
	listener.SetUnlinkOnClose(false)
	defer listener.Close()
	return listener.File()
}

// Format makes a sparse file with an empty ext4 filesystem.
func Format(ctx context.Context, mkfs, path string, size int64) error {
	if err := Sparse(path, size); err != nil {
		return err
	}
	// No journal: the disk never outlives the memory of the kernel that uses it.
	out, err := exec.CommandContext(ctx, mkfs, "-q", "-F", "-m", "0", "-b", "4096", "-I", "256", "-i", "8192",
		"-O", "^has_journal,^resize_inode,sparse_super2", "-E", "lazy_itable_init=1,nodiscard,num_backup_sb=0", path).CombinedOutput()
	if err != nil {
		return fmt.Errorf("format the sandbox's disk: %w: %s", err, out)
	}
	return nil
}

// Pause waits for a while, unless ctx ends first.
func Pause(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
