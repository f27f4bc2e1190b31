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

	mu       sync.Mutex
	segments int
	file     *os.File // nil until the first record, and after a failed write
	head     task.Head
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
	j.mu.Lock()
	defer j.mu.Unlock()
	if err := j.append(r); err != nil {
		return fmt.Errorf("write the journal: %w", errors.Join(err, j.closeSegment()))
	}
	return nil
}

func (j *Journal) append(r Record) error {
	r.Format, r.Seq, r.Prev, r.Time = Format, j.head.Seq+1, j.head.Hash, time.Now().UTC()
	line, err := json.Marshal(r)
	if err != nil {
		return err
	}
	if j.file == nil {
		path := filepath.Join(j.dir, segmentName(j.segments+1))
		if j.file, err = os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600); err != nil {
			return err
		}
		j.segments++
		if err := store.SyncDir(j.dir); err != nil {
			return err
		}
	}
	if _, err := j.file.Write(append(line, '\n')); err != nil {
		return err
	}
	// The line is whole, so it is part of the chain even if the sync fails, and
	// seen must know what it would know after a restart.
	j.head = task.Head{Seq: r.Seq, Hash: hash(line)}
	err = j.file.Sync()
	j.seen(r)
	return err
}

// Head returns the last record's number and hash.
func (j *Journal) Head() task.Head {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.head
}

// Close ends the current segment. A later Append starts another.
func (j *Journal) Close() error {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.closeSegment()
}

func (j *Journal) closeSegment() error {
	if j.file == nil {
		return nil
	}
	file := j.file
	j.file = nil
	return file.Close()
}

func segmentName(n int) string { return fmt.Sprintf("%06d.jsonl", n) }

func hash(line []byte) string {
	sum := sha256.Sum256(line)
	return hex.EncodeToString(sum[:])
}
