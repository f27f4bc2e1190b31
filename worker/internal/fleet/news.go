package fleet

import (
	"context"
	"errors"
	"path"
	"strings"
	"time"
)

// The couriers are on the servers, and the stages on the workers. A worker leaves an
// empty object for each task that has moved on, and one server takes it.
const (
	newsDir   = "news"
	newsPause = time.Second
)

// Poke has a server look at a task. It does not block.
func (f *Fleet) Poke(id string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.news[id] = true
}

func (f *Fleet) sendNews(ctx context.Context) (err error) {
	f.mu.Lock()
	news := f.news
	f.news = map[string]bool{}
	f.mu.Unlock()
	for id := range news {
		if err == nil {
			err = f.Home.Objects().Put(ctx, path.Join(newsDir, id), strings.NewReader(""))
		}
		if err != nil {
			f.Poke(id)
		}
	}
	return err
}

// newsReader returns the work that pokes the courier. A machine that is lost takes
// with it what it knew, so then every task is looked at.
func (f *Fleet) newsReader() func(context.Context) error {
	losses := 0
	return func(ctx context.Context) error {
		if now := f.member.Losses(); now != losses {
			if err := f.Courier.CatchUp(ctx); err != nil {
				return err
			}
			losses = now
		}
		if f.draining.Load() {
			return nil
		}
		entries, err := f.Home.Objects().List(ctx, newsDir, "")
		for _, entry := range entries {
			// In this order, news that comes meanwhile is not lost.
			err = errors.Join(err, f.Home.Objects().Delete(ctx, entry.Key))
			f.Courier.Poke(path.Base(entry.Key))
		}
		return err
	}
}
