package store

import (
	"bufio"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"os"
	"sync"
	"time"

	"github.com/sluice-run/sluice/internal/task"
)

// Log appends to a task's log, which is one JSON event a line.
type Log struct {
	task *Task

	mu sync.Mutex
	// torn says that the file may end in half a line.
	torn bool
}

// Log returns the task's log. A task has one writer at a time.
func (t *Task) Log() *Log { return &Log{task: t, torn: true} }

// Append adds an event, stamped with the time.
func (l *Log) Append(event task.Event) error {
	event.Time = time.Now().UTC()
	line, err := json.Marshal(event)
	if err != nil {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	// In a cluster, a copy of the log is only ever what the bucket has.
	if l.task.home.shared != nil && !l.task.working() {
		return task.ErrMoved
	}
	defer l.task.FlushSoon()
	defer l.task.logGrew()
	f, err := os.OpenFile(l.task.Path(logFile), os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	if l.torn {
		line = append([]byte{'\n'}, line...)
	}
	_, err = f.Write(append(line, '\n'))
	l.torn = err != nil
	return errors.Join(err, f.Close())
}

// LogSize returns the offset of the log's end.
func (t *Task) LogSize() (int64, error) {
	info, err := os.Stat(t.Path(logFile))
	if errors.Is(err, fs.ErrNotExist) {
		return 0, nil
	} else if err != nil {
		return 0, err
	}
	return info.Size(), nil
}

// ReadLog calls each for every event from byte offset from, and returns the
// offset to go on from. It passes over a line that a crash tore, and stops
// before one that is still being written.
func (t *Task) ReadLog(from int64, each func(task.Event) error) (next int64, err error) {
	f, err := os.Open(t.Path(logFile))
	if errors.Is(err, fs.ErrNotExist) {
		return from, nil
	}
	if err != nil {
		return from, err
	}
	defer f.Close()
	if _, err := f.Seek(from, io.SeekStart); err != nil {
		return from, err
	}
	lines := bufio.NewReaderSize(f, 64<<10)
	for {
		line, err := lines.ReadBytes('\n')
		if errors.Is(err, io.EOF) {
			return from, nil
		}
		if err != nil {
			return from, err
		}
		var event task.Event
		if json.Unmarshal(line, &event) == nil {
			if err := each(event); err != nil {
				return from, err
			}
		}
		from += int64(len(line))
	}
}
