// Package timeline turns a journal of any length into pages of rows, and a summary.
//
// A journal is read once, and after that only as it grows. What is kept of a page
// is where it begins, and the page is made again from there when it is asked for.
package timeline

import (
	"context"
	"errors"
	"slices"
	"sort"
	"sync"

	"github.com/sluice-run/sluice/internal/journal"
)

const (
	// PageRows is the most rows on a page.
	PageRows = 100
	// A page that spans slowPage records would be slow to make again, so a view keeps
	// the rows of its first maxKept such pages.
	slowPage = 5000
	maxKept  = 8
	// maxTasks bounds the tasks whose timelines are kept.
	maxTasks = 16
)

// Source reads journals.
type Source interface {
	Records(ctx context.Context, id string, from journal.Cursor, each func(journal.Record, journal.Cursor) error) error
}

// Cache has the timelines that were looked at last.
type Cache struct {
	source Source

	mu sync.Mutex
	// recent has the latest last.
	recent []*Timeline
}

// NewCache returns an empty Cache.
func NewCache(source Source) *Cache { return &Cache{source: source} }

// Of returns a task's timeline, which may have read nothing yet.
func (c *Cache) Of(id string) *Timeline {
	c.mu.Lock()
	defer c.mu.Unlock()
	var t *Timeline
	if i := slices.IndexFunc(c.recent, func(t *Timeline) bool { return t.id == id }); i >= 0 {
		t = c.recent[i]
		c.recent = slices.Delete(c.recent, i, i+1)
	} else {
		t = &Timeline{source: c.source, id: id, tally: tally{hosts: map[string]Host{}}}
		for _, view := range Views() {
			t.books = append(t.books, &book{pages: []page{{}}, last: newFolder(view)})
		}
	}
	if len(c.recent) == maxTasks {
		c.recent = slices.Delete(c.recent, 0, 1)
	}
	c.recent = append(c.recent, t)
	return t
}

// Timeline is one task's. It is safe for concurrent use.
type Timeline struct {
	source Source
	id     string

	mu    sync.Mutex
	read  journal.Cursor
	tally tally
	// books has one for each of Views.
	books []*book
}

// book is the pages of one view.
type book struct {
	pages []page
	// last makes the rows of the last page.
	last *folder
	kept int
}

type page struct {
	from journal.Cursor
	// rows is nil unless they are kept.
	rows []Row
}

// Update reads what is new in the journal. With an error, the summary and the pages
// cover the records before the one that could not be read.
func (t *Timeline) Update(ctx context.Context) (Summary, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	err := t.source.Records(ctx, t.id, t.read, func(r journal.Record, at journal.Cursor) error {
		t.tally.add(&r)
		row := rowOf(&r)
		for _, b := range t.books {
			if b.last.view.has(&r) {
				b.add(&r, row, t.read)
			}
		}
		t.read = at
		return nil
	})
	return t.tally.summary(), err
}

// add begins a page with a record that would be one row too many.
func (b *book) add(r *journal.Record, row Row, before journal.Cursor) {
	if b.last.add(r, row); len(b.last.rows) <= PageRows {
		return
	}
	if full := &b.pages[len(b.pages)-1]; before.Head.Seq-full.from.Head.Seq >= slowPage && b.kept < maxKept {
		full.rows = b.last.rows[:PageRows]
		b.kept++
	}
	b.pages, b.last = append(b.pages, page{from: before}), newFolder(b.last.view)
	b.last.add(r, row)
}

// Page is a part of a view.
type Page struct {
	Rows []Row
	// The rows are those of the pages First to Last, which count from 1, out of so many.
	First, Last, Of int
}

// Latest is the number of the page at a view's end. If that has only a few rows, the
// page before comes with it.
const Latest = 0

// Page returns a page of a view, or the last if it has no such page.
func (t *Timeline) Page(ctx context.Context, view View, number int) (Page, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	b := t.book(view)
	p := Page{First: number, Last: number, Of: len(b.pages)}
	if number <= Latest || number > p.Of {
		if p.First, p.Last = p.Of, p.Of; p.Of > 1 && len(b.last.rows) < PageRows/2 {
			p.First--
		}
	}
	for n := p.First; n <= p.Last; n++ {
		rows, err := t.rows(ctx, b, n-1)
		if err != nil {
			return p, err
		}
		p.Rows = append(p.Rows, rows...)
	}
	return p, nil
}

func (t *Timeline) book(view View) *book { return t.books[max(slices.Index(Views(), view), 0)] }

var errEnough = errors.New("no more records are wanted")

func (t *Timeline) rows(ctx context.Context, b *book, i int) ([]Row, error) {
	if i == len(b.pages)-1 {
		return b.last.rows, nil
	}
	if b.pages[i].rows != nil {
		return b.pages[i].rows, nil
	}
	f := newFolder(b.last.view)
	err := t.source.Records(ctx, t.id, b.pages[i].from, func(r journal.Record, at journal.Cursor) error {
		if f.view.has(&r) {
			f.add(&r, rowOf(&r))
		}
		if at.Head.Seq >= b.pages[i+1].from.Head.Seq {
			return errEnough
		}
		return nil
	})
	if errors.Is(err, errEnough) {
		err = nil
	}
	return f.rows, err
}

// PageOf returns the number of the page on which a view has, or would have, a record.
func (t *Timeline) PageOf(view View, seq int64) int {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.book(view).pageOf(seq)
}

func (b *book) pageOf(seq int64) int {
	return max(sort.Search(len(b.pages), func(i int) bool { return b.pages[i].from.Head.Seq >= seq }), 1)
}

// Record returns one record, with its row. It is nil if there is none with that number.
func (t *Timeline) Record(ctx context.Context, seq int64) (found *journal.Record, row Row, err error) {
	t.mu.Lock()
	b := t.book(Everything)
	from := b.pages[b.pageOf(seq)-1].from
	t.mu.Unlock()
	err = t.source.Records(ctx, t.id, from, func(r journal.Record, _ journal.Cursor) error {
		if r.Seq == seq {
			found, row = &r, rowOf(&r)
		}
		if r.Seq >= seq {
			return errEnough
		}
		return nil
	})
	if errors.Is(err, errEnough) {
		err = nil
	}
	return found, row, err
}
