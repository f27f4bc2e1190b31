package backup

import (
	"archive/tar"
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"filippo.io/age"
	"github.com/klauspost/compress/zstd"
	"golang.org/x/sys/unix"

	"github.com/sluice-run/sluice/internal/store"
)

const (
	ageIntro    = "age-encryption.org/"
	maxManifest = 4096
	// draftName is the folder, inside the new state folder, that a backup is unpacked in.
	draftName = ".restoring"
	// identityName makes a folder a state folder, so it is put in place last.
	identityName = "identity.json"
)

// ErrRefused marks an error that is the backup's or the folder's, and not the machine's.
var ErrRefused = errors.New("cannot restore")

func refuse(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrRefused, fmt.Sprintf(format, args...))
}

// Restore makes dir, which must be empty or absent, the state folder that r holds.
// If it has unfinished tasks it is halted, since they may have gone on after the backup.
func Restore(dir string, r io.Reader, identities []age.Identity) (summary Summary, err error) {
	entries, err := os.ReadDir(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return summary, err
	}
	for _, entry := range entries {
		if name := entry.Name(); name != draftName && name != "lost+found" {
			return summary, refuse("%s is not empty; stop its server and move it away, or name another folder in SLUICE_HOME", dir)
		}
	}
	draft := filepath.Join(dir, draftName)
	if err := errors.Join(os.RemoveAll(draft), os.MkdirAll(draft, 0o700), os.Chmod(dir, 0o700)); err != nil {
		return summary, err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(draft)) }()
	if summary, err = unpack(draft, r, identities); err != nil {
		return summary, err
	}
	if _, err := os.Stat(filepath.Join(draft, identityName)); err != nil {
		return summary, refuse("the backup has no %s", identityName)
	}
	home, err := store.Open(draft)
	if err != nil {
		return summary, refuse("%v", err)
	}
	live, err := home.Live()
	if summary.Unfinished = len(live); err == nil && len(live) > 0 {
		err = home.Halt(store.Halt{Reason: "it was restored from a backup of " + summary.Made.Format(time.RFC3339), At: time.Now().UTC()})
	}
	if err != nil {
		return summary, err
	}
	return summary, moveIn(draft, dir)
}

func unpack(draft string, r io.Reader, identities []age.Identity) (summary Summary, err error) {
	if r, err = decrypt(r, identities); err != nil {
		return summary, err
	}
	packed, err := zstd.NewReader(r)
	if err != nil {
		return summary, err
	}
	defer packed.Close()
	archive := tar.NewReader(packed)
	var m manifest
	if header, err := archive.Next(); err != nil || header.Name != manifestName || json.NewDecoder(io.LimitReader(archive, maxManifest)).Decode(&m) != nil {
		return summary, refuse("this is not a whole backup from `sluice backup`")
	}
	if m.Format > Format {
		return summary, refuse("the backup has format %d and this Sluice reads %d; upgrade Sluice", m.Format, Format)
	}
	summary.Made = m.Made
	root, err := os.OpenRoot(draft)
	if err != nil {
		return summary, err
	}
	defer root.Close()
	for {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			// The checksum comes last.
			if _, err = io.Copy(io.Discard, packed); err == nil {
				return summary, nil
			}
		}
		if err != nil {
			return summary, damaged(err)
		}
		if err := summary.extract(root, header, archive); err != nil {
			return summary, err
		}
	}
}

func damaged(err error) error {
	return refuse("the backup is damaged or cut short (%v); use another", err)
}

func decrypt(r io.Reader, identities []age.Identity) (io.Reader, error) {
	buffered := bufio.NewReader(r)
	if intro, _ := buffered.Peek(len(ageIntro)); string(intro) != ageIntro {
		return buffered, nil
	}
	if len(identities) == 0 {
		return nil, refuse("the backup is encrypted; name the file with its key in --identity")
	}
	plain, err := age.Decrypt(buffered, identities...)
	if err != nil {
		return nil, refuse("the backup cannot be decrypted: %v", err)
	}
	return plain, nil
}

func (s *Summary) extract(root *os.Root, header *tar.Header, content io.Reader) error {
	name, ok := strings.CutPrefix(header.Name, statePrefix)
	switch {
	case !ok || !filepath.IsLocal(name), header.Typeflag != tar.TypeDir && header.Typeflag != tar.TypeReg:
		return refuse("the backup holds %.200q, which is no part of a state folder", header.Name)
	case header.Typeflag == tar.TypeDir:
		return root.Mkdir(name, 0o700)
	}
	f, err := root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, fs.FileMode(header.Mode)&0o700)
	if err != nil {
		return err
	}
	if _, err = io.Copy(f, content); err != nil && !errors.As(err, new(*fs.PathError)) {
		err = damaged(err)
	}
	s.Files, s.Bytes = s.Files+1, s.Bytes+header.Size
	// Retention goes by these times.
	return errors.Join(err, f.Close(), root.Chtimes(name, header.ModTime, header.ModTime))
}

// moveIn moves what draft holds into dir, which may be a mount point.
func moveIn(draft, dir string) error {
	f, err := os.Open(draft)
	if err != nil {
		return err
	}
	defer f.Close()
	names, err := f.Readdirnames(0)
	if err = errors.Join(err, unix.Syncfs(int(f.Fd()))); err != nil {
		return err
	}
	for _, name := range names {
		if name != identityName {
			err = errors.Join(err, os.Rename(filepath.Join(draft, name), filepath.Join(dir, name)))
		}
	}
	if err != nil {
		return err
	}
	return errors.Join(os.Rename(filepath.Join(draft, identityName), filepath.Join(dir, identityName)), store.SyncDir(dir))
}
