package budget

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"sync"
	"time"

	"github.com/sluice-run/sluice/internal/bucket"
	"github.com/sluice-run/sluice/internal/task"
)

// format is the version of a day's file.
const format = 1

// storeTime bounds reading or writing one.
const storeTime = 20 * time.Second

// account is one repository's use.
type account struct {
	repo, key string
	objects   bucket.Bucket

	mu    sync.Mutex
	holds map[*Hold]bool
	// settled is closed and replaced when a hold ends.
	settled chan struct{}
}

// day is what a repository's tasks have been charged on its latest day.
type day struct {
	Format int        `json:"format"`
	Repo   string     `json:"repo"`
	Date   string     `json:"date"`
	Spent  task.Spend `json:"spent"`

	// version is that of the stored day when this was read.
	version bucket.Version
}

func (k *Keeper) account(repo string) *account {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.repos[repo] == nil {
		key := fmt.Sprintf("budgets/%x.json", sha256.Sum256([]byte(repo)))
		k.repos[repo] = &account{repo: repo, key: key, objects: k.objects, holds: map[*Hold]bool{}, settled: make(chan struct{})}
	}
	return k.repos[repo]
}

// busy reports whether a call is under way: of the task, or with anyTask, of any.
func (a *account) busy(id string, anyTask bool) bool {
	for hold := range a.holds {
		if anyTask || hold.task == id {
			return true
		}
	}
	return false
}

// load returns the given day, or a later one if the clock has been there already.
func (a *account) load(date string) (day, error) {
	ctx, cancel := context.WithTimeout(context.Background(), storeTime)
	defer cancel()
	d, version, err := bucket.ReadJSON[day](ctx, a.objects, a.key)
	switch {
	case err != nil && !errors.Is(err, fs.ErrNotExist):
		return d, fmt.Errorf("read the repository's budget for the day: %w", err)
	case d.Format > format:
		return d, fmt.Errorf("%s was written by a newer Sluice; upgrade this one", a.key)
	case d.Date < date:
		d = day{Format: format, Repo: a.repo, Date: date}
	}
	d.version = version
	return d, nil
}

// charge returns bucket.ErrConflict if another machine has charged the day since it was read.
func (a *account) charge(d day, amount task.Spend) error {
	ctx, cancel := context.WithTimeout(context.Background(), storeTime)
	defer cancel()
	d.Spent = d.Spent.Plus(amount)
	_, err := bucket.SwapJSON(ctx, a.objects, a.key, d.version, d)
	return err
}

// add charges a day, unless that is over.
func (a *account) add(date string, amount task.Spend) error {
	for {
		d, err := a.load(date)
		if err != nil || d.Date != date {
			return err
		}
		if err := a.charge(d, amount); !errors.Is(err, bucket.ErrConflict) {
			return err
		}
	}
}
