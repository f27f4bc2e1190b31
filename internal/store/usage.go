package store

import (
	"io/fs"
	"path/filepath"
	"syscall"
)

// DiskUse returns the bytes of disk that a file or a tree takes. It passes over
// what it cannot read, such as a file that is removed meanwhile.
func DiskUse(path string) int64 {
	var total int64
	_ = filepath.WalkDir(path, func(_ string, entry fs.DirEntry, err error) error {
		if err != nil {
			return nil //nolint:nilerr // passed over
		}
		if info, err := entry.Info(); err == nil {
			total += info.Sys().(*syscall.Stat_t).Blocks * 512
		}
		return nil
	})
	return total
}
