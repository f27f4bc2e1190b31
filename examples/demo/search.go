package main

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
)

// holds reports whether any file under dir contains text.
func holds(dir, text string) (found bool, err error) {
	err = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() && !found {
			found, err = fileHolds(path, []byte(text))
		}
		if errors.Is(err, fs.ErrNotExist) && path != dir {
			return nil // Sluice removed it meanwhile
		}
		return err
	})
	return found, err
}

func fileHolds(path string, text []byte) (bool, error) {
	f, err := os.Open(path)
	if err != nil {
		return false, err
	}
	defer f.Close()
	// Chunks overlap, so that a match cannot fall between two.
	const stride = 1 << 20
	chunk := make([]byte, stride+len(text))
	for offset := int64(0); ; offset += stride {
		n, err := f.ReadAt(chunk, offset)
		switch {
		case bytes.Contains(chunk[:n], text):
			return true, nil
		case errors.Is(err, io.EOF):
			return false, nil
		case err != nil:
			return false, err
		}
	}
}
