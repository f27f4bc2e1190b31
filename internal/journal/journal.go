// Package journal is a task's hash-chained record (P9).
//
// A journal is a folder of numbered segments, each written by one Journal and
// never touched again. A segment has one JSON record a line. Each record holds
// the SHA-256 of the line before it, across segments, so a head that is kept
// elsewhere vouches for everything up to it. A last line with no newline was
// torn by a crash or a full disk: its action never happened, and the next
// segment chains to the line before it.
package journal

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/sluice-run/sluice/internal/store"
	"github.com/sluice-run/sluice/internal/task"
)

// Journal appends records. It is safe for concurrent use.
type Journal struct {
	dir  string
	seen func(Record)

	// turn is held for a sync, and is taken before mu.
	turn sync.Mutex

	mu       sync.Mutex
	segments int
	segment  *segment // nil until the first record, and after a failure
	head     task.Head
	// latest has the last record that was written.
	latest *Batch
}

// segment is one that is being written.
type segment struct {
	file file
	// ended fails each batch that was not yet synced: a disk reports a failure only once.
	ended error
}

type file interface {
	io.WriteCloser
	Sync() error
}

// Open checks the journal in dir and returns a writer that continues it. seen
// is called with each record that is there, and then with each that is added.
func Open(dir string, seen func(Record)) (*Journal, error) {
	head, err := Read(dir, func(r Record, _ task.Head) error {
		seen(r)
		return nil
	})
	if err != nil {
		return nil, err
	}
	names, err := segments(dir)
	if err != nil {
		return nil, err
	}
	return &Journal{dir: dir, seen: seen, segments: len(names), head: head}, nil
}

// Append returns once the record is on disk. If it fails, the caller must not
// do what the record says.
func (j *Journal) Append(r Record) error {
	batch, err := j.Write(r)
	if err != nil {
		return err
	}
	return batch.Sync()
}

// Write adds a record that outlasts this process, and outlasts the machine once its
// batch is synced. Until then, the caller must not do what the record says.
func (j *Journal) Write(r Record) (*Batch, error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if err := j.write(r); err != nil {
		return nil, fmt.Errorf("write the journal: %w", errors.Join(err, j.endSegment(err)))
	}
	if b := j.latest; b == nil || b.begun || b.segment != j.segment {
		j.latest = newBatch(j)
	}
	return j.latest, nil
}

func (j *Journal) write(r Record) error {
	r.Format, r.Seq, r.Prev, r.Time = Format, j.head.Seq+1, j.head.Hash, time.Now().UTC()
	line, err := json.Marshal(&r)
	if err != nil {
		return err
	}
	if j.segment == nil {
		if err := j.beginSegment(); err != nil {
			return err
		}
	}
	if _, err := j.segment.file.Write(append(line, '\n')); err != nil {
		return err
	}
	// The line is whole, so it is part of the chain even if its sync fails, and
	// seen must know what it would know after a restart.
	j.head = task.Head{Seq: r.Seq, Hash: hash(line)}
	j.seen(r)
	return nil
}

func (j *Journal) beginSegment() error {
	// The last writer may have died before a sync, and the chain must have no gap.
	if j.segments > 0 {
		last, err := os.Open(filepath.Join(j.dir, segmentName(j.segments)))
		if err != nil {
			return err
		}
		if err := errors.Join(last.Sync(), last.Close()); err != nil {
			return err
		}
	}
	f, err := os.OpenFile(filepath.Join(j.dir, segmentName(j.segments+1)), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	j.segments, j.segment = j.segments+1, &segment{file: f}
	return store.SyncDir(j.dir)
}

// Head returns the last record's number and hash. It first syncs that record, since a
// head that is kept elsewhere vouches for it.
func (j *Journal) Head() task.Head {
	j.mu.Lock()
	head, latest := j.head, j.latest
	j.mu.Unlock()
	if latest != nil {
		_ = latest.Sync() // its records are in the chain regardless
	}
	return head
}

// Close syncs and ends the current segment. A later Append starts another.
func (j *Journal) Close() error {
	j.Head()
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.endSegment(os.ErrClosed)
}

func (j *Journal) endSegment(cause error) error {
	s := j.segment
	if s == nil {
		return nil
	}
	j.segment, s.ended = nil, cause
	return s.file.Close()
}

func segmentName(n int) string { return fmt.Sprintf("%06d.jsonl", n) }

func hash(line []byte) string {
	sum := sha256.Sum256(line)
	return hex.EncodeToString(sum[:])
}
