package control

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"time"

	"github.com/sluice-run/sluice/internal/store"
	"github.com/sluice-run/sluice/internal/task"
)

const (
	// batchBytes is about the most that one Update holds of the log.
	batchBytes = 256 << 10
	pollBusy   = 50 * time.Millisecond
	pollQuiet  = 250 * time.Millisecond
	// teardownWait is how long a follower waits for a closed task's live folder to go.
	teardownWait = 15 * time.Second
)

// Watch says what Follow sends.
type Watch struct {
	// Offset is where in the log to begin: 0, or the Offset of an Update.
	Offset int64
	// NoLog leaves the log out.
	NoLog bool
	// Once ends the stream at the present, instead of when the task is over.
	Once bool
}

// Update is one entry of a followed task's stream.
type Update struct {
	Events []task.Event `json:"events,omitempty"`
	// Offset continues the stream after this Update, with nothing lost or repeated.
	Offset int64 `json:"offset"`
	// State is set at first, whenever it has changed, and at the end. It comes
	// after the events that led to it.
	State *task.State `json:"state,omitempty"`
	// End marks the last Update.
	End bool `json:"end,omitempty"`
}

// Follow sends a task's log and changes of state until the task is wholly over:
// its workflow is closed, and its sandbox and secrets are gone. If they outlast
// the workflow by long, the last state has a warning instead.
func (c *Control) Follow(ctx context.Context, id string, watch Watch, send func(Update) error) error {
	record, err := c.record(id)
	if err != nil {
		return err
	}
	if watch.Offset < 0 {
		return Errorf(Invalid, "the offset cannot be negative")
	}
	var grown <-chan struct{}
	if !watch.NoLog {
		var stop func()
		grown, stop = record.WatchLog()
		defer stop()
	}
	var sent task.State
	var closedAt time.Time
	changedAt := time.Now()
	for offset := watch.Offset; ; {
		// The state is read before the log, so the end never overtakes an event.
		state, closed, err := c.describe(ctx, id)
		if err != nil {
			return err
		}
		end := watch.Once
		if closed {
			if closedAt.IsZero() {
				closedAt = time.Now()
			}
			if record.Finished(ctx) {
				end = true
			} else if time.Since(closedAt) > teardownWait {
				end = true
				state.Warnings = append(state.Warnings, fmt.Sprintf(
					"the teardown is not finished, and the server keeps trying; %s says why", c.home.Path(ServerLog)))
			}
		}
		from := offset
		if !watch.NoLog {
			if err := record.Refresh(ctx); err != nil {
				return err
			}
			if offset, err = sendLog(record, offset, send); err != nil {
				return err
			}
		}
		changed := !reflect.DeepEqual(state, sent)
		if changed || end {
			if err := send(Update{Offset: offset, State: &state, End: end}); err != nil || end {
				return err
			}
			sent = state
		}
		if changed || offset != from {
			changedAt = time.Now()
		}
		pause := pollBusy
		if time.Since(changedAt) > 2*time.Second {
			pause = pollQuiet
		}
		from = offset
		if offset, err = relayLog(ctx, record, offset, grown, pause, send); err != nil {
			return err
		}
		if offset != from {
			changedAt = time.Now()
		}
	}
}

// relayLog spends a pause sending the log as it grows, and returns how far it got.
func relayLog(ctx context.Context, record *store.Task, offset int64, grown <-chan struct{}, pause time.Duration, send func(Update) error) (_ int64, err error) {
	for over := time.After(pause); err == nil; {
		select {
		case <-grown:
			offset, err = sendLog(record, offset, send)
		case <-over:
			return offset, nil
		case <-ctx.Done():
			err = ctx.Err()
		}
	}
	return offset, err
}

// ServerLog is the name of the background server's log in the state folder.
const ServerLog = "server.log"

var errBatchFull = errors.New("the batch is full")

// sendLog sends the log from offset to its present end, and returns that.
func sendLog(record *store.Task, offset int64, send func(Update) error) (int64, error) {
	for more := true; more; {
		var events []task.Event
		size := 0
		next, err := record.ReadLog(offset, func(event task.Event) error {
			if size >= batchBytes {
				return errBatchFull
			}
			size += 100 + len(event.Text) + len(event.Data)
			events = append(events, event)
			return nil
		})
		if more = errors.Is(err, errBatchFull); err != nil && !more {
			return offset, fmt.Errorf("read the log of task %s: %w", record.ID(), err)
		}
		if offset = next; len(events) > 0 {
			if err := send(Update{Events: events, Offset: offset}); err != nil {
				return offset, err
			}
		}
	}
	return offset, nil
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(d):
		return nil
	}
}
