package journal

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/sluice-run/sluice/internal/task"
)

// ErrChanged means that a journal is not as it was written.
var ErrChanged = errors.New("the journal was changed")

// Read calls each for every record and its head, checking the chain as it goes.
func Read(dir string, each func(Record, task.Head) error) (task.Head, error) {
	end, err := ReadFrom(dir, Cursor{}, func(r Record, at Cursor) error { return each(r, at.Head) })
	return end.Head, err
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
