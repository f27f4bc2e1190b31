package gate

import (
	"context"
	"encoding/binary"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"sync/atomic"

	"github.com/sluice-run/sluice/internal/store"
	"github.com/sluice-run/sluice/internal/wire"
)

// maxDrain bounds what the answers of one link may put in the spool.
const maxDrain = 256 << 20

// sealFile says that the step's gates all drained: every request that they took and the
// guest had not finished is in the spool or held.
const sealFile = "sealed"

// spool keeps answers between links. A file is named by its exchange, and holds
// the offset at which it starts, then the answer as the guest reads it.
type spool struct {
	dir string
	// whole says that a request that is unknown was never sent. After a crash it
	// is false until the step ends, however many gates drain well in between: the
	// guest need not have brought a lost request to any of them.
	whole atomic.Bool
	saved atomic.Int64

	mu       sync.Mutex
	failures error
}

func openSpool(dir string) (*spool, error) {
	s := &spool{dir: dir}
	if _, err := os.Stat(dir); errors.Is(err, fs.ErrNotExist) {
		s.whole.Store(true) // there was no gate before
		if err := os.MkdirAll(dir, 0o700); err != nil {
			return nil, err
		}
		return s, store.SyncDir(filepath.Dir(dir))
	}
	err := os.Remove(filepath.Join(dir, sealFile))
	if errors.Is(err, fs.ErrNotExist) {
		return s, nil
	}
	s.whole.Store(true)
	return s, errors.Join(err, store.SyncDir(dir))
}

func (s *spool) path(exchange uint64) string {
	return filepath.Join(s.dir, strconv.FormatUint(exchange, 10))
}

// save writes what the guest may not have of an answer, to its end. It calls
// cut to have the answer ended early.
func (s *spool) save(exchange uint64, answer *wire.Tape, cut func()) {
	err := store.WriteStream(s.path(exchange), func(w io.Writer) error {
		from := answer.Rewind()
		if err := binary.Write(w, binary.BigEndian, from); err != nil {
			return err
		}
		return answer.Play(context.Background(), meter{w, &s.saved, cut}, from)
	})
	s.mu.Lock()
	defer s.mu.Unlock()
	s.failures = errors.Join(s.failures, err)
}

type meter struct {
	w     io.Writer
	total *atomic.Int64
	cut   func()
}

func (m meter) Write(p []byte) (int, error) {
	if m.total.Add(int64(len(p))) > maxDrain {
		m.cut()
	}
	return m.w.Write(p)
}

func (s *spool) seal() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.failures != nil || !s.whole.Load() {
		return s.failures
	}
	return store.WriteFile(filepath.Join(s.dir, sealFile), nil)
}

// replay sends a spooled answer from the request's offset, if there is one.
func (s *spool) replay(stream io.Writer, request wire.Request) bool {
	f, err := os.Open(s.path(request.Exchange))
	if err != nil {
		return false
	}
	defer f.Close()
	var from int64
	if binary.Read(f, binary.BigEndian, &from) != nil || request.Offset < from {
		return false
	}
	if _, err := f.Seek(request.Offset-from, io.SeekCurrent); err != nil {
		return false
	}
	if wire.Send(stream, wire.Attached{}) == nil {
		_, _ = io.Copy(stream, f) // the guest sees where it ends
	}
	return true
}

// remove and clear only free room early: the spool goes with its task.
func (s *spool) remove(exchange uint64) { _ = os.Remove(s.path(exchange)) }

func (s *spool) clear() {
	s.whole.Store(true)
	entries, _ := os.ReadDir(s.dir)
	for _, entry := range entries {
		_ = os.Remove(filepath.Join(s.dir, entry.Name()))
	}
}
