package proc

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"

	"github.com/sluice-run/sluice/internal/flock"
	"github.com/sluice-run/sluice/internal/overlay"
	"github.com/sluice-run/sluice/internal/store"
)

const (
	// firstRange is above every ID that is made from a PID.
	firstRange = 0x72000000
	ranges     = 3072
	// rangesDir has a file for each range that has been given out, which names the
	// process that has it. Every Sluice on the host shares it.
	rangesDir = "/run/sluice-users"
)

// Users returns the first of overlay.IDs user and group IDs, which are the
// folder's process's own for as long as it lives. It needs root.
func (d Dir) Users(ctx context.Context) (int, error) {
	own, err := store.ReadJSON[record](d.path(recordFile))
	if err != nil {
		return 0, err
	}
	if err := os.MkdirAll(rangesDir, 0o700); err != nil {
		return 0, fmt.Errorf("%w; Sluice notes there which users each sandbox has, so make /run writable", err)
	}
	lock, err := flock.File(ctx, filepath.Join(rangesDir, "lock"), flock.Exclusive)
	if err != nil {
		return 0, err
	}
	defer lock.Close()
	for i := range ranges {
		n := (own.PID + i) % ranges
		path := filepath.Join(rangesDir, strconv.Itoa(n))
		holder, _ := store.ReadJSON[identity](path) // without one, the range is free
		if now, err := identify(holder.PID); err != nil || now != holder {
			return firstRange + n*overlay.IDs, store.WriteJSON(path, own.identity)
		}
	}
	return 0, errors.New("every range of users is taken by another sandbox")
}
