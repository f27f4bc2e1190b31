package slack

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/slack-go/slack"

	"github.com/sluice-run/sluice/internal/store"
)

const (
	heardFormat = 1
	// catchUpPause is how often the channel is read for mentions that did not arrive, and
	// overlap how far each reading goes back into the last. Older than horizon, none counts.
	catchUpPause = 5 * time.Minute
	overlap      = 10 * time.Minute
	horizon      = 24 * time.Hour
)

// heard is which mentions have been handled.
type heard struct {
	home *store.Home

	mu     sync.Mutex
	stored heardFile
	// tried holds those that have failed, or are being handled if true.
	tried map[string]bool
}

type heardFile struct {
	Format int `json:"format"`
	// Since is the time before which no mention counts. Done holds the timestamps after it.
	Since time.Time       `json:"since"`
	Done  map[string]bool `json:"done"`
}

const heardKey = "slack.json"

func openHeard(ctx context.Context, home *store.Home) (*heard, error) {
	h := &heard{home: home, tried: map[string]bool{}}
	_, err := h.advance(ctx, time.Time{})
	return h, err
}

// lock keeps other servers out, takes the mutex, and reads what is stored.
func (h *heard) lock(ctx context.Context) (held context.Context, unlock func(), err error) {
	held, release, err := h.home.Lock(ctx, heardKey)
	if err != nil {
		return nil, nil, err
	}
	h.mu.Lock()
	unlock = func() { h.mu.Unlock(); release() }
	stored, err := store.Load[heardFile](held, h.home, heardKey)
	if errors.Is(err, fs.ErrNotExist) {
		stored = heardFile{Format: heardFormat, Since: time.Now().Add(-time.Minute)}
		err = store.Save(held, h.home, heardKey, stored)
	}
	if stored.Format > heardFormat {
		err = fmt.Errorf("%s has format %d and this Sluice reads %d; upgrade Sluice", heardKey, stored.Format, heardFormat)
	}
	if err != nil {
		unlock()
		return nil, nil, err
	}
	if h.stored = stored; stored.Done == nil {
		h.stored.Done = map[string]bool{}
	}
	return held, unlock, nil
}

// once calls handle for a message that has not been settled, and reports whether it now is.
func (h *heard) once(ctx context.Context, ts string, handle func(first bool) (settled bool)) (bool, error) {
	ctx, unlock, err := h.lock(ctx)
	if err != nil {
		return false, err
	}
	defer unlock()
	busy, tried := h.tried[ts]
	if busy || h.stored.Done[ts] || timeOf(ts).Before(h.stored.Since) {
		return !busy, nil
	}
	h.tried[ts] = true
	h.mu.Unlock()
	settled := handle(!tried)
	h.mu.Lock()
	if h.tried[ts] = false; !settled {
		return false, nil
	}
	h.stored.Done[ts] = true
	return true, store.Save(ctx, h.home, heardKey, h.stored)
}

// advance lets nothing before a time count, and returns the time that then applies.
func (h *heard) advance(ctx context.Context, to time.Time) (time.Time, error) {
	ctx, unlock, err := h.lock(ctx)
	if err != nil {
		return to, err
	}
	defer unlock()
	if !to.After(h.stored.Since) {
		return h.stored.Since, nil
	}
	h.stored.Since = to
	for _, set := range []map[string]bool{h.stored.Done, h.tried} {
		maps.DeleteFunc(set, func(ts string, _ bool) bool { return timeOf(ts).Before(to) })
	}
	return to, store.Save(ctx, h.home, heardKey, h.stored)
}

func (a *app) keepUp(ctx context.Context) {
	for pause := leastPause; ctx.Err() == nil; pause = min(2*pause, catchUpPause) {
		settled, err := a.catchUp(ctx, a.orders.Load())
		if err != nil && ctx.Err() == nil {
			a.service.logger.Warn("missed mentions in Slack are not caught up; trying again", "error", err)
		}
		if settled && err == nil {
			pause = leastPause
			sleep(ctx, catchUpPause)
		}
		sleep(ctx, pause)
	}
}

// catchUp handles the mentions in the channel itself. Slack lists no replies there.
func (a *app) catchUp(ctx context.Context, o *orders) (settled bool, err error) {
	began := time.Now()
	since, err := o.heard.advance(ctx, began.Add(-horizon))
	if err != nil {
		return false, err
	}
	var messages []slack.Message
	c, cursor := &channel{app: a, id: o.channel}, ""
	for range maxPages {
		err := a.insist(ctx, "read the channel", func(s *session) error {
			page, next, err := c.page(ctx, s, "", strconv.FormatInt(since.Unix(), 10), cursor)
			if err == nil {
				messages, cursor = append(messages, page...), next
			}
			return err
		})
		if err != nil {
			return false, err
		}
		if cursor == "" {
			break
		}
	}
	settled = true
	for _, m := range slices.Backward(messages) {
		limited, cancel := context.WithTimeout(ctx, answerTime)
		m.Channel, m.ThreadTimestamp = o.channel, ""
		settled = a.mention(limited, o, m.Msg) && settled
		cancel()
	}
	if settled {
		_, err = o.heard.advance(ctx, began.Add(-overlap))
	}
	return settled, err
}
