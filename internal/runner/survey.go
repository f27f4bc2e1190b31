package runner

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"time"

	"github.com/sluice-run/sluice/internal/store"
	"github.com/sluice-run/sluice/internal/wire"
)

const (
	// maxSurvey bounds the paths of one survey, in bytes. Only a change far too
	// large to publish reaches it.
	maxSurvey = 4 << 20
	// scanTime bounds a guest's pass over its workspace.
	scanTime = 10 * time.Minute
)

// listing maps each path that differs from the base to its mode and hash.
type listing map[string]string

// survey asks the guest what differs, and returns the paths that are not as at
// the last survey. commit makes this survey the last.
func (s *session) survey(ctx context.Context) (paths []string, commit func() error, err error) {
	file := s.store.LivePath("survey.json")
	before, err := store.ReadJSON[listing](file)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, nil, err
	}
	if s.link == nil {
		return nil, nil, errSilent
	}
	ctx, cancel := context.WithTimeoutCause(ctx, scanTime, errSilent)
	defer cancel()
	now := listing{}
	if err := s.link.Changes(ctx, wire.Changes{}, now.read); err != nil {
		return nil, nil, s.explain(ctx, err)
	}
	for path, state := range now {
		if before[path] != state {
			paths = append(paths, path)
		}
	}
	for path := range before {
		if _, differs := now[path]; !differs {
			paths = append(paths, path)
		}
	}
	if len(paths) == 0 {
		return nil, nil, nil
	}
	slices.Sort(paths)
	return paths, func() error { return store.WriteJSON(file, now) }, nil
}

func (l listing) read(stream io.Reader) error {
	const perEntry = 32
	files := wire.NewFileReader(stream)
	for size := 0; size < maxSurvey; {
		file, err := files.Next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		if file.Size != 0 {
			return fmt.Errorf("%w: content in a list of paths", wire.ErrMalformed)
		}
		path := inert(file.Path)
		l[path] = fmt.Sprintf("%o %x", file.Mode, file.Hash)
		size += len(path) + perEntry
	}
	return nil
}
