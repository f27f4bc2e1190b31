package journal

import (
	"github.com/sluice-run/sluice/internal/store"
	"github.com/sluice-run/sluice/internal/task"
)

// ReadFamily reads a task's journal, and then that of each sub-task below it that has ended.
func ReadFamily(id string, find func(id string) (*store.Task, error), each func(Record, task.Head) error) error {
	t, err := find(id)
	if err != nil {
		return err
	}
	var below []string
	_, err = Read(t.JournalDir(), func(r Record, head task.Head) error {
		if r.Kind == KindResult && r.SubTask.Result.Journal.Seq > 0 {
			below = append(below, r.SubTask.ID)
		}
		return each(r, head)
	})
	for _, id := range below {
		if err == nil {
			err = ReadFamily(id, find, each)
		}
	}
	return err
}
