package web

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/sluice-run/sluice/internal/approval"
	"github.com/sluice-run/sluice/internal/control"
	"github.com/sluice-run/sluice/internal/task"
	"github.com/sluice-run/sluice/internal/web/internal/timeline"
)

const (
	// maxCards bounds the asks that are shown in full, and cardBytes their headers and bodies.
	maxCards  = 3
	cardBytes = 16 << 10
	maxHosts  = 8
)

// taskBody is what all the tabs of a task have.
type taskBody struct {
	task.State
	Path, Tab string
	// History is the task's page in the Temporal UI, or "".
	History string
	Summary timeline.Summary
	// Unread says why the journal could not be read to its end.
	Unread string
	// OtherHosts counts those that Summary leaves out.
	OtherHosts int
	// Used is the state's once the task has ended, and until then the journal's, which is fresher.
	Used  task.Used
	Cards []card
	// Others are the asks that wait and have no card here.
	Others []task.Ask
	// Detail is the tab's own.
	Detail any

	timeline *timeline.Timeline
}

func (s *pages) taskPage(tab string, detail func(*http.Request, *taskBody) error) http.Handler {
	return s.page(func(r *http.Request) (page, error) {
		state, err := s.control.Get(r.Context(), r.PathValue("id"))
		if err != nil {
			return page{}, err
		}
		b := &taskBody{State: state, Path: "/tasks/" + state.ID, Tab: tab, timeline: s.timelines.Of(state.ID)}
		if s.history != "" {
			b.History = s.history + "/" + state.ID
		}
		if b.Summary, err = b.timeline.Update(r.Context()); err != nil {
			b.Unread = err.Error()
		}
		b.OtherHosts = max(len(b.Summary.Hosts)-maxHosts, 0)
		b.Summary.Hosts = b.Summary.Hosts[:len(b.Summary.Hosts)-b.OtherHosts]
		if b.Used = b.Summary.Usage; state.Usage != nil && (state.Status.Final() || state.Usage.Cost > b.Used.Cost) {
			b.Used = *state.Usage
		}
		title := fmt.Sprintf("%s (%s): %s", state.Name, state.ID, state.Status)
		return page{Template: "task", Title: title, Live: !state.Status.Final() && tab != "record", Body: b}, detail(r, b)
	})
}

type timelineDetail struct {
	View  timeline.View
	Views []timeline.View
	Rows  []datedRow
	Pager pager
}

// datedRow has a Day if it is the first of one.
type datedRow struct {
	timeline.Row
	Day string
	// Sought marks the record that a link has led to.
	Sought bool
	// Elsewhere counts a fold's requests to hosts that it does not name.
	Elsewhere int64
}

// pager links to other pages. What is empty leads nowhere.
type pager struct{ First, Earlier, Later, Latest, Text string }

func (s *pages) timeline(r *http.Request, b *taskBody) error {
	query := r.URL.Query()
	d := timelineDetail{View: timeline.View(query.Get("show")), Views: timeline.Views()}
	if !slices.Contains(d.Views, d.View) {
		return control.Errorf(control.Invalid, "%.40q is nothing to show; use one of %v", d.View, d.Views[1:])
	}
	n, err := number("page", query.Get("page"))
	if err != nil {
		return err
	}
	at, err := number("at", query.Get("at"))
	if err != nil {
		return err
	}
	if at > 0 {
		n = b.timeline.PageOf(d.View, int64(at))
	}
	p, err := b.timeline.Page(r.Context(), d.View, n)
	if err != nil {
		return err
	}
	day := b.Created.UTC().Format(dayLayout)
	for _, row := range p.Rows {
		dated := datedRow{Row: row, Sought: row.Seq == int64(at), Elsewhere: row.Folded}
		if this := row.Time.UTC().Format(dayLayout); this != day {
			dated.Day, day = this, this
		}
		for _, host := range row.Hosts {
			dated.Elsewhere -= host.Requests
		}
		d.Rows = append(d.Rows, dated)
	}
	d.Pager, b.Detail = pagerOf(b.Path, d.View, p), &d
	s.addCards(r.Context(), b, query.Get("ask"))
	return nil
}

const dayLayout = "Monday 2 January 2006"

func pagerOf(path string, view timeline.View, p timeline.Page) (links pager) {
	if p.First == 1 && p.Last == p.Of {
		return links
	}
	to := func(n int) string { return link(path, "show", string(view), "page", strconv.Itoa(n)) }
	links.Text = fmt.Sprintf("Page %s of %s", task.Thousands(int64(p.Last)), task.Thousands(int64(p.Of)))
	if p.First > 1 {
		links.First, links.Earlier = to(1), to(p.First-1)
	}
	if p.Last < p.Of {
		links.Later, links.Latest = to(p.Last+1), link(path, "show", string(view))
	}
	return links
}

type card struct {
	approval.Card
	// Shown leaves out the facts that head the page.
	Shown    []approval.Fact
	Contents []content
}

// addCards begins with the ask that the link named, if that waits.
func (s *pages) addCards(ctx context.Context, b *taskBody, first string) {
	asks := slices.Clone(b.Approvals)
	if i := slices.IndexFunc(asks, func(ask task.Ask) bool { return ask.ID == first }); i > 0 {
		asks[0], asks[i] = asks[i], asks[0]
	}
	for _, ask := range asks {
		if len(b.Cards) == maxCards {
			b.Others = append(b.Others, ask)
			continue
		}
		whole, err := s.control.Card(ctx, ask.ID)
		if err != nil {
			// It may have been decided a moment ago.
			b.Others = append(b.Others, ask)
			continue
		}
		c := card{Card: whole, Shown: slices.DeleteFunc(whole.Facts(), func(f approval.Fact) bool {
			return whole.Task == b.ID && (f.Label == "task" || f.Label == "repository")
		})}
		for _, part := range []content{{Name: "headers", Blob: whole.Headers}, {Name: whole.BodyName(), Blob: whole.Body}} {
			if part.Size > 0 {
				c.Contents = append(c.Contents, s.read(ctx, whole.Task, part, cardBytes))
			}
		}
		b.Cards = append(b.Cards, c)
	}
}

// content is the beginning of a blob.
type content struct {
	Name string
	task.Blob
	Text string
	// Rest counts the bytes that Text leaves out, and Problem says why, if not for their number.
	Rest    int64
	Problem string
}

func (s *pages) read(ctx context.Context, id string, c content, most int64) content {
	var text strings.Builder
	r, err := s.control.Blob(ctx, id, c.Blob)
	if err == nil {
		defer r.Close()
		_, err = io.Copy(&text, io.LimitReader(r, most))
	}
	if c.Text, c.Rest = text.String(), c.Size-int64(text.Len()); err != nil {
		c.Problem = err.Error()
	}
	return c
}
