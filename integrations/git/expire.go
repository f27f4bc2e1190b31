package git

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"
)

// usedFile is touched whenever a mirror is opened.
const usedFile = "sluice-used"

func (m *Mirror) touch() error {
	return os.WriteFile(filepath.Join(m.dir, usedFile), []byte("\n"), 0o600)
}

// Expire removes the mirrors that nothing has used since a time, and counts them.
// From the others it removes what tasks committed before then and never published.
// A mirror that a task is working on is left for the next time.
func Expire(ctx context.Context, opts Options, before time.Time) (removed int, err error) {
	entries, err := os.ReadDir(opts.Dir)
	if errors.Is(err, fs.ErrNotExist) || err == nil && len(entries) == 0 {
		return 0, nil
	} else if err != nil {
		return 0, err
	}
	user, err := findProgram(ctx, opts.Env)
	if err != nil {
		return 0, err
	}
	for _, entry := range entries {
		m := &Mirror{location: entry.Name(), dir: filepath.Join(opts.Dir, entry.Name())}
		m.own = m.inside(user.isolated())
		if !strings.HasSuffix(entry.Name(), ".git") {
			// A crash left it half made, or half removed.
			if info, err := entry.Info(); err == nil && time.Since(info.ModTime()) > 24*time.Hour {
				discard(m.dir)
			}
			continue
		}
		gone, failure := m.expire(ctx, before)
		if err = errors.Join(err, failure); gone {
			removed++
		}
	}
	return removed, err
}

func (m *Mirror) expire(ctx context.Context, before time.Time) (gone bool, err error) {
	unlock, err := m.lock(ctx, "")
	if err != nil {
		return false, err
	}
	defer unlock()
	if bases, err := os.ReadDir(filepath.Join(m.dir, basesDir)); err != nil || len(bases) > 0 {
		return false, err
	}
	used, err := os.Stat(filepath.Join(m.dir, usedFile))
	if errors.Is(err, fs.ErrNotExist) {
		return false, m.touch()
	} else if err != nil {
		return false, err
	}
	if !used.ModTime().Before(before) {
		return false, m.own.run(ctx, nil, nil, "prune", "--expire="+before.UTC().Format(time.RFC3339))
	}
	away := strings.TrimSuffix(m.dir, ".git") + ".gone"
	if err := errors.Join(os.RemoveAll(away), os.Rename(m.dir, away)); err != nil {
		return false, err
	}
	return true, os.RemoveAll(away)
}
