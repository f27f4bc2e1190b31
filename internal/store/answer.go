package store

import (
	"context"

	"github.com/sluice-run/sluice/internal/task"
)

// Answer is what a task's host found of its answer when it checked the change. A
// workflow's state says the same, but whoever can write to Temporal can change that.
type Answer struct {
	Blob task.Blob `json:"blob"`
	// Sensitive is as in task.State.
	Sensitive bool `json:"sensitive,omitempty"`
	// Complete says that the steps succeeded, and left nothing to publish.
	Complete bool `json:"complete,omitempty"`
}

func (t *Task) answerKey() string { return t.key("tasks", "answer.json") }

// KeepAnswer stores it in the task's record.
func (t *Task) KeepAnswer(answer Answer) error {
	if err := t.Held(); err != nil {
		return err
	}
	return Save(context.Background(), t.home, t.answerKey(), answer)
}

// Answer returns what KeepAnswer stored. The error is fs.ErrNotExist if there is none.
func (t *Task) Answer(ctx context.Context) (Answer, error) {
	return Load[Answer](ctx, t.home, t.answerKey())
}
