package runner

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"

	"github.com/sluice-run/sluice/internal/journal"
	"github.com/sluice-run/sluice/internal/store"
	"github.com/sluice-run/sluice/internal/task"
)

var errOrphaned = task.Permanent(errors.New("its parent does not wait for it, or has ended"))

// estate is what a sub-task takes over from its parent.
type estate struct {
	parent *session
	progress
	read []string
}

// estateOf fails unless a start's parent is on this host, and waits for that sub-task.
func (r *Runner) estateOf(start task.Start) (e estate, err error) {
	err = r.withBook(start.Parent(), func(s *session) error {
		if t := s.book.subTasks.withID(start.ID); t == nil || !t.open() {
			return errOrphaned
		}
		e = estate{parent: s, progress: s.book.known, read: s.book.read.lines()}
		return nil
	})
	if errors.Is(err, errEnded) {
		err = errOrphaned
	}
	return e, err
}

// adopt makes the folders of a sub-task that has not begun, from its parent's.
func (r *Runner) adopt(id string, signed task.Signed[task.Start]) error {
	start, err := signed.Verify(r.home.PublicKeys()...)
	if err != nil || start.ID != id || !start.Delegated() {
		return nil //nolint:nilerr // planning refuses a bad start, as it does for any task
	}
	e, err := r.estateOf(start)
	if err != nil {
		return err
	}
	b, err := readBook(r.home, id)
	if err != nil || b.known.start != nil || b.known.ending != nil {
		return err
	}
	origin, err := e.parent.store.Origin()
	if err == nil {
		err = b.store.Create(origin)
	}
	blobs := append(slices.Collect(maps.Values(start.Context)), start.File)
	for _, link := range start.Lineage {
		blobs = append(blobs, link.Request)
	}
	for _, blob := range blobs {
		if err == nil {
			err = copyBlob(e.parent.store, b.store, blob)
		}
	}
	return err
}

func copyBlob(from, to *store.Task, blob task.Blob) error {
	if blob == (task.Blob{}) {
		return nil
	}
	content, err := from.Open(blob)
	if err != nil {
		return err
	}
	defer content.Close()
	_, err = to.Put(content)
	return err
}

// inherit gives a sub-task its parent's marks, the very images and tools that it has, and
// what its setup left. Its own base is a guest's work, and vouches for none of these.
func (s *session) inherit() error {
	own := s.book.progress()
	if !s.start.Delegated() || own.inherited {
		return nil
	}
	e, err := s.runner.estateOf(s.start)
	if err == nil {
		err = s.mark(e.marks)
	}
	parent := "task " + s.start.Parent()
	take := func(record journal.Record, blob task.Blob) {
		if err == nil {
			err = copyBlob(e.parent.store, s.store, blob)
		}
		if record.Reason = parent + " has it"; err == nil {
			err = s.book.record(record)
		}
	}
	if e.image != nil {
		take(journal.Record{Kind: journal.KindImage, Image: e.image}, task.Blob{})
	}
	for _, image := range e.services {
		if own.serviceImage(image.Service) == nil {
			take(journal.Record{Kind: journal.KindImage, Image: &image}, task.Blob{})
		}
	}
	for _, module := range e.modules {
		take(journal.Record{Kind: journal.KindModule, Action: "offer the tool " + module.Tool, Module: &module}, module.Code)
	}
	for _, pin := range e.pins {
		take(journal.Record{Kind: journal.KindMCP, Action: "trust the tools of " + pin.Server, Pin: &pin}, pin.Listing)
	}
	// If the parent has dropped that to stay within its disk, setup runs again.
	if err == nil && e.setupArchive != nil && e.parent.archives().Share(s.archives(), *e.setupArchive) == nil {
		err = s.recordSetup(task.Setup{Key: e.setup.Key, Cache: task.CacheHit, Reason: parent + " has it"}, e.setupArchive)
	}
	if err != nil {
		return err
	}
	return s.book.record(journal.Record{Kind: journal.KindInherit, Action: parent, Read: readVia(parent, e.read)})
}

// readVia says of each source that another task of the family read it.
func readVia(who string, lines []string) (via []string) {
	for _, line := range lines {
		via = append(via, fmt.Sprintf("%s, through %s", line, who))
	}
	return via
}

// inFamily readies a task that has a parent or sub-tasks for a stage.
func (s *session) inFamily() error {
	if !s.start.Delegated() {
		s.book.mu.Lock()
		alone := len(s.book.subTasks.all) == 0
		s.book.mu.Unlock()
		if alone {
			return nil
		}
		return s.joinFamily()
	}
	parent, err := s.runner.home.Task(s.start.Parent())
	if err == nil {
		_, err = os.Stat(parent.LivePath())
	}
	if err != nil || !s.book.progress().inherited {
		return errOrphaned
	}
	return s.joinFamily()
}
