package evidence

import (
	"bytes"
	"cmp"
	"crypto/ed25519"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"

	"github.com/sluice-run/sluice/internal/journal"
	"github.com/sluice-run/sluice/internal/task"
)

// FaultKind says what is wrong with a record.
type FaultKind string

// The kinds of fault.
const (
	// Unsigned is a statement or an entry that no trusted key signed as it stands.
	Unsigned FaultKind = "unsigned"
	Changed  FaultKind = "changed"
	Dropped  FaultKind = "dropped"
	Added    FaultKind = "added"
	// Reordered is a record that comes later than it should.
	Reordered FaultKind = "reordered"
	CutOff    FaultKind = "cut off"
	// Deleted is a bundle that the ledger lists, and which has not expired.
	Deleted FaultKind = "deleted"
)

// Fault is the first thing that is wrong with a bundle, or one that is with a ledger.
type Fault struct {
	Kind FaultKind `json:"kind"`
	// Record is the number of the journal's record, and Entry of the ledger's, where it is about one.
	Record  int64  `json:"record,omitempty"`
	Entry   int64  `json:"entry,omitempty"`
	Task    string `json:"task,omitempty"`
	Message string `json:"message"`
}

func (f *Fault) Error() string { return f.Message }

func faultf(kind FaultKind, format string, args ...any) *Fault {
	return &Fault{Kind: kind, Message: fmt.Sprintf(format, args...)}
}

// Bundle is a bundle whose statement has been checked.
type Bundle struct {
	Summary
	// Key is the ID of the key that signed it.
	Key string

	// digest is the statement's, by which the ledger knows it.
	digest  string
	digests []byte
}

// Visitor is shown a bundle's parts as they are read. Either may be nil.
type Visitor struct {
	// File returns where a file's content goes, or nil. It is checked only at its end.
	File func(File) io.Writer
	// Record gets each line that is as it was signed, without its newline.
	Record func(line []byte, seq int64) error
}

// Verify reads a bundle to its end. What is wrong with it comes as a *Fault, beside
// the Bundle if the statement holds. It keeps 8 bytes in memory for each record.
func Verify(r io.Reader, trusted []ed25519.PublicKey, visit Visitor) (*Bundle, error) {
	lines := newLines(r)
	b, err := readStatement(lines, trusted)
	if err != nil {
		return nil, err
	}
	return b, b.readRest(lines, visit)
}

func (b *Bundle) readRest(lines *lines, visit Visitor) error {
	var digests bytes.Buffer
	for i, f := range b.Files {
		to := io.Discard
		if visit.File != nil && f.Omitted == "" {
			to = cmp.Or(visit.File(f), to)
		}
		if i == 0 {
			to = io.MultiWriter(to, &digests)
		}
		if err := readFile(lines, f, to); err != nil {
			return err
		}
	}
	b.digests = digests.Bytes()
	if err := b.compare(lines.next, visit.Record); err != nil {
		return err
	}
	if len(b.Faults) > 0 {
		return faultf(Changed, "before the bundle was signed, %s", b.Faults[0])
	}
	return nil
}

func readStatement(lines *lines, trusted []ed25519.PublicKey) (*Bundle, error) {
	line, err := lines.next()
	if errors.Is(err, io.EOF) || errors.Is(err, errCut) && bytes.HasPrefix(line, []byte(`{"payloadType"`)) {
		return nil, faultf(CutOff, "the bundle is cut off before the end of its statement")
	} else if err != nil && !errors.Is(err, errCut) && !errors.Is(err, errLong) {
		return nil, err
	}
	var st statement
	e, err := parseEnvelope(line, statementPayload)
	if err == nil {
		// Only the successions are taken on trust, and they have their own signatures.
		unread := json.Unmarshal(e.Payload, &st)
		if err = e.check(trusted, st.Predicate.Successions); err == nil && st.Predicate.Format > Format {
			return nil, newerError(st.Predicate.Format)
		} else if err == nil && (unread != nil || st.PredicateType != predicateType) {
			err = errors.New("it is not about a task")
		}
	}
	if err != nil {
		return nil, faultf(Unsigned, "the bundle's statement does not hold: %v", err)
	}
	return &Bundle{Summary: st.Predicate, Key: e.Signatures[0].KeyID, digest: e.digest()}, nil
}

