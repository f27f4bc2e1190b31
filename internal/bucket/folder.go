package bucket

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sluice-run/sluice/internal/flock"
)

// Folder is a Bucket of plain files, which any number of processes may use.
type Folder string

const draftPrefix = ".draft-"

func (f Folder) path(key string) (string, error) {
	if !fs.ValidPath(key) {
		return "", fmt.Errorf("%.200q is not an object's key", key)
	}
	return filepath.Join(string(f), key), nil
}

// versionOf tells a small file by its content, since inodes are reused and times are coarse.
func versionOf(file *os.File) (Version, error) {
	const small = 1 << 20
	info, err := file.Stat()
	if err != nil {
		return "", err
	}
	sum := sha256.New()
	if info.Size() > small {
		fmt.Fprint(sum, info.Size(), info.ModTime().UnixNano())
	}
	_, err = io.Copy(sum, io.NewSectionReader(file, 0, small))
	return Version(fmt.Sprintf("%x", sum.Sum(nil)[:16])), err
}

func versionAt(path string) (Version, error) {
	file, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return "", nil
	} else if err != nil {
		return "", err
	}
	defer file.Close()
	return versionOf(file)
}

// Get implements Bucket.
func (f Folder) Get(_ context.Context, key string) (io.ReadCloser, Version, error) {
	path, err := f.path(key)
	if err != nil {
		return nil, "", err
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, "", err
	}
	version, err := versionOf(file)
	if err != nil {
		return nil, "", errors.Join(err, file.Close())
	}
	return file, version, nil
}

// Put implements Bucket.
func (f Folder) Put(_ context.Context, key string, r io.Reader) error {
	_, err := f.write(key, r, nil)
	return err
}

// Swap implements Bucket.
func (f Folder) Swap(_ context.Context, key string, old Version, data []byte) (Version, error) {
	return f.write(key, bytes.NewReader(data), &old)
}

func (f Folder) write(key string, r io.Reader, old *Version) (Version, error) {
	path, err := f.path(key)
	if err != nil {
		return "", err
	}
	dir, err := openDir(filepath.Dir(path))
	if err != nil {
		return "", err
	}
	defer dir.Close()
	draft, err := os.CreateTemp(dir.Name(), draftPrefix)
	if err != nil {
		return "", err
	}
	defer os.Remove(draft.Name()) //nolint:errcheck // it is gone if all went well
	_, err = io.Copy(draft, r)
	version, unread := versionOf(draft)
	if err := errors.Join(err, unread, draft.Sync(), draft.Close()); err != nil {
		return "", err
	}
	lock, err := flock.Folder(context.Background(), dir.Name(), flock.Exclusive)
	if err != nil {
		return "", err
	}
	defer lock.Close()
	if old != nil {
		if now, err := versionAt(path); err != nil {
			return "", err
		} else if now != *old {
			return "", ErrConflict
		}
	}
	if err := os.Rename(draft.Name(), path); err != nil {
		return "", err
	}
	return version, dir.Sync()
}

// openDir opens a folder, and first makes it, durably, if need be.
func openDir(path string) (*os.File, error) {
	dir, err := os.Open(path)
	if !errors.Is(err, fs.ErrNotExist) {
		return dir, err
	}
	parent, err := openDir(filepath.Dir(path))
	if err != nil {
		return nil, err
	}
	defer parent.Close()
	if err := os.Mkdir(path, 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return nil, err
	}
	if err := parent.Sync(); err != nil {
		return nil, err
	}
	return os.Open(path)
}

// List implements Bucket.
func (f Folder) List(_ context.Context, dir, after string) (entries []Entry, err error) {
	root, err := f.path(dir)
	if err != nil {
		return nil, err
	}
	err = filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		key := dir + strings.TrimPrefix(path, root)
		if err != nil || !entry.Type().IsRegular() || strings.HasPrefix(entry.Name(), draftPrefix) || key <= after {
			return err
		}
		version, err := versionAt(path)
		if version != "" {
			entries = append(entries, Entry{key, version})
		}
		return err
	})
	slices.SortFunc(entries, func(a, b Entry) int { return strings.Compare(a.Key, b.Key) })
	return entries, err
}

// Delete implements Bucket. It leaves the object's folder.
func (f Folder) Delete(_ context.Context, key string) error {
	path, err := f.path(key)
	if err == nil {
		err = os.Remove(path)
	}
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	dir, err := os.Open(filepath.Dir(path))
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}
