// Package backup writes a state folder to one stream, and makes a state folder of one.
//
// The stream is a tar archive, compressed with zstd and, if there are recipients,
// encrypted with age. Its first entry is the manifest, and the rest lie under state/.
package backup

import (
	"archive/tar"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"time"

	"filippo.io/age"
	"github.com/klauspost/compress/zstd"

	"github.com/sluice-run/sluice/internal/store"
)

// Format is the version of a backup.
const Format = 1

const (
	manifestName = "backup.json"
	statePrefix  = "state/"
)

type manifest struct {
	Format int       `json:"format"`
	Made   time.Time `json:"made"`
}

// Summary describes a backup.
type Summary struct {
	Made  time.Time `json:"made"`
	Files int       `json:"files"`
	// Bytes is their size before compression.
	Bytes int64 `json:"bytes"`
	// Unfinished counts the tasks that had not ended.
	Unfinished int `json:"unfinished"`
}

// leftOut matches what must not come back.
var leftOut = []string{
	// These belong to a process.
	"*.lock", "server.log*", "server.stopped", "ready", "ui.html", "temporal/address", store.SparesDir,
	// A snapshot may be resumed only once, so a restored task goes on from its checkpoint.
	"live/*/sandbox",
	// With how far GitHub and Slack were read, every event since would start its task again.
	"github", "slack.json",
	// Any of them may have been revoked since.
	"tokens",
}

// Write writes home to w. The caller keeps every server away from it meanwhile.
func Write(w io.Writer, home *store.Home, recipients []age.Recipient) (summary Summary, err error) {
	if len(recipients) > 0 {
		sealed, failure := age.Encrypt(w, recipients...)
		if failure != nil {
			return summary, failure
		}
		defer func() { err = errors.Join(err, sealed.Close()) }()
		w = sealed
	}
	live, err := home.Live()
	if err != nil {
		return summary, err
	}
	summary = Summary{Made: time.Now().UTC(), Unfinished: len(live)}
	packed, err := zstd.NewWriter(w, zstd.WithEncoderLevel(zstd.SpeedFastest))
	if err != nil {
		return summary, err
	}
	archive := tar.NewWriter(packed)
	if err = writeManifest(archive, manifest{Format: Format, Made: summary.Made}); err == nil {
		err = summary.writeFolder(archive, os.DirFS(home.Path()))
	}
	if err != nil {
		// Without its end, the stream cannot pass for a whole backup.
		return summary, err
	}
	return summary, errors.Join(archive.Close(), packed.Close())
}

func writeManifest(archive *tar.Writer, m manifest) error {
	data, err := json.Marshal(m)
	if err != nil {
		return err
	}
	if err := archive.WriteHeader(&tar.Header{Name: manifestName, Mode: 0o600, Size: int64(len(data)), ModTime: m.Made}); err != nil {
		return err
	}
	_, err = archive.Write(data)
	return err
}

func (s *Summary) writeFolder(archive *tar.Writer, folder fs.FS) error {
	return fs.WalkDir(folder, ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case name == "." || err != nil:
			return err
		case isLeftOut(name) && entry.IsDir():
			return fs.SkipDir
		case isLeftOut(name), entry.Type()&(fs.ModeSocket|fs.ModeNamedPipe) != 0:
			return nil
		case !entry.IsDir() && !entry.Type().IsRegular():
			return fmt.Errorf("%s in the state folder is a link or a device, which a backup cannot hold; mount a file system there instead", name)
		}
		info, err := entry.Info()
		if err != nil {
			return err
		}
		header := &tar.Header{Typeflag: tar.TypeDir, Name: statePrefix + name, Mode: int64(info.Mode().Perm()), ModTime: info.ModTime()}
		if entry.IsDir() {
			return archive.WriteHeader(header)
		}
		header.Typeflag, header.Size = tar.TypeReg, info.Size()
		if err := archive.WriteHeader(header); err != nil {
			return err
		}
		f, err := folder.Open(name)
		if err != nil {
			return err
		}
		defer f.Close()
		s.Files, s.Bytes = s.Files+1, s.Bytes+info.Size()
		_, err = io.Copy(archive, f)
		return err
	})
}

func isLeftOut(name string) bool {
	for _, pattern := range leftOut {
		if matched, _ := path.Match(pattern, name); matched { // the patterns are sound
			return true
		}
	}
	return false
}