func readFile(lines *lines, f File, to io.Writer) error {
	if f.Omitted != "" {
		return nil
	}
	sum, changed := sha256.New(), faultf(Changed, "the file %s in the bundle was changed", f.Name)
	for left := f.Size; left > 0; left -= chunkSize {
		line, err := lines.next()
		switch {
		case errors.Is(err, io.EOF) || errors.Is(err, errCut):
			return &Fault{Kind: CutOff, Record: 1, Message: fmt.Sprintf("the bundle is cut off in the file %s, before record 1", f.Name)}
		case errors.Is(err, errLong):
			return changed
		case err != nil:
			return err
		}
		var c chunk
		if json.Unmarshal(line, &c) != nil {
			return changed
		}
		if again, err := json.Marshal(chunk{File: f.SHA256, Data: c.Data}); err != nil || !bytes.Equal(again, line) {
			return changed
		}
		if _, err := io.MultiWriter(sum, to).Write(c.Data); err != nil {
			return err
		}
	}
	if hex.EncodeToString(sum.Sum(nil)) != f.SHA256 {
		return changed
	}
	return nil
}

// compare checks that next gives the records that were signed, and then io.EOF.
func (b *Bundle) compare(next func() ([]byte, error), each func([]byte, int64) error) error {
	var head task.Head
	for last := b.Journal.Head.Seq; ; {
		seq := head.Seq + 1
		line, err := next()
		switch {
		case errors.Is(err, io.EOF) && head == b.Journal.Head:
			return nil
		case errors.Is(err, io.EOF) && seq > last:
			return recordFault(Changed, last, "record %d is not the one that was signed")
		case errors.Is(err, io.EOF), errors.Is(err, errCut) && seq <= last:
			return recordFault(CutOff, seq, fmt.Sprintf("it is cut off at record %%d of %d", last))
		case err != nil && !errors.Is(err, errCut) && !errors.Is(err, errLong):
			return err
		case seq > last:
			return recordFault(Added, seq, "a record %d was added after the last")
		case b.digestAt(seq) != recordDigest(line):
			return b.diagnose(seq, line, next)
		}
		var link struct {
			Prev string `json:"prev"`
		}
		if json.Unmarshal(line, &link) != nil || link.Prev != head.Hash {
			return recordFault(Changed, seq, "the chain breaks at record %d")
		}
		if head = (task.Head{Seq: seq, Hash: digestOf(line)}); each != nil {
			if err := each(line, seq); err != nil {
				return err
			}
		}
	}
}

func (b *Bundle) digestAt(seq int64) (digest [digestSize]byte) {
	if from := (seq - 1) * digestSize; from < int64(len(b.digests)) {
		copy(digest[:], b.digests[from:])
	}
	return digest
}

// diagnose says what became of record seq, in whose place line stands.
func (b *Bundle) diagnose(seq int64, line []byte, next func() ([]byte, error)) error {
	var other int64
	for n, digest := int64(1), recordDigest(line); n <= b.Journal.Head.Seq && other == 0; n++ {
		if b.digestAt(n) == digest {
			other = n
		}
	}
	comesLater := false
	for later, err := next(); err == nil && !comesLater; later, err = next() {
		comesLater = recordDigest(later) == b.digestAt(seq)
	}
	switch {
	case other > seq && comesLater:
		return recordFault(Reordered, seq, fmt.Sprintf("record %%d was reordered, and comes after record %d", other))
	case other > seq:
		return recordFault(Dropped, seq, "record %d was dropped")
	case comesLater:
		return recordFault(Added, seq, "a record was added before record %d")
	}
	return recordFault(Changed, seq, "record %d is not the one that was signed")
}

func recordFault(kind FaultKind, seq int64, format string) *Fault {
	return &Fault{Kind: kind, Record: seq, Message: journal.ErrChanged.Error() + ": " + fmt.Sprintf(format, seq)}
}

// Compare checks that the journal in dir is the one in a bundle that Verify has passed.
func (b *Bundle) Compare(dir string) error {
	var unread error
	pull, stop := iter.Pull(func(yield func([]byte) bool) {
		_, unread = journal.Lines(dir, func(line []byte) bool { return yield(line[:len(line)-1]) })
	})
	defer stop()
	return b.compare(func() ([]byte, error) {
		if line, more := pull(); more {
			return line, nil
		}
		return nil, cmp.Or(unread, io.EOF)
	}, nil)
}
