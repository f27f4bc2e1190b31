package git

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
)

// Release is Mirror.Release in whichever mirror keeps something for the task id.
func Release(ctx context.Context, opts Options, id string) error {
	if err := checkID(id); err != nil {
		return err
	}
	entries, err := os.ReadDir(opts.Dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	for _, entry := range entries {
		m := &Mirror{location: entry.Name(), dir: filepath.Join(opts.Dir, entry.Name())}
		_, noBase := os.Stat(filepath.Join(m.dir, basesDir, id))
		if _, noRefs := os.Stat(filepath.Join(m.dir, taskRefs(id))); noBase != nil && noRefs != nil {
			continue
		}
		user, failure := findProgram(ctx, opts.Env)
		if failure == nil {
			m.own = m.inside(user.isolated())
			failure = m.Release(ctx, id)
		}
		err = errors.Join(err, failure)
	}
	return err
}
