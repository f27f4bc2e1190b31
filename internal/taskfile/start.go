package taskfile

import (
	"encoding/json"

	"github.com/sluice-run/sluice/internal/task"
)

// OfStart returns the file that a started task runs. For a sub-task that is its root's,
// as each task above it has narrowed it. read returns one of the task's blobs.
func OfStart(start task.Start, read func(task.Blob) ([]byte, error)) (*File, error) {
	text, err := read(start.File)
	if err != nil {
		return nil, err
	}
	file, err := Parse(start.FileName, text)
	if err != nil {
		return nil, task.Permanent(err)
	}
	if start.Shell != nil {
		file.ForShell()
	}
	for i, link := range start.Lineage {
		if text, err = read(link.Request); err != nil {
			return nil, err
		}
		var request SubTask
		if err := json.Unmarshal(text, &request); err != nil {
			return nil, task.Permanent(err)
		}
		id := start.ID
		if i+1 < len(start.Lineage) {
			id = start.Lineage[i+1].Task
		}
		if link.Shell {
			file.ForShell()
		}
		if file, err = file.Delegate(file.Index(link.Step), task.SubTaskStep(id), request); err != nil {
			return nil, task.Permanent(err)
		}
	}
	return file, nil
}
