package runner

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/sluice-run/sluice/internal/archive"
	"github.com/sluice-run/sluice/internal/journal"
	"github.com/sluice-run/sluice/internal/store"
	"github.com/sluice-run/sluice/internal/task"
	"github.com/sluice-run/sluice/internal/wire"
)

const (
	// transferTime bounds moving one archive into a sandbox, or out of it.
	transferTime = 30 * time.Minute
	// overtime is how long a task may outlast its time limit, to hand over its work.
	// Whatever is left of that, a guest gets lastWord for an answer.
	overtime = 30 * time.Second
	lastWord = 5 * time.Second
)

// inTime bounds a conversation with the guest by most, and by the task's time limit (P10).
func (s *session) inTime(ctx context.Context, most time.Duration) (context.Context, context.CancelFunc) {
	if left := max(lastWord, s.timeLeft()+overtime); left < most {
		return context.WithTimeoutCause(ctx, left, fmt.Errorf("%s; %w", s.over(limitTime).Error(), errSilent))
	}
	return context.WithTimeoutCause(ctx, most, errSilent)
}

func (s *session) timeLeft() time.Duration {
	p := s.book.progress()
	p.stopClock(time.Now())
	return s.file.Limits.Time - p.used - s.book.relatives().time
}

func (s *session) archives() archive.Folder { return archive.Folder(s.store.LivePath(archivesDir)) }

// save stores an archive that takes no more than room on the host, which is asked
// while the guest looks for changes.
func (s *session) save(ctx context.Context, call wire.Save, room func() int64) (blob task.Blob, err error) {
	err = s.link.Save(ctx, call, func(r io.Reader) (err error) {
		blob, err = s.archives().Put(r, archive.Limits{Sent: s.file.Limits.Disk, Stored: room()})
		return err
	})
	return blob, err
}

// checkpoint gives the exit of a turn an archive of what has changed since the last
// one that has one. A task can do without, so only the sandbox's end is an error.
func (s *session) checkpoint(ctx context.Context, exit *journal.Record) error {
	exits := s.book.progress().exits
	if after := s.courseAfter(append(exits[:len(exits):len(exits)], *exit)); exit.Final || after.failed && after.next == nil && !s.file.Publish.OnFailure {
		return nil
	}
	call := wire.Save{ID: len(exits) + 1}
	for number, earlier := range exits {
		if earlier.Archive != nil {
			call.Since = number + 1
		}
	}
	// Its time counts as the task's, so it leaves the other steps most of that.
	most := min(transferTime, max(time.Second, s.timeLeft()/4))
	saving, cancel := context.WithTimeoutCause(ctx, most, errSlow)
	defer cancel()
	blob, err := s.save(saving, call, func() int64 {
		return min(s.file.Limits.Disk-s.diskUse()-store.DiskUse(string(s.archives())), freeSpace(s.sandboxDir())/2)
	})
	sharing, cancel := context.WithTimeoutCause(ctx, most, errSlow)
	defer cancel()
	// It is of use on this host all the same.
	if unshared := errors.Join(s.shareArchive(sharing, blob), s.shareChain(sharing)); unshared != nil {
		s.note("only this host has the checkpoint after this step: " + inert(unshared.Error()))
	}
	switch {
	case err == nil:
		exit.Archive = &blob
	case ctx.Err() != nil || s.link.Ended():
		return s.explain(ctx, err)
	case errors.Is(err, archive.ErrTooLarge):
		s.note("there is no checkpoint after this step: it would not fit in limits.disk")
	default:
		s.note("there is no checkpoint after this step: " + inert(err.Error()))
	}
	return nil
}

var errSlow = errors.New("saving it took too much of the task's time")

// overDisk reports whether the task is over its disk limit, once its archives have made room.
func (s *session) overDisk() bool {
	use, kept := s.diskUse(), store.DiskUse(string(s.archives()))
	if kept > 0 && use+kept > s.file.Limits.Disk && os.RemoveAll(string(s.archives())) == nil {
		s.note("the checkpoints were dropped, to stay within limits.disk")
	}
	return use > s.file.Limits.Disk
}

// unloadable is an archive that a guest could not load.
type unloadable struct {
	blob task.Blob
	error
}

// refill gives a new sandbox what setup left, and then each checkpoint.
func (s *session) refill(ctx context.Context) error {
	p := s.book.progress()
	var chain []task.Blob
	if p.setupArchive != nil {
		chain = append(chain, *p.setupArchive)
	}
	for _, exit := range p.exits {
		if exit.Archive != nil && exit.Archive.Size > 0 {
			chain = append(chain, *exit.Archive)
		}
	}
	ctx, cancel := context.WithTimeoutCause(ctx, transferTime, errSilent)
	defer cancel()
	for i, blob := range chain {
		call := wire.Load{Setup: i == 0 && p.setupArchive != nil, More: i < len(chain)-1}
		err := s.explain(ctx, s.link.Load(ctx, call, func(w io.Writer) error { return s.archives().Copy(w, blob) }))
		if errors.As(err, new(guestFailure)) && blob.Size > 0 {
			return unloadable{blob, task.Permanent(fmt.Errorf("load what was saved: %w", err))}
		}
		if err != nil {
			return err
		}
	}
	if p.losses == 0 {
		return nil
	}
	// The next turn must be blamed for just what it changes.
	commit, err := s.survey(ctx, &journal.Record{})
	if err != nil || commit == nil {
		return err
	}
	return commit()
}
