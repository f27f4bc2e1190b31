package journal

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/sluice-run/sluice/internal/task"
)

// ErrChanged means that a journal is not as it was written.
var ErrChanged = errors.New("the journal was changed")

// Read calls each for every record and its head, checking the chain as it goes.
func Read(dir string, each func(Record, task.Head) error) (task.Head, error) {
	var head task.Head
	names, err := segments(dir)
	if err != nil {
		return head, err
	}
	for _, name := range names {
		if head, err = readSegment(filepath.Join(dir, name), head, each); err != nil {
			break
		}
	}
	return head, err
}

// Verify checks the chain, and that it passes through heads that were kept
// elsewhere. Only those show a cut-off tail, or a chain that was written anew.
func Verify(dir string, heads []task.Head) (task.Head, error) {
	want := map[int64][]string{}
	for _, head := range heads {
		want[head.Seq] = append(want[head.Seq], head.Hash)
	}
	last, err := Read(dir, func(_ Record, head task.Head) error {
		for _, hash := range want[head.Seq] {
			if hash != head.Hash {
				return fmt.Errorf("%w: record %d does not have the hash in the workflow history", ErrChanged, head.Seq)
			}
		}
		return nil
	})
	if err != nil {
		return last, err
	}
	for _, head := range heads {
		if head.Seq > last.Seq {
			return last, fmt.Errorf("%w: it ends at record %d, and the workflow history knows record %d", ErrChanged, last.Seq, head.Seq)
		}
	}
	return last, nil
}

func segments(dir string) ([]string, error) {
	entries, err := os.ReadDir(dir)
	var names []string
	for _, entry := range entries {
		if strings.HasSuffix(entry.Name(), ".jsonl") {
			names = append(names, entry.Name())
		}
	}
	return names, err
}

func readSegment(path string, head task.Head, each func(Record, task.Head) error) (task.Head, error) {
	f, err := os.Open(path)
	if err != nil {
		return head, err
	}
	defer f.Close()
	lines := bufio.NewReader(f)
	for {
		line, err := lines.ReadBytes('\n')
		if errors.Is(err, io.EOF) {
			return head, nil
		}
		if err != nil {
			return head, err
		}
		var r Record
		if err := json.Unmarshal(line, &r); err != nil {
			return head, fmt.Errorf("%w: record %d cannot be read", ErrChanged, head.Seq+1)
		}
		if r.Format > Format {
			return head, fmt.Errorf("the journal has format %d and this Sluice reads %d; upgrade Sluice", r.Format, Format)
		}
		if r.Seq != head.Seq+1 || r.Prev != head.Hash {
			return head, fmt.Errorf("%w: the chain breaks between records %d and %d", ErrChanged, head.Seq, r.Seq)
		}
		head = task.Head{Seq: r.Seq, Hash: hash(line[:len(line)-1])}
		if err := each(r, head); err != nil {
			return head, err
		}
	}
}
