package journal

import (
	"bytes"
	"os"
	"path/filepath"

	"github.com/sluice-run/sluice/internal/task"
)

// EndsAt reports whether head is certain to be the last record. It reads only the
// journal's end, so it checks no chain, and says no if that record is very long.
func EndsAt(dir string, head task.Head) bool {
	const most = 16 << 10
	names, err := segments(dir)
	if err != nil || len(names) == 0 {
		return false
	}
	f, err := os.Open(filepath.Join(dir, names[len(names)-1]))
	if err != nil {
		return false
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return false
	}
	tail := make([]byte, min(info.Size(), most))
	if _, err := f.ReadAt(tail, info.Size()-int64(len(tail))); err != nil {
		return false
	}
	tail, whole := bytes.CutSuffix(tail, []byte("\n"))
	return whole && hash(tail[bytes.LastIndexByte(tail, '\n')+1:]) == head.Hash
}
