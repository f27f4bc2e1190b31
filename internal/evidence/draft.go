package evidence

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sluice-run/sluice/internal/journal"
	"github.com/sluice-run/sluice/internal/store"
	"github.com/sluice-run/sluice/internal/task"
	"github.com/sluice-run/sluice/internal/taskfile"
)

const (
	// maxFile and maxAllFiles bound the files that a bundle holds. Of others it has the digest.
	maxFile     = 64 << 20
	maxAllFiles = 256 << 20
	tooLarge    = "it is too large"
	// chunkSize is how much of a file one line holds.
	chunkSize = 48 << 10
	// digestSize is how much of each record's hash a bundle lists. The list only finds
	// the first record that is wrong: the whole hashes in the chain prove that none is.
	digestSize = 8
)

// chunk is a line with part of a file.
type chunk struct {
	File string `json:"file"`
	Data []byte `json:"data"`
}

// History is what Temporal knows of a task, if it still does.
type History struct {
	// Heads must all be in the journal.
	Heads []task.Head
	// Start and Ending stand in for those that the journal lacks.
	Start  *task.Start
	Ending task.Ending
}

// draft is a bundle that has yet to be written. It holds none of the records.
type draft struct {
	summariser
	record        *store.Task
	journalDigest string
	digests       []byte
}

// describe reads a task's record. What is wrong with that goes into the statement, so
// that signing hides nothing. An error is one that trying again may cure.
func describe(ctx context.Context, home *store.Home, record *store.Task, history History) (*draft, error) {
	d := &draft{record: record}
	d.Format, d.Task, d.Journal.Heads = Format, record.ID(), len(history.Heads)
	if err := d.readJournal(ctx, history.Heads); err != nil {
		return nil, err
	}
	start := history.Start
	if d.start != nil {
		if own, err := d.start.Verify(home.PublicKeys()...); err == nil && own.ID == d.Task {
			start = &own
		} else {
			d.Faults = append(d.Faults, "the journal's start is "+task.ErrSignature.Error())
		}
	}
	if start != nil {
		// A file that cannot be used gives no scopes, and the task has failed for it.
		file, err := taskfile.OfStart(*start, record.Read)
		if err != nil && !spoilt(err) {
			return nil, err
		}
		d.begin(*start, file)
	}
	if d.Status == "" {
		ending := cmp.Or(history.Ending, task.Ending{Status: task.Failed, Error: "its journal does not say how it ended"})
		d.Status, d.Error, d.Ended = ending.Status, ending.Error, cmp.Or(d.Ended, d.Started)
	}
	d.finish()
	if err := d.checkFiles(); err != nil {
		return nil, err
	}
	d.Files = slices.Insert(d.Files, 0, File{Name: fileDigests, Blob: task.Blob{SHA256: digestOf(d.digests), Size: int64(len(d.digests))}})
	return d, nil
}

func spoilt(err error) bool { return errors.Is(err, fs.ErrNotExist) || task.IsPermanent(err) }

func (d *draft) readJournal(ctx context.Context, heads []task.Head) error {
	dir := d.record.JournalDir()
	var fault error
	d.Journal.Head, fault = journal.Read(dir, func(r journal.Record, head task.Head) error {
		d.digests, _ = hex.AppendDecode(d.digests, []byte(head.Hash[:2*digestSize])) // it is hex
		d.apply(r)
		return ctx.Err()
	})
	if fault == nil && len(heads) > 0 {
		_, fault = journal.Verify(dir, heads)
	}
	if errors.Is(fault, fs.ErrNotExist) {
		d.Faults, d.journalDigest = append(d.Faults, "the journal is missing"), digestOf(nil)
		return nil
	}
	if fault != nil && !errors.Is(fault, journal.ErrChanged) {
		return fault
	}
	var err error
	if d.journalDigest, d.Journal.Torn, err = d.copyRecords(io.Discard); err != nil || fault == nil {
		return err
	}
	// The records end where the chain does, so the rest is kept as it was found.
	d.Faults, d.Journal.Torn = append(d.Faults, fault.Error()), nil
	segments, err := os.ReadDir(dir)
	for _, segment := range segments {
		f, err := os.Open(filepath.Join(dir, segment.Name()))
		if err != nil {
			return err
		}
		blob, err := d.record.Put(f)
		if err := errors.Join(err, f.Close()); err != nil {
			return err
		}
		d.attach("journal/"+segment.Name(), blob)
	}
	return err
}

