package embedded

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
)

// draftSuffix marks a file that is still being written. The name is fixed, so
// the next attempt replaces what a killed one left.
const draftSuffix = ".new"

// writeFile replaces path with a private file, wholly or not at all.
func writeFile(path string, data []byte) error {
	if err := writeDraft(path, data); err != nil {
		return err
	}
	return commitDraft(path)
}

// writeDraft starts a new draft of path.
func writeDraft(path string, data []byte) error {
	if err := removeFile(path + draftSuffix); err != nil {
		return err
	}
	return os.WriteFile(path+draftSuffix, data, 0o600)
}

// commitDraft durably puts the draft of path in its place.
func commitDraft(path string) error {
	if err := syncPath(path + draftSuffix); err != nil {
		return err
	}
	if err := os.Rename(path+draftSuffix, path); err != nil {
		return err
	}
	return syncPath(filepath.Dir(path))
}

func syncPath(path string) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(f.Sync(), f.Close())
}

// removeFile removes path if it exists.
func removeFile(path string) error {
	if err := os.Remove(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}
