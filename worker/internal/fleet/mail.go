package fleet

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"time"

	"github.com/sluice-run/sluice/internal/approval"
	"github.com/sluice-run/sluice/internal/store"
	"github.com/sluice-run/sluice/internal/task"
)

// Only its holder writes a task's journal, so a server leaves in the bucket the answers
// that close no ask, and the holder takes them from there.
const (
	mailDir    = "mail"
	mailFormat = 1
	// voteWait is how long a vote has to be recorded, which may take a new host.
	voteWait = 90 * time.Second
)

type letter struct {
	Format  int                         `json:"format"`
	Vote    *task.Signed[task.Decision] `json:"vote,omitempty"`
	Attempt approval.Attempt            `json:"attempt,omitzero"`
	Refusal string                      `json:"refusal,omitempty"`
}

func (f *Fleet) post(ctx context.Context, id string, l letter) (key string, err error) {
	l.Format, key = mailFormat, path.Join(mailDir, id, fmt.Sprint(time.Now().UnixNano(), "-", rand.Text()[:8]))
	return key, store.Save(ctx, f.Home, key, l)
}

// RecordVote returns once the task's host has seen to the vote.
func (f *Fleet) RecordVote(id string, vote task.Signed[task.Decision]) error {
	ctx, cancel := context.WithTimeout(context.Background(), voteWait)
	defer cancel()
	key, err := f.post(ctx, id, letter{Vote: &vote})
	for err == nil {
		time.Sleep(newsPause / 5)
		_, err = store.Load[letter](ctx, f.Home, key)
	}
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return fmt.Errorf("no worker has recorded the vote: %w", err)
}

// RecordAttempt does not wait for the task's host.
func (f *Fleet) RecordAttempt(id string, attempt approval.Attempt, refusal string) error {
	ctx := context.Background()
	t, err := f.Home.Task(id)
	if err != nil || t.Finished(ctx) {
		return err
	}
	attempt.Reason = "" // it may be over its limit, and is not recorded
	_, err = f.post(ctx, id, letter{Attempt: attempt, Refusal: refusal})
	return err
}

func (f *Fleet) takeMail(ctx context.Context) error {
	entries, err := f.Home.Objects().List(ctx, mailDir, "")
	for _, entry := range entries {
		err = errors.Join(err, f.deliver(ctx, entry.Key))
	}
	return err
}

func (f *Fleet) deliver(ctx context.Context, key string) error {
	t, err := f.Home.Task(path.Base(path.Dir(key)))
	if err != nil || t.Finished(ctx) {
		return f.Home.Objects().Delete(ctx, key)
	}
	if err := f.adopt(ctx, t, true); err != nil || t.Held() != nil {
		return err
	}
	l, err := store.Load[letter](ctx, f.Home, key)
	switch {
	case err != nil:
	case l.Format > mailFormat:
		err = fmt.Errorf("%s has format %d and this Sluice reads %d; upgrade Sluice", key, l.Format, mailFormat)
	case l.Vote != nil:
		err = f.Runner.RecordVote(t.ID(), *l.Vote)
	default:
		err = f.Runner.RecordAttempt(t.ID(), l.Attempt, l.Refusal)
	}
	if err != nil && !task.IsPermanent(err) {
		return err
	}
	return f.Home.Objects().Delete(ctx, key)
}
