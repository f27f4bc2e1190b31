package lease

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"

	"github.com/sluice-run/sluice/internal/store"
	"github.com/sluice-run/sluice/internal/task"
)

// Live is a lease whose secret may be good.
type Live struct {
	Task string `json:"task"`
	task.Lease
	// Failure says why revoking it has not yet succeeded.
	Failure string `json:"failure,omitempty"`
}

func read(t *store.Task) ([]entry, error) {
	entries, err := store.ReadJSON[[]entry](t.LivePath(store.LeasesFile))
	if errors.Is(err, fs.ErrNotExist) {
		err = nil
	}
	return entries, err
}

// List returns the live leases of every task in a state folder. It opens no secret.
func List(home *store.Home) ([]Live, error) {
	tasks, err := home.Live()
	all, unread := list(tasks, read)
	return all, errors.Join(err, unread)
}

// ListAll is List for all the machines of a cluster together.
func ListAll(ctx context.Context, home *store.Home) ([]Live, error) {
	tasks, err := home.WithSecrets(ctx)
	all, unread := list(tasks, func(t *store.Task) (entries []entry, err error) {
		data, err := t.Leases(ctx)
		if err == nil {
			err = json.Unmarshal(data, &entries)
		} else if errors.Is(err, fs.ErrNotExist) {
			err = nil
		}
		if err != nil {
			return nil, fmt.Errorf("the leases of task %s: %w", t.ID(), err)
		}
		return entries, nil
	})
	return all, errors.Join(err, unread)
}

func list(tasks []*store.Task, read func(*store.Task) ([]entry, error)) (all []Live, err error) {
	all = []Live{}
	for _, t := range tasks {
		entries, unread := read(t)
		err = errors.Join(err, unread)
		for _, e := range entries {
			if e.open() {
				all = append(all, Live{Task: t.ID(), Lease: e.Lease, Failure: e.Failure})
			}
		}
	}
	return all, err
}