func recordDigest(line []byte) [digestSize]byte {
	sum := sha256.Sum256(line)
	return [digestSize]byte(sum[:digestSize])
}

// checkFiles decides which files the bundle holds, and takes the diff's fingerprint.
func (d *draft) checkFiles() error {
	use := func(name string, blob task.Blob, read func(io.Reader) error) (bool, error) {
		r, err := d.record.Open(blob)
		if spoilt(err) {
			d.Faults = append(d.Faults, fmt.Sprintf("the file %s was changed or removed", name))
			return false, nil
		} else if err != nil {
			return false, err
		}
		return true, errors.Join(read(r), r.Close())
	}
	// Held requests come last, so that a guest cannot crowd its diff out with them.
	var own, held []*File
	for i, f := range d.Files {
		if strings.HasPrefix(f.Name, heldFiles) {
			held = append(held, &d.Files[i])
		} else {
			own = append(own, &d.Files[i])
		}
	}
	var total int64
	for _, f := range append(own, held...) {
		if f.Omitted != "" || f.Size > maxFile || total+f.Size > maxAllFiles {
			f.Omitted = tooLarge
			continue
		}
		if there, err := use(f.Name, f.Blob, func(io.Reader) error { return nil }); err != nil {
			return err
		} else if !there {
			f.Omitted = "it was changed or removed"
			continue
		}
		total += f.Size
	}
	_, err := use(fileDiff, d.Change.Diff, func(patch io.Reader) (err error) {
		d.Change.Fingerprint, err = readPatch(patch, nil)
		return err
	})
	d.Faults = slices.Compact(d.Faults)
	return err
}

// write writes what follows the envelope: the files, and then the records.
func (d *draft) write(w io.Writer) error {
	if err := writeFile(w, d.Files[0], bytes.NewReader(d.digests)); err != nil {
		return err
	}
	for _, f := range d.Files[1:] {
		if f.Omitted != "" {
			continue
		}
		r, err := d.record.Open(f.Blob)
		if err != nil {
			return err
		}
		if err := errors.Join(writeFile(w, f, r), r.Close()); err != nil {
			return err
		}
	}
	if d.Journal.Head.Seq == 0 {
		return nil
	}
	digest, _, err := d.copyRecords(w)
	if err == nil && digest != d.journalDigest {
		err = errors.New("the journal changed while its bundle was written")
	}
	return err
}

// copyRecords writes the records that were read, and returns the digest of them all.
func (d *draft) copyRecords(w io.Writer) (digest string, torn []journal.Tear, err error) {
	sum, left := sha256.New(), d.Journal.Head.Seq
	var unwritten error
	torn, err = journal.Lines(d.record.JournalDir(), func(line []byte) bool {
		if left--; left >= 0 {
			sum.Write(line)
			_, unwritten = w.Write(line)
		}
		return left >= 0 && unwritten == nil
	})
	return hex.EncodeToString(sum.Sum(nil)), torn, errors.Join(err, unwritten)
}

func writeFile(w io.Writer, f File, content io.Reader) error {
	lines, buffer := json.NewEncoder(w), make([]byte, min(chunkSize, f.Size))
	for left := f.Size; left > 0; left -= chunkSize {
		part := buffer[:min(chunkSize, left)]
		if _, err := io.ReadFull(content, part); err != nil {
			return err
		}
		if err := lines.Encode(chunk{File: f.SHA256, Data: part}); err != nil {
			return err
		}
	}
	return nil
}
